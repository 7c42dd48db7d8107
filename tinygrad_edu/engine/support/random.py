"""The library's source of randomness. NumPy's global state is never read or changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..value import Value, constant
from . import checks
from .arrays import FLOAT64, Array, float_dtype
from .symbols import CompileError, Node, Symbol, rehearsing

_shared: Any = None  # made on first use, because numpy.random is slow to import


def seed(n: int | None) -> None:
    """Make initial weights, shuffling and dropout repeatable: the same seed gives the same run.

    >>> from tinygrad_edu import nn
    >>> seed(0); first = nn.Neuron(1).w[0].data
    >>> seed(0); print(nn.Neuron(1).w[0].data == first)
    True
    """
    global _shared
    _shared = np.random.default_rng(n)


def generator(rng: Any = None) -> Any:
    """The generator that an `rng=` argument stands for: a seed, a generator, or None for the shared one."""
    if rng is not None:
        return np.random.default_rng(rng)
    if rehearsing.on:
        raise CompileError(
            "the step draws random numbers that a replay could not; a layer must be built in __init__, not in forward"
        )
    if _shared is None:
        seed(None)
    return _shared


def uniform(shape: int | Sequence[int] = (), rng: Any = None, *, dtype: Any = None) -> Value:
    """A constant with fresh numbers between 0 and 1. A compiled step draws them afresh too.

    >>> uniform((2, 3)).shape
    (2, 3)
    """
    return constant(draw("random", *_checked(shape, dtype), rng))


def normal(shape: int | Sequence[int] = (), rng: Any = None, *, dtype: Any = None) -> Value:
    """A constant with fresh numbers of mean 0 and variance 1. A compiled step draws them afresh too.

    >>> print(f"{normal(100_000).std():.1f}")
    1.0
    """
    return constant(draw("standard_normal", *_checked(shape, dtype), rng))


def draw(method: str, shape: tuple[int, ...], dtype: np.dtype, rng: Any) -> Array:
    """Numbers from one of a generator's methods. While a step is recorded, the draw itself is."""
    if not rehearsing.on:
        return getattr(generator(rng), method)(shape, dtype)[()]
    example = np.random.default_rng(0).random(shape, dtype)[()]
    if rehearsing.tape is None:
        return example
    return Symbol(Node(rehearsing.tape, example, draw, (method, shape, dtype, rng)))


def _checked(shape: Any, dtype: Any) -> tuple[tuple[int, ...], np.dtype]:
    sizes = shape if isinstance(shape, Sequence | np.ndarray) else (shape,)
    return tuple(checks.whole("each size in shape", n, 0) for n in sizes), float_dtype(dtype or FLOAT64)
