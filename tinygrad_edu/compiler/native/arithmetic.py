"""NumPy's functions on vectors. The common ones are a few instructions; for any other, NumPy's own loop is called."""

import ctypes
import functools
import math
from typing import Any

import numpy as np

from .arrays import unsupported
from .kernel import Kernel, Vector, element, in_memory, literal
from .machine import capsule_address

# The instruction for floats, for integers, and for booleans.
_INSTRUCTIONS: dict[Any, tuple[str | None, ...]] = {
    np.add: ("fadd", "add", "or"),
    np.subtract: ("fsub", "sub", None),
    np.multiply: ("fmul", "mul", "and"),
    np.divide: ("fdiv", None, None),
    np.bitwise_and: (None, "and", "and"),
    np.bitwise_or: (None, "or", "or"),
    np.logical_and: (None, None, "and"),
    np.logical_or: (None, None, "or"),
}
_COMPARISONS = {np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge", np.equal: "eq"}
_COMPARISONS |= {np.not_equal: "ne"}
_NUMPYS = {x for x in vars(np).values() if isinstance(x, np.ufunc)}
_INTRINSICS = {np.sqrt: "sqrt", np.absolute: "fabs", np.floor: "floor", np.copysign: "copysign"}


def applied(k: Kernel, ufunc: np.ufunc, dtype: np.dtype, *xs: Vector) -> Vector:
    """The ufunc of vectors that have the types that NumPy would cast them to. Its result has this dtype."""
    x, alike = xs[0], xs[0].dtype == xs[-1].dtype
    is_float = x.dtype.kind == "f" and alike
    if instruction := alike and _INSTRUCTIONS.get(ufunc, [None] * 3)["fib".find(x.dtype.kind.replace("u", "i"))]:
        return k.vector(f"{instruction} {x}, {xs[1].name}", x)
    if ufunc in _COMPARISONS and alike:
        return compared(k, _COMPARISONS[ufunc], *xs)
    if ufunc in (np.maximum, np.minimum):
        wins = compared(k, "gt" if ufunc is np.maximum else "lt", *xs)
        return chosen(k, k.vector(f"or {wins}, {compared(k, 'ne', x, x).name}", wins), *xs)  # a NaN wins too
    if ufunc is np.positive:
        return x
    if ufunc in (np.invert, np.logical_not) and x.dtype.kind == "b":
        return k.vector(f"xor {x}, splat (i1 true)", x)
    if is_float and ufunc is np.negative:
        return k.vector(f"fneg {x}", x)
    if is_float and ufunc is np.square:
        return k.vector(f"fmul {x}, {x.name}", x)
    if is_float and ufunc in _INTRINSICS:
        return _intrinsic(k, _INTRINSICS[ufunc], *xs)
    if is_float and ufunc in (np.exp, np.expm1):
        return _exponential(k, x, ufunc is np.expm1)
    return _by_numpy(k, ufunc, dtype, xs)


def compared(k: Kernel, how: str, a: Vector, b: Vector) -> Vector:
    if a.dtype.kind == "f":
        return k.vector(f"fcmp {'une' if how == 'ne' else 'o' + how} {a}, {b.name}", a, bool)
    sign = "" if how in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
    return k.vector(f"icmp {sign}{how} {a}, {b.name}", a, bool)


def chosen(k: Kernel, condition: Vector, a: Vector, b: Vector) -> Vector:
    return k.vector(f"select {condition}, {a}, {b}", a)


def cast(k: Kernel, x: Vector, dtype: Any) -> Vector:
    old, new = x.dtype, np.dtype(dtype)
    if element(old) == element(new):
        return x._replace(dtype=new)
    if new.kind == "b":
        return compared(k, "ne", x, literal(0, old, x.lanes))
    grows, sign = new.itemsize >= old.itemsize, "s" if old.kind == "i" else "u"
    if old.kind == "f":
        how = ("fpext" if grows else "fptrunc") if new.kind == "f" else "fptosi" if new.kind == "i" else "fptoui"
    else:
        how = f"{sign}itofp" if new.kind == "f" else "trunc" if not grows else "sext" if sign == "s" else "zext"
    out = k.vector(f"{how} {x} to {x._replace(dtype=new).type}", x, new)
    return k.vector(f"freeze {out}", out) if how.startswith("fpto") else out  # a NaN gives some number, and no worse


def times_plus(k: Kernel, a: Vector, b: Vector, c: Vector) -> Vector:
    return _intrinsic(k, "fmuladd", a, b, c)


def folded(k: Kernel, ufunc: np.ufunc, x: Vector) -> Vector:
    """The reduction of a vector's lanes, by halves, as a vector of one."""
    if x.lanes == 1:
        return x
    half = 2 ** ((x.lanes - 1).bit_length() - 1)
    low, high = k.shuffled(x, range(half)), k.shuffled(x, range(half, x.lanes))
    if low.lanes == high.lanes:
        return folded(k, ufunc, applied(k, ufunc, x.dtype, low, high))
    return applied(k, ufunc, x.dtype, folded(k, ufunc, low), folded(k, ufunc, high))


def _intrinsic(k: Kernel, name: str, *xs: Vector) -> Vector:
    x = xs[0]
    return k.vector(f"call {x.type} @llvm.{name}.v{x.lanes}f{8 * x.dtype.itemsize}({', '.join(map(str, xs))})", x)


def _exponential(k: Kernel, given: Vector, minus_one: bool) -> Vector:
    """Write x as n·ln 2 + r. Then eˣ = 2ⁿ·eʳ, and r is so small that a short Taylor series is exact."""
    terms, limit, fraction, bias = (7, 105, 23, 127) if given.dtype.itemsize == 4 else (13, 746, 52, 1023)

    def real(x: float) -> Vector:
        return literal(x, given.dtype, given.lanes)

    def step(instruction: str, x: Vector, y: Any) -> Vector:
        return k.vector(f"{instruction} {x}, {(y if type(y) is Vector else literal(y, x.dtype, x.lanes)).name}", x)

    vanishes = compared(k, "lt", given, real(-limit))  # as under a mask. Working out an underflow is slow.
    r = chosen(k, compared(k, "ge", given, real(-limit)), given, real(0))
    r = chosen(k, compared(k, "lt", r, real(limit)), r, real(limit))
    n = _intrinsic(k, "rint", step("fmul", r, 1 / math.log(2)))
    for part in (0.693359375, -2.121944400546905827679e-4):  # ln 2, split so that n × the first is exact
        r = times_plus(k, n, real(-part), r)
    series = real(1 / math.factorial(terms))
    for power in range(terms - 1, 0, -1):
        series = times_plus(k, series, r, real(1 / math.factorial(power)))
    series, n = step("fmul", series, r), cast(k, n, np.int32)  # eʳ − 1
    out, half = step("fadd", series, 1), step("ashr", n, 1)
    for exponent in (half, step("sub", n, half)):  # 2ⁿ in two factors, so that neither leaves the normal range
        bits = step("shl", cast(k, step("add", exponent, bias), f"i{given.dtype.itemsize}"), fraction)
        out = step("fmul", out, k.vector(f"bitcast {bits} to {given.type}", given))
    if minus_one:
        out = chosen(k, compared(k, "eq", n, literal(0, n.dtype, n.lanes)), series, step("fsub", out, 1))
    return chosen(k, compared(k, "ne", given, given), given, chosen(k, vanishes, real(-minus_one), out))


def _by_numpy(k: Kernel, ufunc: np.ufunc, dtype: np.dtype, xs: tuple[Vector, ...]) -> Vector:
    """Put the vectors on the stack, and call the loop that NumPy offers to compilers."""
    dtypes, lanes = (*(x.dtype for x in xs), dtype), xs[0].lanes
    function, context, data = (k.address(address) for address in _inner_loop(ufunc, dtypes)[1])
    arrays = [k.let(f"alloca <{lanes} x {element(in_memory(each))}>", first=True) for each in dtypes]
    for x, array in zip(xs, arrays):
        k.store(x, array)
    words = [*(f"ptr {array}" for array in arrays), f"i64 {lanes}", *(f"i64 {each.itemsize}" for each in dtypes)]
    table = k.let(f"alloca [{len(words)} x i64]", first=True)
    slots = [k.moved(table, np.dtype(np.int64), (i, 1)) for i in range(len(words))]
    for word, slot in zip(words, slots):
        k.do(f"store {word}, ptr {slot}")
    passed = context, table, slots[len(dtypes)], slots[len(dtypes) + 1], data
    k.let(f"call i32 {function}({', '.join(f'ptr {x}' for x in passed)})")
    return k.load(arrays[-1], dtype, lanes)


@functools.cache
def _inner_loop(ufunc: Any, dtypes: tuple[np.dtype, ...]) -> tuple[Any, list[int]]:
    """The capsule that keeps the loop alive, and the addresses of the loop, its context and its data."""
    if ufunc not in _NUMPYS:
        raise unsupported(ufunc.__name__)
    try:
        capsule = ufunc._resolve_dtypes_and_context(dtypes)[1]
        ufunc._get_strided_loop(capsule)
        address = capsule_address(capsule, b"numpy_1.24_ufunc_call_info")
    except (AttributeError, TypeError, ValueError) as error:  # the capsule's name changes if its layout does
        raise unsupported(f"{ufunc.__name__} with this NumPy") from error
    return capsule, list((ctypes.c_int64 * 3).from_address(address))
