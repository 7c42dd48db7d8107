"""Arithmetic that is legal, and almost never what was meant."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .graph import ancestry
from .operand import Operand, is_value
from .pieces import is_trainable_leaf
from .shaping import identity
from .tracking import is_tracking
from .watchful import Watchful

if TYPE_CHECKING:
    from ..value import Value


class AllPairsError(TypeError):
    """Every prediction has been paired with every target."""


class Sources(tuple[Any, ...]):
    """A note on a result that has let go of its inputs: the trainable leaves behind it, if they are one or two."""


_SEVERAL = (Sources([None] * 3),)


def source_notes(inputs: Iterable[Any]) -> tuple[Sources, ...]:
    """The notes for an untracked result of these inputs."""
    found: dict[Any, None] = {}
    for x in inputs:
        if x.op is None:
            if x._tracked or (x._ledger and x._ledger.parameter):
                found[x] = None
        elif x._tracked or x._notes is _SEVERAL:
            return _SEVERAL
        elif x._notes and type(x._notes[0]) is Sources:
            if len(x._notes[0]) > 2:
                return _SEVERAL
            found |= dict.fromkeys(x._notes[0])
    return _SEVERAL if len(found) > 2 else (Sources(found),) if found else ()


def _sources(x: Any) -> set[Any]:
    if isinstance(x, list | tuple):
        return set().union(*map(_sources, x))
    notes = source_notes(node for node in ancestry(x) if not (node.op and node._tracked)) if is_value(x) else ()
    return set(*notes)


def depends_on_no_other(x: Any, leaf: Value) -> bool:
    """Whether x is made from constants, and perhaps from this leaf, but from nothing else that could be trained."""
    return _sources(x) <= {leaf}


def updated(leaf: Any, sign: str, other: Any, result: Value) -> Value:
    """`p -= lr * p.grad` only points the name `p` at a new Value. If p is meant to change, that is refused."""
    if leaf.op is not None or result.shape != leaf.shape or not is_trainable_leaf(leaf):
        return result
    sources = _sources(other)
    if not (leaf._ledger and leaf._ledger.parameter):  # a Value of the user's own, as in `total = Value(0)`
        uses_arrays = isinstance(other, np.ndarray | np.floating) and sign in "+-"
        if leaf._gradient() is None or not (uses_arrays or leaf in sources):
            return result
    # With no gradient to pass on, `p += 0.1 * (q - p)` is an update too, as of a target network.
    is_soft_update = leaf in sources and not (leaf._tracked and is_tracking())
    if sources <= {leaf} or is_soft_update or _is_its_gradient(other, leaf):
        raise TypeError(
            f"p {sign}= ... makes a new Value and leaves the parameter as it was. To update it, write "
            f"p.data {sign}= ..., with plain numbers on the right; if you do want a new Value, write p = p {sign} ..."
        )
    return result


def _is_its_gradient(x: Any, leaf: Value) -> bool:
    """Whether x comes from `tg.grad(f)(leaf)`, which hands f a stand-in for the leaf, outside any model."""
    nodes = ancestry(x) if is_value(x) else ()
    return (
        any(node.op is identity and node.inputs[0] is leaf for node in nodes if node.inputs)
        and not _is_inside_forward()
    )


def refuse_all_pairs(prediction: Any, target: Array, labels_only: bool) -> None:
    """A computed column, shape (n, 1), against a plain flat vector, shape (n,), broadcasts to all n² pairs."""
    if _is_computed_column(prediction):
        _refuse_flat(prediction.shape, target, labels_only)


def _refuse_flat(shape: tuple[int, ...], target: Array, labels_only: bool) -> None:
    if type(target) is not np.ndarray or target.ndim != 1 or shape != (len(target), 1):
        return
    if labels_only and not (len(target) > 3 and np.isin(target, (-1, 0, 1)).all()):  # [0, 1] is no list of labels
        return
    if not _is_inside_forward():  # a model has no targets, but may have centres
        raise all_pairs(shape, target.shape)


def _is_computed_column(x: Any) -> bool:
    """A column that was made on purpose, as by x[:, None], is meant to give all pairs."""
    return x.op is not None and not x.op.rearranges and x.ndim == 2 and x.shape[1] == 1 < x.shape[0]


class _Verdicts(Watchful):
    """The column `model(X) > 0.5`. Its `== y`, for flat labels, would score a perfect model at about half."""

    def check(self, ufunc: np.ufunc, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        _refuse_equal_to_flat(self.shape, ufunc, inputs)


COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def compared(compare: np.ufunc, inputs: tuple[Any, ...], out: Any) -> Any:
    """The plain booleans `out`, from a comparison of a Value, whichever side it was on and however it was spelled."""
    column = next((x for x in inputs if is_value(x) and _is_computed_column(x)), None)
    if column is None or type(out) is not np.ndarray:
        return out
    _refuse_equal_to_flat(column.shape, compare, inputs)
    return out.view(_Verdicts) if out.shape == column.shape else out


def _refuse_equal_to_flat(shape: tuple[int, ...], ufunc: np.ufunc, inputs: tuple[Any, ...]) -> None:
    for x in inputs if ufunc in (np.equal, np.not_equal) else ():
        if not isinstance(x, _Verdicts | Operand):
            _refuse_flat(shape, np.asarray(x), labels_only=True)


def _is_inside_forward() -> bool:
    return any(frame.f_code.co_name == "forward" for frame, _ in traceback.walk_stack(inspect.currentframe()))


def all_pairs(prediction: tuple[int, ...], target: tuple[int, ...]) -> TypeError:
    return AllPairsError(
        f"this combines predictions of shape {prediction} with targets of shape {target}, which pairs every "
        "prediction with every target; use target.reshape(prediction.shape), or target[None] if all pairs are meant"
    )
