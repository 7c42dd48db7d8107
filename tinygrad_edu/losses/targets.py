"""Checks on what a loss is given."""

from typing import Any

import numpy as np

from ..engine import Value, as_value, constant, has_values, holds, uncopied
from ..engine.arrays import Array, are_counts_below, as_numbers, position


def pair(name: str, prediction: Any, target: Any) -> tuple[Value, Value]:
    """Prediction and target with one shape. Broadcasting (n, 1) against (n,) would compare all n² pairs."""
    p = as_value(prediction, "the prediction")
    predicted = uncopied(p)
    y = as_value(target, "the target", predicted.dtype)
    if predicted.shape == uncopied(y).shape:
        return p, y
    if p.shape != (*y.shape, 1) and y.shape != (*p.shape, 1):
        hint = "; for class numbers, use cross_entropy" if y.shape == p.shape[:-1] else ""
        raise ValueError(
            f"{name} needs a target for each prediction, but the prediction has shape {p.shape} "
            f"and the target has shape {y.shape}{hint}"
        )
    return p, y.reshape(p.shape)


def binary_pair(name: str, prediction: Any, target: Any) -> tuple[Value, Value]:
    p, y = pair(name, prediction, target)
    t = uncopied(y)
    demand((t >= 0) & (t <= 1), t, f"{name} needs targets from 0 to 1", "for -1 and +1, pass (y + 1) / 2")
    return p, y


def classes(target: Any, logits: Value) -> Value:
    """The target of `cross_entropy` as rows of probabilities, or as one class number for each row."""
    if has_values(target):
        target = as_value(target, "the target")
    y = uncopied(target) if isinstance(target, Value) else as_numbers(target, "the target")
    shape, dtype = uncopied(logits).shape, uncopied(logits).dtype
    if y.shape == shape:
        needed, fix = "cross_entropy needs rows of probabilities", "or pass one class number for each row"
        demand(y >= 0, y, f"{needed}, none negative", fix)
        sums = np.add.reduce(y, axis=-1)
        demand(abs(sums - 1) < 1e-3, sums, f"{needed} that sum to 1", fix)
        return as_value(target, "the target", dtype)
    if y.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise ValueError(
            f"cross_entropy got logits of shape {shape} and a target of shape {y.shape}; it needs "
            f"class numbers of shape {shape[:-1]}, or probabilities of shape {shape}"
        )
    y = y.reshape(shape[:-1])
    if not holds(ok := are_counts_below(y, shape[-1])):
        needed = f"cross_entropy got {shape[-1]} logits, so it needs class numbers from 0 to {shape[-1] - 1}"
        demand(ok, y, needed, "number the classes from 0, one output each")
    return constant(y.astype(dtype if shape[-1] <= 2**24 else float)[()])


def demand(ok: Array, numbers: Array, needed: str, fix: str) -> None:
    if not holds(ok):
        place = tuple(np.argwhere(~ok)[0])
        raise ValueError(f"{needed}, but got {numbers[place]:g}{position(place[:1], None)}; {fix}")
