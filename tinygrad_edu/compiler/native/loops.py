"""One fused loop as a kernel: each operation becomes a few lines that handle a vector of elements."""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...engine.symbols import Node, astype, require
from ..program import accumulate, report, store
from .arithmetic import applied, cast, chosen, folded
from .arrays import gather, packed, start_of, unsupported
from .fusion import Loop, Schedule
from .kernel import Address, Kernel, Vector, literal

FAILED, LOSS = Address("failed"), Address("losses")
_BOOL, _FLOAT = np.dtype(bool), np.dtype(float)


class LoopWriter:
    """Within the loop a result is one of the `vectors`. Anything else is an array in memory, with its `strides`."""

    def __init__(self, loop: Loop, schedule: Schedule) -> None:
        assert loop.shape is not None
        self.body, self.schedule, self.kernel = loop.body, schedule, Kernel()
        own = set(loop.body)
        used = [x for node in loop.body for x in node.inputs[_is_indexed(node) :] if x not in own]
        used += [node for node in loop.body if node in schedule.in_memory]
        strides = {x: schedule.arrays.strides(x, loop.shape) for x in used}
        written = [node.args[0] for node in loop.body if node.function in (store, accumulate)] + list(own)
        weights = [1 + 2 * (x in written) for x in strides]
        self.sizes, merged = _merged(loop.shape, list(strides.values()), weights)
        self.strides = dict(zip(strides, merged))
        self.work = math.prod(self.sizes) * (len(strides) + len(own) / 4)  # in numbers loaded, roughly
        widest = max(x.dtype.itemsize if x.dtype.kind == "f" else 4 for x in (*used, *own))
        self.lanes = 1 if any(map(_is_indexed, own)) or self.sizes[-1] < 4 else 64 // widest
        # Reductions along the innermost axis stay in registers.
        sums = [node for node in loop.body if node.function is accumulate and not _is_indexed(node)]
        self.sums = [node for node in sums if not self.strides[node.args[0]][-1]]
        is_serial = any(node.function is report or (node.function is accumulate and _is_indexed(node)) for node in own)
        axes = [] if is_serial else [axis for axis, size in enumerate(self.sizes) if size > 1]
        self._free_axes = [i for i in axes if all(_is_apart(self.sizes, self.strides[x.args[0]], i) for x in sums)]

    def written(self, may_share: bool) -> Kernel:
        k, split = self.kernel, self._free_axes[0] if may_share and self._free_axes else None
        self.rows = {x: k.address(Address(*self.schedule.arrays.place(x))) for x in self.strides}
        with ExitStack() as loops:
            for axis, size in enumerate(self.sizes[:-1]):
                i = loops.enter_context(k.loop(size, shared=axis == split))
                self.rows = {x: k.moved(row, x.dtype, (i, self.strides[x][axis])) for x, row in self.rows.items()}
            self._row(split == len(self.sizes) - 1)
        return k

    def _row(self, shared: bool) -> None:
        k, size = self.kernel, self.sizes[-1]
        totals = [self._start(node, self.lanes) for node in self.sums]
        ends: list[list[Vector]] = [[] for _ in self.sums]  # the terms that do not fill a vector
        for stretch in k.stretches(size, self.lanes, totals, shared):
            self.start, self.count = stretch
            self.vectors: dict[Node, Vector] = {}
            for node in self.body:
                if node not in self.sums:
                    self._statement(node)
                    continue
                i = self.sums.index(node)
                term = self._read(node.args[1], totals[i].dtype)
                if self.count == self.lanes:
                    totals[i] = applied(k, node.args[2], term.dtype, totals[i], term)
                else:
                    ends[i].append(term)
        for node, total, end in zip(self.sums, totals, ends):
            target, _, ufunc = node.args
            out = cast(k, k.load(self.rows[target], target.dtype, 1), total.dtype)
            for part in [total] * (size >= self.lanes) + end:
                out = applied(k, ufunc, out.dtype, out, folded(k, ufunc, part))
            k.store(cast(k, out, target.dtype), self.rows[target])

    def _start(self, node: Node, lanes: int) -> Vector:
        """What a reduction starts from. A long sum is kept in float64."""
        dtype, ufunc = node.args[0].dtype, node.args[2]
        wide = ufunc is np.add and dtype.kind == "f" and self.sizes[-1] > 64 * self.lanes
        return literal(start_of(ufunc, dtype), _FLOAT if wide else dtype, lanes)

    def _statement(self, node: Node) -> None:
        k, function, args = self.kernel, node.function, node.args
        if function is require:
            ok = self._read(args[0], _BOOL)
            holds = k.let(f"call i1 @llvm.vector.reduce.and.v{ok.lanes}i1({ok})")
            spare = k.let("alloca i64", first=True)
            k.do(f"store i64 1, ptr {k.let(f'select i1 {holds}, ptr {spare}, ptr {k.address(FAILED)}')}")
        elif function is report:
            k.store(self._read(args[0], _FLOAT), k.address(LOSS))
        elif function is store:
            self._write(args[0], self._read(args[1], args[0].dtype))
        elif function is accumulate:
            target, value, ufunc, *position = args
            place, stride = (self._picked(target, *position), 1) if position else self._place(target)
            old, term = k.load(place, target.dtype, self.count, stride), self._read(value, target.dtype)
            k.store(applied(k, ufunc, target.dtype, old, term), place, stride)
        else:
            self.vectors[node] = self._computed(node)
            if node in self.strides:  # something outside this loop needs it
                self._write(node, self.vectors[node])

    def _computed(self, node: Node) -> Vector:
        """Each operand is first cast to the type that NumPy would use."""
        k, function, args = self.kernel, node.function, node.args
        if function is gather:
            return k.load(self._picked(*args), node.dtype, 1)
        if function in (astype, packed):
            return self._read(args[0], node.dtype)
        if function is np.where:
            return chosen(k, *map(self._read, args, (_BOOL, node.dtype, node.dtype)))
        examples = [x.example if type(x) is Node else x for x in args]
        kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in examples]
        dtypes = function.resolve_dtypes((*kinds, None))
        if node.dtype.kind == "b" and int in kinds and dtypes[0].kind in "iu":  # as in bytes < 1000
            dtypes = [np.dtype(np.int64)] * len(args)
        if function is np.power and node.dtype.kind == "i" and type(args[1]) is Node:  # a negative one is an error
            raise unsupported("power of integers")
        operands = list(map(self._read, args, dtypes))
        if function is np.power and type(args[1]) is not Node and args[1] in (2, 3):
            square = applied(k, np.multiply, node.dtype, operands[0], operands[0])
            return square if args[1] == 2 else applied(k, np.multiply, node.dtype, square, operands[0])
        return applied(k, function, node.dtype, *operands)

    def _place(self, x: Node) -> tuple[str, int]:
        stride = self.strides[x][-1]
        return self.kernel.moved(self.rows[x], x.dtype, (self.start, stride)), stride

    def _read(self, x: Any, dtype: np.dtype) -> Vector:
        if type(x) is not Node:
            return literal(x, dtype, self.count)
        if x not in self.vectors:
            place, stride = self._place(x)
            self.vectors[x] = self.kernel.load(place, x.dtype, self.count, stride)
        return cast(self.kernel, self.vectors[x], dtype)

    def _write(self, x: Node, value: Vector) -> None:
        self.kernel.store(value, *self._place(x))

    def _picked(self, flat: Node, position: Node) -> str:
        k = self.kernel
        index = k.let(f"extractelement {self._read(position, np.dtype(np.int64))}, i32 0")
        return k.moved(k.address(Address(*self.schedule.arrays.place(flat))), flat.dtype, (index, 1))


