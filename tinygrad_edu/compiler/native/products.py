"""A matrix product as a kernel. A large one goes to BLAS, which for any other spends longer preparing than working."""

import itertools
import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...engine.symbols import Node
from .arithmetic import folded, times_plus
from .arrays import Arrays
from .kernel import Address, Axes, Kernel, Vector, element, literal
from .machine import REGISTERS, VECTOR_BYTES, blas_address
from .multiplying import blas_layout


class ProductWriter:
    """`out = a @ b`, of sizes m×k and k×n, in the way that `multiplying` has chosen and laid them out for."""

    def __init__(self, node: Node, arrays: Arrays) -> None:
        self.node, self.arrays, self.kernel = node, arrays, Kernel()
        a, b = node.args
        self.operands, self.method, self.dtype = (a, b), node.keywords["method"], a.dtype
        self.stack, (self.m, self.k), self.n = node.shape[:-2], a.shape[-2:], node.shape[-1]
        self.a_down, self.a_across = arrays.strides(a, a.shape)[-2:]
        plain = [[axis] for axis in zip(b.shape[-2:], arrays.strides(b, b.shape)[-2:])]
        axes: list[Axes] = node.keywords["axes"] or list(plain)
        self.b_down, self.b_across = axes
        self.out_across = _like(self.b_across)
        self.lanes = VECTOR_BYTES // node.dtype.itemsize
        self.work = math.prod(node.shape) * self.k / 4

    def written(self, may_share: bool) -> Kernel:
        k, stack, matrices = self.kernel, self.stack, (*self.operands, self.node)
        pointers = [k.address(Address(*self.arrays.place(x))) for x in matrices]
        with ExitStack() as loops:
            for axis, size in enumerate(stack):
                i = loops.enter_context(k.loop(size, shared=may_share and size > 1 and not k.is_shared))
                strides = [self.arrays.strides(x, stack + x.shape[-2:])[axis] for x in matrices]
                pointers = [k.moved(x, self.dtype, (i, stride)) for x, stride in zip(pointers, strides)]
            self.a, self.b, self.out = pointers
            write = {"rows": self._by_rows, "dots": self._by_dots, "blas": self._by_blas}[self.method]
            write(may_share and not k.is_shared)
        return k

    def _plus(self, index: Any, more: int) -> Any:
        return index + more if isinstance(index, int) else self.kernel.let(f"add nuw nsw i64 {index}, {more}")

    def _inner(self, loops: ExitStack, axes: Axes, sums: list[Vector], a: str, bs: list[str]) -> tuple[str, list[str]]:
        """Open loops over these first axes of k, and give the pointers into a and b that move with them."""
        k, inside = self.kernel, self.k
        for size, stride in axes:
            p, inside = loops.enter_context(k.loop(size, sums)), inside // size
            a = k.moved(a, self.dtype, (p, inside * self.a_across))
            bs = [k.moved(b, self.dtype, (p, stride)) for b in bs]
        return a, bs

    def _by_rows(self, shared: bool) -> None:
        """Each number of a scales a row of b. The result is made in tiles, each summed in vector registers."""
        k, dtype, (*outer, (run, _)) = self.kernel, self.dtype, self.b_across
        across = min(REGISTERS // 8, math.ceil(run / self.lanes))
        most = min(8, REGISTERS * 3 // 4 // across, math.ceil(self.m / 2) if shared and self.m >= 8 else self.m)
        height = next((h for h in range(most, 3, -1) if self.m % h == 0 and self.m <= 32), most)
        by_rows = self.m >= 8 or self.n < 8 * self.m
        # A thread keeps the same rows throughout, so that what comes next finds them in its own cache.
        with k.loop(_size(outer), shared=shared and not by_rows and bool(outer)) as o:
            b = k.along(self.b, dtype, o, outer or [(1, 0)])
            out = k.along(self.out, dtype, o, self.out_across[:-1] or [(1, 0)])
            for j, columns in k.stretches(run, across * self.lanes, shared=shared and not (by_rows or outer)):
                for i, rows in k.stretches(self.m, height, shared=shared and by_rows):
                    self._tile(i, rows, k.moved(b, dtype, (j, 1)), k.moved(out, dtype, (j, 1)), columns)

    def _tile(self, i: Any, rows: int, b: str, out: str, columns: int) -> None:
        k, dtype = self.kernel, self.dtype
        widths = {c: min(self.lanes, columns - c) for c in range(0, columns, self.lanes)}
        cells = list(itertools.product(range(rows), widths))
        sums = [literal(0, dtype, widths[c]) for _, c in cells]
        with ExitStack() as loops:
            a, (b,) = self._inner(loops, self.b_down, sums, k.moved(self.a, dtype, (i, self.a_down)), [b])
            row = {c: k.load(k.moved(b, dtype, (c, 1)), dtype, width) for c, width in widths.items()}
            numbers = [k.load(k.moved(a, dtype, (r, self.a_down)), dtype, 1) for r in range(rows)]
            sums[:] = [times_plus(k, k.spread(numbers[r], widths[c]), row[c], x) for (r, c), x in zip(cells, sums)]
        for (r, c), total in zip(cells, sums):
            k.store(total, k.moved(out, dtype, (self._plus(i, r), self.n), (c, 1)))

    def _by_dots(self, shared: bool) -> None:
        """Each result is the dot product of two long runs of numbers. A tile of them shares its loads."""
        k, dtype, lanes, by_rows = self.kernel, self.dtype, self.lanes, self.m >= 8
        # Columns that are close in memory go into one tile. Those of neighbouring windows are nearly the same numbers.
        b_across, out_across = zip(*sorted(zip(self.b_across, self.out_across), key=lambda axes: -axes[0][1]))
        for i, rows in k.stretches(self.m, 4, shared=shared and by_rows):  # those rows of a stay in the nearest cache
            for j, columns in k.stretches(self.n, 5 if REGISTERS > 16 else 3, shared=shared and not by_rows):
                tops = [k.along(self.b, dtype, self._plus(j, c), b_across) for c in range(columns)]
                outs = [k.along(self.out, dtype, self._plus(j, c), out_across) for c in range(columns)]
                cells = list(itertools.product(range(rows), range(columns)))
                sums = [literal(0, dtype, lanes) for _ in cells]
                with ExitStack() as loops:
                    a, bs = self._inner(loops, self.b_down[:-1], sums, k.moved(self.a, dtype, (i, self.a_down)), tops)
                    lefts = [k.moved(a, dtype, (r, self.a_down)) for r in range(rows)]
                    for p, count in k.stretches(self.b_down[-1][0], lanes, sums):
                        xs = [k.padded(k.load(k.moved(x, dtype, (p, 1)), dtype, count), lanes) for x in (*lefts, *bs)]
                        sums[:] = [times_plus(k, xs[r], xs[rows + c], total) for (r, c), total in zip(cells, sums)]
                for (r, c), total in zip(cells, sums):
                    k.store(folded(k, np.add, total), k.moved(outs[c], dtype, (self._plus(i, r), self.n)))

    def _by_blas(self, shared: bool) -> None:
        """Each thread gives BLAS its own rows, or columns, of the result."""
        k, dtype, a, b, out = self.kernel, self.dtype, self.a, self.b, self.out
        m, n = str(self.m), str(self.n)
        if shared:
            by_rows = self.m >= self.n
            start, stop = k.share(self.m if by_rows else self.n)
            count, out = k.let(f"sub i64 {stop}, {start}"), k.moved(out, dtype, (start, self.n if by_rows else 1))
            if by_rows:
                m, a = count, k.moved(a, dtype, (start, self.a_down))
            else:
                n, b = count, k.along(b, dtype, start, self.b_across)

        def by_reference(value: str) -> str:
            k.do(f"store {value}, ptr {(cell := k.let('alloca i64', first=True))}")
            return cell

        # BLAS may be built to read 32 or 64 bits of each integer. With the low bits first in memory, both are right.
        (a_form, lda), (b_form, ldb) = (blas_layout(self.arrays.layout(x)[1]) or (False, 0) for x in self.operands)
        forms = [ord("T" if transposed else "N") for transposed in (b_form, a_form)]
        *sizes, lda_, ldb_, ldc = (by_reference(f"i64 {x}") for x in (*forms, n, m, self.k, lda, ldb, self.n))
        one, zero = (by_reference(f"{element(dtype)} {x}") for x in (1.0, 0.0))
        passed = [*sizes, one, b, ldb_, a, lda_, zero, out, ldc]  # BLAS sees columns first: Cᵀ = Bᵀ Aᵀ
        k.do(f"call void {k.address(blas_address(dtype))}({', '.join(f'ptr {x}' for x in passed)})")


def _size(axes: Axes) -> int:
    return math.prod(size for size, _ in axes)


def _like(axes: Axes) -> Axes:
    """The same axes, in an array whose numbers are side by side."""
    return [(size, _size(axes[i + 1 :])) for i, (size, _) in enumerate(axes)]
