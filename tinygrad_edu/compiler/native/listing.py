"""A program as tasks, each a kernel and the places that it works on, and the scratch memory that they need."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.symbols import Node
from ..buffers import BufferPool, aligned_zeros
from ..program import Program, plain, stage
from . import driver
from .fusion import Schedule
from .kernel import Address
from .loops import LoopWriter
from .lowering import lowered
from .products import ProductWriter

# Work is counted in numbers loaded. Waking a thread pays only for a whole step of some size.
WORTH_SHARING, WORTH_THREADS = 30_000, 4_000_000


class Task(NamedTuple):
    kernel: str | None  # None to stop here if a check has failed
    is_shared: bool = False
    places: tuple[Address | int, ...] = ()


class Listing:
    def __init__(self, program: Program) -> None:
        arrays = lowered(program)
        self.schedule = schedule = Schedule(arrays)
        writers: list[LoopWriter | ProductWriter | str] = []
        for loop in schedule.loops:
            if loop.shape is None:
                (node,) = loop.body
                writers.append(node.args[0] if node.function is stage else ProductWriter(node, arrays))
            elif loop.body and 0 not in loop.shape:
                writers.append(LoopWriter(loop, schedule))
        large = [x for x in writers if not isinstance(x, str) and x.work > WORTH_SHARING]
        shared = set(large if sum(x.work for x in large) > WORTH_THREADS else ())
        self.uses_blas = any(isinstance(x, ProductWriter) and x.method == "blas" for x in writers)

        self.tasks: list[Task] = []
        names: dict[str, str] = {}  # of the kernels, by their text
        notes, declarations = [], set()
        for writer in writers:
            if isinstance(writer, str):
                self.tasks.append(Task(None))
                notes.append(f"; {writer}")
                continue
            kernel = writer.written(writer in shared)
            name = names.setdefault(kernel.body(), f"kernel{len(names)}")
            self.tasks.append(Task(name, kernel.is_shared, tuple(kernel.addresses)))
            declarations |= kernel.declarations
            named = (x.root for x in kernel.addresses if isinstance(x, Address) and isinstance(x.root, Node))
            notes.append(f";   {name}({', '.join(plain(x.name) if x.name else '_' for x in named)})")
        heading = "define void @{}(ptr %table, i64 %share, i64 %shares) nounwind {{\n{}\n}}\n"
        kernels = [heading.format(name, body) for body, name in names.items()]
        self.code = "\n".join([*kernels, *sorted(declarations), driver.SOURCE])
        self.source = "\n".join([*notes, "", self.code])

    def scratch(self, given: set[Node]) -> dict[Node, np.ndarray]:
        """Memory for each array that is not `given`."""
        roots = [(k, x.root) for k, task in enumerate(self.tasks) for x in task.places if isinstance(x, Address)]
        uses = [(k, x) for k, x in roots if isinstance(x, Node) and x not in given]
        last_use, pool, memory = {x: k for k, x in uses}, BufferPool(), dict[Node, np.ndarray]()
        for k, x in uses:
            if x not in memory:
                size = math.prod(x.shape) * x.dtype.itemsize
                memory[x] = pool.take(size, k, last_use[x], partial(_bytes, size, len(memory)))
        return memory


def _bytes(size: int, k: int) -> np.ndarray:
    """The kth array. It starts on a cache line, but not at the same place in a page as the others."""
    start = k * 320 % 4096
    return aligned_zeros((start + size + 64,), np.dtype(np.uint8))[start:]
