"""Loss functions. Each takes `(prediction, target, reduction="mean")`; the others are "sum" and "none"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .engine import NonFiniteError, Op, Value, checks, ops
from .engine.arrays import Array, as_numbers, holds, position, quiet
from .engine.functional import as_it_was
from .engine.kernels import summed
from .engine.operands import as_value, constant, has_values
from .engine.ops import corrected, log_softmax, sigmoid, softmax

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "hinge", "mae", "mse"]

Formula = Callable[[Array, Array], Array]


def mse(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """Squared error: (ŷ − y)².

    >>> mse(Value([1, 2]), [1, 4])
    Value(2.0)
    """
    return _mse(*_pair("mse", prediction, target), reduction)


def mae(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """Absolute error: |ŷ − y|.

    >>> mae(Value([1, 2]), [1, 4])
    Value(1.0)
    """
    return _mae(*_pair("mae", prediction, target), reduction)


def hinge(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """max(0, 1 − y·ŷ), for labels of −1 and +1.

    >>> hinge(Value([0.5, -3]), [1, -1])
    Value(0.25)
    """
    score, y = _pair("hinge", prediction, target)
    _demand(abs(y._data) == 1, y._data, "hinge needs labels of -1 and +1", "for 0 and 1, pass 2 * y - 1")
    return _hinge(score, y, reduction)


def binary_cross_entropy(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """−y·log p − (1 − y)·log(1 − p), for a probability p.

    If p came from a sigmoid the two are fused, so that the loss stays exact where p rounds to 0 or 1.

    >>> binary_cross_entropy(Value(-40.0).sigmoid(), 1)
    Value(40.0)
    """
    p, y = _binary_pair("binary_cross_entropy", prediction, target)
    logits = _logits_behind(p, sigmoid)
    if logits is not None:
        return _fused(logits, y, reduction)
    needed = "binary_cross_entropy needs probabilities from 0 to 1"
    _demand(~((p < 0) | (p > 1)), p._data, needed, "for logits, use binary_cross_entropy_with_logits")
    return _bce(p, y, reduction)


def binary_cross_entropy_with_logits(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """The binary cross-entropy of sigmoid(z), given the logit z.

    >>> binary_cross_entropy_with_logits(Value(-40.0), 1)
    Value(40.0)
    """
    logits, y = _binary_pair("binary_cross_entropy_with_logits", prediction, target)
    if _logits_behind(logits, sigmoid) is not None:
        raise ValueError(
            "binary_cross_entropy_with_logits applies sigmoid itself, but got a sigmoid's output; "
            "pass the logits, or use binary_cross_entropy"
        )
    return _bce_with_logits(logits, y, reduction)


def cross_entropy(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """−Σ y·log softmax(z), for logits z with the classes along the last axis.

    The target is a class number for each row, or a row of probabilities for each row.

    >>> print(f"{cross_entropy(Value([[0, 0], [9, 0]]), [1, 0]):.4f}")
    0.3466
    """
    logits = as_value(prediction, "the prediction")
    if not logits.ndim or logits.shape[-1] < 2:
        raise ValueError(
            f"cross_entropy needs a logit for each of two or more classes, but got shape {logits.shape}; "
            "for a single logit, use binary_cross_entropy_with_logits"
        )
    if _logits_behind(logits, softmax) is not None:
        raise ValueError("cross_entropy applies softmax itself, but got a softmax's output; pass the logits")
    loss = _cross_entropy(logits, _probabilities(target, logits), reduction)
    is_nan = not holds(loss._data == loss._data)
    if is_nan and (logits == -np.inf).all(axis=-1).any():
        raise NonFiniteError("cross_entropy got a row of logits that is all -inf; leave one class unmasked")
    return loss


# The ops behind them: the loss of each sample, and its slope with respect to prediction and target. ----


def _loss(name: str, each: Formula, *slopes: Formula | None, per_row: bool = False) -> Callable[..., Value]:
    """An op from the loss of `each` element, or row, and its slopes. The reduction is dealt with here, once."""

    def count(prediction: Array) -> int:
        return prediction.size // prediction.shape[-1] if per_row else prediction.size

    @quiet
    def forward(prediction: Array, y: Array, reduction: str = "mean") -> Array:
        losses = each(prediction, y)
        if reduction == "mean":
            return summed(losses) / count(prediction)
        if checks.choice("reduction", reduction, ("mean", "sum", "none")) == "sum":
            return summed(losses)
        return losses

    def chained(slope: Formula) -> Callable[..., Array]:
        def rule(g: Array, out: Array, prediction: Array, y: Array, reduction: str = "mean") -> Array:
            if reduction == "mean" and count(prediction) > 1:
                g = g / count(prediction)
            elif reduction == "none" and per_row:
                g = g[..., None]
            return g * slope(prediction, y)

        return rule

    op = ops.op(name, forward, *(None if slope is None else chained(slope) for slope in slopes))
    return lambda p, y, reduction: op.apply((p, y), None if reduction == "mean" else {"reduction": reduction})


def _apart(p: Array, y: Array) -> Array:
    """p, moved off 0 where its weight y is 0, so that 0 × log 0 and 0 / 0 count as 0."""
    return corrected(p, (p == 0) & (y == 0))


# −log σ(z) is softplus(−z). The slope is σ(z) − y, written so that it stays exact when σ(z) rounds to 1.
_LOGISTIC: tuple[Formula, Formula, Formula] = (
    lambda z, y: np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z))),
    lambda z, y: (1 - y) * sigmoid(z) - y * sigmoid(-z),
    lambda z, y: -z,
)


def _softmax_error(z: Array, y: Array) -> Array:
    p = softmax(z)
    return ops.balanced(p - y, p, -1)


_mse = _loss("mse", lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y), lambda p, y: 2 * (y - p))
_mae = _loss("mae", lambda p, y: abs(p - y), lambda p, y: np.sign(p - y), lambda p, y: np.sign(y - p))
_hinge = _loss("hinge", lambda p, y: np.maximum(1 - y * p, 0), lambda p, y: -y * (y * p < 1), None)
_bce = _loss(
    "binary_cross_entropy",
    lambda p, y: -y * np.log(_apart(p, y)) - (1 - y) * np.log1p(-p + ((p == 1) & (y == 1))),
    lambda p, y: (1 - y) / _apart(1 - p, 1 - y) - y / _apart(p, y),
    lambda p, y: np.log1p(-p) - np.log(p),
)
_bce_with_logits = _loss("binary_cross_entropy_with_logits", *_LOGISTIC)
_fused = _loss("sigmoid_bce", *_LOGISTIC)
_cross_entropy = _loss(
    "cross_entropy",
    lambda z, y: -summed(np.where(y, log_softmax(z), 0) * y, -1),  # masked: 0 × −inf is 0
    _softmax_error,
    lambda z, y: -log_softmax(z),
    per_row=True,
)

# Checks on what they are given. ----------------------------------------------------------------------


def _pair(name: str, prediction: Any, target: Any) -> tuple[Value, Value]:
    """Prediction and target with one shape. Broadcasting (n, 1) against (n,) would compare all n² pairs."""
    p = as_value(prediction, "the prediction")
    y = as_value(target, "the target", p._data.dtype)
    if p._data.shape == y._data.shape:
        return p, y
    if p.shape != (*y.shape, 1) and y.shape != (*p.shape, 1):
        hint = "; for class numbers, use cross_entropy" if y.shape == p.shape[:-1] else ""
        raise ValueError(
            f"{name} needs a target for each prediction, but the prediction has shape {p.shape} "
            f"and the target has shape {y.shape}{hint}"
        )
    return p, y.reshape(p.shape)


def _binary_pair(name: str, prediction: Any, target: Any) -> tuple[Value, Value]:
    p, y = _pair(name, prediction, target)
    t = y._data
    _demand((t >= 0) & (t <= 1), t, f"{name} needs targets from 0 to 1", "for -1 and +1, pass (y + 1) / 2")
    return p, y


def _probabilities(target: Any, logits: Value) -> Value:
    """The target of `cross_entropy` as rows of probabilities: class 2 of 3 is [0, 0, 1]."""
    if has_values(target):
        target = as_value(target, "the target")
    y = target._data if isinstance(target, Value) else as_numbers(target, "the target")
    shape, dtype = logits._data.shape, logits._data.dtype
    if y.shape == shape:
        needed, fix = "cross_entropy needs rows of probabilities", "or pass one class number for each row"
        _demand(y >= 0, y, f"{needed}, none negative", fix)
        sums = np.add.reduce(y, axis=-1)
        _demand(abs(sums - 1) < 1e-3, sums, f"{needed} that sum to 1", fix)
        return as_value(target, "the target", dtype)
    if y.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise ValueError(
            f"cross_entropy got logits of shape {shape} and a target of shape {y.shape}; it needs "
            f"class numbers of shape {shape[:-1]}, or probabilities of shape {shape}"
        )
    hot = y.reshape(*shape[:-1], 1) == np.arange(shape[-1])
    if not holds(np.count_nonzero(hot) == y.size):
        needed = f"cross_entropy got {shape[-1]} logits, so it needs class numbers from 0 to {shape[-1] - 1}"
        _demand(hot.any(axis=-1), y.reshape(shape[:-1]), needed, "number the classes from 0, one output each")
    return constant(hot.astype(dtype))


def _demand(ok: Array, numbers: Array, needed: str, fix: str) -> None:
    if not holds(ok):
        place = tuple(np.argwhere(~ok)[0])
        raise ValueError(f"{needed}, but got {numbers[place]:g}{position(place[:1], None)}; {fix}")


def _logits_behind(p: Value, squash: Op, depth: int = 0) -> Value | None:
    """If p is `squash(z)`, perhaps reshaped, indexed or stacked since, then z treated in the same way."""
    if p.op is None or not ops.squashed((p,)) or depth > 50 or as_it_was(p, p._saved[0]) is not p:
        return None
    if p.op is squash:
        logits = as_it_was(p.inputs[0], p._saved[1])
    elif p.op in (sigmoid, softmax):
        return None
    else:
        parts = []
        for x, numbers in zip(p.inputs, p._saved[1:]):
            parts.append(_logits_behind(as_it_was(x, numbers), squash, depth + 1))
            if parts[-1] is None:
                return None
        logits = p.op(*parts, **p._settings or {})
    if p._calls and logits.op is not None:  # in a picture, the logits now end the layer
        logits._calls = p._calls
    return logits if p._tracked else logits.detach()
