import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Op, Value, grad


def test_any_order_through_a_users_op():
    f = Op("sin", np.sin, lambda g, out, x: g * np.cos(x))
    for expected in (np.cos(1), -np.sin(1), -np.cos(1), np.sin(1), np.cos(1)):
        f = grad(f)
        assert f(1.0) == pytest.approx(expected, rel=1e-14)


def test_nested_calls_keep_their_variables_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: grad(lambda y: x * y * y)(2.0))(5.0) == 4


def test_plain_in_plain_out_and_no_grad_is_touched():
    w = Value(3.0)
    with tg.no_grad():
        value, (da, db) = tg.value_and_grad(lambda a, b: (w * a * b).sum(), (0, 1))(2, [1, 1])
    assert (type(value), type(da), type(db)) == (np.float64, np.float64, np.ndarray)
    assert (value, da, db.tolist(), w.grad) == (12, 6, [6, 6], 0)


def test_given_a_value_the_gradient_is_part_of_the_graph():
    x = Value(2.0)
    slope = grad(lambda x: x**3)(x)
    assert x.grad == 0
    slope.backward()
    assert (slope.data, x.grad) == (12, 12)


def test_constant_functions_give_zeros():
    assert_array_equal(grad(lambda x: 3.0)([1, 2]), [0, 0])
    assert grad(grad(lambda x: 2 * x))(1.0) == 0
    assert_array_equal(tg.hessian(lambda x: x.sum())([1, 2]), np.zeros((2, 2)))


def test_it_works_under_no_grad():
    with tg.no_grad():
        assert grad(lambda x: x * x)(3.0) == 6


def test_a_closed_over_leaf_with_no_slope_is_no_obstacle():
    w = Value(0.0)
    assert grad(lambda x: x + w.sqrt())(1.0) == 1


def test_second_derivatives_use_the_numbers_of_the_forward_pass():
    def f(x):
        h = x * 1
        y = (h**3).sum()
        h.data[:] = 0
        return y

    assert_array_equal(tg.hessian(f)([2.0]), [[12]])


def test_jacobian_and_hessian_agree_with_pytorch(torch):
    x = np.random.default_rng(0).normal(size=(2, 3))

    def f(x):
        return (x @ x.T).tanh().softmax(-1) @ x

    theirs = torch.autograd.functional
    assert_allclose(tg.jacobian(f)(x), theirs.jacobian(f, torch.tensor(x)), rtol=1e-9, atol=1e-14)
    assert_allclose(tg.hessian(lambda x: f(x).sum())(x), theirs.hessian(lambda x: f(x).sum(), torch.tensor(x)), 1e-9)


def test_blocks_and_empty_outputs():
    assert tg.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))
    assert tg.jacobian(lambda x: x[:0])([1, 2]).shape == (0, 2)
    assert_array_equal(tg.jacobian(lambda x: [x[0] * x[1], x[1]])([2, 3]), [[3, 2], [0, 1]])


def test_mistakes():
    with pytest.raises(ValueError, match=r"tg\.jacobian"):
        grad(lambda x: x)([1, 2])
    with pytest.raises(TypeError, match="argnums is 1"):
        grad(lambda x: x, 1)(1.0)
