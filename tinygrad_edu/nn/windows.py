"""The arithmetic of sliding windows, on images of shape (batch, height, width, channels). It holds no derivative.

In memory the images lie as `planes`, (height, channels, width, batch). A row of windows is then one long run of
numbers, and all that it reads is one matrix. Results are transposed back, which moves nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, shaping
from ..engine.symbols import recordable

Pair = tuple[int, int]
Margins = tuple[Pair, Pair]  # above and below; left and right


class Windows(NamedTuple):
    """Where the windows lie: their `size` and `stride`, on an `image` of some height and width with `padding`."""

    image: Pair
    size: Pair
    stride: Pair
    padding: Margins

    @property
    def padded(self) -> Pair:
        return self.image[0] + sum(self.padding[0]), self.image[1] + sum(self.padding[1])

    @property
    def count(self) -> Pair:  # type: ignore[override]
        """How many fit, down and across."""
        return _count(self.padded, self.size, self.stride)

    def __str__(self) -> str:
        margins = {*self.padding[0], *self.padding[1]}
        stride = self.stride[0] if self.stride[0] == self.stride[1] else self.stride
        padding = self.padding if len(margins) > 1 else margins.pop()
        return f"{self.size[0]}×{self.size[1]} windows, stride {stride}" + f", padding {padding}" * bool(padding)


def _count(image: Pair, size: Pair, stride: Pair) -> Pair:
    return (image[0] - size[0]) // stride[0] + 1, (image[1] - size[1]) // stride[1] + 1


def planes(images: Array) -> Array:
    return images.transpose(1, 3, 2, 0)


def images_of(planes: Array) -> Array:
    return planes.transpose(3, 0, 2, 1)


def padded(planes: Array, margins: Margins) -> Array:
    """With margins of zeros. One that is negative cuts some off."""
    (top, bottom), (left, right) = margins
    if min(top, bottom, left, right) < 0:
        height, _, width, _ = planes.shape
        planes = planes[max(-top, 0) : height + min(bottom, 0), :, max(-left, 0) : width + min(right, 0)]
    if max(top, bottom, left, right) <= 0:
        return planes
    (top, bottom, left, right), (height, channels, width, batch) = np.maximum(margins, 0).ravel().tolist(), planes.shape
    inside = (slice(top, top + height), slice(None), slice(left, left + width))
    shape = top + height + bottom, channels, left + width + right, batch
    return shaping.scatter_add(planes, index=inside, shape=shape)


def window_view(shape: tuple[int, ...], size: Pair, stride: Pair) -> dict[str, Any]:
    """The settings of a `view` with the axes (row in a window, column in it), and then those of planes of windows."""
    height, channels, width, batch = shape
    (down, across), row = _count((height, width), size, stride), channels * width * batch
    strides = (row, batch, stride[0] * row, width * batch, stride[1] * batch, 1)
    return {"shape": (*size, down, channels, across, batch), "strides": strides, "start": 0}


@recordable
def side_by_side(x: Array) -> Array:
    """The same array, with no gaps or overlaps in memory, for NumPy is slow over many short runs."""
    return np.ascontiguousarray(x) if type(x) is np.ndarray else x


def convolve(x: Array, kernel: Array, windows: Windows) -> Array:
    """out[i, j] = Σ x[i × stride + di, j × stride + dj] @ kernel[di, dj]."""
    filters = kernel.reshape(-1, kernel.shape[3]).T
    return images_of(filters_times_windows(filters, padded(planes(x), windows.padding), windows.size, windows.stride))


def weigh_windows(x: Array, y: Array, windows: Windows) -> Array:
    """out[di, dj] = Σ x[i × stride + di, j × stride + dj]ᵀ @ y[i, j]: every window, weighed by its entry of y."""
    sums = planes_times_windows(planes(y), padded(planes(x), windows.padding), windows.size, windows.stride)
    return sums.T.reshape(*windows.size, x.shape[3], y.shape[3])


def stamp(y: Array, kernel: Array, windows: Windows) -> Array:
    """out[i × stride + di, j × stride + dj] += y[i, j] @ kernel[di, dj]ᵀ: a copy of the kernel on every window.

    Adding overlapping copies is slow. Seen from a pixel, this is a convolution of y with the kernel turned round. With
    a stride, neighbouring pixels meet other parts of the kernel, so each part is given output channels of its own.
    """
    (height, width), (sy, sx), (cin, cout) = windows.image, windows.stride, kernel.shape[2:]
    ty, tx = -(-windows.size[0] // sy), -(-windows.size[1] // sx)  # the size of each part
    if (whole := (ty * sy, tx * sx, cin, cout)) != kernel.shape:
        kernel = shaping.scatter_add(kernel, index=tuple(map(slice, windows.size)), shape=whole)
    parts = kernel.reshape(ty, sy, tx, sx, cin, cout)[::-1, :, ::-1].transpose(1, 4, 3, 0, 2, 5)
    (top, _), (left, _) = windows.padding
    vertical = ty - 1 - top // sy, (top + height - 1) // sy + 1 - y.shape[1]
    horizontal = tx - 1 - left // sx, (left + width - 1) // sx + 1 - y.shape[2]
    framed = padded(planes(y), (vertical, horizontal))
    out = filters_times_windows(parts.reshape(sy * cin * sx, -1), framed, (ty, tx), (1, 1))
    down, _, across, batch = out.shape
    out = out.reshape(down * sy, cin, sx, across, batch).transpose(0, 1, 3, 2, 4)
    out = out.reshape(down * sy, cin, across * sx, batch)
    return images_of(out[top % sy : top % sy + height, :, left % sx : left % sx + width])


# The two products that do the work. A compiled step records each whole, and machine code makes them with no copy.


@recordable
def filters_times_windows(filters: Array, x: Array, size: Pair, stride: Pair) -> Array:
    """Planes with a channel for each row of `filters`."""
    (down, across), out = _count(x.shape[::2], size, stride), filters @ _matrices(x, size, stride)
    return out.reshape(down, len(filters), across, x.shape[3])


@recordable
def planes_times_windows(y: Array, x: Array, size: Pair, stride: Pair) -> Array:
    """A row for each channel of y, with the sum of the windows of x, each times its entry of y."""
    rows = np.ascontiguousarray(y).reshape(*y.shape[:2], y.shape[2] * y.shape[3])
    return (rows @ _matrices(x, size, stride).swapaxes(1, 2)).sum(0)


def _matrices(x: Array, size: Pair, stride: Pair) -> Array:
    """For each row of windows, a matrix with a column for each. Only the shifts along the width need a copy."""
    height, channels, _, batch = (x := np.ascontiguousarray(x)).shape
    down, across = _count(x.shape[::2], size, stride)
    shifts = np.empty((height, size[1], channels, across, batch), x.dtype)
    for dj in range(size[1]):
        shifts[:, dj] = x[:, :, dj : dj + across * stride[1] : stride[1]][:, :, :across]
    columns, rows = across * batch, size[1] * channels
    return shaping.strided(shifts, (down, size[0] * rows, columns), (stride[0] * rows * columns, columns, 1), 0)
