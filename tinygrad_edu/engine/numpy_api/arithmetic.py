"""NumPy's arithmetic, reductions and plain changes of shape, each as one of our ops or a line made of them."""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops, shaping

# An op that is written as a ufunc, or computed by one, is what that ufunc does to a Value.
_OWN = {inspect.unwrap(op.notation or op.forward): op for op in ops.TABLE.values()}
UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    **{f: op for f, op in _OWN.items() if isinstance(f, np.ufunc)},
    np.fabs: ops.absolute,
    np.hypot: ops.hypot,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.exp2: lambda x: 2.0**x,
    **dict.fromkeys((np.positive, np.conjugate), lambda x: x),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
}
REDUCTIONS = {np.add: ops.total, np.maximum: ops.largest, np.minimum: ops.smallest, np.multiply: ops.prod}


def _reshape(a: Any, shape: Any, order: str | None = "C") -> Any:
    sizes, order = shaping.numbers((shape,)), (order or "C").upper()
    if order not in ("C", "F"):
        raise ValueError(f'order must be "C" or "F", not {order!r}: a Value has no order in memory to follow')
    return shaping.reshape(a.T, shape=sizes[::-1]).T if order == "F" else shaping.reshape(a, shape=sizes)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if not (min is max is None or a_min is a_max is None):
        raise ValueError("np.clip takes a_min and a_max, or min= and max=, but not both")
    return ops.clip(a, a_min if min is None else min, a_max if max is None else max)


def _cumsum(a: Any, axis: int | None = None) -> Any:
    return ops.cumsum(a.reshape(-1) if axis is None or not a.ndim else a, axis=0 if axis is None else axis)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"np.diff needs an order that is not negative, but got {n}")
    parts = shaping.joinable("diff", [x for x in (prepend, a, append) if x is not None and (n or x is a)])
    axis = normalize_axis_index(axis, np.ndim(a))
    edge, before = (*np.shape(a)[:axis], 1, *np.shape(a)[axis + 1 :]), (slice(None),) * axis
    if parts[1:]:
        a = shaping.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = a[(*before, slice(1, None))] - a[(*before, slice(-1))]
    return a


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: ufunc.reduce(a, axis=axis, keepdims=keepdims)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    operator.getitem: lambda a, index: shaping.take(a, shaping.as_index(index)),
    np.sum: _reduction(np.add),
    **dict.fromkeys((np.max, np.amax), _reduction(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _reduction(np.minimum)),
    np.mean: lambda a, axis=None, *, keepdims=False: ops.mean(a, axis=axis, keepdims=keepdims),
    np.var: ops.var,
    np.std: lambda a, axis=None, *, keepdims=False, ddof=0: np.sqrt(ops.var(a, axis, keepdims=keepdims, ddof=ddof)),
    np.clip: _clip,
    np.where: lambda condition, a, b: ops.where(condition, a, b),
    np.prod: _reduction(np.multiply),
    np.cumsum: _cumsum,
    np.diff: _diff,
    np.real: lambda val: val,
    np.ptp: lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims) - a.min(axis, keepdims),
    np.reshape: _reshape,
    np.ravel: lambda a, order="C": _reshape(a, -1, order),
    np.transpose: lambda a, axes=None: shaping.transpose(a, axes=shaping.permuted(a.ndim, axes)),
    np.swapaxes: lambda a, axis1, axis2: shaping.transpose(a, axes=shaping.swapped_axes(a.ndim, axis1, axis2)),
    np.squeeze: lambda a, axis=None: a.reshape(np.broadcast_to(0, a.shape).squeeze(axis).shape),
    np.expand_dims: lambda a, axis: a.reshape(np.expand_dims(np.broadcast_to(0, a.shape), axis).shape),
    np.broadcast_to: lambda a, shape: shaping.broadcast(a, shape=shaping.numbers((shape,))),
    np.concatenate: shaping.concatenate,
    np.stack: shaping.stack,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.zeros_like: lambda a, dtype=None: np.zeros(a.shape, dtype or a.dtype),
    np.ones_like: lambda a, dtype=None: np.ones(a.shape, dtype or a.dtype),
}
