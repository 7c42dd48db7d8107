"""`v.at[index].set(x)` and `.add(x)`: what `v[index] = x` and `v[index] += x` would give, as a new Value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import ops
from .arrays import Data
from .shaping import Index, as_index, joinable, scatter_add, take
from .symbols import recordable

if TYPE_CHECKING:
    from .value import Value


class At:
    def __init__(self, whole: Value, index: Index | None = None) -> None:
        self.whole, self.index = whole, index

    def __getitem__(self, index: Any) -> At:
        if self.index is not None:
            raise TypeError("give the whole index at once, as in v.at[i, j]")
        return At(self.whole, as_index(index))

    def add(self, x: Data) -> Value:
        """A place that is named twice gets both."""
        return self.whole + self._scattered(self._spread(x))

    def set(self, x: Data) -> Value:
        """A place that is named twice gets the later number, as in NumPy."""
        new = self._spread(x)
        is_named = self._scattered(np.ones(new.shape, new.dtype)) > 0
        if (x := self._like_the_whole(x)).ndim:
            x = self._scattered(ops.where(is_last_write(self.index, self.whole.shape), new, 0))
        return ops.where(is_named, x, self.whole)

    def _like_the_whole(self, x: Data) -> Any:
        return joinable("at", [self.whole, x])[1]

    def _spread(self, x: Data) -> Any:
        """x, with a number for each place that the index names."""
        if self.index is None:
            raise TypeError("say where, as in v.at[index].set(x)")
        x, shape = self._like_the_whole(x), take(np.broadcast_to(False, self.whole.shape), self.index).shape
        if x.ndim > len(shape) or any(n not in (1, m) for n, m in zip(x.shape[::-1], shape[::-1])):
            raise ValueError(f"the index picks shape {shape}, which the new numbers, of shape {x.shape}, do not fit")
        return x if x.shape == shape else np.broadcast_to(x, shape)

    def _scattered(self, x: Any) -> Any:
        return scatter_add(x, index=self.index, shape=self.whole.shape)


@recordable
def is_last_write(index: Index, shape: tuple[int, ...]) -> Any:
    """For each place that the index names, whether it is not named again later."""
    writer = np.zeros(shape, np.intp)
    turns = np.arange(writer[index].size).reshape(writer[index].shape)
    writer[index] = turns
    return writer[index] == turns
