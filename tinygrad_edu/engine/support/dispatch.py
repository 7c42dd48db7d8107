"""NumPy's own spellings on Values: `np.tanh(v)` is `v.tanh()`. This is what lets a rule run on Values."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from . import errors, shaping
from .arrays import as_numbers
from .operand import Operand, is_value
from .symbols import SPELLINGS

UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: ops.add,
    np.subtract: ops.sub,
    np.multiply: ops.mul,
    np.divide: ops.div,
    np.power: ops.power,
    np.matmul: ops.matmul,
    np.negative: ops.neg,
    np.positive: lambda x: x,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.exp: ops.exp,
    np.expm1: ops.expm1,
    np.log: ops.log,
    np.log1p: ops.log1p,
    np.log2: lambda x: x.log() / math.log(2),
    np.log10: lambda x: x.log() / math.log(10),
    np.sqrt: ops.sqrt,
    np.sin: ops.sin,
    np.cos: ops.cos,
    np.tan: ops.tan,
    np.arctan: ops.arctan,
    np.sinh: ops.sinh,
    np.cosh: ops.cosh,
    np.tanh: ops.tanh,
    np.sign: ops.sign,
    np.absolute: ops.absolute,
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
}
REDUCTIONS = {np.add: ops.total, np.maximum: ops.largest, np.minimum: ops.smallest}


def _dot(a: Any, b: Any) -> Any:
    a, b = (x if hasattr(x, "__array_function__") else shaping.joinable("dot", [x])[0] for x in (a, b))
    if b.ndim > 2 and a.ndim > 1:
        raise TypeError("np.dot of a stack of matrices is not differentiated; use @")
    return ops.matmul(a, b) if a.ndim and b.ndim else a * b


def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    sizes = shaping.numbers((shape,))
    return shaping.reshape(a.T, shape=sizes[::-1]).T if order == "F" else shaping.reshape(a, shape=sizes)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: ufunc.reduce(a, axis=axis, keepdims=keepdims)


# Symbols share this table, so a spelling that works on Values can also be explained and compiled.
SPELLINGS |= {
    operator.getitem: lambda a, index: shaping.take(a, shaping.as_index(index)),
    np.sum: _reduction(np.add),
    np.max: _reduction(np.maximum),
    np.amax: _reduction(np.maximum),
    np.min: _reduction(np.minimum),
    np.amin: _reduction(np.minimum),
    np.mean: lambda a, axis=None, *, keepdims=False: ops.mean(a, axis=axis, keepdims=keepdims),
    np.var: ops.var,
    np.std: lambda a, axis=None, *, keepdims=False, ddof=0: np.sqrt(ops.var(a, axis, keepdims=keepdims, ddof=ddof)),
    np.clip: lambda a, a_min=None, a_max=None, *, min=None, max=None: ops.clip(
        a, a_min if min is None else min, a_max if max is None else max
    ),
    np.where: lambda condition, a, b: ops.where(condition, a, b),
    np.dot: _dot,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1)),
    np.reshape: _reshape,
    np.ravel: lambda a, order="C": _reshape(a, -1, order),
    np.transpose: lambda a, axes=None: shaping.permute(a, shaping.numbers((axes,))),
    np.swapaxes: shaping.swapaxes,
    np.squeeze: shaping.squeeze,
    np.expand_dims: shaping.expand_dims,
    np.broadcast_to: lambda a, shape: shaping.broadcast(a, shape=shaping.numbers((shape,))),
    np.concatenate: shaping.concatenate,
    np.stack: shaping.stack,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.zeros_like: lambda a, dtype=None: np.zeros(a.shape, dtype or a.dtype),
    np.ones_like: lambda a, dtype=None: np.ones(a.shape, dtype or a.dtype),
}

# These give booleans or positions, so there is no gradient to lose.
PLAIN = {
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.isnan, np.isinf, np.isfinite, np.isclose, np.allclose, np.array_equal),
    *(np.argmax, np.argmin, np.argsort, np.count_nonzero),
}


# Keywords of NumPy's that change nothing here when they have these values.
_IDLE: dict[str, list[Any]] = {
    "out": [None],
    "dtype": [None],
    "where": [True],
    "order": [*"CKA", None],
    "subok": [True, False],
}
_IDLE |= {"casting": ["same_kind", "safe", "unsafe"], "copy": [None, True, False], "newshape": [None]}


def ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if "out" in keywords:
        raise TypeError("a plain array cannot hold a Value's gradient; write a = a + v instead of a += v")
    if method == "__call__" and ufunc in UFUNCS:
        return _adapted(ufunc, UFUNCS[ufunc], inputs, keywords, ()) if keywords else UFUNCS[ufunc](*inputs)
    if method == "reduce" and ufunc in REDUCTIONS:
        return _adapted(ufunc, REDUCTIONS[ufunc], inputs, {"axis": 0} | keywords, ("axis", "keepdims"))
    return _on_numbers(getattr(ufunc, method), ufunc, inputs, keywords)


def function(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if function not in SPELLINGS:
        return _on_numbers(function, function, args, keywords)
    ours = SPELLINGS[function]
    known, count = _parameters(ours)
    if len(args) <= count and keywords.keys() <= known:
        return ours(*args, **keywords)
    with contextlib.suppress(ValueError):  # some of those that are written in C have no signature
        named = list(inspect.signature(function).bind(*args, **keywords).arguments.items())
        leading = list(inspect.signature(function).parameters)[:count]
        kept = next((i for i, (name, _) in enumerate(named) if [name] != leading[i : i + 1]), len(named))
        args, keywords = tuple(x for _, x in named[:kept]), dict(named[kept:])
    return _adapted(function, ours, args, keywords, known)


@functools.cache
def _parameters(ours: Any) -> tuple[set[str], int]:
    """The keywords that one of our spellings takes, and how many arguments it takes by position."""
    parameters = inspect.signature(ours).parameters.values()
    return {x.name for x in parameters}, sum(x.kind is x.POSITIONAL_OR_KEYWORD for x in parameters)


def _adapted(function: Any, ours: Any, args: tuple[Any, ...], keywords: dict[str, Any], known: Any) -> Any:
    """Call our spelling with NumPy's keywords: `dtype` casts the Values first, and an idle one is dropped."""
    passed = {}
    for name, x in keywords.items():
        if name in known:
            passed[name] = x
        elif name == "dtype" and x is not None:
            args = _each_value(operator.methodcaller("astype", x), args)
        elif not (isinstance(x, str | bool | None) and x in _IDLE.get(name, ())):
            raise TypeError(f"{_name(function)} of a Value does not take {name}={x!r:.30}; use it on .data")
    return ours(*args, **passed)


