"""A program as calls of kernels, and the memory that those work on."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...engine.random import draw
from ...engine.symbols import Node
from ..buffers import BufferPool, aligned_zeros
from ..program import Program, plain, stage
from . import driver
from .fusion import Schedule
from .kernel import Address, Kernel
from .loops import LoopWriter
from .lowering import lowered
from .products import ProductWriter

# Work is counted in numbers loaded. Waking a thread pays only for a whole step of some size.
WORTH_SHARING, WORTH_THREADS = 30_000, 4_000_000


class Listing:
    """A stream is an array of which each step has its own part: the losses, x, y, and each of the `draws`.

    A call sets the header's `words` for the learning rate, the step counts, and the address of each stream.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.schedule = program, Schedule(lowered(program))
        self.draws = [node for node in program.nodes if node.function is draw]
        x, y, lr, *counts = program.arguments
        self._strides = {"losses": 8} | {node: _size(node) for node in (x, y, *self.draws)}
        self.words = {root: k for k, root in enumerate([lr, *counts, *self._strides], driver.ARGUMENTS)}
        self._tables: list[tuple[int, Any]] = []  # all of their addresses, each with the start of its own table
        self._names: dict[str, str] = {}  # of the kernels, by their text

        writers = self._writers()
        large = [x for x in writers if not isinstance(x, str) and x.work > WORTH_SHARING]
        shared = set(large if sum(x.work for x in large) > WORTH_THREADS else ())
        stages, kernels = [[_set(self.words[t], self.words[t], plus=1) for t in counts]], []
        for writer in writers:
            if isinstance(writer, str):
                stages.append([f"; {writer}"])
            else:
                kernels.append(writer.written(writer in shared))
                stages[-1] += self._call(kernels[-1])
        self.is_shared = any(kernel.is_shared for kernel in kernels)
        self.uses_blas = any(isinstance(x, ProductWriter) and x.method == "blas" for x in writers)
        heading = "define void @{}(ptr %table, i64 %share, i64 %shares) nounwind {{\n{}\n}}\n"
        definitions = [heading.format(name, body) for body, name in self._names.items()]
        self.source = "\n".join([driver.step_function(stages), *definitions, driver.SOURCE])

    def _writers(self) -> list[LoopWriter | ProductWriter | str]:
        """A stage has only its title."""
        writers: list[LoopWriter | ProductWriter | str] = []
        for loop in self.schedule.loops:
            if loop.shape is None:
                (node,) = loop.body
                writers.append(node.args[0] if node.function is stage else ProductWriter(node, self.schedule.arrays))
            elif loop.body and 0 not in loop.shape:
                writers.append(LoopWriter(loop, self.schedule))
        return writers

    def _call(self, kernel: Kernel) -> Iterator[str]:
        """Give it a table. The addresses there that lie in a stream are set anew on each step."""
        name = self._names.setdefault(kernel.body(), f"kernel{len(self._names)}")
        start = driver.ARGUMENTS + len(self.words) + len(self._tables)
        self._tables += [(start, place) for place in kernel.addresses]
        arrays = {k: x for k, x in enumerate(kernel.addresses, start) if isinstance(x, Address)}
        for k, (root, offset) in arrays.items():
            if root in self._strides:
                yield _set(k, self.words[root], offset, self._strides[root])
        names = ", ".join(plain(root.name) for root, _ in arrays.values() if isinstance(root, Node) and root.name)
        yield f"call void @{'shared' if kernel.is_shared else 'alone'}(ptr %header, ptr @{name}, i64 {start}) ; {names}"

    def memory(self) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
        """The header with its tables filled in, and all the arrays that those point into."""
        first = driver.ARGUMENTS + len(self.words)
        header = aligned_zeros((first + len(self._tables),), np.dtype(np.int64))
        homes: dict[Any, np.ndarray] = {"failed": header[driver.FAILED :], **self.program.buffers}
        homes |= {root: header[k:] for root, k in self.words.items()}
        homes |= {root: homes[target] for root, target in self.schedule.moved.items()}
        uses = [(time, x.root) for time, x in self._tables if isinstance(x, Address) and x.root not in homes]
        last_use, pool = {root: time for time, root in uses}, BufferPool()
        for time, x in uses:
            if x not in homes:
                homes[x] = pool.take(_size(x), time, last_use[x], partial(_bytes, _size(x), len(homes)))
        header[first:] = [homes[x.root].ctypes.data + x.offset if type(x) is Address else x for _, x in self._tables]
        return header, homes


def _set(to: int, source: int, plus: int = 0, stride: int = 0) -> str:
    return f"call void @set(ptr %header, i64 {to}, i64 {source}, i64 {plus}, i64 %step, i64 {stride})"


def _size(node: Any) -> int:
    return math.prod(node.shape) * node.dtype.itemsize


def _bytes(size: int, k: int) -> np.ndarray:
    """The kth array. It starts on a cache line, but not at the same place in a page as the others."""
    start = k * 320 % 4096
    return aligned_zeros((start + size + 64,), np.dtype(np.uint8))[start:]
