"""The one way in for the other floors: all that they may do to an optimizer, beyond what a user can."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from ..engine import Value
from ..engine.graph import clock
from .base import Optimizer
from .bundle import Bundle

latest_bundles: Callable[[Optimizer], list[Bundle]] = attrgetter("_bundles")
rate: Callable[[Optimizer], float] = attrgetter("_lr")  # `.lr`, but quicker
kept_step: Callable[[Optimizer], Any] = attrgetter("_compiled")


def bundled(optimizer: Optimizer, params: list[Value]) -> list[Bundle]:
    """These parameters, in the groups that one call of `update` serves."""
    return optimizer._bundled({p: p for p in params})


def made_from(optimizer: Optimizer) -> Any:
    """The module all of whose parameters it was given, or None."""
    return optimizer._made_from and optimizer._made_from()


def note_a_step(optimizer: Optimizer) -> None:
    """Steps are about to be taken on its behalf, so the gradients that they leave count as used."""
    optimizer._stepped_at = next(clock)


def keep_step(optimizer: Optimizer, step: Any) -> None:
    """Keep a compiled step for as long as the optimizer lives."""
    optimizer._compiled = step


@contextmanager
def at_rate(optimizer: Optimizer, lr: Any) -> Iterator[None]:
    """For a block, a stand-in takes the place of the learning rate."""
    before, optimizer._lr = optimizer._lr, lr
    try:
        yield
    finally:
        optimizer._lr = before
