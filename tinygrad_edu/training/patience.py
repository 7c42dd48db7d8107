"""Early stopping: waiting for the loss to improve, and going back to the best weights."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..nn import Module


class Patience:
    def __init__(self, model: Module, epochs: int, min_delta: float) -> None:
        self.model, self.epochs, self.min_delta = model, epochs, min_delta
        self.best, self.waited = math.inf, 0
        self._latest = model.state_dict()
        self._around_best = (self._latest, self._latest)  # the weights at the start and the end of the best epoch

    @property
    def exhausted(self) -> bool:
        return self.waited == self.epochs

    def is_best(self, loss: float) -> bool:
        """Note the loss of the epoch that has just ended."""
        start, self._latest = self._latest, self.model.state_dict()
        self.waited = 0 if loss < self.best - self.min_delta else self.waited + 1
        if improved := loss < self.best:
            self.best, self._around_best = loss, (start, self._latest)
        return improved

    def restore(self, training_loss: Callable[[], float] | None) -> None:
        """Go back to the end of the best epoch.

        A training loss is measured before each update, so the last update may have made things worse. If that
        is what was watched, and the end falls short of it, the epoch's start is tried too.
        """
        start, end = self._around_best
        self.model.load_state_dict(end)
        if training_loss and not (at_end := training_loss()) <= self.best:
            self.model.load_state_dict(start)
            if not training_loss() < at_end:
                self.model.load_state_dict(end)
