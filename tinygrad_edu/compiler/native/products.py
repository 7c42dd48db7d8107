"""A matrix product as a kernel. A large one goes to BLAS, which for any other spends longer preparing than working."""

from __future__ import annotations

import itertools
import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...engine.support.symbols import Node
from .arithmetic import folded, times_plus
from .kernel import Axes, Kernel, Place, element, literal
from .lowering import Lowering, blas_layout
from .machine import REGISTERS, VECTOR_BYTES, blas_address


class ProductWriter:
    """`out = a @ b`, of sizes m×k and k×n, in the way that the lowering has chosen and laid them out for."""

    def __init__(self, node: Node, lowering: Lowering) -> None:
        self.node, self.lowering, self.kernel, self.dtype = node, lowering, Kernel(), node.dtype
        (a, b), self.method = node.args, node.keywords["method"]
        (self.m, self.n), self.k = node.shape[-2:], a.shape[-1]
        self.a_down, self.a_across = lowering.strides(a, a.shape)[-2:]
        plain = [[axis] for axis in zip(b.shape[-2:], lowering.strides(b, b.shape)[-2:])]
        axes: list[Axes] = node.keywords["axes"] or list(plain)
        self.b_down, self.b_across = axes
        self.lanes = VECTOR_BYTES // node.dtype.itemsize
        self.work = math.prod(node.shape) * self.k / 4

    def written(self, may_share: bool) -> Kernel:
        k, stack, arrays = self.kernel, self.node.shape[:-2], (*self.node.args, self.node)
        pointers = [k.address(Place(*self.lowering.place(x))) for x in arrays]
        with ExitStack() as loops:
            for axis, size in enumerate(stack):
                i = loops.enter_context(k.loop(size, shared=may_share and size > 1 and not k.is_shared))
                strides = [self.lowering.strides(x, stack + x.shape[-2:])[axis] for x in arrays]
                pointers = [k.moved(x, self.dtype, (i, stride)) for x, stride in zip(pointers, strides)]
            self.a, self.b, self.out = pointers
            {"rows": self._by_rows, "dots": self._by_dots, "blas": self._by_blas}[self.method](
                may_share and not k.is_shared
            )
        return k

    def _plus(self, index: Any, more: int) -> Any:
        return index + more if isinstance(index, int) else self.kernel.let(f"add nuw nsw i64 {index}, {more}")

    def _by_rows(self, shared: bool) -> None:
        """Each number of a scales a row of b. The result is made in tiles, each summed in vector registers."""
        k, dtype, lanes = self.kernel, self.dtype, self.lanes
        across = min(REGISTERS // 8, math.ceil(self.n / lanes))
        across -= self.m % 8 == 0 and self.m <= 16 and across == 4  # few rows go eight at a time
        height = min(8, REGISTERS * 3 // 4 // across)
        height -= height == 6 and self.m <= 32 and self.m % 4 == 0 and 2  # with none left over
        by_columns = self.n >= 8 * max(self.m, across * lanes)
        for j, columns in k.stretches(self.n, across * lanes, shared=shared and by_columns):
            widths = {c: min(lanes, columns - c) for c in range(0, columns, lanes)}
            tops = {c: k.along(self.b, dtype, self._plus(j, c), self.b_across) for c in widths}
            for i, rows in k.stretches(self.m, height, shared=shared and not by_columns):
                cells, left = list(itertools.product(range(rows), widths)), k.moved(self.a, dtype, (i, self.a_down))
                sums = [literal(0, dtype, widths[c]) for _, c in cells]
                with ExitStack() as loops:
                    starts, first = tops, left
                    for axis, (size, stride) in enumerate(self.b_down):
                        p, inner = loops.enter_context(k.loop(size, sums)), _size(self.b_down[axis + 1 :])
                        starts = {c: k.moved(start, dtype, (p, stride)) for c, start in starts.items()}
                        first = k.moved(first, dtype, (p, inner * self.a_across))
                    row = {c: k.load(starts[c], dtype, width) for c, width in widths.items()}
                    for t, (r, c) in enumerate(cells):
                        if not c:
                            number = k.load(k.moved(first, dtype, (r, self.a_down)), dtype, 1)
                        sums[t] = times_plus(k, k.spread(number, widths[c]), row[c], sums[t])
                corner = k.moved(self.out, dtype, (i, self.n), (j, 1))
                for (r, c), total in zip(cells, sums):
                    k.store(total, k.moved(corner, dtype, (r * self.n + c, 1)))

    def _by_dots(self, shared: bool) -> None:
        """Each result is the dot product of two long runs of numbers. A tile of them shares its loads."""
        k, dtype, lanes = self.kernel, self.dtype, self.lanes
        for j, columns in k.stretches(self.n, 5 if REGISTERS > 16 else 2, shared=shared and self.n >= self.m):
            tops = [k.along(self.b, dtype, self._plus(j, c), self.b_across) for c in range(columns)]
            for i, rows in k.stretches(self.m, 4, shared=shared and self.n < self.m):
                cells, left = (
                    list(itertools.product(range(rows), range(columns))),
                    k.moved(self.a, dtype, (i, self.a_down)),
                )
                sums = [literal(0, dtype, lanes) for _ in cells]
                with ExitStack() as loops:
                    starts, first = tops, left
                    axes = [*self.b_down[:-1], (self.b_down[-1][0] // lanes, lanes)]
                    for axis, (size, stride) in enumerate(axes):
                        p, inner = loops.enter_context(k.loop(size, sums)), _size(axes[axis + 1 :]) * lanes
                        starts = [k.moved(start, dtype, (p, stride)) for start in starts]
                        first = k.moved(first, dtype, (p, inner))
                    down = [k.load(start, dtype, lanes) for start in starts]
                    along = [k.load(k.moved(first, dtype, (r, self.a_down)), dtype, lanes) for r in range(rows)]
                    sums[:] = [times_plus(k, along[r], down[c], total) for (r, c), total in zip(cells, sums)]
                corner = k.moved(self.out, dtype, (i, self.n), (j, 1))
                for (r, c), total in zip(cells, sums):
                    k.store(folded(k, np.add, total), k.moved(corner, dtype, (r * self.n + c, 1)))

    def _by_blas(self, shared: bool) -> None:
        """Each thread gives BLAS its own rows, or columns, of the result."""
        k, dtype, a, b, out = self.kernel, self.dtype, self.a, self.b, self.out
        m, n = str(self.m), str(self.n)
        if shared:
            k.is_shared, by_rows = True, self.m >= self.n
            ends = ("%share", k.let("add i64 %share, 1"))
            start, stop = (k.let(f"udiv i64 {k.let(f'mul i64 {end}, {m if by_rows else n}')}, %shares") for end in ends)
            count, out = k.let(f"sub i64 {stop}, {start}"), k.moved(out, dtype, (start, self.n if by_rows else 1))
            if by_rows:
                m, a = count, k.moved(a, dtype, (start, self.a_down))
            else:
                n, b = count, k.along(b, dtype, start, self.b_across)

        def by_reference(value: str) -> str:
            k.do(f"store {value}, ptr {(cell := k.let('alloca i64', first=True))}")
            return cell

        # BLAS may be built to read 32 or 64 bits of each integer. With the low bits first in memory, both are right.
        (a_form, lda), (b_form, ldb) = (blas_layout(self.lowering.layout(x)[1]) or (False, 0) for x in self.node.args)
        forms = [ord("T" if transposed else "N") for transposed in (b_form, a_form)]
        *sizes, lda_, ldb_, ldc = (by_reference(f"i64 {x}") for x in (*forms, n, m, self.k, lda, ldb, self.n))
        one, zero = (by_reference(f"{element(dtype)} {x}") for x in (1.0, 0.0))
        passed = [*sizes, one, b, ldb_, a, lda_, zero, out, ldc]  # BLAS sees columns first: Cᵀ = Bᵀ Aᵀ
        k.do(f"call void {k.address(blas_address(dtype))}({', '.join(f'ptr {x}' for x in passed)})")


def _size(axes: Axes) -> int:
    return math.prod(size for size, _ in axes)
