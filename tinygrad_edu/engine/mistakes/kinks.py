"""abs, hypot and norm have slope 0 at 0, by convention. A function such as norm(x)² is smooth there, and its gradient
comes out right. But its second derivative would pass through that slope twice, and come out as 0.

The rule: where such a length is 0, and gets a gradient of 0 that comes from such a length, a second derivative is
refused if that gradient has a slope there, and any higher one always.
"""

import numpy as np

from ..arrays import Array
from ..backward import backpropagate
from ..dispatch import is_value
from ..graph import ancestry, downstream
from ..op import Op
from ..symbols import Symbol
from .custom_ops import arbitrary


def _kink_rule(g: Array, out: Array, x: Array, now: Array, later: Array) -> Array:
    return g * np.where(now & (g != 0), np.nan, 0) + kink(x, later, later)


# It gives zeros. A pass back through it meets a NaN at the places marked `now`, and a pass through that at `later`.
kink: Op = Op("kink", lambda x, now, later: np.zeros_like(x), _kink_rule, None, None, builtin=True)
kink.advice = "abs, hypot and norm have a kink at 0, which hides this higher derivative: for norm(x)², write sum(x²)."


def at_kink(gradient: Array, g: Array, length: Array, x: Array, lined_up: tuple[int, ...] | None = None) -> Array:
    """The gradient of x, unchanged, but marked. `lined_up` is the shape in which the length broadcasts against x."""
    if not (is_value(g) and is_value(length) and is_value(x) and g.requires_grad):
        return gradient  # it will not be differentiated in its turn
    smooth = (length == 0) & (g == 0)
    if type(smooth) is not Symbol and not smooth.any():
        return gradient
    nodes = ancestry(g)
    lengths = [node for node in nodes if node.op is length.op and node.requires_grad]  # abs(x) * abs(x) has two
    slopes = backpropagate(g, smooth * arbitrary(g, 1), within=downstream(lengths, nodes))
    if not (hiding := [((node == 0) & (slopes[node] != 0)).any() for node in lengths if node in slopes]):
        return gradient
    smooth = smooth.reshape(lined_up or length.shape)
    return gradient + kink(x, smooth & (sum(hiding) > 0), smooth)
