"""NaN and infinity. The rule: if the root or a leaf's gradient is not finite, the op where that began is named."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .. import ops
from ..arrays import Array
from ..backward import backpropagate
from ..fast_numpy import all_finite, quiet
from ..graph import ancestry, as_computed, is_result

if TYPE_CHECKING:
    from ..value import Value


class NonFiniteError(FloatingPointError):
    """The loss or a gradient is NaN or infinite. The message names the first op at fault.

    >>> Value(-1.0).log().backward()
    Traceback (most recent call last):
    tinygrad_edu.engine.mistakes.non_finite.NonFiniteError: log(-1) gave nan in the forward pass. ...
    """


def is_healthy(root: Value, gradients: Iterable[Array] = ()) -> bool:
    """Whether the root, as the forward pass gave it, and these gradients are all finite."""
    return all_finite(as_computed(root)) and (not gradients or all(map(all_finite, gradients)))


def error(root: Value, seed: Array) -> NonFiniteError:
    return NonFiniteError(f"{fault(root, seed)[1]} No gradient was written.")


@quiet
def fault(root: Value, seed: Array) -> tuple[Value, str]:
    """The first node at fault, and why. Only NaN and infinity that reach the root or a leaf are followed."""
    if _bad(as_computed(root)).any():
        return _forward_fault(root)
    if _bad(seed).any():
        return root, "The upstream gradient passed as grad= is not finite."
    return _backward_fault(root, seed)


def _forward_fault(node: Value) -> tuple[Value, str]:
    """Follow the bad numbers back, to an op that made them out of good ones or to a leaf that held them."""
    while is_result(node):
        out, *inputs = node.saved
        nans = [(x, numbers) for x, numbers in zip(node.inputs, inputs) if np.isnan(numbers).any()]
        suspects = nans or [(x, numbers) for x, numbers in zip(node.inputs, inputs) if _bad(numbers).any()]
        if not suspects or not (nans or suspects[0][0]._tracked):  # an infinite constant may well be meant
            return node, f"{_call(node, out)} gave {_first_bad(out)} in the forward pass. {_advice(node)}"
        x, numbers = min(suspects, key=lambda pair: pair[0].order)
        if not is_result(x):
            given = f"{_first_bad(numbers)} by {x.label or f'an input of shape {x.shape}'}"
            return x, f"{_call(node, numbers)} was given {given}. Check the data and the weights."
        node = x
    return node, "The Value itself is not finite."


def _backward_fault(root: Value, seed: Array) -> tuple[Value, str]:
    """Run the pass again, and follow a leaf's bad gradient up to the rule that first gave one."""
    spoiled_by: dict[Value, tuple[Value, Array]] = {}

    def note(node: Value, i: int, upstream: Array, contribution: Array, total: Array) -> None:
        if _bad(total).any():
            spoiled_by.setdefault(node.inputs[i], (node, contribution))

    backpropagate(root, seed, observe=note)
    leaves = [x for x in spoiled_by if x.op is None]
    if not leaves:
        return root, "A leaf's .grad is not finite once this pass is added to it; clear it with zero_grad()."
    node = leaves[0]
    while node in spoiled_by:
        node, contribution = spoiled_by[node]
    hint = ""
    if any(x.op is ops.where for x in ancestry(root)):
        hint = " tg.where computes both branches, so make the input safe in both."
    if any(_bad(x).any() for x in node.saved):
        origin, reason = _forward_fault(node)
        return origin, f"{reason} The result hid it, but the gradient passes through it.{hint}"
    return node, f"The gradient through {_call(node, contribution)} is not finite. {_advice(node, slope=True)}{hint}"


def _call(node: Value, spoiled: Array) -> str:
    """`log(-1)`: the op with its operands, at the first bad element of `spoiled` where the shapes line up."""
    assert node.op is not None
    bad = _bad(spoiled)
    place = tuple(map(int, np.argwhere(bad)[0])) if bad.any() else ()
    operands = []
    for x, array in zip(node.inputs, node.saved[1:]):
        if not array.ndim:
            text = f"{array:g}"
        elif place and array.shape == bad.shape:
            text = f"{array[place]:g}"
        else:
            text = f"shape {array.shape}"
        operands.append(f"{x.label}={text}" if x.label else text)
    where = f" at element {list(place)}" if place else ""
    label = f" (labelled {node.label!r})" if node.label else ""
    return f"{node.op.name}({', '.join(operands)}){where}{label}"


def _advice(node: Value, slope: bool = False) -> str:
    assert node.op is not None
    return (slope and node.op.slope_advice) or node.op.advice


def _bad(x: Array) -> Array:
    return ~np.isfinite(x)


def _first_bad(x: Array) -> float:
    return next(iter(np.asarray(x)[_bad(x)]), np.inf)
