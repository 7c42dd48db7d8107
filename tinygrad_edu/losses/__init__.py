"""Loss functions. Each takes `(prediction, target, reduction="mean")`; the others are "sum" and "none"."""

from typing import Any

import numpy as np

from ..engine import NonFiniteError, Value, as_value, holds, uncopied, validate
from ..engine.ops import sigmoid, softmax
from . import ops
from .class_weights import weighted_cross_entropy
from .logits import Bypassed, logits_behind
from .targets import binary_pair, classes, demand, pair

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "hinge", "huber", "mae", "mse"]


def mse(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """Squared error: (ŷ − y)².

    >>> mse(Value([1, 2]), [1, 4])
    Value(2.0)
    """
    return ops.applied(ops.mse, *pair("mse", prediction, target), reduction)


def mae(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """Absolute error: |ŷ − y|.

    >>> mae(Value([1, 2]), [1, 4])
    Value(1.0)
    """
    return ops.applied(ops.mae, *pair("mae", prediction, target), reduction)


def huber(prediction: Any, target: Any, reduction: str = "mean", *, delta: float = 1.0) -> Value:
    """½e² for an error e of up to `delta`, and delta × (|e| − ½delta) beyond, so that outliers pull no harder.

    >>> huber(Value([0.5, 3]), [0, 0], "none")
    Value([0.125, 2.5  ])
    """
    if not validate.real("delta", delta):
        raise ValueError("delta must be above 0, or the loss would be 0 whatever the prediction")
    return ops.applied(ops.huber, *pair("huber", prediction, target), reduction, delta=float(delta))


def hinge(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """max(0, 1 − y·ŷ), for labels of −1 and +1.

    >>> hinge(Value([0.5, -3]), [1, -1])
    Value(0.25)
    """
    score, y = pair("hinge", prediction, target)
    demand(abs(uncopied(y)) == 1, uncopied(y), "hinge needs labels of -1 and +1", "for 0 and 1, pass 2 * y - 1")
    return ops.applied(ops.hinge, score, y, reduction)


def binary_cross_entropy(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """−y·log p − (1 − y)·log(1 − p), for a probability p.

    If p came from a sigmoid the two are fused, so that the loss stays exact where p rounds to 0 or 1.

    >>> binary_cross_entropy(Value(-40.0).sigmoid(), 1)
    Value(40.0)
    """
    p, y = binary_pair("binary_cross_entropy", prediction, target)
    logits = logits_behind(p, sigmoid)
    if logits is not None:
        loss = ops.applied(ops.sigmoid_bce, logits, y, reduction)
        if p.requires_grad and loss.requires_grad:
            loss.notes += (Bypassed(p),)
        return loss
    needed = "binary_cross_entropy needs probabilities from 0 to 1"
    demand(~((p < 0) | (p > 1)), uncopied(p), needed, "for logits, use binary_cross_entropy_with_logits")
    return ops.applied(ops.bce, p, y, reduction)


def binary_cross_entropy_with_logits(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """The binary cross-entropy of sigmoid(z), given the logit z.

    >>> binary_cross_entropy_with_logits(Value(-40.0), 1)
    Value(40.0)
    """
    logits, y = binary_pair("binary_cross_entropy_with_logits", prediction, target)
    if logits_behind(logits, sigmoid) is not None:
        raise ValueError(
            "binary_cross_entropy_with_logits applies sigmoid itself, but got a sigmoid's output; "
            "pass the logits, or use binary_cross_entropy"
        )
    return ops.applied(ops.bce_with_logits, logits, y, reduction)


def cross_entropy(
    prediction: Any, target: Any, reduction: str = "mean", *, weight: Any = None, ignore_index: int | None = None
) -> Value:
    """−Σ y·log softmax(z), for logits z with the classes along the last axis.

    The target is a class number for each row, or a row of probabilities for each row. `weight` has a factor for each
    class, and rows whose class is `ignore_index` are left out. For class numbers, the mean is then a weighted one.

    >>> print(f"{cross_entropy(Value([[0, 0], [9, 0]]), [1, 0]):.4f}")
    0.3466
    """
    logits = as_value(prediction, "the prediction")
    if not logits.ndim or logits.shape[-1] < 2:
        raise ValueError(
            f"cross_entropy needs a logit for each of two or more classes, but got shape {logits.shape}; "
            "for a single logit, use binary_cross_entropy_with_logits"
        )
    if logits_behind(logits, softmax) is not None:
        raise ValueError("cross_entropy applies softmax itself, but got a softmax's output; pass the logits")
    if weight is None and ignore_index is None:
        loss = ops.applied(ops.cross_entropy, logits, classes(target, logits), reduction)
    else:
        loss = weighted_cross_entropy(logits, target, reduction, weight, ignore_index)
    is_nan = not holds(uncopied(loss) == uncopied(loss))
    if is_nan and (logits == -np.inf).all(axis=-1).any():
        raise NonFiniteError("cross_entropy got a row of logits that is all -inf; leave one class unmasked")
    return loss
