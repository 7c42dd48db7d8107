"""What generated Numba source calls. Each is a few machine instructions, so it compiles in no time."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..extras import needs

with needs("fast", "The numba back end"):
    import numba
    import scipy.linalg.cython_blas  # noqa: F401
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import get_cython_function_address, intrinsic


@intrinsic
def pointer(context: Any, address: Any, like: Any) -> Any:
    """The memory at an address, as numbers of the type of `like`. Unlike an array, it has no overheads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.unliteral(like))(types.int64, like), emit


@intrinsic
def select(context: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` without a jump, so that the loop around it can use vector instructions."""
    return a(types.boolean, a, a), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def plus(context: Any, total: Any, x: Any) -> Any:
    """`total + x`, where the terms of the sum may be added in any order."""
    return total(total, total), lambda context, builder, signature, args: builder.fadd(
        *args, flags=["reassoc"]
    )


@intrinsic
def matmul(context: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, out_at: Any, sizes: Any) -> Any:
    """`out = a @ b` by BLAS. `sizes` is (m, n, k), and for a and b whether transposed and the row distance."""
    address = get_cython_function_address(
        "scipy.linalg.cython_blas", "sgemm" if a.dtype.bitwidth == 32 else "dgemm"
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def by_reference(x: Any) -> Any:
            return cgutils.alloca_once_value(builder, x)

        A, B, C = (builder.gep(args[i], [args[i + 1]]) for i in (0, 2, 4))
        m, n, k, a_form, lda, b_form, ldb = (
            by_reference(builder.trunc(x, ir.IntType(32))) for x in cgutils.unpack_tuple(builder, args[6])
        )
        one, zero = (by_reference(context.get_constant(a.dtype, x)) for x in (1, 0))
        passed = [
            b_form,
            a_form,
            n,
            m,
            k,
            one,
            B,
            ldb,
            A,
            lda,
            zero,
            C,
            n,
        ]  # BLAS sees columns first: Cᵀ = Bᵀ Aᵀ
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in passed])
        builder.call(builder.inttoptr(ir.IntType(64)(address), kind.as_pointer()), passed)

    return types.void(a, types.int64, b, types.int64, out, types.int64, types.UniTuple(types.int64, 7)), emit


SCOPE = {
    "np": np,
    "pointer": pointer,
    "select": select,
    "plus": plus,
    "matmul": matmul,
    "inf": np.inf,
    "nan": np.nan,
}
SCOPE |= {np.dtype(code).name: np.dtype(code).type for code in "?bBhHiIlLfd"}


@functools.lru_cache(maxsize=64)
def compiled(source: str, dtypes: tuple[np.dtype, ...], counts: int) -> Any:
    """The machine code. No address is written into a source, so equal models share it."""
    scope = dict(SCOPE)
    exec(compile(source, "<compiled step>", "exec"), scope)
    arrays = [types.Array(numba.from_dtype(dtype), 1, "C", readonly=True) for dtype in dtypes]
    signature = types.int64(*arrays, types.float64[::1], types.float64, *[types.int64] * counts)
    return numba.njit(signature, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(scope["steps"])
