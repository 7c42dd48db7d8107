"""Symbols: stand-in arrays that note what is done to them.

Running a rule on symbols gives its formula, and running a training step on them gives a program. Each
symbol carries an example array, on which NumPy itself works out shapes, dtypes and errors.
"""

from __future__ import annotations

import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .dispatch import Operand, is_value, replaced, within
from .mistakes.checked_array import CheckedArray

if TYPE_CHECKING:
    from .op import Op

NUMPY_API: dict[Any, Callable[..., Any]] = {}  # NumPy's functions in terms of ops: numpy_api/ fills it


class _Rehearsing(threading.local):
    on = False
    tape: list[Node] | None = None  # of the step that is being recorded, if one is


rehearsing = _Rehearsing()

OPERATORS: dict[Any, tuple[str, Callable[..., Any]]] = {
    np.add: ("+", operator.add),
    np.subtract: ("-", operator.sub),
    np.multiply: ("*", operator.mul),
    np.divide: ("/", operator.truediv),
    np.power: ("**", operator.pow),
    np.matmul: ("@", operator.matmul),
    np.negative: ("-", operator.neg),
    np.less: ("<", operator.lt),
    np.less_equal: ("<=", operator.le),
    np.greater: (">", operator.gt),
    np.greater_equal: (">=", operator.ge),
    np.equal: ("==", operator.eq),
    np.not_equal: ("!=", operator.ne),
    np.bitwise_and: ("&", operator.and_),
    np.bitwise_or: ("|", operator.or_),
}

# Functions that are recorded whole, because the shape of their result is sure not to depend on the data.
_OPAQUE = {
    *("argmax", "argmin", "argsort", "sort", "cumsum", "cumprod", "round", "around", "nan_to_num"),
    *("cross", "convolve", "correlate", "interp", "sinc", "median"),
    *("take", "take_along_axis", "full_like", "isclose", "all", "any"),
    *("norm", "cholesky", "count_nonzero", "copy"),
}


class CompileError(TypeError):
    """Something in a training step cannot be recorded, or would go stale if it were.

    >>> model = tg.nn.Layer(1, 1)
    >>> peeking = lambda out, y: out.sum() * out.item()
    >>> tg.compile_step(model, peeking, tg.optim.SGD(model.parameters(), 0.1))([1.0], [1.0])
    Traceback (most recent call last):
    tinygrad_edu.engine.symbols.CompileError: .item() needs the numbers themselves...
    """


class Node:
    """One recorded call, `function(*args, **keywords)`, or an input if there is no function.

    Its `example` has the result's shape and dtype, but of an array it keeps no numbers: those go with the symbol.
    """

    __slots__ = ("alias", "args", "example", "function", "keywords", "name", "strides", "tape", "textbook")

    def __init__(self, tape: list[Node], example: Any, function: Any = None, args: Any = (), keywords: Any = ()):
        is_array = isinstance(example, np.ndarray) and example.size > 1
        self.tape, self.strides = tape, getattr(example, "strides", ())
        self.example = np.broadcast_to(np.zeros((), example.dtype), example.shape) if is_array else example
        self.function, self.args, self.keywords = function, args, dict(keywords)
        self.name = ""
        self.alias: tuple[Op | str, tuple[Any, ...]] | None = None  # the op that it is the result of
        self.textbook: Node | None = None  # the same number, as a textbook would write it
        tape.append(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.example)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.example)

    @property
    def inputs(self) -> list[Node]:
        return list(within((self.args, tuple(self.keywords.values())), Node))


@contextmanager
def rehearsal(tape: list[Node] | None = None) -> Iterator[None]:
    """A block that only tries a step out: it fails no recorded check, and notes its draws on the `tape`."""
    before = rehearsing.on, rehearsing.tape
    rehearsing.on, rehearsing.tape = True, tape
    try:
        yield
    finally:
        rehearsing.on, rehearsing.tape = before


