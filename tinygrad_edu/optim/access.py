"""The one way in for the other floors: all that they may do to an optimizer, beyond what a user can."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from ..engine import Value, access
from ..engine.support.arrays import Array
from .base import Optimizer
from .bundle import Bundle, State

latest_bundles: Callable[[Optimizer], list[Bundle]] = attrgetter("_bundles")
rate: Callable[[Optimizer], float] = attrgetter("_lr")  # `.lr`, but quicker
made_from: Callable[[Optimizer], int] = attrgetter("_made_from")  # the id of a module, or 0
kept_step: Callable[[Optimizer], Any] = attrgetter("_compiled")


def bundled(optimizer: Optimizer, params: list[Value]) -> list[Bundle]:
    """These parameters, in the groups that one call of `update` serves."""
    return optimizer._bundled({p: p for p in params})


def note_a_step(optimizer: Optimizer) -> None:
    """Steps are about to be taken on its behalf, so the gradients that they leave count as used."""
    optimizer._stepped_at = next(access.clock)


def keep_step(optimizer: Optimizer, step: Any) -> None:
    """Keep a compiled step for as long as the optimizer lives."""
    optimizer._compiled = step


def update_at(optimizer: Optimizer, lr: Any, weight: Array, grad: Array, state: State) -> Array:
    """`update`, with a stand-in for the learning rate."""
    before, optimizer._lr = optimizer._lr, lr
    try:
        return optimizer.update(weight, grad, state)
    finally:
        optimizer._lr = before
