"""The losses as ops: each one's formula, and its slopes with respect to the prediction and the target."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Op, Value, validate
from ..engine.fast_numpy import positive_part, quiet, summed
from ..engine.ops import balanced, corrected, log_softmax, op, sigmoid, softmax
from ..engine.symbols import spelled
from ..engine.value import forward
from . import class_labels

Formula = Callable[..., Array]  # of the prediction, the target and any settings

LOSSES: set[Op] = set()


def _loss(name: str, each: Formula, *slopes: Formula | None, per_row: bool = False) -> Op:
    """An op from the loss of `each` element, or row, and its slopes. The reduction is dealt with here, once."""

    def count(prediction: Array) -> int:
        return prediction.size // prediction.shape[-1] if per_row else prediction.size

    @quiet
    def forward(prediction: Array, y: Array, reduction: str = "mean", **settings: Any) -> Array:
        losses = each(prediction, y, **settings)
        if reduction == "mean":
            return summed(losses) / count(prediction)
        if validate.choice("reduction", reduction, ("mean", "sum", "none")) == "sum":
            return summed(losses)
        return losses

    def chained(slope: Formula) -> Callable[..., Array]:
        def rule(g: Array, out: Array, prediction: Array, y: Array, reduction: str = "mean", **settings: Any) -> Array:
            if reduction == "mean" and count(prediction) > 1:
                g = g / count(prediction)
            elif reduction == "none" and per_row:
                g = g[..., None]
            return g * slope(prediction, y, **settings)

        return rule

    loss = op(name, forward, *(None if slope is None else chained(slope) for slope in slopes))
    loss.letter = "loss"
    LOSSES.add(loss)
    return loss


def applied(loss: Op, prediction: Value, y: Value, reduction: str, **settings: Any) -> Value:
    return forward(loss, (prediction, y), settings if reduction == "mean" else {"reduction": reduction, **settings})


def _clipped(error: Array, delta: float) -> Array:
    return np.minimum(np.maximum(error, -delta), delta)


def _apart(p: Array, y: Array) -> Array:
    """p, moved off 0 where its weight y is 0, so that 0 × log 0 and 0 / 0 count as 0."""
    return corrected(p, (p == 0) & (y == 0))


# −log σ(z) is softplus(−z). The slope is σ(z) − y, written so that it stays exact when σ(z) rounds to 1.
_LOGISTIC: tuple[Formula, Formula, Formula] = (
    lambda z, y: positive_part(z) - z * y + np.log1p(np.exp(-abs(z))),
    lambda z, y: spelled((1 - y) * sigmoid(z) - y * sigmoid(-z), lambda: sigmoid(z) - y),
    lambda z, y: -z,
)


def _softmax_losses(z: Array, y: Array) -> Array:
    if y.ndim < z.ndim:  # class numbers
        return class_labels.losses(z, y)
    return -summed(np.where(y, log_softmax(z), 0) * y, -1)  # masked: 0 × −inf is 0


def _softmax_error(z: Array, y: Array) -> Array:
    if y.ndim < z.ndim:
        return spelled(class_labels.error(z, y), lambda: softmax(z) - class_labels.one_hot(y, z))
    p = softmax(z)
    return balanced(p - y, p, -1)


mse = _loss("mse", lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y), lambda p, y: 2 * (y - p))
mae = _loss("mae", lambda p, y: abs(p - y), lambda p, y: np.sign(p - y), lambda p, y: np.sign(y - p))
huber = _loss(
    "huber",
    lambda p, y, delta=1.0: (near := _clipped(p - y, delta)) * (p - y - near / 2),
    lambda p, y, delta=1.0: _clipped(p - y, delta),
    lambda p, y, delta=1.0: _clipped(y - p, delta),
)
hinge = _loss("hinge", lambda p, y: positive_part(1 - y * p), lambda p, y: -y * (y * p < 1), None)
bce = _loss(
    "binary_cross_entropy",
    lambda p, y: -y * np.log(_apart(p, y)) - (1 - y) * np.log1p(-p + ((p == 1) & (y == 1))),
    lambda p, y: (1 - y) / _apart(1 - p, 1 - y) - y / _apart(p, y),
    lambda p, y: np.log1p(-p) - np.log(p),
)
bce_with_logits = _loss("binary_cross_entropy_with_logits", *_LOGISTIC)
sigmoid_bce = _loss("sigmoid_bce", *_LOGISTIC)
cross_entropy = _loss("cross_entropy", _softmax_losses, _softmax_error, lambda z, y: -log_softmax(z), per_row=True)

bce.advice = "A probability is exactly 0 or 1: use binary_cross_entropy_with_logits."
sigmoid_bce.remark = "sigmoid fused with cross-entropy"
