"""Arrays in a few characters."""

from __future__ import annotations

import numpy as np

from ..engine.support.arrays import Array, quiet
from .formulas import number


def brief(x: Array) -> str:
    """A number, a short list, or else the shape."""
    if x.size == 1:
        return number(x.item())
    if x.ndim == 1 and x.size <= 4:
        return _listed(x)
    return f"⟨{'×'.join(map(str, x.shape))}⟩"


def in_full(x: Array, width: int = 44) -> str:
    """All the numbers if they fit in about this width, or else a summary."""
    if x.size == 1:
        return brief(x)
    if x.size <= 16 and len(text := _listed(x)) <= width:
        return text
    return f"{brief(x)} {spread(x)}"


def _listed(x: Array) -> str:
    return f"[{', '.join(map(_listed, x))}]" if x.ndim else number(x)


def spread(x: Array) -> str:
    """The range of an array that is too large to show."""
    finite = x[np.isfinite(x)]
    if not finite.size:
        return f"{x.size} not finite" if x.size else "empty"
    low, high = finite.min(), finite.max()
    if finite.size < x.size:
        return f"{number(low)} to {number(high)}, {x.size - finite.size} not finite"
    return f"all {number(low)}" if low == high else f"{number(low)} to {number(high)}"


@quiet
def magnitude(x: Array) -> float:
    """The typical size of the entries: their root mean square."""
    return float(np.sqrt(np.mean(np.square(x, dtype=float)))) if x.size else 0.0
