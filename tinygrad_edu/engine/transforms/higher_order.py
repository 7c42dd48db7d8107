"""A backward pass that builds a graph of its own, so that its gradients can be differentiated in their turn."""

from collections.abc import Container
from typing import Any

import numpy as np

from ..arrays import Array
from ..backward import backpropagate
from ..mistakes import all_pairs
from ..shaping import identity
from ..value import Value, new_node


def backpropagate_values(root: Value, seed: Value, within: Container[Value] | None = None) -> dict[Value, Any]:
    """`backpropagate`, with the same rules. They are given Values in place of the saved numbers."""
    with all_pairs.unchecked():
        return backpropagate(root, seed, within=within, read=_saved_values)


def _saved_values(node: Value) -> tuple[Any, ...]:
    pairs = zip((node, *node.inputs), node.saved)
    return tuple(as_it_was(x, old) if x._tracked else old for x, old in pairs)


def as_it_was(x: Value, old: Array) -> Value:
    """x with the numbers that it had in the forward pass, in case `.data` has changed them since."""
    now = x._numbers
    if now is old or (x._writer and (type(now) is not np.ndarray or np.array_equal(now, old))):
        return x
    return new_node(old, identity, (x,), (old, old), None, x._tracked)
