"""Fusion: gathering operations on arrays of one shape into one loop, so that each number is loaded once."""

from dataclasses import dataclass, field

import numpy as np

from ...engine.random import draw
from ...engine.symbols import Node, require
from ..program import accumulate, heading, report, stage, store
from .arrays import VIEWS, Arrays, blank, gather

OPEN_LOOPS, LONGEST_LOOP = 6, 60


@dataclass
class Loop:
    shape: tuple[int, ...] | None  # None for what stands alone: a product, or the start of a stage
    body: list[Node] = field(default_factory=list)


class Schedule:
    """Each node goes into the first loop of its shape that comes after everything that it depends on.

    Only the last few loops are open, and none grows long. So layers that are alike give loops that are alike.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.layout = arrays, arrays.layout
        self.loops: list[Loop] = []
        self.home: dict[Node, int] = {}  # the loop that computes a node
        self.in_memory: set[Node] = set()  # results that another loop, or a view, needs
        self.moved: dict[Node, Node] = {}  # results that are computed straight into a gradient's buffer
        self._ready: dict[Node, int] = {}  # the first loop that may read an array
        self._free: dict[Node, int] = {}  # the first loop that may overwrite it
        self._start = self._stages = 0  # the first loop of the present stage, and how many stages have begun
        for node in arrays.program.nodes:
            if node.function is stage:
                self.loops += [Loop(None, [node]), Loop(())]  # single numbers go first, and hold up no loop
                self._start, self._stages = len(self.loops) - 1, self._stages + 1
            elif node.function not in (None, blank, heading, draw, *VIEWS) and not self._moves(node):
                self._place(node)

    def _moves(self, node: Node) -> bool:
        """Whether this stores a gradient that can be computed in its buffer instead. If so, arrange that."""
        if node.function is not store or self._stages > 1 or type(node.args[1]) is not Node:
            return False
        target, value = node.args
        root, probe = self.layout(value)
        same_size = probe.size == np.size(root.example) == np.size(target.example)
        whole = same_size and probe.flags.c_contiguous and self.arrays.place(value)[1] == 0
        if target.function or root.function not in (np.matmul, blank) or root in self.moved or not whole:
            return False
        return value.dtype == target.dtype and self.moved.setdefault(root, target) is target

    def _place(self, node: Node) -> None:
        sources = node.inputs
        target = sources.pop(0) if node.function in (store, accumulate) else None
        shape = _loop_shape(node, sources, target)
        # A source that is read element by element may share its loop. Any other must be finished first.
        in_step = [x for x in sources if x.shape == shape and not (node.function is gather and x is sources[0])]
        local = [x for x in in_step if x in self.home and x.function is not np.matmul]
        earliest = [self.home[x] if x in local else self._ready.get(self.layout(x)[0], 0) for x in sources]
        if target:
            written = self.layout(target)[0]
            earliest += [self._ready.get(written, 0), self._free.get(written, 0)]
        k = self._first_loop(shape, max([self._start, *earliest]))
        self.loops[k].body.append(node)
        for x in sources:
            root = self.layout(x)[0]
            if x not in local or self.home[x] != k:
                self.in_memory.add(root)
                # Its own loop may overwrite an array only if each element is read just where it is written.
                free = k if x is root and x in in_step else k + 1
                self._free[root] = max(self._free.get(root, 0), free)
        if target:
            self._ready[written] = k + 1
        else:
            self.home[node], self._ready[node] = k, k + 1

    def _first_loop(self, shape: tuple[int, ...] | None, earliest: int) -> int:
        for k in range(max(earliest, len(self.loops) - OPEN_LOOPS), len(self.loops)):
            if shape is not None and self.loops[k].shape == shape and len(self.loops[k].body) < LONGEST_LOOP:
                return k
        self.loops.append(Loop(shape))
        return len(self.loops) - 1


def _loop_shape(node: Node, sources: list[Node], target: Node | None) -> tuple[int, ...] | None:
    """A store runs over its target, and an accumulation or a check over what it reads."""
    if node.function in (accumulate, require, report) and sources:
        return sources[-1].shape
    return None if node.function is np.matmul else (target or node).shape
