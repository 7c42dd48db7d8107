"""Arithmetic that is legal, and almost never what was meant."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .graph import ancestry
from .operand import is_value
from .pieces import is_trainable_leaf

if TYPE_CHECKING:
    from ..value import Value

SEVERAL = object()


class Source:
    """A note on a result that has let go of its inputs: the one trainable leaf behind it, or SEVERAL."""

    __slots__ = ("leaf",)

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf


_SEVERAL = (Source(SEVERAL),)


def source_notes(inputs: tuple[Any, ...]) -> tuple[Source, ...]:
    """The notes for an untracked result of these inputs."""
    found = None
    for x in inputs:
        if x.op is None:
            leaf = x if x._tracked or (x._ledger and x._ledger.parameter) else None
        elif x._tracked or x._notes is _SEVERAL:
            return _SEVERAL
        else:
            leaf = x._notes[0].leaf if x._notes and type(x._notes[0]) is Source else None
        if leaf is not None:
            if leaf is SEVERAL or not (found is None or found is leaf):
                return _SEVERAL
            found = leaf
    return () if found is None else (Source(found),)


def depends_on_no_other(x: Any, leaf: Value) -> bool:
    """Whether x is made from constants, and perhaps from this leaf, but from nothing else that could be trained."""
    if isinstance(x, list | tuple):
        return all(depends_on_no_other(part, leaf) for part in x)
    if not is_value(x):
        return True
    ends = (node for node in ancestry(x) if not (node.op and node._tracked))
    sources = source_notes(tuple(ends))
    return not sources or sources[0].leaf is leaf


def updated(leaf: Any, sign: str, other: Any, result: Value) -> Value:
    """`p -= lr * p.grad` only points the name `p` at a new Value. If p is meant to change, that is refused."""
    if leaf.op is not None or result.shape != leaf.shape or not is_trainable_leaf(leaf):
        return result
    if not (leaf._ledger and leaf._ledger.parameter):  # a Value of the user's own, as in `total = Value(0)`
        uses_arrays = isinstance(other, np.ndarray | np.floating) and sign in "+-"
        uses_itself = is_value(other) and not depends_on_no_other(other, result)
        if leaf._gradient() is None or not (uses_arrays or uses_itself):
            return result
    if depends_on_no_other(other, leaf):
        raise TypeError(
            f"p {sign}= ... makes a new Value and leaves the parameter as it was. To update it, write "
            f"p.data {sign}= ..., with plain numbers on the right; if you do want a new Value, write p = p {sign} ..."
        )
    return result


def refuse_all_pairs(prediction: Any, target: Array, labels_only: bool) -> None:
    """A computed column, shape (n, 1), against a plain flat vector, shape (n,), broadcasts to all n² pairs."""
    if type(target) is not np.ndarray or prediction.op is None or prediction.op.rearranges:
        return  # a column that was made on purpose, as by x[:, None], is meant to
    if prediction.shape != (len(target), 1):
        return
    if not labels_only or (len(target) > 3 and np.isin(target, (-1, 0, 1)).all()):  # [0, 1] is no list of labels
        raise all_pairs(prediction.shape, target.shape)


def all_pairs(prediction: tuple[int, ...], target: tuple[int, ...]) -> TypeError:
    return TypeError(
        f"this combines predictions of shape {prediction} with targets of shape {target}, which pairs every "
        "prediction with every target; use target.reshape(prediction.shape), or target[None] if all pairs are meant"
    )
