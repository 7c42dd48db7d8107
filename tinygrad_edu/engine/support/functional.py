"""Derivatives of functions: `grad(f)` is a new function, which can be differentiated again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backward import backpropagate
from ..value import Value, constant
from . import faults, shaping
from .access import as_value, saved_values
from .arrays import Array, as_float, quiet
from .cell import clock
from .graph import ancestry, downstream
from .incoming import ones_like
from .operand import has_values
from .tracking import is_tracking, tracking

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns both `f(*args)` and its gradient. No `.grad` is touched.

    >>> value, slope = value_and_grad(lambda x: x**3)(2.0)
    >>> print(value, slope)
    8.0 12.0
    """

    def both(*args: Any, **keywords: Any) -> tuple[Any, Any]:
        trace = Trace(f, argnums, args, keywords)
        if trace.out.size != 1:
            raise ValueError(f"grad needs a single number, but f gave shape {trace.out.shape}; use tg.jacobian")
        gradients = trace.pull_back(ones_like(trace.out))
        return as_float(trace.out._snapshot()) if trace.plain else trace.out, trace.pack(gradients)

    return both


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of `f` with respect to argument `argnums`, or to each of a tuple of them.

    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **keywords: both(*args, **keywords)[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every ∂output/∂input, in an array of shape `output.shape + input.shape`.

    >>> jacobian(lambda x: x * x)([1, 2])
    array([[2., 0.],
           [0., 4.]])
    """

    def derivatives(*args: Any, **keywords: Any) -> Any:
        trace = Trace(f, argnums, args, keywords)
        out = trace.out
        rows = []
        for place in np.ndindex(out.shape):  # one backward pass for each output
            seed = np.zeros(out.shape, out.dtype)
            seed[place] = 1
            rows.append(trace.pull_back(seed[()]))
        blocks = []
        for i, x in enumerate(trace.variables):
            column = [row[i] for row in rows] or np.zeros((0, *x.shape), x.dtype)
            block = _stacked(column) if trace.plain else as_value(column, "jacobian")
            blocks.append(block.reshape(out.shape + x.shape))
        return trace.pack(blocks)

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`: the Jacobian of its gradient. A tuple gives a table of blocks.

    >>> hessian(lambda v: v[0] ** 2 * v[1])([3, 5])
    array([[10.,  6.],
           [ 6.,  0.]])
    """
    if isinstance(argnums, int):
        return jacobian(grad(f, argnums), argnums)
    rows = [jacobian(grad(f, i), argnums) for i in argnums]
    return lambda *args, **keywords: tuple(row(*args, **keywords) for row in rows)


def _stacked(rows: Any) -> Array:
    return np.stack(rows) if len(rows) else rows


class Trace:
    """One forward pass of f, with fresh Values standing for the arguments that we differentiate by."""

    def __init__(self, f: Function, argnums: Argnums, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.single = isinstance(argnums, int)
        places = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= i < len(args) for i in places):
            raise TypeError(f"argnums is {argnums}, but f was given {len(args)} positional argument(s)")
        start, arguments, building = next(clock), list(args), is_tracking()
        with tracking(True):
            for i in {i % len(args) for i in places}:
                x = as_value(args[i], f"argument {i}")
                arguments[i] = shaping.identity(x) if x._tracked else Value(x._snapshot(), x.label)
            self.out = as_value(f(*arguments, **keywords), "the result of f")
        self.variables: list[Value] = [arguments[i] for i in places]
        nodes = ancestry(self.out, since=start)
        self.between = downstream(self.variables, nodes)  # on a path to the output
        # Plain numbers will do if no gradient could flow on from them: into a weight, say, or an outer call's variable.
        given = any(map(has_values, (*args, *keywords.values())))
        self.plain = not (building and (given or any(x._tracked and x not in self.between for x in nodes)))

    @quiet
    def pull_back(self, seed: Array) -> list[Any]:
        """The gradient of each variable, for the upstream gradient `seed`."""
        found = {}
        if self.out._tracked and self.plain:
            found = backpropagate(self.out, seed, within=self.between)
        elif self.out._tracked:
            found = backpropagate(self.out, constant(seed), within=self.between, read=saved_values)
        gradients = [found[x] if x in found else np.zeros(x.shape, x.dtype) for x in self.variables]
        if not faults.is_healthy(self.out, [x._numbers if isinstance(x, Value) else x for x in gradients]):
            raise faults.non_finite(self.out, seed)
        return [as_float(x) if self.plain else as_value(x, "a gradient") for x in gradients]

    def pack(self, results: list[Any]) -> Any:
        results = [x[()] if type(x) is np.ndarray else x for x in results]
        return results[0] if self.single else tuple(results)
