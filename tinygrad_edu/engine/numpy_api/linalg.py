"""`np.linalg` on Values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import ops, shaping
from ..arrays import FLOAT64, Array, Axis
from ..fast_numpy import quiet
from ..op import Op
from ..symbols import recordable


@recordable
def linalg_solve(a: Array, b: Array, is_regular: bool) -> Array:
    """NumPy refuses only a pivot that is exactly 0, and for other singular matrices gives numbers that mean nothing.

    Here a matrix counts as singular if rounding its entries could change its determinant by a hundredth.
    """
    if not is_regular:
        try:
            sensitivity = abs(a * np.linalg.inv(a.astype(FLOAT64)).mT).sum((-2, -1))
        except np.linalg.LinAlgError as error:
            if "Singular" not in str(error):
                raise
            sensitivity = np.inf
        if np.any(sensitivity * np.finfo(FLOAT64).eps > 0.01):
            raise np.linalg.LinAlgError("the matrix is singular, to within rounding; add a small multiple of np.eye(n)")
    return np.linalg.solve(a, b)


@recordable
def linalg_cofactors(a: Array) -> Array:
    """det(a) × inv(a)ᵀ, found with no division, so that it is right for a singular matrix too.

    If a = U S Vᵀ, that is ±U T Vᵀ, where T has the product of the other singular values in the place of each. Rows
    and columns are first brought to one size, for the small ones would be lost in the rounding of the large.
    """

    def others(x: Array) -> Array:
        return ops.product_of_others(x.T).T

    rows = abs(a).max(-1, initial=0).astype(FLOAT64)
    scaled = np.nan_to_num(a / rows[..., None])
    columns = abs(scaled).max(-2, initial=0)
    u, s, vt = np.linalg.svd(np.nan_to_num(scaled / columns[..., None, :]))
    found = (u * (others(s) * np.sign(np.linalg.det(u @ vt))[..., None])[..., None, :]) @ vt
    return (found * others(rows)[..., None] * others(columns)[..., None, :]).astype(a.dtype)


@recordable
def linalg_slogdet(a: Array, part: int) -> Array:
    return np.linalg.slogdet(a)[part]


def inv(a: Any) -> Any:
    return solve(a, np.eye(a.shape[-1] if a.ndim else 1, dtype=a.dtype))


def _back_through_solve(g: Array, a: Array) -> Array:
    """If a @ out = b, then a change in b changes out by a⁻¹ times it, and a change in a by −a⁻¹ times it, times out."""
    return solve(a.mT, g, is_regular=True)


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    """A cofactor is linear in each row but its own. So put each row of g in turn in the place of that row of a."""
    is_row_k = np.eye(a.shape[-1], dtype=bool)[..., None]
    each = cofactors(np.where(is_row_k, g[..., None, :, :], a[..., None, :, :]))
    return np.where(is_row_k, 0, each).sum(-3)


solve: Op = ops.op(
    "solve",
    quiet(lambda a, b, is_regular=False: linalg_solve(a, b, is_regular)),
    lambda g, out, a, b, is_regular=False: -(_back_through_solve(g, a) @ out.mT),
    lambda g, out, a, b, is_regular=False: _back_through_solve(g, a),
)
det = ops.op("det", recordable(np.linalg.det), lambda g, out, a: g[..., None, None] * cofactors(a))
cofactors: Op = ops.op("cofactors", quiet(linalg_cofactors), _cofactors_rule)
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
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    extremes = {np.inf: ops.largest, -np.inf: ops.smallest, 1: ops.largest, -1: ops.smallest}
    if ord is axis is None or (len(axes), ord) in ((1, None), (1, 2), (2, None), (2, "fro")):
        return ops.norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 2 and ord in extremes:  # of the sums of the rows, or of the columns
        sums = abs(x).sum(axes[abs(ord) > 1], keepdims=True)
        return extremes[ord](sums, axis=axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str) or not ord:
        raise ValueError(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes has no derivative here")
    if abs(ord) == np.inf:
        return extremes[ord](abs(x), axis=axes, keepdims=keepdims)
    return ops.norm(x, axis=axes, keepdims=keepdims, ord=float(ord))


LINALG: dict[Any, Callable[..., Any]] = {
    np.linalg.norm: norm,
    np.linalg.solve: _solve,
    np.linalg.inv: inv,
    np.linalg.det: lambda a: det(a),
    np.linalg.slogdet: lambda a: SlogdetResult(det_sign(a), logabsdet(a)),
}
