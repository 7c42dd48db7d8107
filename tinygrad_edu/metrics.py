"""How good a classifier is. Both functions take `(prediction, target)`, as the losses do.

A prediction is a label for each sample, or a row of scores (logits or probabilities) for each sample, or
one score for each sample, which counts as class 1 when it is above a threshold.
"""

from typing import Any

import numpy as np

from .engine import Op, Value, numbers_of, ops
from .engine.arrays import as_numbers, as_text
from .engine.graph import behind_rearranging
from .nn.data import check_rows

__all__ = ["accuracy", "confusion_matrix"]


def accuracy(prediction: Any, target: Any, *, threshold: float | None = None) -> float:
    """The fraction of samples that are classified correctly.

    A single score needs a `threshold`: 0.5 for a probability, 0 for a logit. It may be left out when the
    scores are a sigmoid's output, or the labels are −1 and +1. Where it is unclear, you are asked for it.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0], [5.0, 4.0], [1.0, 2.0]], [0, 1, 1, 1])
    0.75
    """
    predicted, actual = as_labels(prediction, target, threshold)
    return float(np.mean(predicted == actual))


def confusion_matrix(prediction: Any, target: Any, *, labels: Any = None, threshold: float | None = None) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one.

    The classes are those that occur, sorted, unless `labels` lists them.

    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    array([[1, 1],
           [0, 1]])
    """
    predicted, actual = as_labels(prediction, target, threshold)
    seen = np.union1d(actual, predicted)
    classes = seen.tolist() if labels is None else list(labels)
    if missing := [label for label in seen.tolist() if label not in classes]:
        raise ValueError(f"labels must list every class, but {missing[0]!r} is missing")
    places = np.array([classes.index(label) for label in seen.tolist()])
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (places[seen.searchsorted(actual)], places[seen.searchsorted(predicted)]), 1)
    return counts


def as_labels(prediction: Any, target: Any, threshold: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true class of each sample."""
    check_rows(prediction, target, ("the prediction", "the target"))
    scores, actual = _column_or_rows(prediction, "the prediction"), _column_or_rows(target, "the target")
    if len(scores) != len(actual) or not len(actual) or actual.shape[1:] not in ((), scores.shape[1:]):
        raise ValueError(
            f"each sample needs one prediction and one target, but their shapes are {scores.shape} and {actual.shape}"
        )
    if (scores.dtype.kind == "U") != (actual.dtype.kind == "U"):
        raise TypeError("text labels cannot be compared with numbers; turn one into the other first")
    if actual.dtype.kind == "U":
        return scores, actual
    if actual.ndim == 2:
        if (ties := np.flatnonzero(np.sum(actual == actual.max(axis=1, keepdims=True), axis=1) > 1)).size:
            raise ValueError(
                f"a row of targets must mark one class, but row {ties[0]} is {actual[ties[0]].tolist()}; "
                "for several yes-or-no outputs, score each column on its own"
            )
        actual = actual.argmax(axis=1)
    if (actual % 1).any():
        raise ValueError("the target must be class labels, but holds fractions; the prediction comes first")
    if scores.ndim == 2:
        if actual.min() < 0 or actual.max() >= scores.shape[1]:
            raise ValueError(f"{scores.shape[1]} scores a row need labels from 0 to {scores.shape[1] - 1}")
        return scores.argmax(axis=1), actual
    return _classified(scores, actual, _origin(prediction), threshold), actual


def _classified(scores: np.ndarray, actual: np.ndarray, origin: Op | None, threshold: float | None) -> np.ndarray:
    """One number for each sample is a label already, or else a score to be cut in two."""
    low = -1 if actual.min() < 0 else 0
    two_classes = np.isin(actual, (low, 1)).all()
    if threshold is None and not (scores % 1).any():  # whole numbers are labels, unless they cannot well be
        stray = scores.min() < low or (low == -1 and scores.max() > 1)
        if not (two_classes and (origin or stray)):
            return scores
    if not two_classes:
        raise ValueError("one score a sample needs labels of 0 and 1, or of -1 and +1")
    return np.where(scores > (_threshold(scores, low, origin) if threshold is None else threshold), 1, low)


def _threshold(scores: np.ndarray, low: int, origin: Op | None) -> float:
    if origin and origin.squashes:
        return 0.5
    like_probabilities = scores.min() >= 0 and scores.max() <= 1
    either_will_do = np.array_equal(scores > 0, scores > 0.5)
    # A rearranged sigmoid would have kept its inputs, so whatever else was rearranged may be a logit too.
    unbounded = origin and (origin.rearranges or origin in (ops.add, ops.linear, ops.matmul))
    if like_probabilities and (either_will_do or (low == 0 and not unbounded)):
        return 0.5
    if low == -1 and (origin or not like_probabilities):
        return 0
    raise ValueError(
        "these scores could be logits or probabilities; say where class 1 begins, with threshold=0 or threshold=0.5"
    )


def _origin(x: Any) -> Op | None:
    """The op that made the scores, whatever reshaping came after it. None if they are plain numbers."""
    while isinstance(x, list | tuple) and x:
        x = x[0]
    return behind_rearranging(x)[0][0].op if isinstance(x, Value) else None


def _column_or_rows(x: Any, what: str) -> np.ndarray:
    array = np.asarray(numbers_of(x))
    if (text := as_text(array)) is not None:
        array = text
    else:
        array = as_numbers(array, what) * 1  # booleans become 0 and 1
        if np.isnan(array).any():
            raise ValueError(f"{what} holds NaN in row {np.argwhere(np.isnan(np.atleast_1d(array)))[0][0]}")
    if array.ndim > 2:
        raise ValueError(f"{what} needs one row for each sample, but has shape {array.shape}; reshape it")
    return array if array.ndim == 2 and array.shape[1] != 1 else array.reshape(-1)
