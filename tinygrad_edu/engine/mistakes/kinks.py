"""Refusing a second derivative that a kink would hide.

abs, hypot and norm have slope 0 at 0, by convention. A function such as norm(x)² is smooth there, and its gradient
comes out right. But its second derivative would pass through that slope twice, and come out as 0.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..backward import backpropagate
from ..dispatch import is_value
from ..graph import ancestry, downstream
from ..op import Op
from ..symbols import Symbol
from .custom_ops import arbitrary

# It gives zeros. A pass that comes back through it at a marked place meets a NaN, and so ends in an error.
kink = Op(
    "kink",
    lambda x, marked: np.zeros_like(x),
    lambda g, out, x, marked: g * np.where(marked & (g != 0), np.nan, 0),
    None,
    builtin=True,
)
kink.advice = "abs, hypot and norm have a kink at 0, which hides this second derivative: for norm(x)², write sum(x²)."


def at_kink(gradient: Array, g: Array, length: Array, x: Array, lined_up: tuple[int, ...] | None = None) -> Array:
    """The gradient of x, unchanged, but marked where the length and its gradient g are 0, and g changes with it.

    `lined_up` is the shape in which the length broadcasts against x, if that is not its own.
    """
    if not (is_value(g) and is_value(length) and is_value(x) and g.requires_grad):
        return gradient  # it will not be differentiated in its turn
    smooth = (length == 0) & (g == 0)
    if type(smooth) is not Symbol and not smooth.any():
        return gradient
    between = downstream([length], ancestry(g, since=length.order))
    curvature = backpropagate(g, smooth * arbitrary(g, 1), within=between).get(length)
    if curvature is None:
        return gradient
    return gradient + kink(x, (smooth & (curvature != 0)).reshape(lined_up or length.shape))
