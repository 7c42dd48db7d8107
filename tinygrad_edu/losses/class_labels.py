"""Cross-entropy against class numbers: each row's own class is picked out, with no one-hot matrix and one softmax."""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine.arrays import Array
from ..engine.fast_numpy import highest, quiet, row_starts, summed
from ..engine.symbols import shown_as

# The last logits, their classes, and the work on them. When the logits die, their dead reference takes that place.
# Python would swallow a Ctrl-C that came during a callback written in Python, so the callback is `append` itself.
_latest: deque[Any] = deque([None], maxlen=1)


def losses(z: Array, y: Array) -> Array:
    """−log softmax(z)[y]. The other classes are summed apart, so that a tiny loss is not rounded away."""
    own, _, rest, _ = _shifted(z, y)
    return np.log1p(rest + np.expm1(own)) - own


@quiet
def error(z: Array, y: Array) -> Array:
    """softmax(z) − one_hot(y). At its own class that is minus the others' share, which is exact in saturation."""
    own, others, rest, where = _shifted(z, y)
    total = rest + np.exp(own)
    return _put(others / total[..., None], where, -rest / total)


def one_hot(y: Array, z: Array) -> Array:
    return shown_as("one_hot", (y,), y[..., None] == np.arange(z.shape[-1], dtype=y.dtype))


def _shifted(z: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """With the largest logit made 0: each row's own logit, the powers of the others, their sum, and its place."""
    if type(z) is not ndarray or type(y) not in (ndarray, z.dtype.type):  # Values and symbols cannot be written into
        where, shifted = one_hot(y, z), z - z.max(axis=-1, keepdims=True)
        others = np.where(where, 0, np.exp(shifted))
        return summed(np.where(where, shifted, 0), -1), others, summed(others, -1), where
    if type(latest := _latest[0]) is tuple and latest[0]() is z and latest[1] is y:
        return latest[2]
    shifted = np.subtract(z, highest(z, -1), order="C")
    where = row_starts(z) + y.astype(np.intp)
    own = shifted.take(where)
    others = _put(np.exp(shifted, out=shifted), where, 0)
    work = own, others, summed(others, -1), where
    _latest.append((weakref.ref(z, _latest.append), y, work))
    return work


def _put(x: Array, where: Array, numbers: Array) -> Array:
    """x, which is the caller's to change, with these numbers at each row's own class."""
    if where.dtype == bool:
        return np.where(where, numbers[..., None], x)
    x.put(where, numbers)
    return x
