"""A piece of a leaf, such as `w[0]` or `w.T`, is a Value of its own. A write to it would not reach the leaf.

The rule: the `.data` and `.grad` of a piece can be read, but not written.
"""

from typing import Any, NoReturn

import numpy as np

from ..arrays import Array
from ..graph import behind_rearranging
from ..parameters import is_trainable_leaf
from .checked_array import CheckedArray


def leaf_behind(x: Any) -> Any:
    """The leaf that x is a piece of, if that is one which gets a gradient or is a parameter. Otherwise None."""
    if x.op is None or not x.op.rearranges:
        return None
    (leaf, *_), steps = behind_rearranging(x)
    return leaf if all(len(step.inputs) == 1 for step in steps) and is_trainable_leaf(leaf) else None


def keeps_its_inputs(op: Any, inputs: tuple[Any, ...]) -> bool:
    """Under `no_grad()` a result lets go of its inputs, but not a piece of a leaf, whose leaf must be found.

    Nor does a probability, or a piece of one: a loss looks behind those for the logits.
    """
    findable = ((x.op.squashes or x.op.rearranges) if x.inputs else is_trainable_leaf(x) for x in inputs)
    return op.squashes or (op.rearranges and all(findable))


def cut_like(x: Any, whole: Array) -> Array:
    """The part of an array of the leaf's shape that belongs to the piece x."""
    step: Any
    for step in behind_rearranging(x)[1]:
        whole = step.op.forward(whole, **step.settings)
    return whole[()]


def refuse_write(attribute: str) -> NoReturn:
    raise ValueError(
        f"this is the {attribute} of a piece of a Value, such as w[0] or w.T, and a write to it would not reach the "
        f"whole; index the array instead, as in w{attribute}[0] = ..., or work on a .copy()"
    )


def read_only(numbers: Array, attribute: str) -> Array:
    if not isinstance(numbers, np.ndarray):
        return numbers
    piece = numbers.view(_ReadOnly)
    piece.attribute = attribute
    piece.setflags(write=False)
    return piece


class _ReadOnly(CheckedArray):
    """An array that says why it cannot be changed."""

    attribute = ".data"

    def __setitem__(self, index: Any, item: Any) -> None:
        self._writable()[index] = item

    def check(self, ufunc: np.ufunc, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        for x in outputs:
            if type(x) is _ReadOnly:
                x._writable()

    def _writable(self) -> np.ndarray:
        return np.asarray(self) if self.flags.writeable else refuse_write(self.attribute)
