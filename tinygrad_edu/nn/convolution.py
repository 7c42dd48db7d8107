"""Layers for images, of shape (batch, height, width, channels).

Each is a calculation on every small window of the image. In memory they keep the batch innermost, for then a row of
windows is one long run of numbers: that is what the transposes are for.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..engine import Value, shaping, validate
from ..engine.arrays import Data
from ..engine.random import generator
from ..engine.value import as_value, forward
from .activations import Activation, activate, activation_name, checked_activation, refuse_lone_softmax
from .builtin import BuiltinLayer
from .init import Init, initial_weights
from .layers import affine
from .rows import in_chunks

Pair = tuple[int, int]
_SWAP_BATCH_AND_CHANNELS = (3, 1, 2, 0)
_WINDOWS = shaping.named_view("windows", packed=True)


class Conv2d(BuiltinLayer):
    """out[i, j] = activation(Σ image[i + di, j + dj] @ weight[di, dj] + bias): one small Layer, slid over the image.

    `weight` has shape (height, width, cin, cout). `kernel`, `stride` and `padding` are each a number or a pair.
    `padding="same"` adds the zeros that keep the image's size.

    >>> Conv2d(1, 8, 3, "relu", padding="same")(np.zeros((5, 28, 28, 1))).shape
    (5, 28, 28, 8)
    """

    activation: Activation
    weight: Value
    bias: Value | None
    stride: Pair
    padding: Pair | str

    def __init__(
        self,
        cin: int,
        cout: int,
        kernel: int | Pair,
        activation: Activation = None,
        *,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        bias: bool = True,
        init: Init = None,
        dtype: Any = None,
        rng: Any = None,
    ) -> None:
        shape = (*_pair("kernel", kernel), validate.whole("cin", cin), validate.whole("cout", cout))
        self.activation, self.stride = checked_activation(activation), _pair("stride", stride)
        self.padding = (
            validate.choice("padding", padding, ["same"]) if isinstance(padding, str) else _pair("padding", padding, 0)
        )
        refuse_lone_softmax(activation, cout)
        self.weight = Value(initial_weights(init, activation, shape, dtype, generator(rng)))
        self.bias = Value(np.zeros(cout), dtype=self.weight.dtype) if bias else None

    def forward(self, x: Data) -> Value:
        images = _images(self, x, self.weight.dtype, self.weight.shape[2])
        return in_chunks(
            self._convolved, images, math.prod(images.shape[1:3]) * self.weight.size // self.weight.shape[3]
        )

    def _convolved(self, images: Value) -> Value:
        cout = self.weight.shape[3]
        patches = _windows(self, images, self.weight.shape[:2], _stride(self), self.padding)
        columns = patches.reshape(self.weight.size // cout, -1)  # one for each place in each image
        z = affine(self.weight.reshape(-1, cout).T, columns, None if self.bias is None else self.bias.reshape(-1, 1))
        return activate(self.activation, z.reshape(cout, *patches.shape[3:]).transpose(_SWAP_BATCH_AND_CHANNELS))

    def check_fields(self) -> None:
        checked_activation(self.activation)
        if self.weight.ndim != 4 or (self.bias is not None and self.bias.shape != self.weight.shape[3:]):
            raise ValueError(f"a convolution's weight has shape {self.weight.shape}, which its bias does not suit")

    def __repr__(self) -> str:
        height, width, cin, cout = self.weight.shape
        settings = {"stride": (self.stride, "1"), "padding": (self.padding, "0")}
        more = "".join(f", {name}={_short(x)}" for name, (x, usual) in settings.items() if _short(x) != usual)
        return f"Conv2d({cin}, {cout}, {_short((height, width))}, {activation_name(self.activation)}{more})"


class _Pool(BuiltinLayer):
    size: Pair
    stride: Pair

    def __init__(self, size: int | Pair, stride: int | Pair | None = None) -> None:
        self.size = _pair("size", size)
        self.stride = self.size if stride is None else _pair("stride", stride)

    def forward(self, x: Data) -> Value:
        patches = _windows(self, _images(self, x), _pair("size", self.size), _stride(self), 0)
        return self._pooled(patches).transpose(_SWAP_BATCH_AND_CHANNELS)

    def _pooled(self, patches: Value) -> Value:
        raise NotImplementedError

    def __repr__(self) -> str:
        stride = "" if self.stride == self.size else f", stride={_short(self.stride)}"
        return f"{type(self).__name__}({_short(self.size)}{stride})"


class MaxPool2d(_Pool):
    """The largest number in each window, channel by channel. Ties share the gradient evenly.

    >>> MaxPool2d(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    3.0
    """

    def _pooled(self, patches: Value) -> Value:
        return patches.max(axis=(0, 1))


class AvgPool2d(_Pool):
    """The mean of each window, channel by channel.

    >>> AvgPool2d(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    1.5
    """

    def _pooled(self, patches: Value) -> Value:
        return patches.mean(axis=(0, 1))


class Flatten(BuiltinLayer):
    """All of each sample's numbers in one row.

    >>> Flatten()(np.zeros((5, 4, 4, 2))).shape
    (5, 32)
    """

    def forward(self, x: Data) -> Value:
        x = as_value(x, "the input")
        if not x.ndim:
            raise ValueError("Flatten needs a batch, whose first axis it keeps, but got a single number")
        return x.reshape(len(x), math.prod(x.shape[1:]))


def _windows(layer: BuiltinLayer, images: Value, size: tuple[int, ...], stride: Pair, padding: Any) -> Value:
    """Every window of every image, with the axes (row in it, column in it, channel, its row, its column, image)."""
    x = images.transpose(_SWAP_BATCH_AND_CHANNELS)
    if padding == "same":  # as in Keras, for any stride. An odd zero goes at the far end, as in PyTorch too.
        totals = [max((math.ceil(n / step) - 1) * step + k - n, 0) for n, k, step in zip(x.shape[1:3], size, stride)]
        widths = [(total // 2, total - total // 2) for total in totals]
    else:
        widths = [(n, n) for n in _pair("padding", padding, 0)]
    channels, height, width, batch = x.shape
    if any(map(any, widths)):
        (top, bottom), (left, right) = widths
        inside = (slice(None), slice(top, top + height), slice(left, left + width))
        height, width = top + height + bottom, left + width + right
        x = forward(shaping.scatter_add, (x,), {"index": inside, "shape": (channels, height, width, batch)})
    if size[0] > height or size[1] > width:
        raise ValueError(
            f"{layer!r} has windows of {size[0]}×{size[1]}, but the images are only {height}×{width} (shape "
            f"{images.shape}); use a smaller window, padding, or fewer layers that shrink them"
        )
    shape = (*size, channels, (height - size[0]) // stride[0] + 1, (width - size[1]) // stride[1] + 1, batch)
    row = width * batch
    strides = (row, batch, height * row, stride[0] * row, stride[1] * batch, 1)
    return forward(_WINDOWS, (x,), {"shape": shape, "strides": strides, "start": 0})


def _images(layer: BuiltinLayer, x: Data, dtype: Any = None, channels: int | None = None) -> Value:
    images = as_value(x, "the input", dtype)
    shape, fix = images.shape, ""
    if len(shape) != 4:
        fix = "add the channels with x[..., None], or the batch with x[None], or reshape flat rows"
    elif channels not in (None, shape[3]):
        first = shape[1] == channels
        fix = "the channels seem to come first: use x.transpose(0, 2, 3, 1)" if first else f"set cin to {shape[3]}"
    if fix:
        raise ValueError(
            f"{layer!r} takes images of shape (batch, height, width, {channels or 'channels'}), but got {shape}; {fix}"
        )
    return images


def _stride(layer: Conv2d | _Pool) -> Pair:
    return _pair("stride", layer.stride)


def _pair(name: str, x: Any, least: int = 1) -> Pair:
    pair = x if isinstance(x, tuple | list) else (x, x)
    if len(pair) != 2:
        raise ValueError(f"{name} must be a number or a pair (height, width), but got {x!r}")
    return validate.whole(name, pair[0], least), validate.whole(name, pair[1], least)


def _short(x: Any) -> str:
    return str(x[0]) if isinstance(x, tuple) and x[0] == x[1] else str(x)
