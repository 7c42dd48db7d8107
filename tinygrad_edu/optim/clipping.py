"""Gradient clipping."""

import math
from collections.abc import Iterable

import numpy as np

from ..engine import Array, NonFiniteError, Value, holds, quiet, validate
from ..engine.ownership import held_gradient, set_gradients
from .base import distinct


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> float:
    """Scale the gradients down together, so that their length is at most `max_norm`. Returns the old length.

    >>> w = Value([0.0, 0.0])
    >>> w.grad = [3, 4]
    >>> clip_grad_norm([w], 1.0), w.grad.round(3)
    (5.0, array([0.6, 0.8]))
    """
    if not (params := distinct(params)):
        raise ValueError("there are no parameters to clip; if they came from a generator, it is used up: make a list")
    params = [p for p in params if held_gradient(p) is not None]
    norm, grads = clipped(list(map(held_gradient, params)), checked_norm(max_norm))
    set_gradients(zip(params, grads))
    return float(norm)


def checked_norm(max_norm: float) -> float:
    if max_norm != math.inf and not validate.real("the clipping norm", max_norm):
        raise ValueError("the clipping norm must be above 0, or nothing would be learned")
    return float(max_norm)


@quiet
def clipped(grads: list[Array], max_norm: float) -> tuple[Array, list[Array]]:
    flat = (grad.reshape(-1).astype(np.float64, copy=False) for grad in grads)  # float32 squares overflow
    norm = np.sqrt(sum(x @ x for x in flat))
    if not holds(np.isfinite(norm)):
        raise NonFiniteError(f"the gradients cannot be clipped: their length is {norm}. Lower the learning rate.")
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0)  # the 1e-6 is PyTorch's guard against 0
    return norm, [grad * scale.astype(grad.dtype) for grad in grads]
