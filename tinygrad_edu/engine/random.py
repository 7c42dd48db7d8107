"""The library's source of randomness. NumPy's global state is never changed."""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import numpy as np

from . import validate
from .arrays import FLOAT64, Array, float_dtype
from .ownership import COMPILING
from .symbols import CompileError, Node, Symbol, rehearsing
from .value import Value, constant

_shared: Any = None  # made on first use, because numpy.random is slow to import
_unseeded_in = 0  # the process that made it without a seed: a fork must not repeat that one's numbers
_numpys_then: Any = None  # NumPy's global state, as it was when `seed` was called
_fork_locks = ExitStack()  # held from just before a fork until just after it


def _before_fork() -> None:
    """NumPy locks a generator while it draws. A child that was forked just then would wait for it for ever."""
    COMPILING.lock.acquire()  # first, for a recording may be about to draw
    if _shared:
        _fork_locks.enter_context(_shared.bit_generator.lock)


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_fork_locks.close, after_in_child=_fork_locks.close)
    os.register_at_fork(after_in_parent=lambda: COMPILING.lock.release())


def seed(n: int | None) -> None:
    """Make initial weights, shuffling and dropout repeatable: the same seed gives the same run.

    >>> seed(0); first = nn.Neuron(1).w[0].data
    >>> seed(0); print(nn.Neuron(1).w[0].data == first)
    True
    """
    global _shared, _unseeded_in, _numpys_then
    with COMPILING.lock:  # this may import numpy.random
        _shared, _unseeded_in = np.random.default_rng(n), os.getpid() if n is None else 0
    _numpys_then = _numpys_state()


@contextmanager
def seeded(n: int) -> Iterator[None]:
    """Seed the shared generator for a while, and then let it go on from where it was."""
    global _shared, _unseeded_in, _numpys_then
    before = _shared, _unseeded_in, _numpys_then
    seed(n)
    try:
        yield
    finally:
        _shared, _unseeded_in, _numpys_then = before


def was_seeded_after_numpy() -> bool:
    """Whether `seed` is a later word than `np.random.seed`, for code that must honour both."""
    if _shared is None or _unseeded_in:
        return False
    return _numpys().seed_seq is not None or _numpys_state() == _numpys_then


def _numpys() -> Any:
    return cast(Any, np.random).get_bit_generator()


def _numpys_state() -> bytes:
    return pickle.dumps(_numpys().state)


def generator(rng: Any = None) -> Any:
    """The generator that an `rng=` argument stands for: a seed, a generator, or None for the shared one."""
    if rng is not None:
        return np.random.default_rng(rng)
    if rehearsing.on:
        raise CompileError(
            "forward builds a layer, or draws random numbers that a replay could not; build it in __init__"
        )
    if _shared is None or _unseeded_in not in (0, os.getpid()):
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
    return Symbol(Node(rehearsing.tape, example, draw, (method, shape, dtype, rng)), example)


def _checked(shape: Any, dtype: Any) -> tuple[tuple[int, ...], np.dtype]:
    sizes = shape if isinstance(shape, Sequence | np.ndarray) else (shape,)
    return tuple(validate.whole("each size in shape", n, 0) for n in sizes), float_dtype(dtype or FLOAT64)
