"""Checks and conversions for what comes into the graph from outside."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ops
from .arrays import FLOAT64, Array, as_float, as_numbers
from .cell import Cell
from .operand import is_list_with_values
from .shaping import stack
from .slips import refuse_all_pairs

if TYPE_CHECKING:
    from ..op import Op
    from ..value import Value

Wrap = Callable[[Array], "Value"]


def as_values(op: Op, inputs: tuple[Any, ...], wrap: Wrap) -> tuple[Value, ...]:
    """An op's inputs, with lists of Values stacked and everything else wrapped as a constant."""
    dtype, constants = None, False  # the widest dtype among the Values, and whether anything else is there
    for x in inputs:
        if isinstance(x, Cell):
            dtype = x._numbers.dtype if dtype is not FLOAT64 else dtype
        elif type(x) in (list, tuple) and is_list_with_values(x):
            return as_values(op, tuple(stack(x) if is_list_with_values(x) else x for x in inputs), wrap)
        else:
            constants = True
    if not constants:
        return inputs
    pairs = zip(inputs, op.rules)
    values: Any = tuple([x if isinstance(x, Cell) else wrap(_cleaned(x, op, rule is None, dtype)) for x, rule in pairs])
    if op is ops.sub or op is ops.mul or op is ops.div:
        value, plain = values if values[0] is inputs[0] else values[::-1]
        if plain._numbers.ndim == 1 < plain._numbers.size:
            refuse_all_pairs(value, plain._numbers, labels_only=op is ops.mul)
    return values


def check_difference(a: Any, b: Any) -> None:
    """`model(x) - Value(y)` is held to the same rule as `model(x) - y`."""
    if b.op is None and b._numbers.ndim == 1 < b._numbers.size and not (b._ledger and b._ledger.parameter):
        refuse_all_pairs(a, b._numbers, labels_only=False)


def as_pair(op: Op, a: Any, b: Any, wrap: Wrap) -> Any:
    """`as_values` for an operator, where the other side is most often a Python number."""
    if type(b) is float or type(b) is int:
        return a, wrap(a._numbers.dtype.type(b))
    if type(a) is float or type(a) is int:
        return wrap(b._numbers.dtype.type(a)), b
    return as_values(op, (a, b), wrap)


def _cleaned(x: Any, op: Op, keep_kind: bool, dtype: Any) -> Array:
    """A constant takes the dtype of the Values that it meets, unless it is a float64 array."""
    numbers = as_numbers(x, f"an input of {op.name}")
    if keep_kind and numbers.dtype.kind != "f":  # labels, indices and masks
        return numbers.copy()[()]
    wide = numbers.dtype == FLOAT64 and numbers.ndim and not isinstance(x, list | tuple)
    return as_float(numbers, FLOAT64 if wide else dtype)


def first_gradient(root: Value, grad: Any) -> Array:
    """The gradient that a backward pass starts from: ∂root/∂root = 1, unless another is given."""
    if not root._tracked:
        raise RuntimeError(
            "there is nothing to differentiate: this Value depends on no Value that tracks gradients. "
            "Was it computed under no_grad(), from .data or .detach(), or from frozen parameters alone?"
        )
    if grad is None:
        if root._numbers.size != 1:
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
    numbers = x._numbers
    return np.ones(numbers.shape, numbers.dtype) if numbers.ndim else numbers.dtype.type(1)
