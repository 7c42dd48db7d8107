"""Each quick route gives what NumPy's plain one does, on both sides of the size at which it is taken."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, losses, nn, optim
from tinygrad_edu.engine import fast_numpy, shaping
from tinygrad_edu.engine.fast_numpy import all_finite, quiet

LAYOUTS = pytest.mark.parametrize(
    "laid", [np.copy, np.asfortranarray, lambda x: np.repeat(x, 2, -1)[..., ::2], lambda x: x[::-1].copy()[::-1]]
)


def drawn(*shape, dtype=float):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@LAYOUTS
@pytest.mark.parametrize("shape", [(3, 5), (100, 8), (7, 127), (7, 128), (2, 3, 700), (3, 5000), (90, 200)])
def test_along_rows(laid, shape):
    x = drawn(*shape)
    x.flat[::97], x.flat[3] = -np.inf, np.nan
    assert_array_equal(fast_numpy.highest(laid(x), -1), x.max(-1, keepdims=True))
    assert_array_equal(fast_numpy.positive_part(laid(x)), np.maximum(x, 0))
    for keepdims in (False, True):
        assert_allclose(fast_numpy.summed(laid(x), -1, keepdims), x.sum(-1, keepdims=keepdims), atol=1e-11, strict=True)
    for part in (x[..., :1], x[:1], x.flat[1]):
        assert_array_equal(fast_numpy.spread(part.copy(), shape), np.broadcast_to(part, shape), strict=True)


@LAYOUTS
@pytest.mark.parametrize("shape", [(4, 4), (64, 128), (100, 170)])
@pytest.mark.parametrize("dtype", "fd")
def test_one_bad_number_is_found_anywhere(laid, shape, dtype):
    check, x = quiet(all_finite), drawn(*shape, dtype=dtype)
    assert check(laid(x)) and check(laid(np.full(shape, np.finfo(dtype).max)))
    for place in (0, x.size // 2, -1):
        for bad in (np.nan, np.inf, -np.inf):
            (spoiled := x.copy()).flat[place] = bad
            assert not check(laid(spoiled))


@pytest.mark.parametrize("x", [-np.inf, -1, 0, 2, np.inf, np.nan])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_the_positive_part_of_one_number(x, kind):
    assert_array_equal(fast_numpy.positive_part(kind(x)), np.maximum(kind(x), 0), strict=True)


@pytest.mark.parametrize(("count", "width", "picks"), [(5, 3, 9), (27, 64, 256), (129, 100, 50), (40, 1, 3000)])
@pytest.mark.parametrize("first", [1.0, np.inf])
def test_rows_that_are_added_up(count, width, picks, first):
    rows, values = np.random.default_rng(0).integers(-count, count, picks), drawn(picks, width)
    values[0, 0], expected = first, np.zeros((count, width))
    np.add.at(expected, rows, values)
    assert_allclose(shaping.add_at(values, (rows,), (count, width)), expected, atol=1e-12)


@pytest.mark.parametrize("bias", [(90,), (100, 1), (2, 100, 90)])
@pytest.mark.parametrize("dtype", "fd")
def test_a_bias_that_is_added_in_place(bias, dtype):
    x, weight, bias = drawn(100, 7, dtype="f"), drawn(7, 90, dtype="f"), drawn(*bias, dtype=dtype)
    assert_allclose(fast_numpy.linear(x, weight, bias), x @ weight + bias, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        *(lambda x, shift=shift: np.roll(x, shift, -1) for shift in (0, 1, -1, 4, 9)),
        *(lambda x, reps=reps: np.tile(x, reps) for reps in (1, 2, 0, (), (2, 1), (2, 1, 3), [1, 2])),
        lambda x: np.tile(x[0, 0], 3),
    ],
)
def test_rolling_and_tiling(f):
    x = drawn(3, 4)
    assert_array_equal(f(Value(x)).data, f(x), strict=True)
    positions = f(np.arange(12).reshape(3, 4))
    upstream = drawn(*positions.shape)
    assert_allclose(tg.vjp(f, x)[1](upstream)[0].ravel(), np.bincount(positions.ravel(), upstream.ravel(), 12))


@pytest.mark.parametrize(("shape", "route"), [((60, 20, 20, 1), "filters_times_windows"), ((6000, 20), "np.matmul")])
def test_the_numpy_back_end_takes_the_same_routes(shape, route):
    def make():
        first, second = nn.Conv2d(1, 8, 5, "relu", rng=0), nn.Conv2d(8, 16, 3, "relu", rng=1)
        model = nn.Sequential(first, nn.AvgPool2d(2), second, nn.MaxPool2d(2), nn.Flatten(), nn.Layer(144, 130, rng=2))
        model = model if shape[2:] else nn.MLP(20, [16, 60], rng=0)
        return model, optim.SGD(model.parameters(), 0.1)

    X, y = drawn(*shape), np.arange(shape[0]) % 60
    (eager, optimizer), (compiled, its_optimizer) = make(), make()
    step = tg.compile_step(compiled, losses.cross_entropy, its_optimizer)
    step(X, y)
    losses.cross_entropy(eager(X), y).backward()
    optimizer.step()
    assert route in step.source
    np.testing.assert_equal(compiled.state_dict(), eager.state_dict())
