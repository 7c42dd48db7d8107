"""Ops that move numbers about without changing them. Each rule moves the gradient back the same way."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .arrays import FLOAT32, FLOAT64, Array, Data, as_float, as_numbers
from .dispatch import is_list_with_values, is_value
from .fast_numpy import add_rows, normal_axes
from .mistakes.hints import translating
from .op import Op, Rule, unchanged
from .ops import op
from .symbols import Symbol, recordable

if TYPE_CHECKING:
    from .value import Value

Index = tuple[Any, ...]

# Long joins go through blocks of this many, or backward would take n² steps.
_BLOCK = 64


@recordable
def take(x: Array, index: Index) -> Array:
    """`x[index]`. For whole rows, `.take` is quicker."""
    rows = index[0] if len(index) == 1 and type(x) is np.ndarray and x.ndim and x.flags.c_contiguous else None
    return x.take(rows, 0) if type(rows) is np.ndarray and rows.dtype == np.intp else x[index]


@recordable
def add_at(values: Array, index: Index, shape: tuple[int, ...]) -> Array:
    """Zeros with `values` added at `index`. A position that is named twice gets both."""
    picks = [part for part in index if isinstance(part, np.ndarray) and part.dtype != bool]
    if picks and len(picks) == len(index) and values.size:  # the usual case
        rows = np.ravel_multi_index(picks, shape[: len(picks)], mode="wrap") if picks[1:] else picks[0].ravel()
        count = math.prod(shape[: len(picks)])
        return add_rows(values.reshape(rows.size, -1), rows.reshape(-1, 1), count).reshape(shape)
    out = np.zeros(shape, values.dtype)
    if picks:
        np.add.at(out, index, values)
    else:
        out[index] = values
    return out


@recordable
def strided(x: Array, shape: Index, strides: Index, start: int) -> Array:
    """The view of x, laid out in rows, with these strides. They and `start` count numbers, not bytes."""
    x = np.ascontiguousarray(x)
    return np.ndarray(shape, x.dtype, x, start * x.itemsize, [stride * x.itemsize for stride in strides])


@recordable
def add_strided(values: Array, strides: Index, start: int, shape: Index) -> Array:
    """Zeros with `values` added where `strided` would have read them. Windows may overlap."""
    out = np.zeros(shape, values.dtype)
    target = strided(out, values.shape, strides, start)
    overlapping = _overlapping_axes(values.shape, strides)
    if not overlapping:
        target[...] = values
        return out
    order = [*overlapping, *(axis for axis in range(values.ndim) if axis not in overlapping)]
    target, values = target.transpose(order), values.transpose(order)
    for place in itertools.product(*map(range, values.shape[: len(overlapping)])):
        np.add(part := target[(*place, ...)], values[place], out=part)
    return out


@functools.lru_cache(maxsize=256)
def _overlapping_axes(shape: Index, strides: Index) -> list[int]:
    """Short axes without which no two elements are in one place."""
    kept: list[tuple[int, int]] = []
    overlapping = []
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        trial = sorted([*kept, (abs(strides[axis]), shape[axis])])
        reaches = itertools.accumulate((stride * (size - 1) for stride, size in trial), initial=0)
        if shape[axis] > 1 and all(stride > reach for (stride, _), reach in zip(trial, reaches)):
            kept = trial
        elif shape[axis] > 1:
            overlapping.append(axis)
    return overlapping


identity = op("identity", lambda x: x, unchanged)
cast = op("cast", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g)
broadcast: Op = op("broadcast", lambda x, shape: np.broadcast_to(x, shape), lambda g, out, x, shape: g)
reshape: Op = op("reshape", lambda x, shape: x.reshape(shape), lambda g, out, x, shape: g.reshape(x.shape))
transpose = op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(tuple(map(axes.index, range(x.ndim)))),
)
getitem: Op = op(
    "getitem", lambda x, index: take(x, index), lambda g, out, x, index: scatter_add(g, index=index, shape=x.shape)
)
scatter_add: Op = op(
    "scatter_add",
    lambda x, index, shape: add_at(x, index, shape),
    lambda g, out, x, index, shape: getitem(g, index=index),
)
view: Op = op(
    "view",
    lambda x, shape, strides, start: strided(x, shape, strides, start),
    lambda g, out, x, shape, strides, start: overlap_add(g, strides=strides, start=start, shape=x.shape),
)
overlap_add: Op = op(
    "overlap_add",
    lambda x, strides, start, shape: add_strided(x, strides, start, shape),
    lambda g, out, x, strides, start, shape: view(g, shape=x.shape, strides=strides, start=start),
)
cast.rearranges = reshape.rearranges = transpose.rearranges = getitem.rearranges = True
transpose.notation, getitem.notation = transpose.forward, getitem.forward
transpose.shape_advice = lambda x: "list every axis, in its new order; to exchange two, use swapaxes"


@translating
def stack(values: Iterable[Data], axis: int = 0) -> Value:
    """Join Values of one shape along a new axis.

    >>> stack([Value(1.0), Value(2.0), 3])
    Value([1., 2., 3.])
    """
    parts = joinable("stack", values)
    return _join("stack", parts, normalize_axis_index(axis, parts[0].ndim + 1))


@translating
def concatenate(values: Iterable[Data], axis: int | None = 0) -> Value:
    """Join Values end to end along an axis that they have.

    >>> concatenate([Value([1, 2]), Value([3])])
    Value([1., 2., 3.])
    """
    parts = joinable("concatenate", values)
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    if not parts[0].ndim:
        raise ValueError("concatenate needs an axis to join along, but got scalars; use tg.stack")
    return _join("concatenate", parts, normalize_axis_index(axis, parts[0].ndim))


def joinable(name: str, given: Iterable[Any]) -> list[Any]:
    """The parts of a stack or a concatenation, each with a shape. Plain numbers take the Values' dtype."""
    parts = [stack(part) if is_list_with_values(part) else part for part in given]
    if not parts:
        raise ValueError(f"{name} needs at least one Value, but got none")
    dtypes = {part.dtype for part in parts if is_value(part)}
    if not dtypes:
        return [as_numbers(part, f"an input of {name}") for part in parts]
    dtype = FLOAT64 if FLOAT64 in dtypes else FLOAT32
    return [part if is_value(part) else as_float(part, dtype, f"an input of {name}") for part in parts]


