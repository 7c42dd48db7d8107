"""An operation: how to compute a result, and how to pass a gradient back to each input."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from numpy import float64, ndarray

from . import errors, guards, operands
from .arrays import Array, private_copy
from .symbols import shown_as
from .value import Value, new_node

Rule = Callable[..., Array]

_recording = ContextVar("recording", default=True)  # each thread has its own


class Op:
    """A differentiable operation: a name, a forward function and one backward rule per input.

    A rule is called as `rule(g, out, *inputs)`. Call the final result L, usually the loss. Then `g` is
    the upstream gradient ∂L/∂out: how fast L changes with `out` alone. The rule returns ∂L/∂input, which
    by the chain rule is `g` times the local derivative. `None` stands for an input with no derivative.
    Settings such as `axis` are keywords, and reach the rules as well.

    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> print(x.grad)
    12.0

    Write both in NumPy notation, and branch on shapes but never on data. The same rule then runs on
    arrays (backpropagation), on Values (second derivatives) and on symbols (formulas, compiling).
    """

    __slots__ = ("builtin", "forward", "name", "rules", "traceable")

    def __init__(self, name: str, forward: Callable[..., Array], *rules: Rule | None) -> None:
        errors.check_definition(name, forward, rules)
        self.name = name
        self.forward = forward
        self.rules = rules
        self.builtin = False  # a user's op is checked as it runs, so that a slip cannot damage the graph
        # Sigmoid and softmax keep their inputs even under no_grad, so that a loss can find the logits.
        self.traceable: Callable[[tuple[Value, ...]], bool] | None = None

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        """Apply the op. Values give a Value; plain numbers and arrays, as in a rule, give plain ones."""
        if len(inputs) != len(self.rules):
            raise errors.wrong_count(self, inputs)
        values = operands.as_values(self, inputs)
        if values is not None:
            return self.apply(values, private_copy(settings) if settings else None)
        return shown_as(self.name, inputs, self.forward(*inputs, **settings))  # on numbers, just the result

    def apply(self, inputs: tuple[Value, ...], settings: dict[str, Any] | None = None) -> Value:
        """The forward pass of one op: compute the result, and keep what its rules will need."""
        forward, rules = (self.forward, self.rules) if self.builtin else guards.guarded(self)
        numbers, tracked = [], False
        for i, x in enumerate(inputs):
            numbers.append(x._snapshot())
            if x._tracked and rules[i] is not None:  # a gradient can flow back this way
                tracked = _recording.get()
        try:
            out = forward(*numbers, **settings) if settings else forward(*numbers)
        except (ValueError, IndexError) as error:
            raise errors.forward_failed(self, numbers, error) from error
        if type(out) is ndarray and not out.ndim:
            out = out[()]  # NumPy's way to turn an array with no axes into a number; it leaves others as they are
        if not (tracked or (self.traceable and self.traceable(inputs))):
            return new_node(out, self, (), (), (), False)  # no backward pass will come, so nothing is kept
        if settings:
            rules = tuple([None if rule is None else partial(rule, **settings) for rule in rules])
        node = new_node(out, self, inputs, (out, *numbers), rules, tracked)
        node._settings = settings
        return node

    # Scalar graphs apply an op for every single number, so the commonest cases have a short cut.
    # It is for built-in ops that have a rule for every input.

    def unary(self, a: Value) -> Value:
        """`self(a)`, quicker for a tracked float64 scalar."""
        x = a._data
        if type(x) is float64 and a._tracked and _recording.get():
            out = self.forward(x)
            return new_node(out, self, (a,), (out, x), self.rules, True)
        return self.apply((a,))

    def binary(self, a: Any, b: Any) -> Value:
        """`self(a, b)`, quicker for two float64 scalars."""
        if type(a) is not Value or type(b) is not Value:
            a, b = operands.as_pair(self, a, b)
        x, y = a._data, b._data
        if type(x) is float64 and type(y) is float64 and (a._tracked or b._tracked) and _recording.get():
            out = self.forward(x, y)
            return new_node(out, self, (a, b), (out, x, y), self.rules, True)
        return self.apply((a, b))

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


@contextmanager
def recording(on: bool) -> Iterator[None]:
    """Switch the building of graphs on or off for a block."""
    token = _recording.set(on)
    try:
        yield
    finally:
        _recording.reset(token)


def no_grad() -> Any:
    """Compute without building a graph, in this thread. Use it with `with`, or as a decorator.

    >>> with no_grad():
    ...     y = Value(2.0) * 3
    >>> y.requires_grad
    False
    """
    return recording(False)
