from collections import UserDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.catalogue import CASES
from tinygrad_edu import Op, Value, grad
from tinygrad_edu.testing import strategies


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


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data())
def test_both_modes_agree_with_finite_differences_and_each_other(name, data):
    inputs, keywords = data.draw(CASES[name].draw())
    varied = [i for i, x in enumerate(inputs) if np.asarray(x).dtype.kind == "f"]
    primals, rng = [inputs[i] for i in varied], np.random.default_rng(0)

    def f(*xs):
        return CASES[name].f(*(dict(enumerate(inputs)) | dict(zip(varied, xs))).values(), **keywords)

    tangents = [rng.normal(size=np.shape(x)) for x in primals]
    out, change = tg.jvp(f, primals, tangents)
    high, low = (f(*(Value(x + h * t) for x, t in zip(primals, tangents))).data for h in (1e-6, -1e-6))
    assert_allclose(change, (high - low) / 2e-6, 1e-5, 1e-6, strict=True)
    upstream = rng.normal(size=out.shape)
    gradients = tg.vjp(f, *primals)[1](upstream)
    assert np.sum(upstream * change) == pytest.approx(
        sum(np.sum(g * t) for g, t in zip(gradients, tangents)), 1e-9, 1e-12
    )


def test_both_modes_can_be_differentiated_again():
    def f(x):
        return (x.sin() * x[::-1] ** 2).sum()

    x, v = np.array([0.3, -1.2, 2.0]), np.array([1.0, 2.0, -0.5])
    product = tg.hessian(f)(x) @ v
    assert_allclose(tg.jvp(grad(f), (x,), (v,))[1], product)
    assert_allclose(grad(lambda x: tg.jvp(f, (x,), (v,))[1])(x), product)
    assert_allclose(grad(lambda x: tg.vjp(f, x)[1](1.0)[0] @ v)(x), product)
    assert_allclose(grad(lambda v: tg.jvp(f, (x,), (v,))[1])(v), grad(f)(x))
    assert_allclose(tg.jacobian(lambda u: tg.vjp(f, x)[1](u)[0])(1.0), grad(f)(x))


@pytest.mark.parametrize(("outputs", "passes"), [(2, 2), (40, 4)])
def test_a_jacobian_takes_the_cheaper_direction(outputs, passes, monkeypatch):
    weight, x = np.random.default_rng(0).normal(size=(3, outputs)), np.array([0.1, 0.2, 0.3])
    calls, real = [], tg.engine.transforms.linearize.backpropagate
    monkeypatch.setattr(
        tg.engine.transforms.linearize, "backpropagate", lambda *a, **k: calls.append(1) or real(*a, **k)
    )
    assert_allclose(tg.jacobian(lambda x: (x @ weight).sin())(x), (np.cos(x @ weight) * weight).T)
    assert len(calls) == passes
    assert tg.testing.gradcheck(tg.jacobian(lambda x: (x @ weight).sin()), x).agreed == 3


def test_nests_of_parameters():
    def f(p):
        (w, b), gain = p["layer"], p["rest"][0]["gain"]
        return gain * (w @ p["x"] + b).sum()

    nest = {"layer": (np.eye(2), 1.0), "rest": [{"gain": 2}], "x": [3, 4]}
    slopes = {"layer": (np.array([[6, 8], [6, 8]]), 4), "rest": [{"gain": 9}], "x": np.array([2, 2])}
    for found in (grad(f)(nest), tg.jacobian(f)(nest), tg.vjp(f, nest)[1](1.0)[0]):
        np.testing.assert_equal(found, slopes)
        assert type(found["layer"]) is tuple and type(found["x"]) is np.ndarray
    assert tg.jvp(f, (nest,), (slopes,)) == (18, 200 + 16 + 81 + 8)
    assert_array_equal(tg.hessian(f)(nest)["x"]["rest"][0]["gain"], [1, 1])
    assert tg.jvp(lambda x: (x, {"twice": 2 * x}), (1.0,), (3.0,)) == ((1, {"twice": 2}), (3, {"twice": 6}))
    weight, bias = grad(lambda p: (p[0] ** 2).sum() + p[1].sum())((layer := tg.nn.Layer(2, 3)).parameters())
    assert (weight.tolist(), bias.tolist()) == ((2 * layer.weight).tolist(), [1, 1, 1])


@pytest.mark.parametrize(("x", "slope"), [([2, 0, 3], [0, 6, 0]), ([0, 0, 3], [0, 0, 0]), ([], [])])
def test_prod_at_zeros(x, slope):
    assert_array_equal(grad(np.prod)(x), slope)
    assert_array_equal(tg.hessian(np.prod)([0, 0, 3]), [[0, 3, 0], [3, 0, 0], [0, 0, 0]])


@given(st.data())
def test_random_einsums(data):
    sizes = dict(zip("abcd", data.draw(st.lists(st.integers(1, 3), min_size=4, max_size=4))))
    words = data.draw(st.lists(st.text("abcd", max_size=4), min_size=1, max_size=4))
    kept = data.draw(st.permutations(sorted(set("".join(words)))))[: data.draw(st.integers(0, 4))]
    dots = data.draw(st.lists(st.sampled_from([(), (1,), (2,), (3, 1)]), min_size=len(words), max_size=len(words)))
    subscripts = ",".join(f"...{word}" for word in words) + data.draw(st.sampled_from(["", f"->{''.join(kept)}..."]))
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(*first, *map(sizes.get, word))) for first, word in zip(dots, words)]
    assert_allclose(
        np.einsum(subscripts, Value(arrays[0]), *arrays[1:]).data,
        np.einsum(subscripts, *arrays),
        1e-9,
        1e-12,
        strict=True,
    )


