import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn.activations import ACTIVATIONS
from tinygrad_edu.testing import gradcheck

MODELS = {
    "neuron": lambda: nn.Neuron(2, "tanh"),
    "layer": lambda: nn.Layer(2, 3, Value.sin),
    "mlp": lambda: nn.MLP(2, [3, 4, 2], ["relu", "tanh"], "sigmoid"),
    "sequential": lambda: nn.Sequential(nn.Layer(2, 3), "gelu", nn.Dropout().eval(), nn.Layer(3, 1)),
    "perceptron": lambda: nn.Perceptron(2),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_form_of_input_gives_the_same_result(name):
    model, rows = MODELS[name](), [[1, 0], [1, 1], [0, 1]]
    expected = model(np.array(rows, float)).data
    for batch in (rows, np.array(rows, bool), pd.DataFrame(rows), Value(rows), [list(map(Value, row)) for row in rows]):
        assert_array_equal(model(batch).data, expected)
    for sample in (rows[0], list(map(Value, rows[0])), [Value(1), 0], Value(rows[0])):
        assert_allclose(model(sample).data, expected[0], strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_width_names_both_sizes(name):
    with pytest.raises(ValueError, match="takes 2 inputs a sample, but got 3"):
        MODELS[name]()([1, 2, 3])


def test_one_input_takes_a_flat_vector_as_a_column():
    model = nn.MLP(1, [3, 1])
    assert_array_equal(model([1, 2, 3]).data, model([[1], [2], [3]]).data)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_reach_inputs_and_parameters(activation):
    assert gradcheck(nn.MLP(2, [3, 2], activation, dropout=0.3), [[0.3, -0.8], [1.1, 0.4]]).agreed >= 18


def test_a_float32_model_casts_what_it_is_fed():
    model, x = nn.MLP(2, [3, 1], dtype=np.float32, dropout=0.1), Value([[1.0, 2.0]])
    loss = tg.losses.mse(model(x), np.array([1.0]))
    loss.backward()
    assert {loss.dtype, *(p.grad.dtype for p in model.parameters())} == {np.dtype(np.float32)}
    assert x.grad.dtype == np.float64


@pytest.mark.parametrize(
    ("init", "activation", "variance"),
    [
        (None, "relu", 2 / 300),
        (None, Value.gelu, 2 / 300),
        (None, "tanh", 2 / 400),
        ("he_normal", None, 2 / 300),
        ("glorot_normal", None, 2 / 400),
    ],
)
def test_initial_variance(init, activation, variance):
    assert nn.Layer(300, 100, activation, init=init).weight.data.var() == pytest.approx(variance, rel=0.03)


class Holder(nn.Module):
    def __init__(self):
        self.shared = nn.Layer(1, 1)
        self.nested = {"a": [Value(1), (self.shared, Value(2, requires_grad=False))]}
        self.itself = self


def test_parameters_are_found_once_each():
    model = Holder()
    model.cached = model.shared([1])
    assert list(model.state_dict()) == ["shared.weight", "shared.bias", "nested.a.0", "nested.a.1.1"]
    assert "frozen" in model.summary() and model.summary().endswith("4 parameters")


def test_a_result_cannot_pose_as_a_parameter():
    class Slip(nn.Module):
        def __init__(self):
            self.w = Value([1, 2]) * 0.1

    with pytest.raises(ValueError, match=r"Slip\.w is the result of mul"):
        Slip()


@pytest.mark.parametrize(
    "bad",
    [
        {"bias": np.zeros(2), "weight": np.zeros((1, 2))},
        {"bias": np.ones(2)},
        {"weight": np.zeros((3, 2)), "bias": ["a", "b"]},
    ],
)
def test_a_bad_state_changes_nothing(bad):
    layer = nn.Layer(3, 2)
    before = layer.state_dict()
    with pytest.raises((ValueError, TypeError), match=r"weight|bias"):
        layer.load_state_dict(bad)
    np.testing.assert_equal(layer.state_dict(), before)


def test_dropout():
    dropout = nn.Dropout(0.25)
    out = dropout(np.ones(20_000)).data
    assert set(out) == {0, 4 / 3} and out.mean() == pytest.approx(1, abs=0.02)
    assert_array_equal(dropout.eval()([1, 2]).data, [1, 2])


def test_randomness_is_seeded_and_leaves_numpys_alone():
    def run(seed, **keywords):
        tg.seed(seed)
        return nn.MLP(2, [9, 9, 1], dropout=0.5, **keywords)([1, 2]).item()

    before = np.random.get_state()[1:3]  # noqa: NPY002
    assert run(1) == run(1) != run(2)
    assert run(1, rng=5) == run(2, rng=5)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_models_copy_and_pickle():
    model = nn.MLP(2, [3, 1], "tanh")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin([1, 2]).item() == model([1, 2]).item()
        assert set(twin.parameters()).isdisjoint(model.parameters())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Layer(0, 1), "nin must be at least 1"),
        (lambda: nn.Layer(2, 1.5), "nout must be a whole number"),
        (lambda: nn.Layer(2, 1, "rleu"), "'relu'"),
        (lambda: nn.Layer(2, 1, init=lambda shape, rng: [1]), r"shape \(2, 1\)"),
        (lambda: nn.MLP(2, 3), r"such as \[16, 1\]"),
        (lambda: nn.MLP(2, [3, 1], ["relu", "tanh"]), "output="),
        (lambda: tg.fit(nn.Perceptron(1), [1], [1]), "its own rule"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.Perceptron(1).fit([1, 2], [1, -1]), "-1 in row 1"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_a_dataclass_can_be_a_module():
    @dataclass
    class Line(nn.Module):
        slope: Value

        def forward(self, x):
            return self.slope * x

    model = nn.Sequential([Line(Value(0.0))])
    tg.fit(model, [[1], [2]], [3, 6], optimizer=tg.optim.SGD(model.parameters(), 0.1))
    assert model.layers[0].slope.data == pytest.approx(3)
    assert "Line" in tg.draw(model([1])).source


@pytest.mark.parametrize(
    "new", [lambda w: w * 0.1 + 1, tg.no_grad()(lambda w: w * 0.1), lambda w: w.data * 2, lambda w: [[1], [2]]]
)
def test_a_parameter_cannot_be_replaced_by_its_new_numbers(new):
    layer = nn.Layer(2, 1)
    weight = layer.weight
    with pytest.raises(TypeError, match=r"Layer\.weight is a parameter.*\.weight\.data = array"):
        layer.weight = new(weight)
    assert layer.weight is weight


def test_a_parameter_may_be_replaced_by_a_leaf_or_by_what_other_parameters_compute():
    layer, other = nn.Layer(1, 1), Value([[3]])

    def output(weight):
        layer.weight = weight
        return layer([2])

    assert tg.grad(output)(layer.weight).data == 2
    assert output(other).data == 6
    output(other * Value(5)).backward()
    assert other.grad == 10
