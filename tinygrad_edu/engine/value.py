"""A number or an array that remembers how it was computed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import float64  # quicker to reach than np.float64

from .arrays import Array, as_float, describe
from .console import for_console
from .methods import Methods

clock = itertools.count(1)  # numbers each result: an input is always older than what is made from it


class Value(Methods):
    """A scalar or tensor in a computation. `.data` is its value; after `L.backward()`, `.grad` is ∂L/∂self.

    >>> w, x = Value(3.0, "w"), Value(2.0, "x")
    >>> L = (w * x - 1) ** 2
    >>> L.backward()
    >>> print(L.data, w.grad, x.grad)
    25.0 20.0 30.0

    A Value that you make is a *leaf*. Any other is the result of `.op` applied to `.inputs`, which it
    keeps if a gradient can flow back to them.
    """

    __slots__ = (  # noqa: RUF023  (in the order of the story)
        "_data",  # a NumPy scalar or array
        "label",
        "op",
        "inputs",
        "_saved",  # the result and the inputs' numbers, as they were when the op ran
        "_rules",  # the op's rules, ready to call
        "_settings",  # the op's keywords, if it had any
        "_tracked",  # whether gradients flow into it
        "_order",  # its time on the clock
        "_grad",  # None until a backward pass reaches it
        "_grad_is",  # "own" once `.grad` has handed the array out, or "blank" if it handed out zeros
        "_writer",  # who may change `_data` in place: None, "user" or "compiler"
        "_calls",  # the modules that returned it, for pictures
        "_skipped",  # for a fused loss: from its gradient to those of the Values that it went round
    )
    op: Op | None
    inputs: tuple[Value, ...]
    _saved: tuple[Array, ...]
    _rules: tuple[Any, ...]
    _settings: dict[str, Any] | None
    _grad: Array
    _grad_is: str | None
    _writer: str | None
    _calls: tuple[tuple[Any, int], ...]
    _skipped: Callable[[Array], dict[Value, Array]] | None

    def __init__(self, data: Any, label: str = "", *, requires_grad: bool = True, dtype: Any = None) -> None:
        if not isinstance(label, str):
            raise TypeError(f"a Value's second argument is its label, a string, but got {label!r}")
        self._data: Array = float64(data) if type(data) is float and dtype is None else as_float(data, dtype)
        self.label = label
        self.inputs = self._saved = self._calls = ()
        self.op = self._grad = self._grad_is = self._writer = None
        self._tracked = bool(requires_grad)
        self._order = 0  # a leaf counts as older than every result

    def backward(self, grad: Any = None) -> None:
        """Backpropagate: add ∂self/∂leaf to the `.grad` of every leaf that this Value depends on.

        A non-scalar needs `grad`, the upstream gradient to start from. Each result on the way keeps
        the gradient of the latest pass. If this Value or a leaf's gradient is not finite, that is an
        error, and nothing is written.

        >>> x = Value([1, 2])
        >>> (x * x).backward(grad=[1, 10])
        >>> x.grad
        array([ 2., 40.])
        """
        backward.backward(self, grad)

    # Every operator applies an op from the table in ops.py, where its derivative is. So do the `Methods`.
    # fmt: off
    def __add__(self, other: Any) -> Value: return ops.add.binary(self, other)
    def __sub__(self, other: Any) -> Value: return ops.sub.binary(self, other)
    def __mul__(self, other: Any) -> Value: return ops.mul.binary(self, other)
    def __truediv__(self, other: Any) -> Value: return ops.div.binary(self, other)
    def __pow__(self, other: Any) -> Value: return ops.power.binary(self, other)
    def __matmul__(self, other: Any) -> Value: return ops.matmul(self, other)
    def __radd__(self, other: Any) -> Value: return ops.add.binary(other, self)
    def __rsub__(self, other: Any) -> Value: return ops.sub.binary(other, self)
    def __rmul__(self, other: Any) -> Value: return ops.mul.binary(other, self)
    def __rtruediv__(self, other: Any) -> Value: return ops.div.binary(other, self)
    def __rpow__(self, other: Any) -> Value: return ops.power.binary(other, self)
    def __rmatmul__(self, other: Any) -> Value: return ops.matmul(other, self)
    def __neg__(self) -> Value: return ops.neg.unary(self)
    def __pos__(self) -> Value: return self
    def __abs__(self) -> Value: return ops.absolute.unary(self)
    def __getitem__(self, index: Any) -> Value: return shaping.getitem(self, index=shaping.as_index(index))
    def __iter__(self) -> Iterator[Value]: return shaping.rows(self, len(self))

    # Comparisons have no derivative, so they give plain booleans.
    def __lt__(self, other: Any) -> Any: return np.less(self, other)
    def __le__(self, other: Any) -> Any: return np.less_equal(self, other)
    def __gt__(self, other: Any) -> Any: return np.greater(self, other)
    def __ge__(self, other: Any) -> Any: return np.greater_equal(self, other)
    def __eq__(self, other: Any) -> Any: return dispatch.equality(np.equal, self, other)
    def __ne__(self, other: Any) -> Any: return dispatch.equality(np.not_equal, self, other)
    def __bool__(self) -> bool: return bool(self._data)
    __hash__ = object.__hash__
    # fmt: on

    # The rest is bookkeeping, which a first reading can skip.
    #
    # Ops share arrays freely, and never change one in place. You may, and so may a compiled step. So
    # `.data` and `.grad` copy an array before they first hand it out, and ops read a snapshot of it.

    @property
    def data(self) -> Array:
        """The numbers: a NumPy float for a scalar, otherwise an array. Assign to it or change it in place.

        >>> x = Value([1, 2])
        >>> x.data[0] = 5
        >>> x
        Value([5., 2.])
        """
        if type(self._data) is not float64 and self._writer != "user":
            errors.refuse_symbol(self._data, ".data")
            self._data, self._writer = self._data.copy()[()], "user"
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if data is self._data:  # `p.data -= ...` has changed the array in place, and it stays the one in use
            return
        if type(data) is not float64 or type(self._data) is not float64:
            data = operands.replacement(self, data, ".data")
            if self._grad is not None:
                self._grad = self._grad.astype(data.dtype, copy=False)
        self._data, self._writer = data, None

    def _snapshot(self) -> Array:
        """The numbers as they are now, in an array that nobody will change."""
        if self._writer is None:
            return self._data
        copy = self._data.copy()[()]
        if self._writer == "compiler":  # take the array back, so that one copy serves every reader
            self._data, self._writer = copy, None
        return copy

    def _as_computed(self) -> Array:
        """The numbers that the forward pass gave, whatever has been assigned to `.data` since."""
        return self._saved[0] if self._saved else self._snapshot()

    @property
    def _is_result(self) -> bool:
        """Whether a backward pass goes on through this Value, to its inputs."""
        return self._tracked and self.op is not None

    @property
    def grad(self) -> Array:
        """The gradient, with this Value's shape and dtype. Zero before any pass; assign 0 to clear it.

        >>> Value([1, 2]).grad
        array([0., 0.])
        """
        if self._grad is None:
            self._grad, self._grad_is = np.zeros(self.shape, self.dtype)[()], "blank"
        elif self._grad_is is None and type(self._grad) is not float64:
            errors.refuse_symbol(self._grad, ".grad")
            self._grad, self._grad_is = self._grad.copy()[()], "own"
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is None or ((type(grad) is int or type(grad) is float) and grad == 0):
            self._grad = self._grad_is = None
        else:
            self._grad = operands.replacement(self, grad, ".grad").astype(self.dtype, copy=False)
            self._grad_is = "blank" if self._grad_is == "blank" else "own"

    def _gradient(self) -> Array:
        """The gradient, or None if there is none: zeros that were only looked at do not count."""
        return None if self._grad_is == "blank" and not self._grad.any() else self._grad

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow into this Value. Set it to False to freeze a parameter.

        >>> (Value(1, requires_grad=False) * 2).requires_grad
        False
        """
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and not self._tracked:  # it starts afresh as a leaf, unknown to older graphs
            self.op, self.inputs, self._saved, self._order = None, (), (), next(clock)
        self._tracked = bool(wanted)

    def item(self) -> float:
        """The one number in this Value, as a Python float. No gradient flows through that.

        >>> Value([[3]]).item()
        3.0
        """
        errors.refuse_symbol(self._data, ".item()")
        if self.size != 1:
            raise ValueError(f".item() needs a single number, but the shape is {self.shape}; use .data")
        return self._data.item()

    def detach(self) -> Value:
        """The same numbers as a constant, through which no gradient flows.

        >>> Value(3).detach()
        Value(3.0, requires_grad=False)
        """
        return operands.constant(self._snapshot())

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis.

        >>> Value([[1, 2, 3]]).shape
        (1, 3)
        """
        return self._data.shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> Value(1).ndim
        0
        """
        return self._data.ndim

    @property
    def size(self) -> int:
        """How many numbers it holds.

        >>> Value([[1, 2, 3]]).size
        3
        """
        return self._data.size

    @property
    def dtype(self) -> np.dtype:
        """float64 or float32.

        >>> Value(1).dtype
        dtype('float64')
        """
        return self._data.dtype

    def __iadd__(self, other: Any) -> Value:
        if self.op is None:
            errors.refuse_lost_update(self, other, "+")
        return ops.add.binary(self, other)

    def __isub__(self, other: Any) -> Value:
        if self.op is None:
            errors.refuse_lost_update(self, other, "-")
        return ops.sub.binary(self, other)

    def __setitem__(self, index: Any, item: Any) -> None:
        raise TypeError("a Value cannot be changed in the graph; use tg.where, or for its numbers, v.data[...] = ...")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar Value has no length, and no rows to loop over")
        return self.shape[0]

    def __repr__(self) -> str:
        label = f", label={for_console(repr(self.label))}" if self.label else ""
        grad = "" if self._gradient() is None else f", grad={describe(self._grad)}"
        constant = "" if self._tracked else ", requires_grad=False"
        return f"Value({describe(self._data)}{label}{grad}{constant})"

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        return np.array2string(self.data, formatter={"all": lambda number: format(number, spec)})

    # Leaving the graph by accident would lose a gradient in silence, so it has to be asked for.

    def __float__(self) -> float:
        errors.refuse_detaching(self, "float(), which math.exp and its kin also call,")
        return self.item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        errors.refuse_detaching(self, "turning it into a NumPy array")
        return np.array(self._data, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.op is not None:
            errors.refuse_detaching(self, "copying or pickling a result, without the graph behind it,")
        return _rebuild, (self._data, self.label, self._tracked, self._gradient())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return dispatch.ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return dispatch.function(function, args, keywords)

    __pandas_priority__ = 5000  # so that `series * value` comes to us too


def new_node(
    data: Array,
    op: Op | None,
    inputs: tuple[Value, ...],
    saved: tuple[Array, ...],
    rules: tuple[Rule | None, ...],
    tracked: bool,
) -> Value:
    """An op's result, as a node of the graph. It skips `Value.__init__`, because these numbers need no checking."""
    node = _allocate(Value)
    node._data = data
    node.op = op
    node.inputs = inputs
    node._saved = saved
    node._rules = rules
    node._tracked = tracked
    node._order = next(clock)
    node.label = ""
    node._calls = ()
    node._grad = node._grad_is = node._writer = node._settings = node._skipped = None
    return node


def _rebuild(data: Array, label: str, tracked: bool, grad: Array) -> Value:
    leaf = Value(data, label, requires_grad=tracked)
    leaf.grad = grad
    return leaf


_allocate = object.__new__

# These modules need the class above, and its methods need them, so they come last.
from .op import Op, Rule  # noqa: E402, I001
from . import backward, dispatch, errors, operands, ops, shaping  # noqa: E402
