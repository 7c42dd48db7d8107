"""Saying why a run failed: which row is bad, or why it diverged."""

import re
from collections.abc import Callable

import numpy as np

from ..engine import NonFiniteError
from .data import Dataset


def name_the_row(evaluate: Callable[[Dataset], float], data: Dataset, kind: str) -> None:
    """Raise the error of the first row that fails alone, unless the fault is in all rows alike."""
    X, y = data

    def failure(rows: slice) -> Exception | None:
        try:
            evaluate((X[rows], y[rows]))
        except (ValueError, IndexError) as error:
            return error
        return None

    first, end = 0, len(X)
    while end - first > 1:  # bisection
        middle = (first + end) // 2
        first, end = (first, middle) if failure(slice(first, middle)) else (middle, end)
    error = failure(slice(first, end))
    if error and (" in row " in str(error) or not (failure(slice(1)) and failure(slice(-1, None)))):
        raise ValueError(f"row {first} of the {kind} data: " + re.sub(r" in row \d+", "", str(error))) from None
    if error and kind == "validation":
        raise ValueError(f"the validation data: {error}") from None


def divergence(epoch: int, data: Dataset, lr: float, detail: str) -> NonFiniteError:
    cause = f"the learning rate, {lr:g}: try a tenth of it, or clip=1"
    for name, array in (("y", data[1]), ("X", data[0])):
        if (largest := np.abs(array).max()) > 100:
            cause = f"that {name} reaches {largest:.3g}: scale it, or lower the learning rate"
    return NonFiniteError(f"Training diverged in epoch {epoch}. The likely cause is {cause}. {detail}")
