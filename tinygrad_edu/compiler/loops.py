"""One fused loop, as Numba source: each operation becomes a line that handles a single element."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.support.arrays import require
from ..engine.support.symbols import OPERATORS, Node, astype
from .fusion import Loop
from .lowering import accumulate, gather, unsupported
from .program import report, store

if TYPE_CHECKING:
    from .numba_backend import Writer

# Those ufuncs that Numba lacks, or would compile to a jump.
_FORMS = {
    np.negative: "-{0}",
    np.positive: "{0}",
    np.absolute: "abs({0})",
    np.exp: "exp({0})",
    np.expm1: "expm1({0})",
    np.maximum: "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    np.minimum: "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    np.heaviside: "select({0} == 0, {1}, select({0} != {0}, {0}, {0} > 0))",
}


class LoopWriter:
    """Within the loop a result is one of the `variables`. An array in memory is read as its `element`."""

    def __init__(self, loop: Loop, writer: Writer) -> None:
        assert loop.shape is not None
        self.body, self.writer = loop.body, writer
        self.variables = dict(writer.locals)
        picked_from = {node.args[0] for node in loop.body if node.function is gather or _scatters(node)}
        not_in_step = {*loop.body, *self.variables, *picked_from}
        used = [x for node in loop.body for x in node.inputs if x not in not_in_step]
        used += [node for node in loop.body if node in writer.schedule.in_memory]
        places = {x: writer.where(x, loop.shape) for x in used}
        self.sizes, strides = _merged(loop.shape, [place[2] for place in places.values()])
        self.strides = dict(zip(places, strides))
        self.element = {x: f"{name}[{index(offset, self.strides[x])}]" for x, (name, offset, _) in places.items()}
        self.before: list[str] = []  # lines on either side of the innermost loop
        self.after: list[str] = []

    def lines(self) -> list[str]:
        lines = [line for node in self.body for line in self._statement(node)]
        if self.sizes:
            lines = [f"for i{len(self.sizes) - 1} in range({self.sizes[-1]}):", *indented(lines)]
        return nested(self.sizes[:-1], [*self.before, *lines, *self.after])

    def _statement(self, node: Node) -> list[str]:
        function, args = node.function, node.args
        if function is require:
            return [f"ok &= {self._read(args[0], np.dtype(bool))}"]
        if function is report:
            return [f"losses[step] = {self._read(args[0], np.dtype(float))}"]
        if function is store:
            return [_assignment(self.element[args[0]], self._read(args[1], args[0].dtype), args[0].dtype)]
        if function is accumulate:
            return [self._accumulation(*args)]
        text = self._computed(node)
        name = self.variables[node] = self.writer.names.fresh(node.name or "v")
        lines = [f"{name} = {text}"]
        if node in self.element:  # something outside this loop needs it
            lines.append(_assignment(self.element[node], name, node.dtype))
        return lines

    def _accumulation(self, target: Node, value: Node, ufunc: np.ufunc, position: Node | None = None) -> str:
        place = self._picked(target, position) if position else self.element[target]
        dtype, term = target.dtype, self._read(value, target.dtype)
        if position or dtype.kind != "f" or self.strides[target][-1:] != [0]:
            return _assignment(place, _applied(ufunc, [place, term], dtype), dtype)
        total = self.writer.names.fresh("total")  # the innermost loop has one total, which can stay in a register
        self.before.append(f"{total} = {'float64' if ufunc is np.add else dtype}({place})")
        self.after.append(f"{place} = {dtype}({total})")
        return f"{total} = " + (f"plus({total}, {term})" if ufunc is np.add else _applied(ufunc, [total, term], dtype))

    def _computed(self, node: Node) -> str:
        """One element of a result. Each operand is first cast to the type that NumPy would use."""
        function, args = node.function, node.args
        if function is gather:
            return f"{node.dtype}({self._picked(*args)})"
        if function is astype:
            return self._read(args[0], node.dtype)
        if function is np.where:
            return f"select({', '.join(map(self._read, args, (np.dtype(bool), node.dtype, node.dtype)))})"
        if function.__name__ not in vars(np) or vars(np)[function.__name__] != function:
            raise unsupported(function.__name__)
        examples = [x.example if type(x) is Node else x for x in args]
        kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in examples]
        operands = list(map(self._read, args, function.resolve_dtypes((*kinds, None))))
        if function is np.power and type(args[1]) is not Node and args[1] in (2, 3):
            return _applied(np.multiply, [operands[0]] * int(args[1]), node.dtype)
        return _applied(function, operands, node.dtype)

    def _read(self, x: Any, dtype: np.dtype) -> str:
        if type(x) is not Node:
            return _literal(x, dtype)
        text, own = (self.variables[x], x.dtype) if x in self.variables else (self.element[x], in_memory(x.dtype))
        return text if own == dtype else f"{dtype}({text})"

    def _picked(self, flat: Node, position: Node) -> str:
        name, offset, _ = self.writer.where(flat, flat.shape)
        return f"{name}[{offset} + {self._read(position, position.dtype)}]"


def _applied(ufunc: np.ufunc, operands: list[str], dtype: np.dtype) -> str:
    if ufunc in _FORMS:
        text = _FORMS[ufunc].format(*operands)
    elif ufunc in OPERATORS:
        text = f" {OPERATORS[ufunc][0]} ".join(operands)
    else:
        text = f"np.{ufunc.__name__}({', '.join(operands)})"
    return text if dtype.kind == "f" else f"{dtype}({text})"


def in_memory(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _assignment(place: str, value: str, dtype: np.dtype) -> str:
    return f"{place} = uint8({value})" if dtype.kind == "b" else f"{place} = {value}"


def _literal(x: Any, dtype: np.dtype) -> str:
    number = dtype.type(x).item()
    return f"({number!r})" if dtype in (np.float64, np.int64, bool) else f"{dtype}({number!r})"


def _scatters(node: Node) -> bool:
    return node.function is accumulate and len(node.args) == 4


def _merged(shape: tuple[int, ...], strides: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """The fewest nested loops that cover `shape`, the one with the shortest strides innermost."""
    axes = [(size, [row[axis] for row in strides]) for axis, size in enumerate(shape) if size > 1]
    merged: list[tuple[int, list[int]]] = []
    for size, column in sorted(axes, key=lambda axis: -sum(map(abs, axis[1]))):
        if merged and merged[-1][1] == [size * stride for stride in column]:
            size *= merged.pop()[0]
        merged.append((size, column))
    return [size for size, _ in merged], [[column[k] for _, column in merged] for k in range(len(strides))]


def index(offset: int, strides: list[int]) -> str:
    terms = [f"i{k}" if stride == 1 else f"{stride} * i{k}" for k, stride in enumerate(strides) if stride]
    return " + ".join([str(offset), *terms] if offset or not terms else terms)


def nested(sizes: list[int], lines: list[str]) -> list[str]:
    for k, size in reversed(list(enumerate(sizes))):
        lines = [f"for i{k} in range({size}):", *indented(lines)]
    return lines


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
