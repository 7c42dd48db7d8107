"""Turning what people have (numbers, lists, arrays, tables) into clean NumPy floats."""

from __future__ import annotations

import contextvars
import functools
import numbers
import sys
from collections.abc import Callable, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy import ndarray

from .symbols import Symbol, recordable, rehearsing

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ..value import Value

Data: TypeAlias = "ArrayLike | Value | Sequence[Any]"  # numbers as people hold them
Numbers: TypeAlias = "NDArray[Any]"  # what they get back: an array, or a NumPy scalar, which behaves like one
Array = Any  # a NumPy scalar or array. A rule may also be given a Value or a Symbol in its place.
Axis = int | tuple[int, ...] | None
F = TypeVar("F", bound=Callable[..., Any])

_RUN = 8192  # numbers that BLAS multiplies without its threads
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# glibc hands freed memory straight back to the system until it has seen one large block freed, and then every
# temporary array pays for fresh pages: up to ten times its arithmetic. So free one, without ever touching it.
np.empty(30 * 2**20, np.uint8)


# NumPy keeps its error settings in a context variable. Setting that directly takes a third of `np.errstate`'s time.
_silent = contextvars.Context()
_silent.run(np.seterr, all="raise")
_loud = _silent.copy()
_silent.run(np.seterr, all="ignore")
_ERROR_SETTINGS, _SILENCE = next((variable, x) for variable, x in _silent.items() if x is not _loud.get(variable))


def quiet(function: F) -> F:
    """Silence NumPy's floating-point warnings: `backward()` reports NaN and infinity, with their cause."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        before = _ERROR_SETTINGS.set(_SILENCE)
        try:
            return function(*args, **keywords)
        finally:
            _ERROR_SETTINGS.reset(before)

    return cast(F, call)


def float_dtype(dtype: Any) -> np.dtype:
    """The dtype that a `dtype=` argument asks for."""
    chosen = np.dtype(dtype)
    if chosen not in (FLOAT32, FLOAT64):
        raise TypeError(f"dtype must be float32 or float64, but got {chosen}")
    return chosen


def as_numbers(data: Any, what: str) -> Array:
    """`data` as an array of booleans, integers or floats, perhaps uncopied. Anything else is refused."""
    if type(data) is Symbol or (type(data) is ndarray and data.dtype.kind in "fiub"):
        return data
    if isinstance(data, ndarray) and np.any(getattr(data, "mask", False)):
        raise ValueError(f"{what} has masked entries, which would be read as numbers; fill or drop them")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: its rows must all have the same length") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "mM":
        raise TypeError(f"{what} must be real numbers, but holds dates or times; convert them first")
    for place, entry in np.ndenumerate(np.asarray(data, dtype=object)):
        real = isinstance(entry, numbers.Real) or not isinstance(entry, numbers.Complex)  # Decimal is neither
        if not (real and isinstance(entry, numbers.Number | np.bool_)):
            kind = "the text " if isinstance(entry, str | bytes) else ""
            raise TypeError(f"{what} must be real numbers, but got {kind}{entry!r:.60}{position(place, data)}")
    return array.astype(FLOAT64)


def as_text(array: ndarray) -> ndarray | None:
    """An array of NumPy's strings if every entry is text, as in a pandas column of names. Otherwise None."""
    if array.dtype.kind in "OTU" and all(isinstance(entry, str) for entry in array.flat):
        return np.array(array.tolist(), str)
    return None


def position(place: tuple[int, ...], table: Any) -> str:
    """Where an entry is, in words, with the column's name if the table has one."""
    if len(place) == 2:
        column = repr(list(table.columns)[place[1]]) if hasattr(table, "columns") else place[1]
        return f" in row {place[0]}, column {column}"
    if len(place) == 1:
        return f" in row {place[0]}"
    return f" at {tuple(map(int, place))}" if place else ""


def as_float(data: Any, dtype: Any = None, what: str = "a Value's data") -> Array:
    """A private float copy of `data`: float32 if it was that already, otherwise float64."""
    array = as_numbers(data, what)
    if dtype is None:
        dtype = FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else FLOAT64
    elif dtype is not FLOAT32 and dtype is not FLOAT64:
        dtype = float_dtype(dtype)
    copy = array.astype(dtype, order="C")
    return copy if copy.ndim else copy[()]


_FIXED = {int, float, bool, str, slice, type(None)}


def private_copy(setting: Any) -> Any:
    """A copy of an op's setting that its caller can no longer change."""
    kind = type(setting)
    if kind is dict:
        if _FIXED.issuperset(map(type, setting.values())):
            return setting.copy()
        return {key: entry if type(entry) in _FIXED else private_copy(entry) for key, entry in setting.items()}
    if kind is tuple or kind is list:
        return setting if kind is tuple and _FIXED.issuperset(map(type, setting)) else kind(map(private_copy, setting))
    if isinstance(setting, ndarray | Symbol):
        return setting.copy()
    return setting.copy() if hasattr(setting, "iloc") else setting


def all_finite(x: Array) -> bool:
    """Whether x is free of NaN and infinity. Either would spoil a sum, so one dot product nearly always settles it."""
    if type(x) is not ndarray:
        return holds(np.isfinite(x)) if type(x) is Symbol else isfinite(x)
    if x.size <= _RUN:
        flat = x if x.ndim == 1 else x.ravel("K")
        return isfinite(flat.dot(flat)) or bool(np.isfinite(x).all())
    return (x.flags.forc and isfinite(_sum_of_squares(x.ravel("K")))) or bool(np.isfinite(x).all())


@quiet
def _sum_of_squares(x: ndarray) -> Array:
    """BLAS would share out one long product, and draw x into another core's cache, which slows its next use."""
    whole = x.size - x.size % _RUN
    runs, rest = x[:whole].reshape(-1, _RUN), x[whole:]
    return np.vecdot(runs, runs).sum() + rest.dot(rest)


def holds(condition: Array) -> bool:
    """Whether a check on data passes. While a step is recorded, the check is recorded and passes for now."""
    if type(condition) is Symbol:
        require(condition)
        return True
    return np.count_nonzero(condition) == condition.size if type(condition) is ndarray else bool(condition)


def are_counts_below(x: Array, limit: int) -> Array:
    """Where x holds whole numbers from 0 up to, but not including, the limit."""
    if type(x) is ndarray and x.dtype == np.int64:
        return x.view(np.uint64) < limit  # a negative one looks huge
    inside = (x >= 0) & (x < limit)
    return inside & (x == np.floor(x)) if x.dtype.kind == "f" else inside


class CheckFailed(Exception):
    """A recorded check failed. The step is then run eagerly, which says what is wrong."""


@recordable
def require(condition: Array) -> bool:
    if not (holds(condition) or rehearsing.on):
        raise CheckFailed
    return True


def describe(x: Array) -> str:
    """Numbers for a `repr` or a message."""
    return np.array2string(x, separator=", ", threshold=40) if type(x) is ndarray and x.ndim else str(x)


def encodable(text: str) -> str:
    """Text that `print` cannot choke on: what the console cannot encode is spelled out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
