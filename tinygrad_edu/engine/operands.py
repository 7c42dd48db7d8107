"""Checks and conversions for what comes into the graph from outside."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from . import errors, value
from .arrays import FLOAT32, FLOAT64, Array, as_float, as_numbers
from .value import Value, new_node

if TYPE_CHECKING:
    from .op import Op


def constant(numbers: Array) -> Value:
    """Wrap numbers that are already clean and private."""
    return new_node(numbers, None, (), (), (), False)


def is_list_with_values(x: Any) -> bool:
    """Whether x is a list, perhaps nested, with a Value in it."""
    if not isinstance(x, list | tuple):
        return False
    kinds = set(map(type, x))
    if any(issubclass(kind, Value) for kind in kinds):
        return True
    return bool(kinds & {list, tuple}) and any(map(is_list_with_values, x))


def has_values(x: Any) -> bool:
    """Whether x is a Value, or a list that holds one."""
    return isinstance(x, Value) or is_list_with_values(x)


def as_value(x: Any, what: str, dtype: Any = None) -> Value:
    """x as a Value: itself, its Values stacked, or a constant. It is cast if a `dtype` is given."""
    if isinstance(x, Value):
        return x if dtype is None or x._data.dtype == dtype else value.shaping.cast(x, dtype=dtype)
    if type(x) is ndarray and x.dtype is dtype and x.ndim:
        return constant(x.copy())
    return (
        as_value(value.shaping.stack(x), what, dtype) if is_list_with_values(x) else constant(as_float(x, dtype, what))
    )


def as_values(op: Op, inputs: tuple[Any, ...]) -> tuple[Value, ...] | None:
    """An op's inputs, with constants wrapped as Values. None if there is no Value among them."""
    dtype, constants = None, False  # the widest dtype among the Values, and whether anything else is there
    for x in inputs:
        if isinstance(x, Value):
            dtype = x._data.dtype if dtype is not FLOAT64 else dtype
        elif type(x) in (list, tuple) and is_list_with_values(x):
            return as_values(op, tuple(as_value(x, op.name) if is_list_with_values(x) else x for x in inputs))
        else:
            constants = True
    if dtype is None:
        return None
    return tuple([_wrapped(x, op, rule is None, dtype) for x, rule in zip(inputs, op.rules)]) if constants else inputs


def as_pair(op: Op, a: Any, b: Any) -> Any:
    """`as_values` for an operator, where the other side is most often a Python number."""
    if type(b) is float or type(b) is int:
        return a, constant(a._data.dtype.type(b))
    if type(a) is float or type(a) is int:
        return constant(b._data.dtype.type(a)), b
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
    parts = [as_value(part, name) if is_list_with_values(part) else part for part in parts]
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
    own_dtype = type(new) is np.float32 or (isinstance(new, ndarray) and new.dtype.kind == "f")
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
    if grad is None:
        if root._data.size != 1:
            raise ValueError(
                f"backward() starts from a single number, but this Value has shape {root.shape}; "
                "call .sum() or .mean() first, or pass the upstream gradient as grad="
            )
        return ones_like(root)
    seed = as_float(grad, root.dtype, "grad")
    if seed.shape != root.shape:
        raise ValueError(f"grad must have the Value's shape {root.shape}, but has shape {seed.shape}")
    return seed


def ones_like(x: Value) -> Array:
    numbers = x._data
    return np.ones(numbers.shape, numbers.dtype) if numbers.ndim else numbers.dtype.type(1)
