"""Early stopping: waiting for the loss to improve, and going back to the best weights."""

import math
from collections.abc import Callable

from ..nn.state.snapshot import Snapshot


class Patience:
    def __init__(self, start: Snapshot, epochs: int, min_delta: float) -> None:
        self.epochs, self.min_delta = epochs, min_delta
        self.best, self.waited = math.inf, 0
        self._latest = start
        self._around_best = (self._latest, self._latest)  # the model at the start and the end of the best epoch

    @property
    def exhausted(self) -> bool:
        return self.waited == self.epochs

    def is_best(self, loss: float) -> bool:
        """Note the loss of the epoch that has just ended."""
        start, self._latest = self._latest, self._latest.again()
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
        end.restore()
        if training_loss and not (at_end := training_loss()) <= self.best:
            start.restore()
            if not training_loss() < at_end:
                end.restore()
