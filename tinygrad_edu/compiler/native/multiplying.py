"""Choosing how a matrix product is to be made, and laying its operands out for that. `products` writes the kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...engine.symbols import Node, Symbol
from .arrays import Arrays, packed

MOST_WITHOUT_BLAS = 2**24  # multiplications in a product


def product(arrays: Arrays, a: Symbol, b: Symbol) -> Symbol:
    """`a @ b`, as plain loops if one side is thin, and otherwise on matrices laid out as its kernel needs."""
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    (m, k), n = a.shape[-2:], b.shape[-1]
    if k == 1:
        return a * b
    if n == 1 < m and a.ndim == b.ndim == 2 and arrays.layout(a.node)[1].flags.f_contiguous:
        return product(arrays, b.T, a.T).T
    if a.dtype.kind != "f" or n == 1 or not m * n * k:
        return arrays.reduced(np.add, a[..., None] * b[..., None, :, :], -2, a.dtype)[..., 0, :]
    source, axes = _behind_copy(arrays, b) if a.ndim == 2 else (b, None)
    down, across = axes or [[axis] for axis in zip((k, n), arrays.strides(b.node, b.shape)[-2:])]
    is_long = k >= 256 and m * n <= 2**14 and arrays.strides(a.node, a.shape)[-1] == 1
    if is_long and down[-1][1] == 1 and down[-1][0] >= 64:
        method = "dots"
    elif m * n * k > MOST_WITHOUT_BLAS and min(m, n, k) > 32:
        a, source = (x if blas_layout(arrays.layout(x.node)[1]) else arrays.in_rows(x) for x in (a, b))
        method, axes = "blas", None
    else:
        method = "rows"
        if across[-1][1] != 1 or (axes and across[1:] and across[-1][0] < 16):  # it reads whole rows of b at once
            source, axes = b if arrays.strides(b.node, b.shape)[-1] == 1 else arrays.in_rows(b), None
    out = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n), a.dtype)
    return Symbol(Node(arrays.program.nodes, out, np.matmul, (a.node, source.node), {"method": method, "axes": axes}))


def added_as_made(arrays: Arrays, target: Symbol, value: Symbol) -> bool:
    """If the value is a product, as the gradient of an image's windows is, add each tile of it straight in."""
    root, probe = arrays.layout(value.node)
    is_whole = len(root.shape) == 2 and probe.flags.c_contiguous and value.size == math.prod(root.shape)
    if not (root.function is np.matmul and is_whole and root.keywords == {"method": "rows", "axes": None}):
        return False
    halves = _halves(arrays, target.node, root.shape[0])
    if not halves or (across := _run_together(halves[1]))[-1][1] != 1 or across[-1][0] < 16:
        return False
    # Threads may take a channel each, if there is such an axis: one that steps over all of the others.
    down, (a, b), k = halves[0], root.args, root.args[0].shape[1]
    reach = sum(abs(stride) * (size - 1) for size, stride in (*down, *across))
    order = sorted(range(len(down)), key=lambda axis: -down[axis][1])
    left = arrays.in_rows(arrays.reshaped(Symbol(a), (*(size for size, _ in down), k)).transpose(*order, len(down)))
    down = [down[axis] for axis in order]
    count, stride = down.pop(0) if down[1:] and down[0][1] * down[0][0] > reach else (1, 0)
    node = arrays.program.effect(np.matmul, target, left.reshape(count, -1, k), Symbol(b))
    node.example = np.broadcast_to(np.zeros((), root.dtype), (count, root.shape[0] // count, root.shape[1]))
    node.keywords = {"method": "rows", "axes": None, "into": (stride, down, across)}
    return True


def _halves(arrays: Arrays, view: Node, count: int) -> list[list[tuple[int, int]]] | None:
    """The sizes and strides of a view's axes, cut in two so that the first part has `count` places."""
    axes = [axis for axis in zip(view.shape, arrays.strides(view, view.shape)) if axis[0] > 1]
    cuts = (cut for cut in range(1, len(axes)) if math.prod(size for size, _ in axes[:cut]) == count)
    return next(([axes[:cut], axes[cut:]] for cut in cuts), None)


def _behind_copy(arrays: Arrays, b: Symbol) -> tuple[Symbol, Any]:
    """If a matrix is a copy of a view, such as an image's windows: the view, and the axes of a column and a row."""
    root, probe = arrays.layout(b.node)
    if root.function is packed and b.ndim == 2 and b.size == math.prod(root.shape) and probe.flags.forc:
        in_rows = probe.flags.c_contiguous
        if halves := _halves(arrays, root.args[0], b.shape[not in_rows]):
            return Symbol(root.args[0]), list(map(_run_together, halves if in_rows else halves[::-1]))
    return b, None


def _run_together(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for size, stride in axes:
        joined.append((size * joined.pop()[0] if joined and joined[-1][1] == size * stride else size, stride))
    return joined


def blas_layout(matrix: np.ndarray) -> tuple[bool, int] | None:
    """Whether BLAS should see this as transposed, and the distance between its rows. None if it cannot."""
    (rows, columns), (down, across) = matrix.shape[-2:], (s // matrix.itemsize for s in matrix.strides[-2:])
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return False, max(down, columns)
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return True, max(across, rows)
    return None
