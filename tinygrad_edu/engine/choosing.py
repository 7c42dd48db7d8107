"""Choosing between Values, element by element. The derivatives are in ops.py."""

from __future__ import annotations

from typing import Any

from . import ops


def where(condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, otherwise b. Both are computed, so a NaN in either can reach the gradient.

    >>> x = Value([-1, 2])
    >>> where(x > 0, x, 0)
    Value([0., 2.])
    """
    return ops.where(condition, a, b)


def maximum(a: Any, b: Any) -> Any:
    """The larger of each pair. A tie shares the gradient evenly.

    >>> maximum(Value([1, 5]), 3)
    Value([3., 5.])
    """
    return ops.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of each pair. A tie shares the gradient evenly.

    >>> minimum(Value([1, 5]), 3)
    Value([1., 3.])
    """
    return ops.minimum(a, b)
