"""What generated Numba source calls. Each is written in LLVM's own terms, so it compiles in no time."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..extras import needs

with needs("fast", "The numba back end"):
    if sys.byteorder != "little":
        raise ImportError("it runs on little-endian processors only")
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
    return total(total, total), lambda context, builder, signature, args: builder.fadd(*args, flags=["reassoc"])


@intrinsic
def matmul(context: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, out_at: Any, sizes: Any) -> Any:
    """`out = a @ b` by BLAS. `sizes` is (m, n, k), and for a and b whether transposed and the row distance."""
    address = get_cython_function_address("scipy.linalg.cython_blas", "sgemm" if a.dtype.bitwidth == 32 else "dgemm")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def by_reference(x: Any) -> Any:
            return cgutils.alloca_once_value(builder, x)

        A, B, C = (builder.gep(args[i], [args[i + 1]]) for i in (0, 2, 4))
        # BLAS may be built to read 32 or 64 bits of each integer. With the low bits first in memory, both are right.
        m, n, k, a_form, lda, b_form, ldb = map(by_reference, cgutils.unpack_tuple(builder, args[6]))
        one, zero = (by_reference(context.get_constant(a.dtype, x)) for x in (1, 0))
        passed = [b_form, a_form, n, m, k, one, B, ldb, A, lda, zero, C, n]  # BLAS sees columns first: Cᵀ = Bᵀ Aᵀ
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in passed])
        builder.call(builder.inttoptr(ir.IntType(64)(address), kind.as_pointer()), passed)

    return types.void(a, types.int64, b, types.int64, out, types.int64, types.UniTuple(types.int64, 7)), emit


@intrinsic(prefer_literal=True)
def small_matmul(context: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, out_at: Any, sizes: Any) -> Any:
    """`out = a @ b` in the caller's own code, for BLAS spends longer setting up a small product than doing it.

    `sizes` is the text "m n k", followed by a's two strides and b's row stride. The result is made in tiles,
    each summed in vector registers.
    """
    m, n, k, a_down, a_across, b_down = map(int, sizes.literal_value.split())
    width, height = 512 // a.dtype.bitwidth, 4

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        A, B, C = (builder.gep(args[i], [args[i + 1]]) for i in (0, 2, 4))
        integer, align = ir.IntType(64), a.dtype.bitwidth // 8

        def at(base: Any, *terms: tuple[Any, int]) -> Any:
            """`base`, moved on by each index times its stride."""
            for position, stride in terms:
                base = builder.gep(base, [builder.mul(position, integer(stride))])
            return base

        def tile(i: Any, rows: int, j: Any, columns: int) -> None:
            """Compute `out[i : i + rows, j : j + columns]`."""
            sums = {}  # by row and first column. Vectors are powers of two long: 10 columns are 8 and 2.
            for r, lanes in itertools.product(range(rows), (16, 8, 4, 2, 1)):
                if columns & lanes:
                    vector = ir.VectorType(context.get_value_type(a.dtype), lanes)
                    first = columns - columns % (2 * lanes)  # after the longer vectors
                    sums[r, first] = vector, cgutils.alloca_once_value(builder, vector(None))
            with cgutils.for_range(builder, integer(k)) as loop:
                for (r, c), (vector, total) in sums.items():
                    row = builder.bitcast(at(B, (loop.index, b_down), (j, 1), (integer(c), 1)), vector.as_pointer())
                    x = builder.load(at(A, (i, a_down), (integer(r), a_down), (loop.index, a_across)))
                    x = builder.insert_element(vector(None), x, integer(0))  # one number of a, in every lane
                    x = builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), vector.count)(None))
                    builder.store(_times_plus(builder, x, builder.load(row, align=align), builder.load(total)), total)
            for (r, c), (vector, total) in sums.items():
                place = at(C, (i, n), (integer(r), n), (j, 1), (integer(c), 1))
                builder.store(builder.load(total), builder.bitcast(place, vector.as_pointer()), align=align)

        def stretches(size: int, step: int) -> Iterator[tuple[Any, int]]:
            """A loop over the whole steps, and then what is left."""
            if size >= step:
                with cgutils.for_range(builder, integer(size // step)) as loop:
                    yield builder.mul(loop.index, integer(step)), step
            if size % step:
                yield integer(size - size % step), size % step

        for j, columns in stretches(n, width):
            for i, rows in stretches(m, height):
                tile(i, rows, j, columns)

    return types.void(a, types.int64, b, types.int64, out, types.int64, sizes), emit


def _exponential(minus_one: bool) -> Any:
    """exp or expm1 as plain arithmetic, which unlike a call to the C library can use vector instructions.

    Write x as k·ln 2 + r. Then eˣ = 2ᵏ·eʳ, and r is so small that a short Taylor series is exact.
    """

    def typed(context: Any, x: Any) -> Any:
        terms, limit, fraction, bias = (7, 105, 23, 127) if x.bitwidth == 32 else (13, 746, 52, 1023)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            (given,), real, whole, small = args, args[0].type, ir.IntType(x.bitwidth), ir.IntType(32)
            r = builder.select(builder.fcmp_ordered(">", given, real(-limit)), given, real(-limit))
            r = builder.select(builder.fcmp_ordered("<", r, real(limit)), r, real(limit))
            rint = builder.module.declare_intrinsic("llvm.rint", [real], ir.FunctionType(real, [real]))
            k = builder.call(rint, [builder.fmul(r, real(1 / math.log(2)))])
            for part in (0.693359375, -2.121944400546905827679e-4):  # ln 2, split so that k × the first is exact
                r = _times_plus(builder, k, real(-part), r)
            series = real(1 / math.factorial(terms))
            for n in range(terms - 1, 0, -1):
                series = _times_plus(builder, series, r, real(1 / math.factorial(n)))
            series, k = builder.fmul(series, r), builder.fptosi(k, small)  # eʳ − 1
            half = builder.ashr(k, small(1))  # 2ᵏ in two factors, so that neither leaves the normal range
            first, second = (
                builder.bitcast(builder.shl(builder.sext(builder.add(e, small(bias)), whole), whole(fraction)), real)
                for e in (half, builder.sub(k, half))
            )
            out = builder.fmul(builder.fmul(builder.fadd(series, real(1)), first), second)
            if minus_one:
                out = builder.select(builder.icmp_signed("==", k, small(0)), series, builder.fsub(out, real(1)))
            return builder.select(builder.fcmp_unordered("uno", given, given), given, out)

        return x(x), emit

    return intrinsic(typed)


def _times_plus(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


SCOPE = {"pointer": pointer, "select": select, "plus": plus, "matmul": matmul, "small_matmul": small_matmul}
SCOPE |= {"np": np, "inf": np.inf, "nan": np.nan, "exp": _exponential(False), "expm1": _exponential(True)}
SCOPE |= {f"{kind}{bits}": getattr(np, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
SCOPE |= {"bool": np.bool_, "float32": np.float32, "float64": np.float64}


@functools.lru_cache(maxsize=64)
def compiled(source: str, dtypes: tuple[np.dtype, ...], counts: int) -> Any:
    """The machine code. No address is written into a source, so equal models share it."""
    scope = dict(SCOPE)
    exec(compile(source, "<compiled step>", "exec"), scope)
    arrays = [types.Array(numba.from_dtype(dtype), 1, "C", readonly=True) for dtype in dtypes]
    signature = types.int64(*arrays, types.float64[::1], types.float64, *[types.int64] * counts)
    # `compile` gives the entry point itself, which does not work out its arguments' types again on each call.
    return numba.njit(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(scope["steps"]).compile(signature)
