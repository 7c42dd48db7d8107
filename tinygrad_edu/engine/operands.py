"""Checks and conversions for what comes into the graph from outside."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import errors, value
from .arrays import FLOAT32, FLOAT64, Array, as_float, as_numbers, write_protect
from .symbols import Symbol
from .value import Value, result

if TYPE_CHECKING:
    from .op import Op, Rule


def constant(numbers: Array) -> Value:
    """Wrap numbers that are already clean and private."""
    return result(numbers, None, (), (), (), False)


def holds_values(x: Any) -> bool:
    """Whether x is a list, perhaps nested, with a Value in it."""
    if not isinstance(x, list | tuple):
        return False
    kinds = set(map(type, x))
    return any(issubclass(kind, Value) for kind in kinds) or (bool(kinds & {list, tuple}) and any(map(holds_values, x)))


def as_value(x: Any, what: str, dtype: Any = None) -> Value:
    """x as a Value: itself, its Values stacked, or a constant. It is cast if a `dtype` is given."""
    if isinstance(x, Value):
        return x if dtype is None or x._data.dtype == dtype else value.shaping.cast(x, dtype=dtype)
    if type(x) is np.ndarray and x.dtype is dtype and x.ndim:
        return constant(x.copy())
    return as_value(value.shaping.stack(x), what, dtype) if holds_values(x) else constant(as_float(x, dtype, what))


def as_values(op: Op, inputs: tuple[Any, ...]) -> tuple[Value, ...] | None:
    """An op's inputs, with constants wrapped as Values. None if there is no Value among them."""
    dtype, constants = None, False
    for x in inputs:
        if isinstance(x, Value):
            dtype = x._data.dtype if dtype is not FLOAT64 else dtype
        elif type(x) in (list, tuple) and holds_values(x):
            return as_values(op, tuple(as_value(x, op.name) if holds_values(x) else x for x in inputs))
        else:
            constants = True
    if dtype is None or not constants:
        return None if dtype is None else inputs
    return tuple([_wrapped(x, op, rule is None, dtype) for x, rule in zip(inputs, op.rules)])


def as_pair(op: Op, a: Any, b: Any) -> Any:
    """`as_values` for an operator, where the other side is most often a Python number."""
    if type(b) is float or type(b) is int:
        return a, constant(a._data.dtype.type(b))
    if type(a) is float or type(a) is int:
        return as_pair(op, b, a)[::-1]
    return as_values(op, (a, b))


def _wrapped(x: Any, op: Op, keep_kind: bool, dtype: np.dtype) -> Value:
    """A constant takes the dtype of the Values that it meets, unless it is a float64 array."""
    if isinstance(x, Value):
        return x
    numbers = as_numbers(x, f"an input of {op.name}")
    if keep_kind and numbers.dtype.kind != "f":  # labels, indices and masks
        return constant(numbers.copy()[()])
    wide = numbers.dtype == FLOAT64 and numbers.ndim and not isinstance(x, list | tuple)
    return constant(as_float(numbers, FLOAT64 if wide else dtype))


def joinable(name: str, parts: Iterable[Any]) -> list[Any]:
    """The parts of a stack or a concatenation, each with a shape, and all Values if any is."""
    parts = [as_value(part, name) if holds_values(part) else part for part in parts]
    if not parts:
        raise ValueError(f"{name} needs at least one Value, but got none")
    dtypes = {part.dtype for part in parts if isinstance(part, Value)}
    if not dtypes:
        return [as_numbers(part, f"an input of {name}") for part in parts]
    dtype = FLOAT64 if FLOAT64 in dtypes else FLOAT32
    return [part if isinstance(part, Value) else as_value(part, f"an input of {name}", dtype) for part in parts]


def replacement(old: Value, new: Any, attribute: str) -> Array:
    """New numbers for `.data` or `.grad`. A float array brings its dtype; anything else takes the Value's."""
    errors.refuse_symbol(old._data, f"assigning {attribute}")
    if isinstance(new, Value):
        raise TypeError(f"{attribute} takes plain numbers, but got a Value; use its .data")
    own_dtype = type(new) is np.float32 or (isinstance(new, np.ndarray) and new.dtype.kind == "f")
    numbers = as_float(new, None if own_dtype else old.dtype, attribute)
    if numbers.shape != old.shape:
        raise ValueError(
            f"{attribute} must keep the shape {old.shape}, but got {numbers.shape}; for another shape, make a new Value"
        )
    return numbers


def first_gradient(root: Value, grad: Any) -> Array:
    """The gradient that a backward pass starts from: ∂root/∂root = 1, unless another is given."""
    if not root._tracked:
        raise RuntimeError(
            "there is nothing to differentiate: this Value depends on no Value that tracks gradients. "
            "Was it computed under no_grad(), from .data or .detach(), or from frozen parameters alone?"
        )
    dtype = root._data.dtype
    if grad is None:
        if root._data.size != 1:
            raise ValueError(
                f"backward() starts from a single number, but this Value has shape {root.shape}; "
                "call .sum() or .mean() first, or pass the upstream gradient as grad="
            )
        return np.ones(root.shape, dtype) if root._data.ndim else dtype.type(1)
    seed = as_float(grad, dtype, "grad")
    if seed.shape != root.shape:
        raise ValueError(f"grad must have the Value's shape {root.shape}, but has shape {seed.shape}")
    return seed


def checked(op: Op) -> tuple[Callable[..., Array], tuple[Rule | None, ...]]:
    """A user's forward function and rules, given read-only arrays and with their results checked."""

    def forward(*numbers: Array, **settings: Any) -> Array:
        write_protect(numbers)
        with errors.noted(f"In the forward function of {op.name}."):
            return as_float(op.forward(*numbers, **settings), what=f"the result of {op.name}")

    return forward, tuple(rule and partial(_checked_rule, op, i) for i, rule in enumerate(op.rules))


def _checked_rule(op: Op, i: int, /, *numbers: Array, **settings: Any) -> Array:
    name, rule, shape = f"backward rule {i + 1} of {op.name}", op.rules[i], numbers[i + 2].shape
    assert rule is not None
    write_protect(numbers)
    with errors.noted(f"In {name}, called as rule(g, out, *inputs)."):
        gradient = rule(*numbers, **settings)
    if not isinstance(gradient, Value | Symbol):
        gradient = as_float(gradient, what=f"the result of {name}")
    elif isinstance(gradient, Value) and not isinstance(numbers[0], Value):
        gradient = gradient._snapshot()
    if shape and not gradient.ndim and (not numbers[0].ndim or (type(gradient) is np.float64 and gradient == 0)):
        return np.broadcast_to(gradient, shape)
    if gradient.ndim < len(shape) or any(n not in (1, m) for n, m in zip(shape[::-1], gradient.shape[::-1])):
        raise ValueError(
            f"{name} returned shape {gradient.shape} for an input of shape {shape}; "
            "a gradient has the shape of its input. Is a transpose or a sum missing?"
        )
    return gradient
