"""A forgotten `zero_grad()`. The rule: an optimizer never steps twice on one gradient, alone or inside a sum.

So each parameter's gradient is dated, on the graph's clock, and an optimizer asks for none older than its last step.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..graph import clock
from ..ownership import held_gradient

if TYPE_CHECKING:
    from ..value import Value


class GradientLog:
    """How old a Value's gradient is, and what the user has seen of it. Most Values never need one."""

    since = 0  # the time of the oldest part of the gradient
    added = 0  # the time at which a pass last added to an older gradient, or repeated one
    shown: Array = None  # the array that `.grad` last handed out, which the user may change
    last_seen: Array = None  # what that held when it was last looked at
    blank: Array = None  # the same array, if it was zeros for want of a gradient

    def notice_edits(self, last_step: int = 0) -> None:
        """A gradient that the user has cleared or rewritten is a new one. A sum that they have only clipped is not."""
        grad = self.shown
        if not grad.any() or (self.added <= last_step and not np.array_equal(grad, self.last_seen)):
            self.since, self.added = next(clock), 0
        self.last_seen = grad.copy()


def date_pass(parameters: list[Value], passed_before: list[Value]) -> None:
    """A backward pass is about to add to these parameters, by way of some results that an earlier one went through."""
    now = next(clock)
    for p in parameters:
        if log := p._grad_log:
            since = log.since
            if p._grad is None:
                log.since = now
            elif p._grad is log.shown:
                log.notice_edits()
            log.added = now if log.since == since else 0  # a sum is as old as its oldest part
    for node in passed_before:  # what comes through a node for the second time is as old as that node
        for x in node.inputs:
            if x.op is None and (log := x._grad_log):
                log.since, log.added = min(log.since, node.order), now


def unused_gradients(values: Iterable[Value], last_step: int) -> dict[Value, Array] | None:
    """The gradient of each tracked Value that has one. None, if any holds a part that is older than `last_step`."""
    found = {}
    for x in values:
        if (grad := x._grad) is not None and x._tracked:
            if log := x._grad_log:
                if grad is log.shown:
                    if grad is log.blank and not grad.any():
                        continue
                    log.notice_edits(last_step)
                if log.since < last_step:
                    return None
            found[x] = grad
    return found


def is_set_by_hand(x: Value) -> bool:
    """Whether its gradient is what the user wrote there, and not what a pass left."""
    log = x._grad_log
    if log is None or held_gradient(x) is None or x._grad is not log.shown:
        return False
    return log.last_seen is None or not np.array_equal(x._grad, log.last_seen)
