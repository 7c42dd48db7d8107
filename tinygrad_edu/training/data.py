"""Holding out validation rows, and cutting the rest into batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiler.job import is_ours
from ..engine import validate
from ..nn import Embedding, Module, Sequential
from ..nn.data import check_columns, column_names, dataset

Dataset = tuple[np.ndarray, np.ndarray]


def split(X: Any, y: Any, validation: Any, rng: Any) -> tuple[Dataset, Dataset | None, dict[str, Dataset]]:
    """The training rows, the validation rows, and the data as it was given, for messages that number a row."""
    columns = column_names(X)
    X, y = dataset(X, y)
    given = {"training": (X, y)}
    if validation is None:
        return (X, y), None, given
    if isinstance(validation, tuple | list):
        if len(validation) != 2:
            raise ValueError("validation must be a pair (X, y), or a fraction such as 0.2")
        check_columns(columns, validation[0], "the validation X")
        given["validation"] = dataset(validation[0], validation[1], ("the validation X", "the validation y"))
        return (X, y), given["validation"], given
    count = round(validate.real("validation, a pair (X, y) or a fraction,", validation, below=1) * len(X))
    if not 0 < count < len(X):
        raise ValueError(f"validation={validation} of {len(X)} rows leaves no rows on one side of the split")
    held, kept = map(np.sort, np.split(rng.permutation(len(X)), [count]))
    return (X[kept], y[kept]), (X[held], y[held]), given


def shaped(model: Module, data: Dataset) -> Dataset:
    """For the library's own models, a flat X is a column: a batch must not pass for one wide sample."""
    if data[0].ndim > 1 or not is_ours(model):
        return data
    while isinstance(model, Sequential) and len(model):
        model = model[0]
    return data if isinstance(model, Embedding) else (data[0][:, None], data[1])


def blocks(data: Dataset, order: np.ndarray, size: int, most: int, no_lone_row: bool = False) -> Iterator[Dataset]:
    """Copies of the rows in `order`, as arrays of up to `most` batches each. A short last batch comes on its own.

    With `no_lone_row`, a last batch of one row joins the one before it.
    """
    start, joined = 0, no_lone_row and len(order) % size == 1 < len(order)
    if joined:
        yield from blocks(data, order[: -size - 1], size, most)
        start, size = len(order) - size - 1, size + 1
    while start < len(order):
        size = min(size, len(order) - start)
        count = min(most, (len(order) - start) // size)
        rows = order[start : start + count * size].reshape(count, size)
        yield data[0].take(rows, axis=0), data[1].take(rows, axis=0)
        start += rows.size
