"""Quicker routes to some of NumPy's results. They hold no derivative, so a first reading can skip them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_tuple

from .arrays import Array, Axis, hushed

# NumPy's general power is several times slower than these.
_POWERS: dict[Any, Callable[[Array], Array]] = {
    1: lambda a: a,
    2: lambda a: a * a,
    3: lambda a: a * a * a,
    4: lambda a: np.square(a * a),
    0.5: np.sqrt,
    -0.5: lambda a: 1 / np.sqrt(a),
    -1: lambda a: 1 / a,
    -2: lambda a: np.square(1 / a),
}
_SHORT = 512  # numbers along an axis
_ones = functools.cache(np.ones)
_remembered_axes = functools.lru_cache(256)(normalize_axis_tuple)


@hushed
def fast_power(a: Array, b: Array) -> Array:
    """`a ** b`."""
    return _POWERS[b](a) if isinstance(b, float | np.floating) and b in _POWERS else a**b


@hushed
def fast_hypot(a: Array, b: Array) -> Array:
    """`np.hypot`, whose care is needed only where a square would overflow or underflow."""
    if type(a) is type(b) is ndarray and a.size > _SHORT and b.size:
        out = np.sqrt(a * a + b * b)
        if out.min() > 1e-15 and out.max() < 1e15:
            return out
    return np.hypot(a, b)


def fast_matmul(a: Array, b: Array) -> Array:
    """`a @ b`."""
    if suits_dot(a, b):
        return a.dot(b)
    if b.ndim == 2 and a.ndim > 2:  # one large product is quicker than a stack of small ones
        return fast_matmul(as_rows(a), b).reshape((*a.shape[:-1], b.shape[1]))
    return np.matmul(a, b)


def suits_dot(a: Array, b: Array) -> bool:
    """Whether these are small enough for `a.dot(b)`, which starts sooner than `a @ b`, to end sooner too."""
    return type(a) is type(b) is ndarray and a.ndim <= b.ndim == 2 and 1 < a.size < 9999 and 1 < b.size < 9999


def as_rows(x: Array) -> Array:
    """A stack of matrices as one tall matrix."""
    return x.reshape(-1 if x.size else math.prod(x.shape[:-1]), x.shape[-1])


def summed(x: Array, axis: Axis = None, keepdims: Any = False) -> Array:
    """`x.sum(axis)`. Along a short axis, a product with ones takes a fraction of the time."""
    if type(x) is ndarray and x.dtype.kind == "f" and 1 < x.size < 2**20:
        if axis is None and x.size <= _SHORT and not keepdims:
            return x.ravel().dot(_ones(x.size, x.dtype))
        if axis == 0 and len(x) == 1:
            return x if keepdims else x[0]
        if x.ndim == 2 and (axis == 0 or axis == -1) and x.shape[axis] <= _SHORT:
            ones = _ones(x.shape[axis], x.dtype)
            sums = x.dot(ones) if axis else ones.dot(x)
            return (sums[:, None] if axis else sums[None]) if keepdims else sums
        if x.ndim > 2 and axis == -1 and x.shape[-1] <= _SHORT and x.flags.c_contiguous:
            return summed(as_rows(x), -1).reshape(x.shape[:-1] + (1,) * bool(keepdims))
    return np.add.reduce(x, axis, keepdims=keepdims)


def highest(x: Array, axis: Axis) -> Array:
    """`x.max(axis, keepdims=True)`, or −inf. NumPy is slow over many short rows, and quick down columns."""
    if type(x) is ndarray and axis == -1 and x.ndim > 1 and 0 < x.shape[-1] <= 32 and x.size >= 64 * x.shape[-1]:
        return np.maximum.reduce(as_rows(x).T.copy(), 0).reshape((*x.shape[:-1], 1))
    return np.maximum.reduce(x, axis=axis, keepdims=True, initial=-np.inf)


def normal_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """`normalize_axis_tuple`, which is slow for what it does."""
    return _remembered_axes(axis, ndim) if type(axis) in (int, tuple) else normalize_axis_tuple(axis, ndim)


def reduced_axes(x: Array, axis: Axis) -> Sequence[int]:
    """The axes of x that a reduction over `axis` runs along."""
    return range(x.ndim) if axis is None or not x.ndim else normal_axes(axis, x.ndim)
