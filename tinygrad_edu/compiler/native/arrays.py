"""The arrays of a lowered program: the few ways to make one, and how each lies in memory."""

import math
from typing import Any

import numpy as np

from ...engine import CompileError
from ...engine.fast_numpy import reduced_axes
from ...engine.shaping import strided, take
from ...engine.symbols import Node, Symbol, astype, record
from ..program import Program, accumulate, is_elementwise, store

VIEWS = (np.reshape, np.transpose, np.broadcast_to, take, strided)


def blank() -> None:
    """An array for stores to fill."""


def gather(flat: Any, positions: Any) -> Any:
    return flat[positions]


def packed(x: Any) -> Any:
    """A copy that is laid out in rows. Any other result is laid out as its inputs are."""
    return np.array(x, order="C")


class Arrays:
    """`layout(node)` gives the array that a node lives in, and a view with its strides there."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._layouts: dict[Node, tuple[Node, np.ndarray]] = {}
        self._memory = np.empty(0, np.uint8)  # all the views are of this, which is never read

    def layout(self, node: Node) -> tuple[Node, np.ndarray]:
        if node not in self._layouts:
            self._layouts[node] = self._viewed(node) if node.function in VIEWS else (node, self._own(node))
        return self._layouts[node]

    def _viewed(self, node: Node) -> tuple[Node, np.ndarray]:
        root, probe = self.layout(node.args[0])
        how = node.args[1:] or (node.keywords["shape"],)
        if node.function is take and not any(part is ... for part in how[0]):
            how = ((*how[0], ...),)  # so that even one number is a view
        return root, node.function(probe, *how)

    def _own(self, node: Node) -> np.ndarray:
        """An elementwise result lies as the first of its inputs that is not broadcast, and any other in rows."""
        order = list(range(len(node.shape)))
        for x in node.inputs if is_elementwise(node) or node.function in (np.where, astype) else ():
            strides = np.abs(self.strides(x, node.shape))
            if all(stride or size == 1 for stride, size in zip(strides, node.shape)):
                order = np.argsort(-strides, kind="stable").tolist()
                break
        if (size := math.prod(node.shape) * node.dtype.itemsize) > self._memory.size:
            self._memory = np.empty(size, np.uint8)
        probe = np.ndarray([node.shape[axis] for axis in order], node.dtype, self._memory)
        return probe.transpose(np.argsort(order).tolist())

    def place(self, node: Node) -> tuple[Node, int]:
        """The array that a node lives in, and how many bytes into it that starts."""
        root, probe = self.layout(node)
        return root, probe.ctypes.data - self.layout(root)[1].ctypes.data

    def strides(self, node: Node, shape: tuple[int, ...]) -> list[int]:
        """Its strides when it is broadcast to `shape`, in numbers."""
        probe = self.layout(node)[1]
        own = [stride // probe.itemsize * (size > 1) for stride, size in zip(probe.strides, probe.shape)]
        return ([0] * len(shape) + own)[len(own) :]

    def symbol(self, x: Any) -> Symbol:
        if type(x) in (Node, Symbol):
            return Symbol(x) if type(x) is Node else x
        array = np.asarray(x)  # one that was read from a file may have its bytes the other way round
        return self.program.buffer("constant", array.astype(array.dtype.newbyteorder("="), order="C"))

    def new(self, shape: tuple[int, ...], dtype: np.dtype, fill: Any = None) -> Symbol:
        out = Symbol(Node(self.program.nodes, np.zeros(shape, dtype), blank))
        if fill is not None:
            self.program.effect(store, out, fill)
        return out

    def in_rows(self, x: Symbol) -> Symbol:
        """x with its numbers side by side in memory."""
        return x if self.layout(x.node)[1].flags.c_contiguous else record(packed, x)

    def reshaped(self, x: Symbol, shape: Any) -> Symbol:
        if x.shape == shape:
            return x
        probe = self.layout(x.node)[1]
        return (x if np.may_share_memory(probe.reshape(shape), probe) else self.in_rows(x)).reshape(shape)

    def reduced(self, ufunc: np.ufunc, x: Symbol, axis: Any, dtype: np.dtype, initial: Any = None) -> Symbol:
        """The reduction with `keepdims`."""
        axes = reduced_axes(x, axis)
        shape, start = tuple(1 if i in axes else size for i, size in enumerate(x.shape)), start_of(ufunc, dtype)
        if shape == x.shape and initial is None:
            return self.in_rows(x.astype(dtype))
        out = self.new(shape, dtype, start if initial is None else initial)
        self.program.effect(accumulate, np.broadcast_to(out, x.shape), x, ufunc)
        return out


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
