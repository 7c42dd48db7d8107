import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, metrics

COLUMN = Value([[-2.5], [0.1], [3], [1]])


@pytest.mark.parametrize(
    ("prediction", "target", "keywords"),
    [
        ([0, 1, 1, 1], [0, 1, 1, 0], {}),
        (["a", "b", "b", "b"], np.array(["a", "b", "b", "a"], object), {}),
        ([[0.2], [0.9], [0.6], [0.7]], [False, True, True, False], {}),
        ([-2.5, 0.1, 3, 1], [-1, 1, 1, -1], {}),
        ([-2.5, 0.1, 3, 1], [0, 1, 1, 0], {"threshold": 0}),
        (Value([-2.5, 0.1, 3, 1]).sigmoid(), [0, 1, 1, 0], {}),
        (COLUMN.sigmoid()[:, 0], [-1, 1, 1, -1], {}),
        (COLUMN.detach().sigmoid().ravel(), [-1, 1, 1, -1], {}),
        (list(COLUMN.sigmoid()), [-1, 1, 1, -1], {}),
        (COLUMN.step(), [-1, 1, 1, -1], {}),
        (COLUMN.step(), [0, 1, 1, 0], {}),
        (Value([0, 4, 6, 4]) - 3, [-1, 1, 1, -1], {}),
        (Value([-1, 0, 0, 0]) + 1, [0, 1, 1, 0], {}),
        ([-3, 1, 2, 1], [-1, 1, 1, -1], {}),
        (Value([[1, 0], [0, 1], [0, 1], [0, 1]]), [[1, 0], [0, 1], [0, 1], [1, 0]], {}),
    ],
)
def test_metrics(prediction, target, keywords):
    assert metrics.accuracy(prediction, target, **keywords) == 0.75
    assert_array_equal(metrics.confusion_matrix(prediction, target, **keywords), [[1, 1], [0, 2]])


@pytest.mark.parametrize(
    ("prediction", "target", "message"),
    [
        ([-2.5, 0.1], [0, 1], "threshold=0"),
        (tg.nn.Layer(1, 1, init=lambda shape, rng: [[0.1]])([1, 2]), [0, 1], "threshold=0"),
        ((Value([[1], [2]]) @ [[0.1]])[:, 0], [0, 1], "threshold=0"),
        ((Value([[1], [2]], requires_grad=False) @ [[0.1]])[:, 0], [0, 1], "threshold=0"),
        ([-3, 1], [0, 1], "threshold=0"),
        ([0.1, 0.9], [-1, 1], "threshold=0"),
        ([[0.9, 0.8], [0.9, 0.8]], [[1, 0], [0, 0]], r"row 1 is \[0, 0\]"),
        ([0, 1], [0, 1, 1], "shapes"),
        ([], [], "shapes"),
        ([0, 1], ["a", "b"], "text"),
        ([0, 1], [0.2, 0.9], "prediction comes first"),
        ([[0, 1]], [2], "from 0 to 1"),
        ([[0, np.nan]], [1], "NaN"),
    ],
)
def test_ambiguous_metrics_are_errors(prediction, target, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.accuracy(prediction, target)


def test_a_predicted_class_need_not_occur_among_the_targets():
    assert_array_equal(metrics.confusion_matrix([0, 2], [0, 1]), [[1, 0, 0], [0, 0, 1], [0, 0, 0]])
