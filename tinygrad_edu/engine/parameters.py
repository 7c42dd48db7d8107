"""A parameter is a leaf that a model or an optimizer holds, and so is meant to be trained. A note on it says so."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from .graph import clock
from .mistakes.stale_gradients import GradientLog

if TYPE_CHECKING:
    from .value import Value


class Parameter(NamedTuple):
    since: int  # on the graph's clock
    optimized: bool  # whether an optimizer has held it


def register(values: Iterable[Value], optimized: bool = False) -> None:
    """Make these leaves parameters, if they are tracked. They stay so when they are frozen."""
    for x in values:
        if x._tracked:
            x._grad_log = x._grad_log or GradientLog()
            if not registered_at(x) or (optimized and not is_optimized(x)):
                x.notes = (Parameter(registered_at(x) or next(clock), optimized), *x.notes)


def registered_at(x: Value) -> int:
    """When it became a parameter, or 0 if it is none."""
    return x.notes[0].since if x.notes and type(x.notes[0]) is Parameter else 0


def is_optimized(x: Value) -> bool:
    return bool(registered_at(x) and x.notes[0].optimized)


def is_trainable_leaf(x: Value) -> bool:
    """Whether it is a leaf that gets a gradient, or a frozen parameter."""
    return x.op is None and (x._tracked or registered_at(x) > 0)
