"""Fusion: gathering operations on arrays of one shape into one loop, so that each number is loaded once."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..engine.arrays import require
from ..engine.random import uniform
from ..engine.symbols import Node
from .lowering import VIEWS, Lowering, accumulate, blank, gather
from .program import heading, report, stage, store


@dataclass
class Loop:
    shape: tuple[int, ...] | None  # None for what stands alone: a product, or the start of a stage
    body: list[Node] = field(default_factory=list)


class Schedule:
    """Each node goes into the first loop of its shape that comes after everything that it depends on."""

    def __init__(self, lowering: Lowering) -> None:
        self.layout = lowering.layout
        self.loops: list[Loop] = []
        self.home: dict[Node, int] = {}  # the loop that computes a node
        self.in_memory: set[Node] = set()  # results that another loop, or a view, needs
        self.moved: dict[Node, Node] = {}  # results that are computed straight into a gradient's buffer
        self._ready: dict[Node, int] = {}  # the first loop that may read an array
        self._free: dict[Node, int] = {}  # the first loop that may overwrite it
        self._start = self._stages = 0
        for node in lowering.program.nodes:
            if node.function is stage:
                self.loops += [Loop(None, [node]), Loop(())]  # single numbers go first, and hold up no loop
                self._start, self._stages = len(self.loops) - 1, self._stages + 1
            elif node.function not in (None, blank, heading, uniform, *VIEWS) and not self._moves(node):
                self._place(node)

    def _moves(self, node: Node) -> bool:
        if node.function is not store or self._stages > 1 or type(node.args[1]) is not Node:
            return False
        target, value = node.args
        root, probe = self.layout(value)
        whole = probe.flags.c_contiguous and probe.size == np.size(root.example) == np.size(target.example)
        if target.function or root.function not in (np.matmul, blank) or root in self.moved or not whole:
            return False
        return value.dtype == target.dtype and self.moved.setdefault(root, target) is target

    def _place(self, node: Node) -> None:
        function, sources = node.function, node.inputs
        target = sources.pop(0) if function in (store, accumulate) else None
        shape: tuple[int, ...] | None = None if function is np.matmul else node.shape
        if function in (store, accumulate, require, report):
            shape = sources[-1].shape if function is not store and sources else target.shape if target else ()
        direct = [x for x in sources if x.shape == shape and not (function is gather and x is sources[0])]
        local = [x for x in direct if x in self.home and x.function is not np.matmul]
        starts = [self.home[x] if x in local else self._ready.get(self.layout(x)[0], 0) for x in sources]
        if target:
            written = self.layout(target)[0]
            starts += [self._ready.get(written, 0), self._free.get(written, 0)]
        later = range(max([self._start, *starts]), len(self.loops))
        k = next((k for k in later if shape is not None and self.loops[k].shape == shape), len(self.loops))
        if k == len(self.loops):
            self.loops.append(Loop(shape))
        self.loops[k].body.append(node)
        for x in sources:
            root = self.layout(x)[0]
            if x not in local or self.home[x] != k:
                self.in_memory.add(root)
                self._free[root] = max(self._free.get(root, 0), k + (x is not root or x not in direct))
        if target:
            self._ready[written] = k + 1
        else:
            self.home[node], self._ready[node] = k, k + 1
