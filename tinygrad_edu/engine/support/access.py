"""The one way in for the other floors: all that they may do to a Value, beyond what a user can.

An array that is read here belongs to the graph, and must not be changed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from ..value import Value, constant, forward, new_node
from .arrays import Array, as_float
from .cell import Cell
from .faults import fault, is_healthy
from .graph import ancestry, as_computed, behind_rearranging, downstream, is_result
from .incoming import first_gradient, ones_like
from .ledger import Ledger, Loan, clock
from .operand import has_values, is_list_with_values
from .shaping import identity, stack
from .slips import depends_on_no_other
from .tracking import tracking

# fmt: off
__all__ = [  # noqa: RUF022  (by purpose)
    # making Values
    "as_value", "constant", "forward", "has_values", "is_list_with_values", "tracking",
    # reading one
    "numbers", "peek", "snapshot", "is_steady", "gradient", "is_set_by_hand", "unused_gradients", "is_tracked",
    # reading a graph
    "is_result", "saved", "settings", "as_computed", "as_it_was", "saved_values", "clock", "made_at",
    "ancestry", "behind_rearranging", "downstream", "first_gradient", "ones_like", "is_healthy", "fault",
    # parameters
    "enrol", "enrolled_at", "is_optimized", "depends_on_no_other",
    # writing
    "assign", "set_gradients", "clear_gradients", "Loan", "lend", "swapped", "note", "note_if_made_since", "notes",
]
# fmt: on

T = TypeVar("T")

numbers: Callable[[Value], Array] = attrgetter("_numbers")  # as they are for the moment, and uncopied
snapshot: Callable[[Value], Array] = Cell._snapshot  # in an array that nobody will change
gradient: Callable[[Value], Array] = Cell._gradient  # or None, if there is none
saved: Callable[[Value], tuple[Array, ...]] = attrgetter("_saved")  # the result and the inputs, as the op saw them
made_at: Callable[[Value], int] = attrgetter("_order")  # on the `clock`
is_tracked: Callable[[Value], bool] = attrgetter("_tracked")  # `.requires_grad`, but quicker


def settings(x: Value) -> dict[str, Any]:
    """The keywords that its op was given."""
    return x._settings or {}


def as_value(x: Any, what: str, dtype: Any = None) -> Value:
    """x as a Value: itself, its Values stacked, or a constant. It is cast if a `dtype` is given."""
    if isinstance(x, Value):
        return x if dtype is None or x._numbers.dtype == dtype else x.astype(dtype)
    if type(x) is ndarray and x.dtype is dtype and x.ndim:
        return constant(x.copy())
    return as_value(stack(x), what, dtype) if is_list_with_values(x) else constant(as_float(x, dtype, what))


def as_it_was(x: Value, old: Array) -> Value:
    """x with the numbers that it had in the forward pass, in case `.data` has changed them since."""
    now = x._numbers
    if now is old or (not is_steady(x) and (type(now) is not ndarray or np.array_equal(now, old))):
        return x
    return new_node(old, identity, (x,), (old, old), None, x._tracked)


def saved_values(node: Value) -> tuple[Any, ...]:
    """What the rules read when their work is to be differentiated too: Values in place of the numbers."""
    pairs = zip((node, *node.inputs), node._saved)
    return tuple(as_it_was(x, old) if x._tracked else old for x, old in pairs)


def note_if_made_since(start: int, x: Any, kind: type[tuple[Any, ...]], *fields: Any) -> None:
    """`note(x, kind(*fields))` for a named tuple, on each result in x that is younger than `start`. It is quick."""
    if type(x) is Value:
        if x._order > start and x.inputs:
            x._notes += (tuple.__new__(kind, fields),)
    elif isinstance(x, tuple | list | dict):
        for part in x.values() if isinstance(x, dict) else x:
            note_if_made_since(start, part if type(part) is Value else None, kind, *fields)


def note(x: Value, *remarks: Any) -> None:
    """Attach something to a result, to be found again by its type."""
    x._notes += remarks


def notes(x: Value, kind: type[T]) -> list[T]:
    return [remark for remark in x._notes if type(remark) is kind]


def is_steady(x: Value) -> bool:
    """Whether its array will never change: new numbers would come in a new one."""
    return x._ledger is None or x._ledger.writer is None


def is_set_by_hand(x: Value) -> bool:
    """Whether its gradient is what the user wrote there, and not what a pass left."""
    ledger = x._ledger
    if ledger is None or x._gradient() is None or x._grad is not ledger.shown:
        return False
    return ledger.shown_as is None or not np.array_equal(x._grad, ledger.shown_as)


def peek(x: Value) -> Array:
    """`snapshot`, for the thread that may have it on loan: the loan goes on."""
    if x._ledger:
        x._ledger.refuse_lost_write()
    return x._numbers if is_steady(x) else x._numbers.copy()[()]


def assign(values: Iterable[Value], arrays: Iterable[Array]) -> None:
    """Give each Value new numbers, unchecked and uncopied."""
    for x, array in zip(values, arrays):
        if x._ledger is None or x._ledger.writer is None:
            x._numbers = array
        else:
            x._replace(array)


def set_gradients(pairs: Iterable[tuple[Value, Array]]) -> None:
    """Give each Value a gradient, or None, unchecked and uncopied."""
    for x, array in pairs:
        x._grad = array


def enrol(values: Iterable[Value], optimized: bool = False) -> None:
    """Make these leaves parameters, if they are tracked. They stay so when they are frozen."""
    for x in values:
        ledger = x._ledger
        if x._tracked and (optimized or not (ledger and ledger.parameter)):
            ledger = x._ledger = ledger or Ledger()
            ledger.parameter, ledger.optimized = ledger.parameter or next(clock), ledger.optimized or optimized


def enrolled_at(x: Value) -> int:
    """When it became a parameter, or 0 if it is none."""
    return x._ledger.parameter if x._ledger else 0


def is_optimized(x: Value) -> bool:
    return bool(x._ledger and x._ledger.optimized)


def unused_gradients(values: Iterable[Value], last_step: int) -> dict[Value, Array] | None:
    """The gradient of each tracked Value that has one. None, if any holds a part that is older than `last_step`."""
    found = {}
    for x in values:
        if (grad := x._grad) is not None and x._tracked:
            if ledger := x._ledger:
                if grad is ledger.shown:
                    if grad is ledger.blank and not grad.any():
                        continue
                    ledger.notice_edits(last_step)
                if ledger.since < last_step:
                    return None
            found[x] = grad
    return found


def clear_gradients(values: Iterable[Value]) -> None:
    for x in values:
        x._grad = None


def lend(loan: Loan, x: Value, array: Array) -> None:
    """Move x's numbers into an array that the lender may then change. Hold the loan's lock."""
    if x._numbers is not array:
        array[...] = x._snapshot()
        x._replace(array)
        x._settled().writer = loan
    if x._ledger:
        x._ledger.since = 0  # whatever gradient the lender leaves, it has used


@contextmanager
def swapped(stand_ins: Mapping[Value, Array], loan: Loan | None = None) -> Iterator[None]:
    """For a block, each Value holds other numbers and no gradient. Under a lasting loan, no other thread sees them."""
    before: list[Any] = []
    try:
        for x, array in stand_ins.items():
            ledger = x._ledger = x._ledger or Ledger()
            before.append((x, ledger, x._numbers, x._grad, ledger.writer, ledger.shown, ledger.blank, ledger.since))
            ledger.writer, x._numbers, x._grad = loan, array, None
        yield
    finally:
        for x, ledger, *state in before:
            x._numbers, x._grad, ledger.writer, ledger.shown, ledger.blank, ledger.since = state
