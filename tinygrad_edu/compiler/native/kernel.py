"""A small function in LLVM's language, written line by line. All of its numbers are in vectors, if only of one."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...engine.symbols import Node

Axes = Sequence[tuple[int, int]]  # the size and stride of each axis that an index runs over, the innermost last


class Address(NamedTuple):
    """An address that is known only when the memory has been laid out: so many bytes into an array."""

    root: Node | str
    offset: int = 0


class Vector(NamedTuple):
    name: str
    dtype: np.dtype
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {element(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def element(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def in_memory(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def literal(x: Any, dtype: np.dtype, lanes: int) -> Vector:
    number = np.asarray(x).astype(dtype).item()
    text = f"0x{struct.pack('>d', number).hex()}" if dtype.kind == "f" else str(number).lower()
    return Vector(f"splat ({element(dtype)} {text})", dtype, lanes)


class Kernel:
    """It is called with a table of its `addresses`, and does one `share` of its work out of so many `shares`."""

    def __init__(self) -> None:
        self.addresses: dict[Any, str] = {}
        self.is_shared = False
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._block, self._count = "entry", 0

    def body(self) -> str:
        return "\n".join(["entry:", *self._entry, *self._lines, "  ret void"])

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, line: str) -> None:
        self._lines.append(f"  {line}")

    def let(self, expression: str, first: bool = False) -> str:
        name = f"%{self.fresh()}"
        (self._entry if first else self._lines).append(f"  {name} = {expression}")
        return name

    def vector(self, expression: str, like: Vector, dtype: Any = None) -> Vector:
        return Vector(self.let(expression), np.dtype(dtype or like.dtype), like.lanes)

    def address(self, place: Address | int) -> str:
        if place not in self.addresses:
            slot = self.let(f"getelementptr ptr, ptr %table, i64 {len(self.addresses)}", first=True)
            self.addresses[place] = self.let(f"load ptr, ptr {slot}", first=True)
        return self.addresses[place]

    def moved(self, pointer: str, dtype: np.dtype, *terms: tuple[Any, int]) -> str:
        """The pointer, moved on by each index times its stride."""
        for index, stride in terms:
            if stride and index != 0:
                steps = f"[{abs(stride) * dtype.itemsize} x i8]"
                index = index if stride > 0 else self.let(f"sub i64 0, {index}")
                pointer = self.let(f"getelementptr {steps}, ptr {pointer}, i64 {index}")
        return pointer

    def along(self, pointer: str, dtype: np.dtype, index: Any, axes: Axes) -> str:
        """The pointer, moved on by an index that runs over several axes."""
        for size, stride in reversed(axes[1:]):
            pointer = self.moved(pointer, dtype, (self.let(f"urem i64 {index}, {size}"), stride))
            index = self.let(f"udiv i64 {index}, {size}")
        return self.moved(pointer, dtype, (index, axes[0][1]))

    def shuffled(self, x: Vector, picks: Sequence[int]) -> Vector:
        """A vector of these lanes of x. A pick just past its end gives zero."""
        if list(picks) == list(range(x.lanes)):
            return x
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {i}' for i in picks)}>"
        return self.vector(f"shufflevector {x}, {x.type} zeroinitializer, {mask}", x._replace(lanes=len(picks)))

    def spread(self, x: Vector, lanes: int) -> Vector:
        """A vector of one number, repeated."""
        return x if lanes == x.lanes else self.shuffled(x, [0] * lanes)

    def padded(self, x: Vector, lanes: int) -> Vector:
        """A longer vector, with zeros at its end."""
        return self.shuffled(x, [min(i, x.lanes) for i in range(lanes)])

    def load(self, pointer: str, dtype: np.dtype, lanes: int, stride: int = 1) -> Vector:
        kind = Vector("", in_memory(dtype), lanes if stride else 1)
        if stride in (0, 1) or lanes == 1:
            x = self.vector(f"load {kind.type}, ptr {pointer}, align 1", kind)
        else:
            x = kind._replace(name="poison")
            for i in range(lanes):
                one = self.let(f"load {element(x.dtype)}, ptr {self.moved(pointer, dtype, (i, stride))}, align 1")
                x = self.vector(f"insertelement {x}, {element(x.dtype)} {one}, i32 {i}", x)
        x = self.spread(x, lanes)
        return self.vector(f"icmp ne {x}, zeroinitializer", x, bool) if dtype.kind == "b" else x

    def store(self, x: Vector, pointer: str, stride: int = 1) -> None:
        if x.dtype.kind == "b":
            x = self.vector(f"zext {x} to <{x.lanes} x i8>", x, np.uint8)
        if stride == 1 or x.lanes == 1:
            return self.do(f"store {x}, ptr {pointer}, align 1")
        for i in range(x.lanes):
            one = self.let(f"extractelement {x}, i32 {i}")
            self.do(f"store {element(x.dtype)} {one}, ptr {self.moved(pointer, x.dtype, (i, stride))}, align 1")

    def share(self, count: int) -> tuple[str, ...]:
        """Where this call's share of `range(count)` starts and stops."""
        self.is_shared, ends = True, ("%share", self.let("add i64 %share, 1"))
        return tuple(self.let(f"udiv i64 {self.let(f'mul i64 {end}, {count}')}, %shares") for end in ends)

    @contextmanager
    def loop(self, count: int, carried: list[Vector] | None = None, shared: bool = False) -> Iterator[Any]:
        """A loop over `range(count)`, or over this call's share of it. Put each turn's new values into `carried`."""
        carried = [] if carried is None else carried
        if count == 1 and not shared:
            yield 0
            return
        start, stop = self.share(count) if shared else ("0", str(count))
        before, head, inside, after, index = self._block, self.fresh(), self.fresh(), self.fresh(), f"%{self.fresh()}"
        initial, current = list(carried), [x._replace(name=f"%{self.fresh()}") for x in carried]
        self.do(f"br label %{head}")
        self._label(head)
        top, carried[:] = len(self._lines), current
        self.do(f"br i1 {self.let(f'icmp ult i64 {index}, {stop}')}, label %{inside}, label %{after}")
        self._label(inside)
        yield index
        turns = [(index, "i64", start, self.let(f"add nuw nsw i64 {index}, 1"))]
        turns += [(x.name, x.type, old.name, new.name) for x, old, new in zip(current, initial, carried)]
        self._lines[top:top] = [f"  {x} = phi {t} [{a}, %{before}], [{b}, %{self._block}]" for x, t, a, b in turns]
        self.do(f"br label %{head}")
        self._label(after)
        carried[:] = current

    def stretches(
        self, size: int, step: int, carried: list[Vector] | None = None, shared: bool = False
    ) -> Iterator[tuple[Any, int]]:
        """The start and length of a loop over the whole steps, and then of what is left."""
        if size >= step:
            with self.loop(size // step, carried, shared) as index:
                yield index and self.let(f"mul nuw nsw i64 {index}, {step}"), step
        if size % step:
            with self.loop(1, carried, shared):
                yield size - size % step, size % step

    def _label(self, name: str) -> None:
        self._lines.append(f"{name}:")
        self._block = name
