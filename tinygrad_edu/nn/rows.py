"""Predicting for a large batch a few rows at a time, so that what is made on the way stays small."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..engine import Value, concatenate
from ..engine.grad_mode import is_tracking

_MOST = 2**22  # numbers


def in_chunks(f: Callable[[Any], Value], batch: Any, size_of_a_row: int) -> Value:
    """`f(batch)`, for an f that treats each row alone. A graph would keep every chunk, so then there is no point."""
    rows = max(_MOST // max(size_of_a_row, 1), 16)
    if len(batch) <= rows or is_tracking():
        return f(batch)
    return concatenate([f(batch[start : start + rows]) for start in range(0, len(batch), rows)])
