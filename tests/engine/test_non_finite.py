"""NaN and infinity: never hidden, and traced to the op at fault."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import NonFiniteError, Value
from tinygrad_edu.nn.activations import ACTIVATIONS


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (lambda x: x**0.5, -4, r"^pow\(x=-4, 0.5\) gave nan in the forward"),
        (lambda x: x.log() ** 2, -1, r"^log\(x=-1\) gave nan"),
        (lambda x: (x * x).sum().sqrt(), [0, 0], r"gradient through sqrt\(0\)"),
        (lambda x: tg.where(x > 0, x.sqrt(), x).sum(), [-2, 9], r"^sqrt\(x=-2\) at element \[0\]"),
        (lambda x: x.exp() / x.exp(), 800, r"^exp\(x=800\) gave inf"),
        (lambda x: 1 / (1 + x.exp()), 800, r"^exp\(x=800\) gave inf"),
        (lambda x: 1 / x, 0, r"^div\(1, x=0\)"),
        (lambda x: (2 * x).sum(), [1, np.nan], "was given nan by x"),
        (lambda x: (x + np.array([0, -np.inf])).softmax().sum() + (-x).sum().log(), [1, 2], r"^log\(-3\)"),
    ],
)
def test_the_first_op_at_fault_is_named_and_nothing_is_written(f, x, message):
    x, bystander = Value(x, "x"), Value(1)
    y = f(x) + bystander
    with pytest.raises(NonFiniteError, match=message):
        y.backward()
    assert not np.any(x.grad) and bystander.grad == y.grad == 0
    with pytest.raises(NonFiniteError):
        tg.grad(f)(x.data)


@pytest.mark.parametrize(
    "f",
    [
        *ACTIVATIONS.values(),
        Value.max,
        Value.min,
        Value.logsumexp,
        Value.std,
        lambda x: x.clip(0, 1),
        lambda x: x @ [0, 0],
    ],
)
def test_nothing_hides_a_nan(f):
    assert np.isnan(f(Value([np.nan, 1])).data).any()


def test_a_zero_weight_does_not_hide_a_nan():
    for rows, inner, columns in np.ndindex(2, 2, 2):
        x, w = Value(np.full((rows + 1, inner + 1), np.nan)), Value(np.zeros((inner + 1, columns + 1)))
        assert np.isnan((x @ w).data).all() and np.isnan((w.T @ x.T).data).all()


def test_a_mask_of_minus_infinity_is_healthy():
    z = Value([1, -np.inf, 1])
    assert_array_equal(z.softmax().data, [0.5, 0, 0.5])
    (z.softmax()[0] + z.logsumexp() + tg.losses.cross_entropy(z, 0)).backward()
    assert_array_equal(z.grad, [0.25, 0, 0.75])


def test_huge_but_finite_gradients_are_healthy():
    x = Value([1e-200, 1e-200])
    (x * 1e200).sum().backward()
    assert_array_equal(x.grad, [1e200, 1e200])