def _is_indexed(node: Node) -> bool:
    """Whether its first input is reached by positions, and not in step with the loop."""
    return node.function is gather or (node.function is accumulate and len(node.args) == 4)


def _is_apart(sizes: list[int], strides: list[int], axis: int) -> bool:
    """Whether two places along this axis never reach the same element, so that threads may take one each."""
    moving = sorted((abs(stride), size, i) for i, (size, stride) in enumerate(zip(sizes, strides)) if stride)
    reach, has_passed = 0, False
    for stride, size, i in moving:
        has_passed = has_passed or i == axis
        if has_passed and stride <= reach:
            return False
        reach += stride * (size - 1)
    return has_passed


def _merged(shape: tuple[int, ...], strides: list[list[int]], weights: list[int]) -> tuple[list[int], list[list[int]]]:
    """The fewest nested loops that cover `shape`, the one with the shortest strides innermost."""
    axes = [(size, [row[axis] for row in strides]) for axis, size in enumerate(shape) if size > 1]
    merged: list[tuple[int, list[int]]] = []
    axes.sort(key=lambda axis: [-np.dot(np.minimum(np.abs(axis[1]), most), weights) for most in (16, 2**62)])
    for size, column in axes:  # any stride past a cache line is as bad as another
        if merged and merged[-1][1] == [size * stride for stride in column]:
            size *= merged.pop()[0]
        merged.append((size, column))
    merged = merged or [(1, [0] * len(strides))]
    return [size for size, _ in merged], [[column[k] for _, column in merged] for k in range(len(strides))]
