"""Indexing by arrays, as a gather from flat positions, or as sums into them."""

import math
from typing import Any

import numpy as np

from ...engine.dispatch import replaced
from ...engine.shaping import take
from ...engine.symbols import Node, Symbol, record, require
from ..program import accumulate, store
from .arrays import Arrays, gather


def indexing(arrays: Arrays, node: Node) -> Symbol | None:
    """What takes the place of a `take` or an `add_at`, or None for a plain view."""
    x, index = arrays.symbol(node.args[0]), replaced(node.args[1], Node, Symbol)
    by_arrays = any(isinstance(part, Symbol | np.ndarray | bool) for part in index)
    if node.function is take:
        if not by_arrays:
            return None
        return record(gather, arrays.in_rows(x).reshape(-1), _positions(arrays, x.shape, index))
    out = arrays.new(node.shape, node.dtype, 0)
    if by_arrays:
        arrays.program.effect(accumulate, out.reshape(-1), x, np.add, _positions(arrays, node.shape, index))
    else:
        arrays.program.effect(store, out[index], x)
    return out


def _positions(arrays: Arrays, shape: tuple[int, ...], index: tuple[Any, ...]) -> Symbol:
    """Where `x[index]` lies in `x.ravel()`. NumPy works out all that is fixed, and we add the rest."""
    everything = np.arange(math.prod(shape)).reshape(shape)
    zeros = tuple(np.zeros(part.shape, int) if type(part) is Symbol else part for part in index)
    positions = arrays.symbol(start := everything[zeros])
    widths = _widths(index, len(shape))
    after = np.ndim(start) - _end_of_picks(zeros, widths)  # the result's axes to the right of the picked ones
    for i, part in enumerate(index):
        if type(part) is Symbol:
            axis = sum(widths[:i])
            part = part.astype(np.int64)
            inside = (part >= -shape[axis]) & (part < shape[axis])
            arrays.program.effect(require, inside)
            safe = np.where(part < 0, part + shape[axis], part) * inside  # never read out of bounds
            lined_up = safe.reshape(part.shape + (1,) * after)
            positions = positions + lined_up * math.prod(shape[axis + 1 :])
    return positions


def _widths(index: tuple[Any, ...], ndim: int) -> list[int]:
    """How many of an array's axes each part of an index uses up."""
    widths = [part.ndim if _is_mask(part) else int(part is not None and part is not ...) for part in index]
    return [ndim - sum(widths) if part is ... else width for part, width in zip(index, widths)]


def _end_of_picks(index: tuple[Any, ...], widths: list[int]) -> int:
    """Where, among the axes of `x[index]`, those that come from its arrays end."""
    picks = [i for i, part in enumerate(index) if not (part is None or part is ... or isinstance(part, slice))]
    count = max(1 if _is_mask(index[i]) else np.ndim(index[i]) for i in picks)
    if picks != list(range(picks[0], picks[-1] + 1)):  # they are apart, so NumPy puts their axes first
        return count
    return sum(1 if part is None else width for part, width in zip(index[: picks[0]], widths)) + count


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind == "b"
