"""What is left behind by each pass: the results of the forward one, and the gradients of the backward one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import errors, faults
from .arrays import Array

if TYPE_CHECKING:
    from ..op import Op
    from ..value import Value


def is_worth_keeping(op: Op, inputs: tuple[Any, ...]) -> bool:
    """Whether a result that is not tracked should keep its inputs all the same.

    A probability does, also once it has been rearranged, so that its logits can still be found.
    """
    return op.squashes or all(x.inputs and (x.op.squashes or x.op.rearranges) for x in inputs)


def write_down(root: Value, seed: Array, gradients: dict[Any, Array]) -> None:
    """Check the gradients, and only then give each Value its own."""
    of_leaves, bypasses = [], []
    for node, gradient in gradients.items():
        if node.op is None:
            if node._order and node._order > root._order:  # requires_grad was switched on after the forward pass
                raise errors.tracked_too_late(node)
            if node._grad is not None:  # leaves accumulate
                gradients[node] = gradient = node._grad + gradient
            of_leaves.append(gradient)
        elif node._notes and node.op.bypassed:
            bypasses.append(node.op.bypassed(node, gradient))
    faults.demand_finite(root, seed, of_leaves)
    for node, gradient in gradients.items():
        node._grad = gradient
    for bypassed in bypasses:  # nothing depends on these, but you may want to look at them
        for node, gradient in bypassed.items():
            node._grad = gradients[node] = gradients.get(node, 0) + gradient
