import numpy as np
import pytest

from tinygrad_edu import Value
from tinygrad_edu.testing import GradientError, gradcheck

RNG = np.random.default_rng(0)
W, X, LABELS = RNG.normal(size=(3, 3)), RNG.normal(size=(4, 3)), np.array([0, 2, 1, 1])


def softmax(z):
    return np.exp(z) / np.exp(z).sum(1, keepdims=True)


def loss(w, labels):
    assert type(w) is np.ndarray
    return float(-np.log(softmax(X @ w)[range(4), labels]).mean())


def gradient(w, labels):
    return X.T @ (softmax(X @ w) - np.eye(3)[labels]) / 4


def test_right_gradients_pass():
    assert gradcheck(loss, W, LABELS, grad=gradient).agreed == 9
    assert gradcheck(lambda a, b: a * b, 2, 3, grad=lambda a, b: (b, a)).agreed == 2
    assert gradcheck(lambda x: x.tanh(), RNG.normal(size=99), grad=lambda x: 1 - np.tanh(x) ** 2).agreed
    assert gradcheck(lambda x: x.exp(), Value(1), grad=lambda x: x.exp()).agreed == 1
    assert gradcheck(np.abs, [0.0, 1.0], grad=np.sign).kinks == ["argument 1[0]"]


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (np.negative, "wrong sign"),
        (lambda g: 4 * g, "4 times the true"),
        (np.transpose, "transposed"),
        (lambda g: g + 1e-3, r"wrong at argument 1\[0, 0\]"),
        (lambda g: g[0], r"has shape \(3,\)"),
        (lambda g: g * np.nan, "not finite"),
    ],
)
def test_wrong_ones_are_named(slip, words):
    with pytest.raises(GradientError, match=words):
        gradcheck(loss, W, LABELS, grad=lambda *args: slip(gradient(*args)))


def test_one_gradient_for_each_varied_argument():
    with pytest.raises(ValueError, match="one gradient for each of argument 1, argument 2"):
        gradcheck(lambda a, b: a * b, 2, 3, grad=lambda a, b: b)
