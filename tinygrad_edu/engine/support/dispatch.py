"""NumPy's own spellings on Values: `np.tanh(v)` is `v.tanh()`. This is what lets a rule run on Values."""

from __future__ import annotations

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
    np.std: lambda a, axis=None, **keywords: np.sqrt(ops.var(a, axis, **keywords)),
    np.clip: lambda a, a_min=None, a_max=None, **bounds: ops.clip(a, **{"min": a_min, "max": a_max} | bounds),
    np.where: lambda condition, a, b: ops.where(condition, a, b),
    np.dot: _dot,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1)),
    np.reshape: lambda a, shape: shaping.reshape(a, shape=shaping.numbers((shape,))),
    np.ravel: lambda a: a.reshape(-1),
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


def ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if "out" in keywords:
        raise TypeError("a plain array cannot hold a Value's gradient; write a = a + v instead of a += v")
    if method == "__call__" and ufunc in UFUNCS and not keywords:
        return UFUNCS[ufunc](*inputs)
    if method == "reduce" and ufunc in REDUCTIONS and keywords.keys() <= {"axis", "keepdims"}:
        return REDUCTIONS[ufunc](*inputs, **{"axis": 0} | keywords)
    return _on_numbers(getattr(ufunc, method), ufunc, inputs, keywords)


def function(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if function not in SPELLINGS:
        return _on_numbers(function, function, args, keywords)
    return SPELLINGS[function](*args, **keywords)


def equality(compare: np.ufunc, x: Any, other: Any) -> Any:
    """`==` and `!=`. Python may compare a Value with anything, and what is not a number is just unequal."""
    try:
        return compare(x, other if isinstance(other, Operand) else as_numbers(other, "=="))
    except TypeError:
        return NotImplemented


def _on_numbers(call: Callable[..., Any], function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Run a NumPy function that has no derivative here, provided that no gradient is lost by it."""

    def unwrap(x: Any) -> Any:
        if is_value(x):
            if function in PLAIN:
                return x._snapshot()
            module = getattr(function, "__module__", "numpy").replace("numpy", "np")
            errors.refuse_detaching(x, f"{module}.{function.__name__}, which has no derivative here (see tg.Op),")
            return x._snapshot().copy()
        return type(x)(map(unwrap, x)) if type(x) in (list, tuple) else x

    return call(*unwrap(args), **{name: unwrap(x) for name, x in keywords.items()})
