"""Numbers and arrays in a few characters."""

import math
import re
from typing import Any

import numpy as np

from ..engine import Array, quiet


def number(x: Any, digits: int = 3) -> str:
    """So many significant figures, with a real minus sign.

    >>> number(-0.17749), number(5e-6), number(1234.5)
    ('−0.177', '5e−6', '1230')
    """
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{rounded(x, digits):.{min(max(digits, 5), 17)}g}").replace("-", "−")


def rounded(x: Any, digits: int = 3) -> float:
    return float(f"{float(x):.{digits}g}") + 0.0


def same(a: Any, b: Any) -> bool:
    """Equal, but for what floating point itself rounds."""
    return bool(math.isclose(a, b, rel_tol=1e-13) or (a != a and b != b))


def is_exact(x: Array, digits: int = 3) -> bool:
    """Whether so many digits give every entry in full."""
    return all(same(entry, rounded(entry, digits)) for entry in np.ravel(x))


def constant(x: Any) -> str:
    """A number in a formula: in full if that is short."""
    return number(x, 6 if is_exact(x, 6) else 3)


def stated(x: Array, width: int = 44) -> str:
    """`= 2` or `≈ 0.333`, whichever is true. If its numbers do not fit in about this width, an array `is` a summary."""
    if x.size <= 16:
        text = brief(x) if x.size == 1 else listed(as_grid(x))
        if len(text) <= width:
            return f"{'=' if is_exact(x) else '≈'} {text}"
    return f"is {shaped(x)} {spread(x)}"


def brief(x: Array) -> str:
    """A number, a short list, or else the shape."""
    if x.size == 1:
        return number(x.item())
    if x.ndim == 1 and x.size <= 4:
        return listed(x)
    return shaped(x)


def shaped(x: Array) -> str:
    return f"⟨{'×'.join(map(str, x.shape))}⟩" if x.ndim else "a number"


def as_grid(x: Array) -> Array:
    """An image or a kernel without its axes of size 1, if that leaves two or fewer."""
    return x.squeeze() if x.ndim > 2 and x.squeeze().ndim <= 2 else x


def listed(x: Array) -> str:
    return f"[{', '.join(map(listed, x))}]" if x.ndim else number(x)


def spread(x: Array) -> str:
    """The range of an array that is too large to show."""
    finite = x if np.isfinite(x).all() else x[np.isfinite(x)]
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
