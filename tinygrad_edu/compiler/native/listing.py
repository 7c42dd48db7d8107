"""A program as tasks, each a kernel and the places that it works on, and the scratch memory that they need."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...engine.symbols import Node
from ..program import Program, plain, stage
from ..workspace import aligned_zeros
from . import driver
from .fusion import Schedule
from .kernel import Place
from .loops import LoopWriter
from .lowering import lowered
from .products import ProductWriter

# Work is counted in numbers loaded. Waking a thread pays only for a whole step of some size.
WORTH_SHARING, WORTH_THREADS = 30_000, 4_000_000


class Task(NamedTuple):
    kernel: str | None  # None to stop here if a check has failed
    is_shared: bool = False
    places: tuple[Place | int, ...] = ()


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
            named = (x.root for x in kernel.addresses if isinstance(x, Place) and isinstance(x.root, Node))
            notes.append(f";   {name}({', '.join(plain(x.name) if x.name else '_' for x in named)})")
        heading = "define void @{}(ptr %table, i64 %share, i64 %shares) nounwind {{\n{}\n}}\n"
        kernels = [heading.format(name, body) for body, name in names.items()]
        self.code = "\n".join([*kernels, *sorted(declarations), driver.SOURCE])
        self.source = "\n".join([*notes, "", self.code])

    def scratch(self, given: set[Node]) -> dict[Node, np.ndarray]:
        """Memory for each array that is not `given`. When one is no longer needed, a later one takes its place."""
        roots = [[x.root for x in task.places if isinstance(x, Place)] for task in self.tasks]
        own = [[x for x in dict.fromkeys(xs) if isinstance(x, Node) and x not in given] for xs in roots]
        last_use = {x: k for k, xs in enumerate(own) for x in xs}
        spans: dict[Node, tuple[int, int]] = {}
        free: dict[int, list[int]] = {}
        end = 0
        for k, xs in enumerate(own):
            for x in (x for x in xs if x not in spans):
                size = math.ceil(math.prod(x.shape) * x.dtype.itemsize / 64) * 64  # each starts on a cache line
                if not free.get(size):
                    free[size], end = [end], end + size + 320 * (size >= 4096)  # and not all at one place in a page
                spans[x] = free[size].pop(), size
            for x in (x for x in xs if last_use[x] == k):
                free[spans[x][1]].append(spans[x][0])
        memory = aligned_zeros((end + 64,), np.dtype(np.uint8))
        return {x: memory[start:] for x, (start, _) in spans.items()}