def record(function: Any, *args: Any, **keywords: Any) -> Any:
    """Note a call on symbols, and return a symbol for its result."""
    sources = list(within((args, tuple(keywords.values())), Symbol))
    args, keywords = replaced((args, keywords), np.ndarray, np.array)
    examples, settings = replaced((args, keywords), Symbol, lambda x: x.example)
    args, keywords = replaced((args, keywords), Symbol, lambda x: x.node)
    name = function.__name__
    if name in ("take", "add_at") and any(x.dtype == bool for x in within(args[1], Node)):
        raise CompileError("indexing with a mask gives a shape that depends on the data; use tg.where")
    if function in OPERATORS and not settings and all(type(x) in (int, float) for x in examples):
        example = OPERATORS[function][1](*examples)  # Python numbers stay so, and leave float32 alone
    elif isinstance(function, np.ufunc) and not (function.signature or settings) and _repeat_one_number(examples):
        one = function(*(x.flat[0] if isinstance(x, np.ndarray) else x for x in examples))
        example = np.broadcast_to(one, np.broadcast_shapes(*map(np.shape, examples))) if function.nout == 1 else one
    else:
        with rehearsal():
            example = function(*examples, **settings)
    if not isinstance(example, np.ndarray | np.generic | int | float):
        raise CompileError(f"{name} gives several results, which cannot be recorded")
    out = Symbol(Node(sources[0].node.tape, example, function, args, keywords), example)
    if getattr(example, "base", None) is not None:
        for source in sources:
            if np.may_share_memory(example, source.example):
                out.share_memory(source)
    return out


def _repeat_one_number(examples: Sequence[Any]) -> bool:
    """Whether all the arrays do, as a node's own example does. The result then takes no memory either."""
    arrays = [x for x in examples if np.ndim(x)]
    return bool(arrays) and all(type(x) is np.ndarray and x.size > 1 and not any(x.strides) for x in arrays)


def recordable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a plain function one that is recorded whole when it is given a symbol."""

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        for x in args:
            if type(x) is Symbol or (type(x) is tuple and Symbol in map(type, x)):
                return record(call, *args)
        return function(*args)

    return call


def holds(condition: Any) -> bool:
    """Whether a check on data passes. While a step is recorded, the check is recorded and passes for now."""
    if type(condition) is Symbol:
        require(condition)
        return True
    return np.count_nonzero(condition) == condition.size if type(condition) is np.ndarray else bool(condition)


class CheckFailed(Exception):
    """A recorded check failed. The step is then run eagerly, which says what is wrong."""


@recordable
def require(condition: Any) -> bool:
    if not (holds(condition) or rehearsing.on):
        raise CheckFailed
    return True


def refuse_symbol(x: Any, action: str) -> None:
    if type(x) is Symbol:
        x.refuse(action)


def shown_as(name: Op | str, inputs: tuple[Any, ...], out: Any) -> Any:
    """Return `out`. If it is a symbol, formulas are to write it as `name(*inputs)`."""
    if type(out) is Symbol:
        sources = replaced(inputs, Symbol, lambda x: x.node)
        if out.node.function is not None and not any(out.node is source for source in sources):
            out.node.alias = (name, sources)
    return out


def spelled(exact: Any, textbook: Callable[[], Any]) -> Any:
    """Return `exact`, which is written for floating point's sake. Formulas may show `textbook()` in its place."""
    if type(exact) is Symbol and type(plainer := textbook()) is Symbol:
        exact.node.textbook = plainer.node
    return exact


def slice_text(part: slice, text: Callable[[Any], str] = str) -> str:
    """A slice as it is written between square brackets."""
    start, stop, step = ("" if end is None else text(end) for end in (part.start, part.stop, part.step))
    return f"{start}:{stop}:{step}" if step else f"{start}:{stop}"


def astype(x: Any, dtype: Any) -> Any:
    return x.astype(dtype)


