"""A table with a learned vector for each word, letter or other token."""

from typing import Any

import numpy as np

from ..engine import Value, generator, holds, numbers_of, validate
from ..engine.arrays import Data, are_counts_below, as_numbers
from .builtin import BuiltinLayer


class Embedding(BuiltinLayer):
    """weight[token], for whole numbers from 0 to `count` − 1 in any shape. The weights start standard normal.

    >>> Embedding(27, 8)([[0, 5, 26]]).shape
    (1, 3, 8)
    """

    weight: Value

    def __init__(self, count: int, size: int, *, dtype: Any = None, rng: Any = None) -> None:
        shape = validate.whole("count", count), validate.whole("size", size)
        self.weight = Value(generator(rng).standard_normal(shape), dtype=dtype)

    def forward(self, x: Data) -> Value:
        given, count = as_numbers(numbers_of(x), "a token"), len(self.weight)
        if not holds(ok := are_counts_below(given, count)):
            raise IndexError(
                f"{self!r} takes whole numbers from 0 to {count - 1}, but got {given[~ok].flat[0]:g}; "
                "number the tokens from 0, and make count one more than the largest"
            )
        return self.weight[given.astype(np.intp, copy=False)]

    def check_fields(self) -> None:
        if self.weight.ndim != 2:
            raise ValueError(f"an embedding's weight has shape {self.weight.shape}")

    def __repr__(self) -> str:
        return f"Embedding({self.weight.shape[0]}, {self.weight.shape[1]})"