def _join(name: str, parts: list[Any], axis: int) -> Any:
    """Apply an op that is made to measure, with one rule for each part: cut that part's piece out of g."""
    stacking = name == "stack"
    shapes = [part.shape if stacking else (part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts]
    for part, shape in zip(parts, shapes):
        if shape != shapes[0]:
            needed = "the same shape" if stacking else f"shapes that differ only in axis {axis}"
            raise ValueError(f"{name} needs {needed}, but got {parts[0].shape} and {part.shape}")
    if len(parts) > _BLOCK:
        blocks = [_join(name, parts[i : i + _BLOCK], axis) for i in range(0, len(parts), _BLOCK)]
        return _join("concatenate", blocks, axis)

    def piece(place: int | slice) -> Rule:
        return lambda g, *_: g[(slice(None),) * axis + (place,)]

    def forward(*arrays: Array) -> Array:
        if stacking:
            arrays = tuple(array[(slice(None),) * axis + (None,)] for array in arrays)
        return np.concatenate(arrays, axis)

    ends = itertools.accumulate((1 if stacking else part.shape[axis] for part in parts), initial=0)
    rules = [piece(start if stacking else slice(start, end)) for start, end in itertools.pairwise(ends)]
    join = Op(name, forward, *rules, builtin=True)
    join.rearranges = True
    return join(*parts)


def rows(x: Value, count: int) -> Iterator[Value]:
    """Each row of x. A long x is cut into eighths first, so that a row's gradient is spread over few zeros."""
    if count <= 16:
        return (getitem(x, index=(i,)) for i in range(count))
    size = max(math.ceil(count / 8), 8)
    return (row for start in range(0, count, size) for row in x[start : start + size])


def permuted(ndim: int, *axes: Any) -> tuple[int, ...]:
    """The axes for `transpose`: those that are given, or else all, in reverse."""
    return normal_axes(numbers(axes), ndim) if axes and axes[0] is not None else tuple(range(ndim - 1, -1, -1))


def swapped_axes(ndim: int, axis1: int, axis2: int) -> tuple[int, ...]:
    axes = list(range(ndim))
    first, second = normalize_axis_index(axis1, ndim), normalize_axis_index(axis2, ndim)
    axes[first], axes[second] = second, first
    return tuple(axes)


def numbers(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Accept both `reshape(2, 3)` and `reshape((2, 3))`."""
    if len(given) == 1 and not isinstance(given[0], int | np.integer):
        given = given[0]
    return tuple(map(operator.index, given))


def as_index(index: Any) -> Index:
    """An index as a tuple of integers, slices, `None`, `...` and arrays."""
    if type(index) is int:
        return (index,)
    return tuple(map(_index_part, index if isinstance(index, tuple) else (index,)))


def _index_part(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, int | slice):
        return part
    if type(part) is Symbol:  # positions are worked out from it, and in a byte they would wrap round
        return part.astype(np.intp) if part.dtype.kind in "iu" else part
    if is_value(part):
        raise TypeError("an index must be integers or booleans, but a Value holds floats; pass a plain array")
    array = as_numbers(part, "an index")
    if array.dtype.kind == "f" and array.size:
        raise IndexError("an index must be integers or booleans, but got floats; use .astype(int)")
    if array.dtype != bool:
        array = array.astype(np.intp, copy=False)
    return array if array.ndim else array.item()
