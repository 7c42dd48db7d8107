"""A number or an array that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Iterator
from threading import get_ident
from typing import Any

from numpy import float64, ndarray

from . import ops
from .backward import backpropagate
from .op import Op
from .support import errors, incoming, outgoing, shaping
from .support.arrays import Array, Data, as_float, private_copy, quiet
from .support.ledger import clock
from .support.manners import Manners
from .support.tracking import no_grad, paused

__all__ = ["Value", "no_grad"]


class Value(Manners):
    """A scalar or tensor in a computation. `.data` is its value; after `L.backward()`, `.grad` is ∂L/∂self.

    >>> w, x = Value(3.0, "w"), Value(2.0, "x")
    >>> L = (w * x - 1) ** 2
    >>> L.backward()
    >>> print(L.data, w.grad, x.grad)
    25.0 20.0 30.0

    A Value that you make is a *leaf*. Any other is the result of `.op` applied to `.inputs`, which it
    keeps if a gradient can flow back to them.
    """

    # It inherits one-line methods such as `.tanh()`, its `inputs`, and a safe home for two arrays: `_numbers`, which
    # you know as `.data`, and `_grad`, which is None until a backward pass reaches it. The rest of the graph is here:
    __slots__ = ("_order", "_saved", "_settings", "_tracked", "label", "op")
    op: Op | None
    _saved: tuple[Array, ...]  # the result and the inputs' numbers, as they were when the op ran
    _settings: dict[str, Any] | None  # the op's keywords, if it had any
    _tracked: bool  # whether gradients flow into it
    _order: int  # its time on a clock that ticks for each result: an input is always older than its uses

    def __init__(self, data: Data, label: str = "", *, requires_grad: bool = True, dtype: Any = None) -> None:
        if not isinstance(label, str):
            raise TypeError(f"a Value's second argument is its label, a string, but got {label!r}")
        self._numbers = float64(data) if type(data) is float and dtype is None else as_float(data, dtype)
        self.label = label
        self.inputs = self._saved = self._notes = ()
        self.op = self._settings = self._grad = self._ledger = None
        self._tracked = bool(requires_grad)
        self._order = 0  # a leaf counts as older than every result

    # Every operator applies an op from the table in ops.py, where its derivative is.
    # `binary(op, a, b)` is `op(a, b)`, and `unary(op, a)` is `op(a)`, by a short cut at the foot of this file.
    # fmt: off
    def __add__(self, other: Data) -> Value: return binary(ops.add, self, other)
    def __sub__(self, other: Data) -> Value: return binary(ops.sub, self, other)
    def __mul__(self, other: Data) -> Value: return binary(ops.mul, self, other)
    def __truediv__(self, other: Data) -> Value: return binary(ops.div, self, other)
    def __pow__(self, other: Data) -> Value: return binary(ops.power, self, other)
    def __floordiv__(self, other: Data) -> Value: return binary(ops.floor_divide, self, other)
    def __mod__(self, other: Data) -> Value: return binary(ops.remainder, self, other)
    def __matmul__(self, other: Data) -> Value: return self._apply(ops.matmul, (self, other), {})
    def __radd__(self, other: Data) -> Value: return binary(ops.add, other, self)
    def __rsub__(self, other: Data) -> Value: return binary(ops.sub, other, self)
    def __rmul__(self, other: Data) -> Value: return binary(ops.mul, other, self)
    def __rtruediv__(self, other: Data) -> Value: return binary(ops.div, other, self)
    def __rpow__(self, other: Data) -> Value: return binary(ops.power, other, self)
    def __rfloordiv__(self, other: Data) -> Value: return binary(ops.floor_divide, other, self)
    def __rmod__(self, other: Data) -> Value: return binary(ops.remainder, other, self)
    def __rmatmul__(self, other: Data) -> Value: return self._apply(ops.matmul, (other, self), {})
    def __neg__(self) -> Value: return unary(ops.neg, self)
    def __pos__(self) -> Value: return self
    def __abs__(self) -> Value: return unary(ops.absolute, self)
    def __getitem__(self, index: Any) -> Value: return shaping.getitem(self, index=shaping.as_index(index))
    def __iter__(self) -> Iterator[Value]: return shaping.rows(self, len(self))
    # fmt: on

    def _apply(self, op: Op, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Value:
        """An op has handed its call over. Plain numbers among its inputs become constants."""
        return forward(op, incoming.as_values(op, inputs, constant), private_copy(settings) if settings else None)

    @quiet
    def backward(self, grad: Data | None = None) -> None:
        """Backpropagate: add ∂self/∂leaf to the `.grad` of every leaf that this Value depends on.

        A non-scalar needs `grad`, the upstream gradient to start from. Each result on the way keeps
        the gradient of the latest pass. If this Value or a leaf's gradient is not finite, that is an
        error, and nothing is written.

        >>> x = Value([1, 2])
        >>> (x * x).backward(grad=[1, 10])
        >>> x.grad
        array([ 2., 40.])
        """
        seed = incoming.first_gradient(self, grad)  # ∂self/∂self, which is 1
        gradients = backpropagate(self, seed)
        outgoing.write_down(self, seed, gradients)  # into `.grad`: a leaf adds to what it has, and a result replaces it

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

    def detach(self) -> Value:
        """The same numbers as a constant, through which no gradient flows.

        >>> Value(3).detach()
        Value(3.0, requires_grad=False)
        """
        return constant(self._snapshot())


def forward(op: Op, inputs: tuple[Value, ...], settings: dict[str, Any] | None = None) -> Value:
    """The forward pass of one op: compute the result, and keep what its rules will need."""
    numbers, tracked = [], False
    for i, x in enumerate(inputs):
        numbers.append(x._snapshot() if x._ledger and x._ledger.writer else x._numbers)  # a copy, if you hold them too
        if x._tracked and op.rules[i] is not None:  # a gradient can flow back this way
            tracked = True
    try:
        out = op.forward(*numbers, **settings) if settings else op.forward(*numbers)
    except (ValueError, IndexError) as error:
        raise errors.forward_failed(op, numbers, error) from error
    if type(out) is ndarray and not out.ndim:
        out = out[()]  # NumPy's way to turn an array with no axes into a number
    if tracked and not (paused() and paused() == get_ident()):  # unless this thread is under `no_grad()`
        return new_node(out, op, inputs, (out, *numbers), settings, True)
    node = new_node(out, op, (), (), settings, False)  # no backward pass will come, so nothing is kept
    return outgoing.untracked(op, inputs, (out, *numbers), node)


def constant(numbers: Array) -> Value:
    """A leaf that gets no gradient, from numbers that are already clean and private."""
    return new_node(numbers, None, (), (), None, False)


def new_node(
    numbers: Array,
    op: Op | None,
    inputs: Any,
    saved: tuple[Array, ...],
    settings: dict[str, Any] | None,
    tracked: bool,
    second: Value | None = None,
) -> Value:
    """An op's result, as a node of the graph. It skips `Value.__init__`, because these numbers need no checking.

    `inputs` is a tuple. Two scalars are given apart, the other as `second`, which saves a tuple on every node.
    """
    node = _allocate(Value)
    node._numbers = numbers
    node.op = op
    node._first = inputs
    node._second = second
    node._saved = saved
    node._settings = settings
    node._tracked = tracked
    node._order = next(clock)
    node.label = ""
    node._notes = ()
    node._grad = node._ledger = None
    return node


# That is the whole story; the walk is in backward.py. ----------------------------------------------------------------
#
# What follows changes nothing but the time. A graph of scalars applies an op for every single number, so the
# commonest cases skip the checks that they cannot fail.

_allocate = object.__new__


def unary(op: Op, a: Value, settings: dict[str, Any] | None = None) -> Value:
    x = a._numbers
    if type(x) is float64 and a._tracked and not (settings or paused()):
        out = op.forward(x)
        return new_node(out, op, (a,), (out, x), None, True)
    return forward(op, (a,), settings)


def binary(op: Op, a: Any, b: Any) -> Value:
    if type(a) is not Value or type(b) is not Value:
        a, b = incoming.as_pair(op, a, b, constant)
    x, y = a._numbers, b._numbers
    if type(x) is float64 and type(y) is float64 and (a._tracked or b._tracked) and not paused():
        out = op.forward(x, y)
        return new_node(out, op, a, (out, x, y), None, True, b)
    if a._notes and op is ops.sub:
        incoming.check_difference(a, b)
    return forward(op, (a, b))


def _rebuild(data: Array, label: str, tracked: bool, grad: Array) -> Value:
    """A leaf from a pickle or a copy."""
    leaf = Value(data, label, requires_grad=tracked)
    leaf.grad = grad
    return leaf


Manners._unary, Manners._rebuild = staticmethod(unary), staticmethod(_rebuild)