class Symbol(NDArrayOperatorsMixin, Operand):
    """What recorded code holds in place of an array. `x += 1` points it at a new node."""

    __slots__ = ("__weakref__", "assignable", "example", "family", "node")
    __hash__ = None  # type: ignore[assignment]
    _yields = True

    def __init__(self, node: Node, example: Any = None, assignable: bool = False) -> None:
        self.example = node.example if example is None else example
        self.node, self.assignable = node, assignable  # not the batch, which is the caller's
        self.family: list[weakref.ref[Symbol]] = []  # those that share its memory, itself among them

    def share_memory(self, source: Symbol) -> None:
        source.family = self.family = source.family or [weakref.ref(source)]
        self.family.append(weakref.ref(self))

    def _become(self, new: Symbol) -> None:
        """Change in place. A view of the same memory would have to change too, so there must be none."""
        if self.ndim and sum(member() is not None for member in self.family) > 1:
            raise CompileError("changing this array in place cannot be recorded; write a = a + b, not a += b")
        new = new.astype(self.dtype)
        self.node, self.example, new.node.example = new.node, np.asarray(new.example), np.asarray(new.node.example)

    def _apply(self, op: Op, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        return shown_as(op, inputs, op.forward(*inputs, **settings))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(map(is_value, inputs)):
            return NotImplemented  # a Value: it will call again with what it holds
        (target,) = keywords.pop("out", (None,))
        if method not in ("__call__", "reduce"):
            raise CompileError(f"np.{ufunc.__name__}.{method} cannot be recorded")
        inputs = tuple(np.asarray(x) if isinstance(x, list | tuple | CheckedArray) else x for x in inputs)
        if target is not None and type(target) is not Symbol:
            raise CompileError("changing a plain array in place cannot be recorded; write a = a + b, not a += b")
        out = record(ufunc if method == "__call__" else ufunc.reduce, *inputs, **keywords)
        if target is None or not isinstance(target.example, np.ndarray):  # numbers are immutable
            return out
        target._become(out)
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if not all(kind is Symbol or issubclass(kind, np.ndarray) for kind in types):
            return NotImplemented
        primitive = function in (np.broadcast_to, np.concatenate, np.where)  # the ops are written in terms of these
        if function in NUMPY_API and not (primitive or function.__name__ in _OPAQUE):
            return NUMPY_API[None](function, args, keywords)
        if not (primitive or function.__name__ in _OPAQUE) or (function is np.where and len(args) != 3):
            raise CompileError(f"np.{function.__name__} cannot be recorded: its shape may depend on the data")
        return record(function, *args, **keywords)

    def __getitem__(self, index: Any) -> Any:
        return self.copy() if type(index) is tuple and not index else NUMPY_API[operator.getitem](self, index)

    def __getattr__(self, name: str) -> Any:
        """Array methods such as `.sum()` are NumPy's functions of the same name."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(np.asarray(self.example), name)
        if name == "sort" or not callable(getattr(np, name, None)):
            self.refuse(f".{name}")
        return functools.partial(getattr(np, name), self)

    def reshape(self, *shape: Any) -> Symbol:
        return record(np.reshape, self, self.node.example.reshape(*shape).shape)

    def transpose(self, *axes: Any) -> Symbol:
        order = np.empty(range(self.ndim)).transpose(*axes).shape  # axis i has size i, so sizes name axes
        return record(np.transpose, self, order)

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> Symbol:
        return self.copy() if np.dtype(dtype) == self.dtype else record(astype, self, np.dtype(dtype))

    def copy(self) -> Symbol:
        return Symbol(self.node, self.example, assignable=True)

    def flatten(self) -> Symbol:
        return self.reshape(-1)

    @property
    def T(self) -> Symbol:
        return self.transpose()

    @property
    def mT(self) -> Symbol:
        return self.swapaxes(-1, -2)

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Symbol]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<recorded array of shape {self.shape}>"

    def refuse(self, action: str) -> NoReturn:
        raise CompileError(f"{action} needs the numbers themselves, which change from step to step")

    def __bool__(self) -> NoReturn:
        self.refuse("branching on data (if, while, and, or; use tg.where instead)")

    def __float__(self) -> NoReturn:
        self.refuse("float() or a function from math")

    def __index__(self) -> NoReturn:
        self.refuse("using data as a Python integer or to index a plain array (index a Value instead)")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self.refuse("making a plain array of data, or indexing one with it (index a Value instead),")

    def __setitem__(self, index: Any, item: Any) -> None:
        if not self.assignable or any(True for _ in within(index, Symbol)):
            raise CompileError("assigning to part of an array cannot be recorded; use np.where")
        sources = np.full(self.shape, -1)  # for each element, which of the item's it takes
        sources[index] = np.arange(np.size(item)).reshape(np.shape(item))
        if np.shape(item) != self.shape or not np.array_equal(sources.ravel(), np.arange(self.size)):
            item = np.ravel(item)[sources]
        self._become(record(np.where, sources >= 0, item, self.copy()))
