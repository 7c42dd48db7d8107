"""`np.linalg` on Values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ... import ops
from ...op import Op
from .. import shaping
from ..arrays import Array, Axis
from ..symbols import recordable


@recordable
def linalg_solve(a: Array, b: Array) -> Array:
    try:
        return np.linalg.solve(a, b)
    except np.linalg.LinAlgError as error:
        if "Singular" not in str(error):
            raise
        raise np.linalg.LinAlgError(
            "the matrix is singular, so it has no inverse, which solve and the slope of det both need; "
            "add a small multiple of np.eye(n)"
        ) from None


@recordable
def linalg_det(a: Array) -> Array:
    return np.linalg.det(a)


@recordable
def linalg_slogdet(a: Array, part: int) -> Array:
    return np.linalg.slogdet(a)[part]


def inv(a: Any) -> Any:
    return solve(a, np.eye(a.shape[-1] if a.ndim else 1, dtype=a.dtype))


# If a @ out = b, then a change in b changes out by a⁻¹ times it, and a change in a by −a⁻¹ times it, times out.
solve: Op = ops.op(
    "solve", linalg_solve, lambda g, out, a, b: -(solve(a.mT, g) @ out.mT), lambda g, out, a, b: solve(a.mT, g)
)
det = ops.op("det", linalg_det, lambda g, out, a: (g * out)[..., None, None] * inv(a.mT))
logabsdet = ops.op("logabsdet", lambda a: linalg_slogdet(a, 1), lambda g, out, a: g[..., None, None] * inv(a.mT))
det_sign = ops.op("det_sign", lambda a: linalg_slogdet(a, 0), lambda g, out, a: g[..., None, None] * np.zeros_like(a))
det_sign.flat = True


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _solve(a: Any, b: Any) -> Any:
    a, b = shaping.joinable("solve", [a, b])
    return solve(a, b[:, None])[..., 0] if b.ndim == 1 else solve(a, b)


def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    """Like `abs`, it has slope 0 at 0."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    extremes = {np.inf: ops.largest, -np.inf: ops.smallest, 1: ops.largest, -1: ops.smallest}
    if ord is None or (len(axes) == 2 and ord == "fro") or (len(axes) == 1 and ord == 2):
        return _root((x * x).sum(axes, keepdims=keepdims), 2)
    if len(axes) == 2 and ord in extremes:  # of the sums of the rows, or of the columns
        sums = abs(x).sum(axes[abs(ord) > 1], keepdims=True)
        return extremes[ord](sums, axis=axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str) or not ord:
        raise ValueError(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes has no derivative here")
    if abs(ord) == np.inf:
        return extremes[ord](abs(x), axis=axes, keepdims=keepdims)
    return _root((abs(x) ** ord).sum(axes, keepdims=keepdims), ord)


def _root(total: Any, order: float) -> Any:
    nothing = total == 0
    return ops.where(nothing, 0, ops.where(nothing, 1, total) ** (1 / order))


LINALG: dict[Any, Callable[..., Any]] = {
    np.linalg.norm: norm,
    np.linalg.solve: _solve,
    np.linalg.inv: inv,
    np.linalg.det: lambda a: det(a),
    np.linalg.slogdet: lambda a: SlogdetResult(det_sign(a), logabsdet(a)),
}
