"""A program is rewritten into five kinds of operation: elementwise, view, product, gather, store.

A reduction, a scatter or a concatenation becomes a blank array and some stores into it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...engine.support.arrays import require
from ...engine.support.kernels import reduced_axes
from ...engine.support.shaping import add_at, add_strided, side_by_side, strided, take
from ...engine.support.symbols import CompileError, Node, Symbol, astype, record, replaced
from ..program import EFFECTS, Program, is_elementwise, is_reduction, require_finite, store

VIEWS = (np.reshape, np.transpose, np.broadcast_to, take, strided)
MOST_WITHOUT_BLAS = 2**24  # multiplications in a product


def blank() -> None:
    """An array for stores to fill."""


def gather(flat: Any, positions: Any) -> Any:
    return flat[positions]


def packed(x: Any) -> Any:
    """A copy that is laid out in rows. Any other result is laid out as its inputs are."""
    return np.array(x, order="C")


def accumulate(target: Any, value: Any, ufunc: np.ufunc, positions: Any = None) -> None:
    """`target = ufunc(target, value)`, where the target is a broadcast view, or is indexed by `positions`."""


class Lowering:
    """Afterwards, `layout(node)` gives the array that a node lives in, and a view with its strides there."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._layouts: dict[Node, tuple[Node, np.ndarray]] = {}
        program.rewrite(self._lowered)
        program.prune()

    def layout(self, node: Node) -> tuple[Node, np.ndarray]:
        if node not in self._layouts and node.function in VIEWS:
            root, probe = self.layout(node.args[0])
            if node.function is strided:
                self._layouts[node] = root, strided(probe, *node.args[1:])
                return self._layouts[node]
            how = node.args[1] if len(node.args) > 1 else node.keywords["shape"]
            if node.function is take and not any(part is ... for part in how):
                how = (*how, ...)  # so that even one number is a view
            self._layouts[node] = root, node.function(probe, how)
        if node not in self._layouts:
            order = list(range(len(node.shape)))
            if is_elementwise(node) or node.function in (np.where, astype):
                for x in node.inputs:
                    strides = np.abs(self.strides(x, node.shape))
                    if all(stride or size == 1 for stride, size in zip(strides, node.shape)):  # it is not broadcast
                        order = np.argsort(-strides, kind="stable").tolist()
                        break
            probe = np.empty([node.shape[axis] for axis in order], node.dtype)
            self._layouts[node] = node, probe.transpose(np.argsort(order).tolist())
        return self._layouts[node]

    def place(self, node: Node) -> tuple[Node, int]:
        """The array that a node lives in, and how many bytes into it that starts."""
        root, probe = self.layout(node)
        return root, probe.ctypes.data - self.layout(root)[1].ctypes.data

    def strides(self, node: Node, shape: tuple[int, ...]) -> list[int]:
        """Its strides when it is broadcast to `shape`, in numbers."""
        probe = self.layout(node)[1]
        own = [stride // probe.itemsize * (size > 1) for stride, size in zip(probe.strides, probe.shape)]
        return ([0] * len(shape) + own)[len(own) :]

    def _lowered(self, node: Node) -> Node | Symbol | None:
        """What takes the node's place, or None if it is of one of the five kinds already."""
        function = node.function
        if node.dtype.kind not in "biuf" or (node.dtype.kind == "f" and node.dtype.itemsize not in (4, 8)):
            raise unsupported(f"numbers of type {node.dtype}")
        if function in (take, add_at):
            return self._indexing(node)
        node.args = replaced(node.args, np.ndarray, lambda array: self._symbol(array).node)
        args = replaced(node.args, Node, Symbol)
        if function is side_by_side:  # a fused loop reads any layout well
            return args[0]
        if function is np.reshape:
            return self._reshaped(*args)
        if function is strided:
            return record(strided, self._packed(args[0]), *args[1:])
        if function is add_strided:
            out = self._blank(node.shape, node.dtype, 0)
            if not self._added_as_made(target := strided(out, args[0].shape, *args[1:3]), args[0]):
                self.program.effect(accumulate, target, args[0], np.add)
            return out
        if function is np.matmul and not node.keywords:
            return self._reshaped(self._product(*(x.astype(node.dtype) for x in args)), node.shape)
        if function is np.concatenate:
            return self._joined(node, args[0], args[1] if args[1:] else node.keywords.get("axis", 0))
        if is_reduction(node) and node.keywords.keys() <= {"axis", "keepdims", "initial"}:
            axis, initial = node.keywords.get("axis", 0), node.keywords.get("initial")
            return self._reduced(function.__self__, args[0], axis, node.dtype, initial).reshape(node.shape)
        if function in (np.exp, np.tanh) and not node.keywords and node.dtype.kind == "f":
            return self._exponential(function, args[0].astype(node.dtype))
        if function is np.count_nonzero and len(args) == 1 and not node.keywords:
            return self._reduced(np.add, args[0] != 0, None, np.dtype(int)).reshape(())
        if function in (np.all, np.any) and len(args) == 1 and not node.keywords:
            ufunc = np.logical_and if function is np.all else np.logical_or
            return self._reduced(ufunc, args[0] != 0, None, node.dtype).reshape(())
        if function is require_finite:
            return self.program.effect(require, abs(self._symbol(args[0])) < math.inf)
        if function in (None, np.where, astype, *VIEWS, *EFFECTS) or is_elementwise(node):
            return None
        raise unsupported(f"{function.__name__} in this form")

    def _symbol(self, x: Any) -> Symbol:
        if type(x) in (Node, Symbol):
            return Symbol(x) if type(x) is Node else x
        array = np.asarray(x)  # one that was read from a file may have its bytes the other way round
        return self.program.buffer("constant", array.astype(array.dtype.newbyteorder("="), order="C"))

    def _blank(self, shape: tuple[int, ...], dtype: np.dtype, fill: Any = None) -> Symbol:
        out = Symbol(Node(self.program.nodes, np.zeros(shape, dtype), blank))
        if fill is not None:
            self.program.effect(store, out, fill)
        return out

    def _packed(self, x: Symbol) -> Symbol:
        """x with its numbers side by side in memory."""
        return x if self.layout(x.node)[1].flags.c_contiguous else record(packed, x)

    def _reshaped(self, x: Symbol, shape: Any) -> Symbol:
        if x.shape == shape:
            return x
        probe = self.layout(x.node)[1]
        return (x if np.may_share_memory(probe.reshape(shape), probe) else self._packed(x)).reshape(shape)

    def _reduced(self, ufunc: np.ufunc, x: Symbol, axis: Any, dtype: np.dtype, initial: Any = None) -> Symbol:
        """The reduction with `keepdims`."""
        axes = reduced_axes(x, axis)
        shape, start = tuple(1 if i in axes else size for i, size in enumerate(x.shape)), start_of(ufunc, dtype)
        if shape == x.shape and initial is None:
            return self._packed(x.astype(dtype))
        by_columns = x.ndim == 2 and shape == (1, x.shape[1]) and 1 < x.shape[1] <= 64 and x.size <= 2**14
        if by_columns and ufunc is np.add and x.dtype.kind == "f" and x.size and initial is None:
            return self._product(self._symbol(np.ones((1, x.shape[0]), dtype)), x)  # the sums stay in registers
        out = self._blank(shape, dtype, start if initial is None else initial)
        self.program.effect(accumulate, np.broadcast_to(out, x.shape), x, ufunc)
        return out

    def _exponential(self, function: np.ufunc, x: Any) -> Symbol:
        """Rows too short for vector instructions are run together, and tanh is put in terms of expm1."""
        flat: Any = self._reshaped(x, (x.size,)) if x.size > 32 and 1 < x.shape[-1] < 16 else x
        if function is np.exp:
            return self._reshaped(np.exp(flat), x.shape)
        less_one = np.expm1(-2 * abs(flat))
        return self._reshaped(np.copysign(less_one / (less_one + 2), flat), x.shape)

    def _product(self, a: Symbol, b: Symbol) -> Symbol:
        """`a @ b`, as plain loops if one side is thin, and otherwise on matrices laid out as its kernel needs."""
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        (m, k), n = a.shape[-2:], b.shape[-1]
        if k == 1:
            return a * b
        if n == 1 < m and a.ndim == b.ndim == 2 and self.layout(a.node)[1].flags.f_contiguous:
            return self._product(b.T, a.T).T
        if a.dtype.kind != "f" or n == 1 or not m * n * k:
            return self._reduced(np.add, a[..., None] * b[..., None, :, :], -2, a.dtype)[..., 0, :]
        source, axes = self._behind_copy(b) if a.ndim == 2 else (b, None)
        down, across = axes or [[axis] for axis in zip((k, n), self.strides(b.node, b.shape)[-2:])]
        is_long = k >= 256 and m * n <= 2**14 and self.strides(a.node, a.shape)[-1] == 1
        if is_long and down[-1][1] == 1 and down[-1][0] >= 64:
            method = "dots"
        elif m * n * k > MOST_WITHOUT_BLAS and min(m, n, k) > 32:
            a, source = (x if blas_layout(self.layout(x.node)[1]) else self._packed(x) for x in (a, b))
            method, axes = "blas", None
        else:
            method = "rows"
            if across[-1][1] != 1 or (axes and across[1:] and across[-1][0] < 16):  # it reads whole rows of b at once
                source, axes = b if self.strides(b.node, b.shape)[-1] == 1 else self._packed(b), None
        out = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n), a.dtype)
        return Symbol(Node(self.program.nodes, out, np.matmul, (a.node, source.node), {"method": method, "axes": axes}))

    def _added_as_made(self, target: Symbol, value: Symbol) -> bool:
        """If the value is a product, as the gradient of an image's windows is, add each tile of it straight in."""
        root, probe = self.layout(value.node)
        is_whole = len(root.shape) == 2 and probe.flags.c_contiguous and value.size == math.prod(root.shape)
        if not (root.function is np.matmul and is_whole and root.keywords == {"method": "rows", "axes": None}):
            return False
        halves = self._halves(target.node, root.shape[0])
        if not halves or (across := _run_together(halves[1]))[-1][1] != 1 or across[-1][0] < 16:
            return False
        # Threads may take a channel each, if there is such an axis: one that steps over all of the others.
        down, (a, b), k = halves[0], root.args, root.args[0].shape[1]
        reach = sum(abs(stride) * (size - 1) for size, stride in (*down, *across))
        order = sorted(range(len(down)), key=lambda axis: -down[axis][1])
        left = self._packed(self._reshaped(Symbol(a), (*(size for size, _ in down), k)).transpose(*order, len(down)))
        down = [down[axis] for axis in order]
        count, stride = down.pop(0) if down[1:] and down[0][1] * down[0][0] > reach else (1, 0)
        node = self.program.effect(np.matmul, target, left.reshape(count, -1, k), Symbol(b))
        node.example = np.broadcast_to(np.zeros((), root.dtype), (count, root.shape[0] // count, root.shape[1]))
        node.keywords = {"method": "rows", "axes": None, "into": (stride, down, across)}
        return True

    def _halves(self, view: Node, count: int) -> list[list[tuple[int, int]]] | None:
        """The sizes and strides of a view's axes, cut in two so that the first part has `count` places."""
        axes = [axis for axis in zip(view.shape, self.strides(view, view.shape)) if axis[0] > 1]
        cuts = (cut for cut in range(1, len(axes)) if math.prod(size for size, _ in axes[:cut]) == count)
        return next(([axes[:cut], axes[cut:]] for cut in cuts), None)

    def _behind_copy(self, b: Symbol) -> tuple[Symbol, Any]:
        """If a matrix is a copy of a view, such as an image's windows: the view, and the axes of a column and a row."""
        root, probe = self.layout(b.node)
        if root.function is packed and b.ndim == 2 and b.size == math.prod(root.shape) and probe.flags.forc:
            in_rows = probe.flags.c_contiguous
            if halves := self._halves(root.args[0], b.shape[not in_rows]):
                return Symbol(root.args[0]), list(map(_run_together, halves if in_rows else halves[::-1]))
        return b, None

    def _joined(self, node: Node, parts: list[Symbol], axis: int | None) -> Symbol:
        if axis is None:
            parts, axis = [self._reshaped(part, (part.size,)) for part in parts], 0
        out, start = self._blank(node.shape, node.dtype), 0
        for part in parts:
            place = (slice(None),) * (axis % out.ndim) + (slice(start, start + part.shape[axis]),)
            self.program.effect(store, out[place], part)
            start += part.shape[axis]
        return out

    def _indexing(self, node: Node) -> Symbol | None:
        x, index = self._symbol(node.args[0]), replaced(node.args[1], Node, Symbol)
        by_arrays = any(isinstance(part, Symbol | np.ndarray | bool) for part in index)
        if node.function is take:
            if not by_arrays:
                return None
            return record(gather, self._packed(x).reshape(-1), self._positions(x.shape, index))
        out = self._blank(node.shape, node.dtype, 0)
        if by_arrays:
            self.program.effect(accumulate, out.reshape(-1), x, np.add, self._positions(node.shape, index))
        else:
            self.program.effect(store, out[index], x)
        return out

    def _positions(self, shape: tuple[int, ...], index: tuple[Any, ...]) -> Symbol:
        """Where `x[index]` lies in `x.ravel()`. NumPy works out all that is fixed, and we add the rest."""
        everything = np.arange(math.prod(shape)).reshape(shape)
        zeros = tuple(np.zeros(part.shape, int) if type(part) is Symbol else part for part in index)
        positions = self._symbol(start := everything[zeros])
        widths = _widths(index, len(shape))
        after = np.ndim(start) - _end_of_picks(zeros, widths)  # the result's axes to the right of the picked ones
        for i, part in enumerate(index):
            if type(part) is Symbol:
                axis = sum(widths[:i])
                part = part.astype(np.int64)
                inside = (part >= -shape[axis]) & (part < shape[axis])
                self.program.effect(require, inside)
                safe = np.where(part < 0, part + shape[axis], part) * inside  # never read out of bounds
                lined_up = safe.reshape(part.shape + (1,) * after)
                positions = positions + lined_up * math.prod(shape[axis + 1 :])
        return positions


def unsupported(what: str) -> CompileError:
    return CompileError(f'the numba back end has no {what}; use backend="numpy"')


def start_of(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    """The number that a reduction can start from."""
    if ufunc in (np.maximum, np.minimum):
        limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)
        return ((False, True) if dtype.kind == "b" else limits)[ufunc is np.minimum]
    if ufunc not in (np.add, np.multiply, np.logical_and, np.logical_or, np.bitwise_and, np.bitwise_or):
        raise unsupported(f"{ufunc.__name__}.reduce")
    return ufunc.identity


def _run_together(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for size, stride in axes:
        joined.append((size * joined.pop()[0] if joined and joined[-1][1] == size * stride else size, stride))
    return joined


def _widths(index: tuple[Any, ...], ndim: int) -> list[int]:
    """How many of an array's axes each part of an index uses up."""
    widths = [part.ndim if _is_mask(part) else int(part is not None and part is not ...) for part in index]
    return [ndim - sum(widths) if part is ... else width for part, width in zip(index, widths)]


def _end_of_picks(index: tuple[Any, ...], widths: list[int]) -> int:
    """Where, among the axes of `x[index]`, those that come from its arrays end."""
    picks = [i for i, part in enumerate(index) if not (part is None or part is ... or isinstance(part, slice))]
    count = max(1 if _is_mask(index[i]) else np.ndim(index[i]) for i in picks)
    if picks != list(range(picks[0], picks[-1] + 1)):  # they are apart, so NumPy puts their axes first
        return count
    return sum(1 if part is None else width for part, width in zip(index[: picks[0]], widths)) + count


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind == "b"


def blas_layout(matrix: np.ndarray) -> tuple[bool, int] | None:
    """Whether BLAS should see this as transposed, and the distance between its rows. None if it cannot."""
    (rows, columns), (down, across) = matrix.shape[-2:], (s // matrix.itemsize for s in matrix.strides[-2:])
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return False, max(down, columns)
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return True, max(across, rows)
    return None
