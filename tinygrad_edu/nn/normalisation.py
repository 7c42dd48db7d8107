"""Layers that give their input a mean of 0 and a variance of 1, and then let it learn others."""

from typing import Any

import numpy as np

from ..engine import Data, Numbers, Value, as_value, uncopied, validate
from .builtin import BuiltinLayer
from .layers import samples
from .ops import centre, mean_square


class _Norm(BuiltinLayer):
    weight: Value
    bias: Value
    eps: float

    def __init__(self, size: int, eps: float = 1e-5, *, dtype: Any = None) -> None:
        self.weight = Value(np.ones(validate.whole("size", size)), dtype=dtype)
        self.bias, self.eps = Value(np.zeros(size), dtype=dtype), validate.real("eps", eps)

    def _features(self, x: Data) -> Value:
        x, size = as_value(x, "the input", self.weight.dtype), self.weight.size
        if x.ndim > 2 and x.shape[-1] != size == x.shape[1]:
            raise ValueError(
                f"{self!r} takes {size} features along the last axis, but got shape {x.shape}; "
                "they seem to come first: use np.moveaxis(x, 1, -1)"
            )
        return samples(self, x, size, self.weight.dtype)

    def check_fields(self) -> None:
        validate.real("eps", self.eps)
        arrays = (getattr(self, name) for name in self.fields if name not in ("eps", "momentum"))
        if set(map(np.shape, arrays)) != {(self.weight.size,)}:
            raise ValueError(f"the arrays of a {type(self).__name__} differ in shape")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.weight.size}{'' if self.eps == 1e-5 else f', eps={self.eps:g}'})"


class LayerNorm(_Norm):
    """weight × (x − mean) / √(variance + eps) + bias, where the mean and variance are of each sample's features.

    >>> print(f"{LayerNorm(2)([[3, 5]]):.2f}")
    [[-1.00 1.00]]
    """

    def forward(self, x: Data) -> Value:
        x = self._features(x)
        if self.weight.size == 1:
            raise ValueError("LayerNorm of a single feature gives 0 whatever the input; it needs two or more")
        centred = centre(x, axis=-1)
        variance = mean_square(centred, axis=-1)
        return centred * (variance + self.eps) ** -0.5 * self.weight + self.bias


class BatchNorm(_Norm):
    """The same formula, where the mean and variance are of each feature, over all of the other axes.

    In training they are the batch's, and `running_mean` and `running_var` move towards them by `momentum`. In eval
    mode those are used instead.

    >>> norm = BatchNorm(1)
    >>> print(f"{norm([[3], [5]]).ravel():.2f}", norm.running_mean)
    [-1.00 1.00] [0.4]
    """

    momentum: float
    running_mean: Numbers
    running_var: Numbers
    has_modes = True

    def __init__(self, size: int, momentum: float = 0.1, eps: float = 1e-5, *, dtype: Any = None) -> None:
        super().__init__(size, eps, dtype=dtype)
        self.momentum = 1.0 if momentum == 1 else validate.real("momentum", momentum, below=1)
        self.running_mean, self.running_var = np.zeros(size, self.weight.dtype), np.ones(size, self.weight.dtype)

    def forward(self, x: Data) -> Value:
        x = self._features(x)
        if not self.training:
            return (x - self.running_mean) * (self.weight / np.sqrt(self.running_var + self.eps)) + self.bias
        count, others = x.size // self.weight.size, tuple(range(x.ndim - 1))
        if count < 2:
            raise ValueError(
                f"{self!r} is in training mode, and needs two or more numbers for each feature to find their variance, "
                f"but got shape {x.shape}; give it a larger batch, or to predict, call model.eval() first"
            )
        centred = centre(x, axis=others)
        variance = mean_square(centred, axis=others).reshape(-1)
        first = (0,) * len(others)  # what was taken away from any one place is the mean
        mean, unbiased = uncopied(x)[first] - uncopied(centred)[first], uncopied(variance) * (count / (count - 1))
        self.running_mean = (1 - self.momentum) * self.running_mean + self.momentum * mean
        self.running_var = (1 - self.momentum) * self.running_var + self.momentum * unbiased
        return centred * (self.weight * (variance + self.eps) ** -0.5) + self.bias
