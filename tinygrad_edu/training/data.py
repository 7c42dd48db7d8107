"""Holding out validation rows, and cutting the rest into batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiler.job import is_ours
from ..engine import generator, validate
from ..nn import Embedding, Module, Sequential
from ..nn.data import check_columns, column_names, dataset, table

Dataset = tuple[np.ndarray, ...]  # with a row of each for a sample; most often the inputs and the targets


def split(X: Any, y: Any, validation: Any, rng: Any) -> tuple[Dataset, Dataset | None, dict[str, Dataset]]:
    """The training rows, the validation rows, and the data as it was given, for messages that number a row."""
    columns = column_names(X)
    X, y = dataset(X, y)
    given: dict[str, Dataset] = {"training": (X, y)}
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


def batches(*arrays: Any, size: int | None = 32, shuffle: bool = True, rng: Any = None) -> Iterator[tuple[Any, ...]]:
    """One epoch for a loop of your own: tuples with the same `size` rows of each array, as `fit` would cut them.

    >>> [(x.tolist(), y.tolist()) for x, y in batches([1, 2, 3], [4, 5, 6], size=2, shuffle=False)]
    [([1, 2], [4, 5]), ([3], [6])]
    """
    if not arrays:
        raise TypeError("batches needs one or more arrays, as in batches(X, y, size=32)")
    first = table(arrays[0], "array 1")
    data = (first, *(dataset(arrays[0], x, ("array 1", f"array {k}"))[1] for k, x in enumerate(arrays[1:], 2)))
    size = len(first) if size is None else validate.whole("size", size)
    order = epoch_orders(len(first), 1, generator(rng) if shuffle else None)
    return (tuple(x[0] for x in block) for block in blocks(data, order, size, 1))


def epoch_orders(rows: int, epochs: int, shuffler: Any) -> np.ndarray:
    """The numbers of the rows, for one epoch after another."""
    order = np.arange(rows)[None].repeat(epochs, 0)
    if shuffler:
        shuffler.permuted(order, axis=1, out=order)
    return order.ravel()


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
        yield tuple(x.take(rows, axis=0) for x in data)
        start += rows.size
