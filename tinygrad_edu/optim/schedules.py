"""Learning-rate schedules."""

import math
from collections.abc import Callable

from ..engine import validate


def step_schedule(lr: float, every: int, factor: float = 0.1) -> Callable[[int], float]:
    """A function from the epoch, counted from 0, to a rate that shrinks by `factor` every so many epochs.

    >>> [step_schedule(1.0, every=2, factor=0.5)(epoch) for epoch in range(5)]
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """
    lr, every, factor = validate.real("lr", lr), validate.whole("every", every), validate.real("factor", factor)
    return lambda epoch: lr * factor ** (epoch // every)


def cosine_schedule(lr: float, epochs: int, final: float = 0.0) -> Callable[[int], float]:
    """A function from the epoch to a rate that glides from `lr` to `final` along half a cosine.

    >>> [cosine_schedule(1.0, epochs=2)(epoch) for epoch in range(4)]
    [1.0, 0.5, 0.0, 0.0]
    """
    lr, epochs, final = validate.real("lr", lr), validate.whole("epochs", epochs), validate.real("final", final)
    return lambda epoch: final + (lr - final) * (1 + math.cos(math.pi * min(epoch / epochs, 1))) / 2
