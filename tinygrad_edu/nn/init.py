"""Initial weights, scaled so that signals neither grow nor fade from layer to layer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import as_float, validate

Shape = tuple[int, ...]  # the last two are the inputs and the outputs; a convolution's kernel comes first
Init = str | Callable[[Shape, Any], Any] | None

_SCHEMES: dict[str, Callable[[Shape, Any], np.ndarray]] = {
    "glorot": lambda shape, rng: rng.uniform(-1, 1, shape) * math.sqrt(6 / _fans(shape)),
    "glorot_normal": lambda shape, rng: rng.normal(0, math.sqrt(2 / _fans(shape)), shape),
    "he": lambda shape, rng: rng.uniform(-1, 1, shape) * math.sqrt(6 / math.prod(shape[:-1])),
    "he_normal": lambda shape, rng: rng.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape),
}
_RELU_FAMILY = ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus")


def _fans(shape: Shape) -> int:
    return math.prod(shape[:-2]) * sum(shape[-2:])


def initial_weights(init: Init, activation: Any, shape: Shape, dtype: Any, rng: Any) -> np.ndarray:
    """The weights that `init` asks for: a scheme's name, or a function `init(shape, rng)`."""
    if init is None:
        init = "he" if getattr(activation, "__name__", activation) in _RELU_FAMILY else "glorot"
    draw = init if callable(init) else _SCHEMES[validate.choice("init", init, _SCHEMES)]
    try:
        weights = as_float(draw(shape, rng), dtype or np.float64, "the result of init")
    except TypeError as error:
        error.add_note("init is called as init(shape, rng), and returns an array of that shape.")
        raise
    if weights.shape != shape:
        raise ValueError(f"init(shape, rng) must return shape {shape}, but returned {weights.shape}")
    return weights
