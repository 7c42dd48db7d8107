"""Writing a program as loops over numbers, for Numba to compile. One call runs any number of steps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..engine.support.random import draw, generator
from ..engine.support.symbols import CompileError, Node
from . import native
from .fusion import Schedule
from .loops import LoopWriter, in_memory, indented, index, nested
from .lowering import Lowering, blank, blas_layout, is_small
from .program import Names, Program, stage
from .workspace import aligned_zeros

MAX_LINES = 1400  # Numba's time and memory grow faster than the program


class NumbaRunner:
    def __init__(self, program: Program) -> None:
        self.workspace, self.carries = program.workspace, program.carries
        writer = Writer(program)
        self.source, self._arrays = writer.source(), writer.arrays
        if (lines := self.source.count("\n")) > MAX_LINES:
            raise CompileError(
                f"this step comes to {lines:,} lines, and the numba back end takes up to {MAX_LINES:,}; "
                'use backend="numpy"'
            )
        self._addresses = np.array([array.ctypes.data for array in self._arrays.values()], np.int64)
        self._draws = [(node.args, math.prod(node.shape), node.dtype) for node in writer.draws]
        dtypes = (*(node.dtype for node in (*program.arguments[:2], *writer.draws)), self._addresses.dtype)
        try:
            self._steps = native.compiled(self.source, dtypes, len(self.workspace.bundles))
        except (native.numba.NumbaError, RecursionError) as error:
            raise CompileError(f'Numba cannot compile this step; use backend="numpy". It says: {error}') from None

    def many(self, X: Any, Y: Any, losses: np.ndarray, lr: float, *counts: int) -> int:
        """A step on each of the batches in X and Y, until one fails a check. Returns how many were taken."""
        if not self._draws:
            return self._steps(X.ravel(), Y.ravel(), self._addresses, losses, lr, *counts)
        most = max(1, 2**18 // max(1, sum(size for _, size, _ in self._draws)))  # bounds the masks' memory
        X, Y, done = X.reshape(len(losses), -1), Y.reshape(len(losses), -1), 0
        while done < len(losses):
            part = slice(done, min(done + most, len(losses)))
            noise = [np.empty((part.stop - done, size), dtype) for _, size, dtype in self._draws]
            for rows in zip(*noise):  # in the order in which eager steps would draw them
                for row, ((method, _, _, rng), _, dtype) in zip(rows, self._draws):
                    getattr(generator(rng), method)(out=row, dtype=dtype)
            arrays = (array.ravel() for array in (X[part], Y[part], *noise))
            done += self._steps(*arrays, self._addresses, losses[part], lr, *[t + done for t in counts])
            if done < part.stop:
                break
        return done

    one = many  # a single batch has the same numbers in the same order


class Writer:
    """The source of `steps`, which loops over the batches. It gets its arrays as addresses, in `arrays` order."""

    def __init__(self, program: Program) -> None:
        self.program, self.lowering = program, Lowering(program)
        self.schedule = Schedule(self.lowering)
        self.draws = [node for node in program.nodes if node.function is draw]
        fixed = ("steps", "step", "addresses", "losses", "ok", "range", "len", "abs", *(f"i{k}" for k in range(64)))
        self.names = Names(*native.SCOPE, *fixed)
        self.locals: dict[Node, str] = {}
        self.places: dict[Node, tuple[str, int]] = {}  # the pointer and offset of each array in memory
        self.arrays: dict[str, np.ndarray] = {}

    def source(self) -> str:
        parameters, body = self._arguments()
        self._allocate()
        for loop in self.schedule.loops:
            if loop.shape is not None:
                body += LoopWriter(loop, self).lines() if loop.body and 0 not in loop.shape else []
            elif loop.body[0].function is stage:
                if any(line.lstrip().startswith("ok &=") for line in body):
                    body += ["if not ok:", "    return step"]
                body.append(f"# {loop.body[0].args[0]}")
            else:
                body += self._product(loop.body[0])
        lines = [_pointer(name, f"addresses[{k}]", x.dtype) for k, (name, x) in enumerate(self.arrays.items())]
        lines += ["for step in range(len(losses)):", *indented(body), "return len(losses)"]
        return "\n".join([f"def steps({', '.join(parameters)}):", *indented(lines), ""])

    def _arguments(self) -> tuple[list[str], list[str]]:
        """The function's parameters, and the lines that pick this step's share of each."""
        x, y, lr, *counts = self.program.arguments
        arrays = {node: self.names.fresh(f"all_{node.name or 'noise'}") for node in (x, y, *self.draws)}
        numbers = {node: self.names.fresh(f"first_{node.name}") for node in (lr, *counts)}
        lines = ["ok = True"]
        for node, name in arrays.items():
            self.places[node] = self.names.fresh(node.name or "noise"), 0
            address = f"int64({name}.ctypes.data) + step * {np.asarray(node.example).nbytes}"
            lines.append(_pointer(self.places[node][0], address, node.dtype))
        for node, name in numbers.items():
            self.locals[node] = self.names.fresh(node.name)
            lines.append(f"{self.locals[node]} = {name if node is lr else f'{name} + step + 1'}")
        return [*arrays.values(), "addresses", "losses", *numbers.values()], lines

    def _allocate(self) -> None:
        """Buffers keep their own arrays. Everything else gets a stretch of one scratch array for its dtype."""
        sizes: dict[np.dtype, int] = {}
        scratch: dict[np.dtype, str] = {}
        for node in self.program.nodes:
            if node.function not in (None, blank, np.matmul) and node not in self.schedule.in_memory:
                continue  # it lives in a register
            if node in self.program.buffers:
                self.places[node] = self.names.fresh(node.name), 0
                self.arrays[self.places[node][0]] = self.program.buffers[node]
            elif node not in self.places and node not in self.locals and node not in self.schedule.moved:
                if node.dtype not in scratch:
                    scratch[node.dtype], sizes[node.dtype] = self.names.fresh(f"scratch_{node.dtype}"), 0
                self.places[node] = scratch[node.dtype], sizes[node.dtype]
                sizes[node.dtype] += math.ceil(math.prod(node.shape) / 16) * 16  # so that each starts on a cache line
        self.arrays |= {scratch[dtype]: aligned_zeros((size,), dtype) for dtype, size in sizes.items()}
        self.places |= {node: self.places[target] for node, target in self.schedule.moved.items()}

    def where(self, node: Node, shape: tuple[int, ...]) -> tuple[str, int, list[int]]:
        """A node's pointer, its offset, and its strides when broadcast to `shape`, all in numbers."""
        root, probe = self.lowering.layout(node)
        name, offset = self.places[root]
        offset += (probe.ctypes.data - self.lowering.layout(root)[1].ctypes.data) // probe.itemsize
        return name, offset, [stride // probe.itemsize for stride in np.broadcast_to(probe, shape).strides]

    def _product(self, node: Node) -> list[str]:
        (a, b), stack = node.args, node.shape[:-2]
        axes = [(size, axis) for axis, size in enumerate(stack) if size != 1]
        places = []
        for x in (a, b, node):
            name, offset, strides = self.where(x, stack + x.shape[-2:])
            places.append(f"{name}, {index(offset, [strides[axis] for _, axis in axes])}")
        sizes = [*node.shape[-2:], a.shape[-1]]
        if is_small(*sizes):
            sizes += [*self.where(a, a.shape)[2][-2:], self.where(b, b.shape)[2][-2]]
            call = f'small_matmul({", ".join(places)}, "{" ".join(map(str, sizes))}")'
        else:
            for x in (a, b):
                transposed, distance = blas_layout(self.lowering.layout(x)[1]) or (False, 0)
                sizes += [ord("T" if transposed else "N"), distance]
            call = f"matmul({', '.join(places)}, {tuple(sizes)})"
        return nested([size for size, _ in axes], [call])


def _pointer(name: str, address: str, dtype: np.dtype) -> str:
    return f"{name} = pointer({address}, {in_memory(dtype)}(0))"
