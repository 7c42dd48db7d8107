"""Choosing between Values, element by element. The derivatives are in ../ops.py."""

from __future__ import annotations

from typing import cast

from .. import ops
from ..value import Value
from .arrays import Data


def where(condition: Data, a: Data, b: Data) -> Value:
    """a where the condition holds, otherwise b. Both are computed, so a NaN in either can reach the gradient.

    >>> x = Value([-1, 2])
    >>> where(x > 0, x, 0)
    Value([0., 2.])
    """
    return cast(Value, ops.where(condition, a, b))


def maximum(a: Data, b: Data) -> Value:
    """The larger of each pair. A tie shares the gradient evenly.

    >>> maximum(Value([1, 5]), 3)
    Value([3., 5.])
    """
    return cast(Value, ops.maximum(a, b))


def minimum(a: Data, b: Data) -> Value:
    """The smaller of each pair. A tie shares the gradient evenly.

    >>> minimum(Value([1, 5]), 3)
    Value([1., 3.])
    """
    return cast(Value, ops.minimum(a, b))
