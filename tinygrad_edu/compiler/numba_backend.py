"""Writing a program as loops over numbers, for Numba to compile. One call runs any number of steps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..engine.arrays import require
from ..engine.random import generator, uniform
from ..engine.symbols import OPERATORS, CompileError, Node, astype
from . import native
from .fusion import Loop, Schedule
from .lowering import Lowering, accumulate, blank, blas_layout, gather, is_small
from .program import Names, Program, report, stage, store
from .workspace import aligned_zeros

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


class NumbaRunner:
    def __init__(self, program: Program) -> None:
        self.workspace = program.workspace
        writer = _Writer(program)
        self.source, self._arrays = writer.source(), writer.arrays
        self._addresses = np.array([array.ctypes.data for array in self._arrays.values()], np.int64)
        self._draws = [(node.args[1], math.prod(node.shape), node.dtype) for node in writer.draws]
        dtypes = (*(node.dtype for node in (*program.arguments[:2], *writer.draws)), self._addresses.dtype)
        try:
            self._steps = native.compiled(self.source, dtypes, len(self.workspace.bundles))
        except native.numba.NumbaError as error:
            raise CompileError(
                f'Numba cannot compile this step; use backend="numpy". It says: {error}'
            ) from None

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
                for row, (rng, _, dtype) in zip(rows, self._draws):
                    generator(rng).random(out=row, dtype=dtype)
            arrays = (array.ravel() for array in (X[part], Y[part], *noise))
            done += self._steps(*arrays, self._addresses, losses[part], lr, *[t + done for t in counts])
            if done < part.stop:
                break
        return done

    one = many  # a single batch has the same numbers in the same order


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program, self.lowering = program, Lowering(program)
        self.schedule = Schedule(self.lowering)
        self.draws = [node for node in program.nodes if node.function is uniform]
        fixed = (
            "steps",
            "step",
            "addresses",
            "losses",
            "ok",
            "range",
            "len",
            "abs",
            *(f"i{k}" for k in range(64)),
        )
        self.names = Names(*native.SCOPE, *fixed)
        self.locals: dict[Node, str] = {}
        self.places: dict[Node, tuple[str, int]] = {}  # the pointer and offset of each array in memory
        self.arrays: dict[str, np.ndarray] = {}

    def source(self) -> str:
        program, schedule = self.program, self.schedule
        given = [*program.arguments[:2], *self.draws]
        parameters = [self.names.fresh(f"all_{node.name or 'noise'}") for node in given]
        scalars = [self.names.fresh(f"first_{node.name}") for node in program.arguments[2:]]
        body = ["ok = True"]
        for node, name in zip(given, parameters):
            self.places[node] = self.names.fresh(node.name or "noise"), 0
            address = f"int64({name}.ctypes.data) + step * {np.asarray(node.example).nbytes}"
            body.append(f"{self.places[node][0]} = pointer({address}, {_in_memory(node.dtype)}(0))")
        for k, (node, name) in enumerate(zip(program.arguments[2:], scalars)):
            self.locals[node] = self.names.fresh(node.name)
            body.append(f"{self.locals[node]} = {name}{' + step + 1' * (k > 0)}")
        self._allocate(
            [
                node
                for node in program.nodes
                if node.function in (None, blank, np.matmul) or node in schedule.in_memory
            ]
        )
        for loop in schedule.loops:
            if loop.shape is not None:
                body += self._loop(loop) if loop.body and 0 not in loop.shape else []
            elif loop.body[0].function is stage:
                checked = any(line.lstrip().startswith("ok &=") for line in body)
                body += ["if not ok:", "    return step"] * checked + [f"# {loop.body[0].args[0]}"]
            else:
                body += self._product(loop.body[0])
        pointers = [
            f"{name} = pointer(addresses[{k}], {_in_memory(x.dtype)}(0))"
            for k, (name, x) in enumerate(self.arrays.items())
        ]
        lines = [*pointers, "for step in range(len(losses)):", *_indented(body), "return len(losses)"]
        return "\n".join(
            [
                f"def steps({', '.join([*parameters, 'addresses', 'losses', *scalars])}):",
                *_indented(lines),
                "",
            ]
        )

    def _allocate(self, nodes: list[Node]) -> None:
        """Buffers keep their own arrays. Everything else gets a stretch of one scratch array for its dtype."""
        sizes: dict[np.dtype, int] = {}
        scratch: dict[np.dtype, str] = {}
        for node in nodes:
            if node in self.program.buffers:
                self.places[node] = self.names.fresh(node.name), 0
                self.arrays[self.places[node][0]] = self.program.buffers[node]
            elif node not in self.places and node not in self.locals and node not in self.schedule.moved:
                if node.dtype not in scratch:
                    scratch[node.dtype], sizes[node.dtype] = self.names.fresh(f"scratch_{node.dtype}"), 0
                self.places[node] = scratch[node.dtype], sizes[node.dtype]
                sizes[node.dtype] += -(-math.prod(node.shape) // 16) * 16
        self.arrays |= {scratch[dtype]: aligned_zeros((size,), dtype) for dtype, size in sizes.items()}
        self.places |= {node: self.places[target] for node, target in self.schedule.moved.items()}

    def _where(self, node: Node, shape: tuple[int, ...]) -> tuple[str, int, list[int]]:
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
            name, offset, strides = self._where(x, stack + x.shape[-2:])
            places.append(f"{name}, {_index(offset, [strides[axis] for _, axis in axes])}")
        sizes = [*node.shape[-2:], a.shape[-1]]
        if is_small(*sizes):
            sizes += [*self._where(a, a.shape)[2][-2:], self._where(b, b.shape)[2][-2]]
            call = f'small_matmul({", ".join(places)}, "{" ".join(map(str, sizes))}")'
        else:
            for x in (a, b):
                transposed, distance = blas_layout(self.lowering.layout(x)[1]) or (False, 0)
                sizes += [ord("T" if transposed else "N"), distance]
            call = f"matmul({', '.join(places)}, {tuple(sizes)})"
        return _nested([size for size, _ in axes], [call])

    def _loop(self, loop: Loop) -> list[str]:
        assert loop.shape is not None
        shape, own = loop.shape, set(loop.body)
        indexed = {node.args[0] for node in loop.body if node.function is gather or _scatters(node)}
        used = [
            x
            for node in loop.body
            for x in node.inputs
            if x not in own and x not in self.locals and x not in indexed
        ]
        used += [node for node in loop.body if node in self.schedule.in_memory]
        places = {x: self._where(x, shape) for x in used}
        sizes, strides = _merged(shape, [place[2] for place in places.values()])
        steps = dict(zip(places, strides))
        element = {x: f"{name}[{_index(offset, steps[x])}]" for x, (name, offset, _) in places.items()}
        before, lines, after, values = [], [], [], dict(self.locals)

        def read(x: Any, dtype: np.dtype) -> str:
            if type(x) is not Node:
                return _literal(x, dtype)
            text = values.get(x) or element[x]
            return text if (x.dtype if x in values else _in_memory(x.dtype)) == dtype else f"{dtype}({text})"

        def picked(flat: Node, position: Node) -> str:
            name, offset, _ = self._where(flat, flat.shape)
            return f"{name}[{offset} + {read(position, position.dtype)}]"

        for node in loop.body:
            function, args = node.function, node.args
            if function is require:
                lines.append(f"ok &= {read(args[0], np.dtype(bool))}")
            elif function is report:
                lines.append(f"losses[step] = {read(args[0], np.dtype(float))}")
            elif function is store:
                lines.append(_assignment(element[args[0]], read(args[1], args[0].dtype), args[0].dtype))
            elif function is accumulate:
                target, value, ufunc = args[:3]
                total = picked(target, args[3]) if _scatters(node) else element[target]
                term = read(value, target.dtype)
                if sizes and not _scatters(node) and steps[target][-1] == 0 and target.dtype.kind == "f":
                    running = self.names.fresh("total")  # it can stay in a register
                    before.append(f"{running} = {'float64' if ufunc is np.add else target.dtype}({total})")
                    combined = (
                        f"plus({running}, {term})"
                        if ufunc is np.add
                        else _applied(ufunc, [running, term], target.dtype)
                    )
                    lines.append(f"{running} = {combined}")
                    after.append(f"{total} = {target.dtype}({running})")
                else:
                    lines.append(
                        _assignment(total, _applied(ufunc, [total, term], target.dtype), target.dtype)
                    )
            else:
                values[node] = self.names.fresh(node.name or "v")
                lines.append(
                    f"{values[node]} = {f'{node.dtype}({picked(*args)})' if function is gather else _computed(node, read)}"
                )
                lines += [_assignment(element[node], values[node], node.dtype)] if node in element else []
        inner = [f"for i{len(sizes) - 1} in range({sizes[-1]}):", *_indented(lines)] if sizes else lines
        return _nested(sizes[:-1], [*before, *inner, *after])


def _computed(node: Node, read: Any) -> str:
    """One element of an elementwise node. Each operand is first cast to the type that NumPy would use."""
    function, args = node.function, node.args
    if function is astype:
        return read(args[0], node.dtype)
    if function is np.where:
        return f"select({read(args[0], np.dtype(bool))}, {read(args[1], node.dtype)}, {read(args[2], node.dtype)})"
    if getattr(np, function.__name__, None) is not function:
        raise CompileError(f'the numba back end has no {function.__name__}; use backend="numpy"')
    examples = [x.example if type(x) is Node else x for x in args]
    kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in examples]
    operands = list(map(read, args, function.resolve_dtypes((*kinds, None))))
    if function is np.power and type(args[1]) is not Node and args[1] in (2, 3):
        return " * ".join([operands[0]] * int(args[1]))
    return _applied(function, operands, node.dtype)


def _applied(ufunc: np.ufunc, operands: list[str], dtype: np.dtype) -> str:
    if ufunc in _FORMS:
        text = _FORMS[ufunc].format(*operands)
    elif ufunc in OPERATORS:
        text = f" {OPERATORS[ufunc][0]} ".join(operands)
    else:
        text = f"np.{ufunc.__name__}({', '.join(operands)})"
    return text if dtype.kind == "f" else f"{dtype}({text})"


def _in_memory(dtype: np.dtype) -> np.dtype:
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


def _index(offset: int, strides: list[int]) -> str:
    terms = [f"i{k}" if stride == 1 else f"{stride} * i{k}" for k, stride in enumerate(strides) if stride]
    return " + ".join([str(offset)] * (offset != 0 or not terms) + terms)


def _nested(sizes: list[int], lines: list[str]) -> list[str]:
    for k, size in reversed(list(enumerate(sizes))):
        lines = [f"for i{k} in range({size}):", *_indented(lines)]
    return lines


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
