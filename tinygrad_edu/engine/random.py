"""The library's source of randomness. NumPy's global state is never read or changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Array
from .symbols import recordable, rehearsing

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
    if _shared is None:
        seed(None)
    return _shared


@recordable
def uniform(like: Array, rng: Any) -> Array:
    """Fresh numbers between 0 and 1, with the shape and dtype of `like`."""
    if rehearsing.get():
        return np.full(like.shape, 0.5, like.dtype)
    return generator(rng).random(like.shape, like.dtype)
