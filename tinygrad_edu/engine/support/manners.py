"""How a Value behaves among Python's and NumPy's own objects: comparing, printing, copying, converting."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import errors, foreign, spellings
from .arrays import Data, as_numbers, describe, encodable
from .methods import Methods
from .operand import Operand
from .slips import COMPARISONS, compared, updated

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..value import Value

    Booleans = NDArray[np.bool_]


class Manners(Methods):
    __slots__ = ()
    _rebuild: ClassVar[Callable[..., Value]]

    # Comparisons have no derivative, so they give plain booleans.
    # fmt: off
    def __lt__(self: Any, other: Any) -> Booleans: return np.less(self, other)
    def __le__(self: Any, other: Any) -> Booleans: return np.less_equal(self, other)
    def __gt__(self: Any, other: Any) -> Booleans: return np.greater(self, other)
    def __ge__(self: Any, other: Any) -> Booleans: return np.greater_equal(self, other)
    def __eq__(self, other: Any) -> Any: return _equality(np.equal, self, other)
    def __ne__(self, other: Any) -> Any: return _equality(np.not_equal, self, other)
    def __bool__(self) -> bool: return bool(self._snapshot())
    # fmt: on
    __hash__ = object.__hash__

    # As with Python's own numbers, `a += b` makes a new Value.
    # fmt: off
    def __iadd__(self: Any, other: Data) -> Value: return updated(self, "+", other, self + other)
    def __isub__(self: Any, other: Data) -> Value: return updated(self, "-", other, self - other)
    def __imul__(self: Any, other: Data) -> Value: return updated(self, "*", other, self * other)
    def __itruediv__(self: Any, other: Data) -> Value: return updated(self, "/", other, self / other)
    def __ipow__(self: Any, other: Data) -> Value: return updated(self, "**", other, self**other)
    def __imatmul__(self: Any, other: Data) -> Value: return updated(self, "@", other, self @ other)
    def __imod__(self: Any, other: Data) -> Value: return updated(self, "%", other, self % other)
    # fmt: on

    def __setitem__(self, index: Any, item: Any) -> None:
        raise TypeError("a Value cannot be changed in the graph; use tg.where, or for its numbers, v.data[...] = ...")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar Value has no length, and no rows to loop over")
        return self.shape[0]

    def __repr__(self: Any) -> str:
        label = f", label={encodable(repr(self.label))}" if self.label else ""
        grad = "" if self._gradient() is None else f", grad={describe(self._grad)}"
        constant = "" if self._tracked else ", requires_grad=False"
        return f"Value({describe(self._snapshot())}{label}{grad}{constant})"

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        errors.refuse_symbol(self._numbers, "formatting")
        return np.array2string(self._snapshot(), formatter={"all": lambda number: format(number, spec)})

    # Leaving the graph by accident would drop a gradient in silence, so it has to be asked for.

    def __float__(self: Any) -> float:
        errors.refuse_detaching(self, "float(), which math.exp and its kin also call,")
        return self.item()

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        errors.refuse_detaching(self, "turning it into a NumPy array")
        if copy is False:
            raise ValueError("a Value's numbers cannot be had without a copy; to change them in place, use .data")
        return np.array(self._snapshot(), dtype)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        if self.op is not None:
            errors.refuse_detaching(self, "copying or pickling a result, without the graph behind it,")
        return self._rebuild, (self._snapshot(), self.label, self._tracked, self._gradient())

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **keywords: Any) -> Any:
        out = spellings.ufunc(ufunc, method, inputs, keywords)
        return compared(ufunc, inputs, out) if ufunc in COMPARISONS and method == "__call__" else out

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return spellings.function(function, args, keywords)

    __pandas_priority__ = 5000  # so that `series * value` comes to us too


def _equality(compare: np.ufunc, x: Any, other: Any) -> Any:
    """`==` and `!=`. Python may compare a Value with anything, and what is not a number is just unequal."""
    try:
        other = other if isinstance(other, Operand) else as_numbers(other, "==")
    except TypeError:
        return NotImplemented
    return compare(x, other)


for _name in filter(str.isidentifier, foreign.OURS["Value"]):  # these are no methods: each only raises an error
    setattr(Manners, _name, foreign.Missing(_name))
