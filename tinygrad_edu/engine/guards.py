"""Running an op that a user wrote, so that a slip in it gives a clear error and cannot damage the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array, as_float
from .symbols import Symbol
from .value import Value

if TYPE_CHECKING:
    from .op import Op, Rule


def guarded(op: Op) -> tuple[Callable[..., Array], tuple[Rule | None, ...]]:
    """The op's forward function and rules, each given read-only arrays and with its result checked."""
    rules = (None if rule is None else partial(_rule, op, rule, i) for i, rule in enumerate(op.rules))
    return partial(_forward, op), tuple(rules)


def _forward(op: Op, /, *numbers: Array, **settings: Any) -> Array:
    with _running(f"the forward function of {op.name}", numbers):
        return as_float(op.forward(*numbers, **settings), what=f"the result of {op.name}")


def _rule(op: Op, rule: Rule, i: int, g: Array, out: Array, /, *inputs: Array, **settings: Any) -> Array:
    name, shape = f"backward rule {i + 1} of {op.name}", inputs[i].shape
    with _running(f"{name}, called as rule(g, out, *inputs)", (g, out, *inputs)):
        gradient = rule(g, out, *inputs, **settings)
    if not isinstance(gradient, Value | Symbol):
        gradient = as_float(gradient, what=f"the result of {name}")
    elif isinstance(gradient, Value) and not isinstance(g, Value):  # the rule used a Value of its own
        gradient = gradient._snapshot()
    plain_zero = type(gradient) is np.float64 and gradient == 0
    if shape and not gradient.ndim and (plain_zero or not g.ndim):  # one number stands for every element
        return np.broadcast_to(gradient, shape)
    if gradient.ndim < len(shape) or any(n not in (1, m) for n, m in zip(shape[::-1], gradient.shape[::-1])):
        raise ValueError(
            f"{name} returned shape {gradient.shape} for an input of shape {shape}; "
            "a gradient has the shape of its input. Is a transpose or a sum missing?"
        )
    return gradient


@contextmanager
def _running(what: str, arguments: Iterable[Array]) -> Iterator[None]:
    """Protect the arguments, and add to any error where it came from and how such functions are written."""
    for array in arguments:
        if type(array) is np.ndarray:
            array.setflags(write=False)
    try:
        yield
    except Exception as error:
        advice = "Write np.exp(x), not math.exp(x), x.exp() or x.data, and change no argument in place."
        error.add_note(f"In {what}. {advice}")
        raise