def _each_value(change: Callable[[Any], Any], x: Any) -> Any:
    if is_value(x):
        return change(x)
    return type(x)(_each_value(change, part) for part in x) if type(x) in (list, tuple) else x


def _name(function: Any) -> str:
    name = function.__name__
    if getattr(np, name, None) is function:
        return f"np.{name}"
    module = getattr(function, "__module__", None)
    return f"{module.replace('numpy', 'np')}.{name}" if module and module != "numpy" else name


SPELLINGS[None] = function  # the way in for symbols


def equality(compare: np.ufunc, x: Any, other: Any) -> Any:
    """`==` and `!=`. Python may compare a Value with anything, and what is not a number is just unequal."""
    try:
        return compare(x, other if isinstance(other, Operand) else as_numbers(other, "=="))
    except TypeError:
        return NotImplemented


def _on_numbers(call: Callable[..., Any], function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Run a NumPy function that has no derivative here, provided that no gradient is lost by it."""

    def unwrap(x: Any) -> Any:
        if function in PLAIN:
            return x._snapshot()
        errors.refuse_detaching(x, f"{_name(function)}, which has no derivative here (see tg.Op),")
        return x._snapshot().copy()

    return call(*_each_value(unwrap, args), **{name: _each_value(unwrap, x) for name, x in keywords.items()})