@pytest.mark.parametrize(
    "length", [np.linalg.norm, lambda x: np.linalg.norm(x[:1], 3), lambda x: np.hypot(x[0], x[1]), lambda x: abs(x[0])]
)
def test_a_second_derivative_that_a_kink_would_hide(length):
    def f(x):
        return length(x - [1, 2]) ** 2

    for second in (tg.hessian(f), lambda x: tg.jvp(grad(f), (x,), ([1, 0],)), grad(lambda x: grad(f)(x)[0])):
        with pytest.raises(tg.NonFiniteError, match="hides this higher derivative"):
            second([1.0, 2.0])
    assert grad(f)([1, 2]).tolist() == [0, 0] and tg.jvp(f, (Value([1, 2]),), ([1, 0],))[1] == 0
    assert tg.hessian(f)([3, 2])[0, 0] == pytest.approx(2)


@pytest.mark.parametrize(
    "f, order, smooth",
    [
        (lambda x: abs(x) ** 4, 4, lambda x: x**4),
        (lambda x: np.linalg.norm(x * [1, 0]) ** 4, 4, lambda x: x**4),
        (lambda x: x * abs(x) ** 2, 3, lambda x: x**3),
        (lambda x: abs(x) * abs(x), 2, lambda x: x**2),
    ],
)
def test_a_derivative_of_any_order_that_a_kink_would_hide(f, order, smooth):
    for _ in range(order):
        f, smooth = grad(f), grad(smooth)
    with pytest.raises(tg.NonFiniteError, match="hides this higher derivative"):
        f(0.0)
    assert f(0.5) == pytest.approx(smooth(0.5)) and smooth(0.0) > 0


def test_aux_may_be_any_mapping():
    aux = grad(lambda x: (x * x, UserDict(twice=x * 2)), has_aux=True)(3.0)[1]
    assert type(aux["twice"]) is np.float64 and aux == {"twice": 6}


def test_kinks_that_hide_nothing():
    def energy(x):
        return (np.linalg.norm(x[:, None] - x, axis=-1) ** 2).sum()

    assert grad(grad(abs))(0.0) == grad(grad(lambda x: abs(x) ** 3))(0.0) == 0
    assert grad(grad(grad(lambda x: x**3 + abs(x) + abs(x - 1) ** 2)))(0.0) == 6
    assert_array_equal(tg.hessian(lambda x: abs(x).max() ** 2)([0, 1]), [[0, 0], [0, 2]])
    assert_array_equal(tg.hessian(lambda x: x @ x + abs(x).sum())([0, 1]), 2 * np.eye(2))
    assert tg.hessian(lambda x: tg.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5))(0.0) == 1
    assert_allclose(tg.hessian(energy)([[0.0], [3.0]]).reshape(2, 2), [[4, -4], [-4, 4]])


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: np.clip(g, -0.75, 0.75),
        lambda g, out, x: np.clip(g, -1000, 1000),
        lambda g, out, x: np.where(g > 0, g, 0),
        lambda g, out, x: np.sign(g),
        lambda g, out, x: np.cos(x),
    ],
)
@pytest.mark.parametrize("x", [0.0, np.zeros(3), Value(0.0)])
def test_forward_mode_needs_a_rule_that_is_linear(rule, x):
    op = Op("mine", lambda x: x, rule)
    with pytest.raises(ValueError, match=r"linear in g.* rule 1 of mine"):
        tg.jvp(lambda x: np.sin(op(x)), (x,), (x + 1,))
    assert tg.jvp(lambda y: y * op(Value(2)), (1.0,), (1.0,))[1] == 2  # it is not on the way


def test_forward_mode_through_a_rule_that_is_linear():
    op = Op("mine", np.exp, lambda g, out, x: np.where(g == 0, 0, g * out))
    x, v = np.float32([0, 1]), np.float32([1, 0])
    assert_allclose(
        tg.jvp(lambda x: op(x).softmax(), (x,), (v,))[1], tg.jacobian(lambda x: x.exp().softmax())(x) @ v, 1e-6
    )


def test_has_aux():
    def f(x, gain=1):
        return (x**2).sum(), {"twice": 2 * gain * x, "notes": ("text", 3)}

    (value, aux), slope = tg.value_and_grad(f, has_aux=True)([1, 2])
    np.testing.assert_equal([value, aux, slope], [5, {"twice": np.array([2, 4]), "notes": ("text", 3)}, [2, 4]])
    slope, aux = grad(f, has_aux=True)([1, 2], gain=(w := Value(3)))
    aux["twice"].sum().backward()
    assert (slope.tolist(), w.grad) == ([2, 4], 6)
    assert grad(lambda w: grad(lambda x: (x, w * x), has_aux=True)(2.0)[1])(5.0) == 2
    assert type(tg.no_grad()(grad(f, has_aux=True))(w)[1]["twice"]) is np.float64


@given(st.data())
def test_at_is_numpys_assignment(data):
    shape = data.draw(strategies.shapes(1))
    index, x = data.draw(strategies.indices(shape)), np.random.default_rng(0).normal(size=shape).astype("f")
    new = np.random.default_rng(1).normal(size=np.shape(x[index])[data.draw(st.integers(0, 3)) :]).astype("f")
    assigned, added = x.copy(), x.copy()
    assigned[index] = new
    np.add.at(added, index, np.broadcast_to(new, np.shape(x[index])))
    assert_array_equal(Value(x).at[index].set(new).data, assigned, strict=True)
    assert_allclose(Value(x).at[index].add(Value(new)).data, added, 1e-5, 1e-6, strict=True)
