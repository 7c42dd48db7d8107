"""A safe home for a Value's two arrays, `.data` and `.grad`.

Ops share arrays freely, and never change one in place. You may. So `.data` and `.grad` copy an array before they
first hand it out, and from then on ops read a snapshot of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import float64, ndarray

from . import errors, pieces
from .arrays import Array, Data, Numbers, as_float
from .ledger import FORMER, USER, Ledger, Loan
from .operand import Operand, is_value

if TYPE_CHECKING:
    from ..value import Value


class Cell(Operand):
    __slots__ = ("_first", "_grad", "_ledger", "_notes", "_numbers", "_second")
    op: Any
    _first: Any  # a tuple of all the inputs, or else the first of two
    _second: Any  # None, or else the other. Python's cycle collector then has one container less to visit.
    _numbers: Array  # a NumPy scalar or array
    _grad: Array
    _ledger: Ledger | None
    _notes: tuple[Any, ...]  # whatever other floors want to remember about it

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that it was computed from.

        >>> (Value(2) * Value(3)).inputs
        (Value(2.0), Value(3.0))
        """
        return self._first if self._second is None else (self._first, self._second)

    @inputs.setter
    def inputs(self, inputs: tuple[Value, ...]) -> None:
        self._first, self._second = inputs, None

    @property
    def data(self) -> Numbers:
        """The numbers: a NumPy float for a scalar, otherwise an array. Assign to it or change it in place.

        >>> x = Value([1, 2])
        >>> x.data[0] = 5
        >>> x
        Value([5., 2.])
        """
        if type(self._numbers) is float64:
            return self._numbers  # type: ignore[return-value]
        ledger = self._ledger
        if ledger is None or ledger.writer is not USER:
            if self.op is not None and pieces.leaf_behind(self) is not None:
                return pieces.read_only(self._snapshot().copy()[()], ".data")
            ledger = self._settled()
        ledger.refuse_lost_write()
        numbers = self._numbers
        if ledger.writer in (None, FORMER):
            copy = numbers.copy()[()]
            if self._numbers is numbers:  # unless another thread has taken a step meanwhile
                self._numbers, ledger.writer = copy, USER
            return copy
        return numbers

    @data.setter
    def data(self, data: Data) -> None:
        if self.op is not None and pieces.leaf_behind(self) is not None:
            pieces.refuse_write(".data")
        if data is self._numbers:  # `p.data -= ...` has changed the array in place, and it stays the one in use
            return
        if type(data) is float64 and type(self._numbers) is float64 and not (self._ledger and self._ledger.writer):
            self._numbers = data
        else:
            self._replace(self._fitted(data, ".data"))
            self._settled().former_has_changed()  # no earlier write is lost now, as in `view -= step; p.data = view`

    def _replace(self, numbers: Array) -> None:
        """Take new numbers, which are clean and private."""
        if self._grad is not None and self._grad.dtype != numbers.dtype:
            self._grad = self._grad.astype(numbers.dtype)
        ledger = self._settled()
        old, self._numbers = self._numbers, numbers
        if ledger.writer is USER:
            ledger.release(old)

    def _snapshot(self) -> Array:
        """The numbers as they are now, in an array that nobody will change."""
        ledger = self._ledger
        if ledger is None or ledger.writer is None:
            return self._numbers
        self._settled().refuse_lost_write()
        return self._numbers if ledger.writer in (None, FORMER) else self._numbers.copy()[()]

    def _settled(self) -> Ledger:
        """The ledger, once no other thread has the numbers on loan."""
        ledger = self._ledger
        if ledger is None:
            ledger = self._ledger = Ledger()
        while isinstance(loan := ledger.writer, Loan):
            with loan.lock:
                if ledger.writer is loan:
                    if loan.lasting:
                        break
                    self._numbers = self._numbers.copy()[()]
                    ledger.release()
        return ledger

    @property
    def grad(self) -> Numbers:
        """The gradient, with this Value's shape and dtype. Zero before any pass; assign 0 to clear it.

        >>> Value([1, 2]).grad
        array([0., 0.])
        """
        if type(self._grad) is float64:
            return self._grad  # type: ignore[return-value]
        if self._grad is None and (leaf := pieces.leaf_behind(self)) is not None:  # no pass has come this way
            return pieces.read_only(pieces.cut_like(self, np.array(leaf.grad)), ".grad")
        ledger = self._settled()
        grad = self._grad
        if grad is None or grad is not ledger.shown:
            errors.refuse_symbol(self._numbers, ".grad")
            own = np.zeros(self.shape, self.dtype)[()] if grad is None else grad.copy()[()]
            if self._grad is grad:
                self._grad, ledger.shown, ledger.blank = own, own, own if grad is None else None
                ledger.shown_as = grad
            return own
        return grad

    @grad.setter
    def grad(self, grad: Data | None) -> None:
        clearing = grad is None or ((type(grad) is int or type(grad) is float) and grad == 0)
        leaf = None if self.op is None or self._grad is not None else pieces.leaf_behind(self)
        if leaf is not None and not (clearing and leaf._gradient() is None):
            pieces.refuse_write(".grad")
        if clearing:
            self._grad = None
        else:
            ledger = self._settled()
            errors.refuse_symbol(self._numbers, "assigning .grad")
            blank = self._grad is not None and self._grad is ledger.blank
            new = self._fitted(grad, ".grad").astype(self.dtype, copy=False)
            ledger.added = 0 if self._grad is None else ledger.added
            self._grad, ledger.shown, ledger.shown_as, ledger.blank = new, new, None, new if blank else None

    def _gradient(self) -> Array:
        """The gradient, or None if there is none: zeros that were only looked at do not count."""
        grad, ledger = self._grad, self._ledger
        return None if ledger is not None and grad is ledger.blank and grad is not None and not grad.any() else grad

    def _fitted(self, new: Any, attribute: str) -> Array:
        """New numbers for `.data` or `.grad`. A float array brings its dtype; anything else takes the Value's."""
        if is_value(new):
            raise TypeError(f"{attribute} takes plain numbers, but got a Value; use its .data")
        like = new.example if isinstance(new, Operand) else new  # type: ignore[attr-defined]
        own_dtype = type(like) is np.float32 or (isinstance(like, ndarray) and like.dtype.kind == "f")
        numbers = as_float(new, None if own_dtype else self.dtype, attribute)
        if numbers.shape != self.shape:
            raise ValueError(
                f"{attribute} must keep the shape {self.shape}, but got {numbers.shape}; "
                "for another shape, make a new Value"
            )
        return numbers

    def item(self) -> float:
        """The one number in this Value, as a Python float. No gradient flows through that.

        >>> Value([[3]]).item()
        3.0
        """
        numbers = self._snapshot()
        errors.refuse_symbol(numbers, ".item()")
        if numbers.size != 1:
            raise ValueError(f".item() needs a single number, but the shape is {self.shape}; use .data")
        return numbers.item()

    def tolist(self) -> Any:
        """The numbers as Python floats, in nested lists. No gradient flows through those.

        >>> Value([[1, 2]]).tolist()
        [[1.0, 2.0]]
        """
        return self._snapshot().tolist()

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis.

        >>> Value([[1, 2, 3]]).shape
        (1, 3)
        """
        return self._numbers.shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> Value(1).ndim
        0
        """
        return self._numbers.ndim

    @property
    def size(self) -> int:
        """How many numbers it holds.

        >>> Value([[1, 2, 3]]).size
        3
        """
        return self._numbers.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or float32.

        >>> Value(1).dtype
        dtype('float64')
        """
        return self._numbers.dtype
