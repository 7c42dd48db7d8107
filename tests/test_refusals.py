"""A mistaken call to any package gets a message that names the cause."""

import re

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value, losses, metrics, nn, optim, testing, viz
from tinygrad_edu.estimators import MLPClassifier

X, Y = np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([0, 1])


def module(**attributes):
    model = nn.Module()
    vars(model).update(attributes)
    return model


def with_gradient(grad):
    x = Value(1.0)
    x.grad = grad
    return x


def compiled(loss=losses.mse, kind=optim.SGD, params=None, **keywords):
    model = nn.Layer(2, 1)
    return tg.compile_step(model, loss, kind(params or model.parameters(), 0.1), **keywords)


class OwnStep(optim.SGD):
    def step(self):
        super().step()


class OneNorm(optim.Optimizer):
    def update(self, weight, grad, state):
        state.norm = np.sum(grad**2)
        return weight - self.lr * grad


class Exploding(optim.Optimizer):
    def update(self, weight, grad, state):
        return weight + np.inf


def fit(**keywords):
    return tg.fit(nn.Layer(2, 1), X, Y, **keywords)


def overflow_in_the_last_step():
    model = nn.Layer(2, 1)
    tg.fit(model, X, Y, optimizer=Exploding(model.parameters(), 0.1), epochs=1)


def misshapen_state():
    adam = optim.Adam([with_gradient(1.0)])
    adam.load_state_dict(adam.state_dict() | {"state": [{"t": 1, "m": np.ones(2)}]})


def save_with(**settings):
    model = nn.Layer(1, 1)
    optimizer = optim.SGD(model.parameters(), 0.1)
    vars(optimizer).update(settings)
    tg.save("model", model, optimizer)


def add_into_a_view(out, y):
    first = y[:1]
    first += 1
    return out.sum() * first


def assign_to_part(out, y):
    y[0] = 1


def change_the_input(x):
    x.data += 1
    return x


MISTAKES = {
    # the engine
    "write Op(name, forward, *rules)": lambda: Op(np.sin, np.cos),
    "each rule of f must be a function": lambda: Op("f", np.sin, 1),
    "second argument is its label": lambda: Value(1, 2),
    ".item() needs a single number": lambda: Value([1, 2]).item(),
    "use tg.where": lambda: Value([1]).__setitem__(0, 1),
    "a scalar Value has no length": lambda: list(Value(1)),
    "stack needs at least one Value": lambda: tg.stack([]),
    "min=2 and max=1; swap them": lambda: Value(1).clip(2, 1),
    "a Value holds floats": lambda: Value([1])[Value(0)],
    "must have the sizes of the axes": lambda: Value(X).dot(np.ones((2, 3, 2))),
    "einsum cannot take 'ij,jk'": lambda: np.einsum("ij,jk", Value(X), np.ones((3, 3))),
    "mode='mean' computes new numbers": lambda: np.pad(Value(X), 1, "mean"),
    "odd, computes new numbers": lambda: np.pad(Value(X), 1, "reflect", reflect_type="odd"),
    "only the first argument of np.repeat": lambda: np.repeat(Value(Y), Value(Y)),
    "ord=2 over 2 axes": lambda: np.linalg.norm(Value(X), 2),
    "the matrix is singular": lambda: np.linalg.slogdet(Value(np.ones((2, 2))))[1].backward(),
    ".data.astype": lambda: Value(X).astype(int),
    "write jvp(f, primals, tangents)": lambda: tg.jvp(np.sin, 1.0, 1.0),
    "tangent 0['a'] must have the shape": lambda: tg.jvp(lambda p: p["a"], ({"a": X},), ({"a": Y},)),
    "must have the entries of the result of f": lambda: tg.vjp(lambda x: (x, x), X)[1](X),
    "passed as grad= is not finite": lambda: Value(X).exp().backward(X * np.nan),
    "clear it with zero_grad()": lambda: with_gradient(np.inf).exp().backward(),
    "The Value itself is not finite": lambda: Value(np.nan).backward(),
    "v.at[index].set(x)": lambda: Value([1]).__setitem__(0, 1),
    "which the new numbers, of shape (3,), do not fit": lambda: Value(X).at[0].set([1, 2, 3]),
    "the whole index at once": lambda: Value(X).at[0][1],
    "say where": lambda: Value(X).at.add(1),
    "must return a pair": lambda: tg.grad(np.sin, has_aux=True)(1.0),
    "has_aux=True": lambda: tg.grad(lambda x: (x, x))(1.0),
    "delta must be above 0": lambda: losses.huber(Y, Y, delta=0),
    "for each of the 2 classes": lambda: losses.cross_entropy(X, Y, weight=[1, 2, 3]),
    "every row is ignored": lambda: losses.cross_entropy(X, [1, 1], ignore_index=1),
    "ignore_index needs class numbers": lambda: losses.cross_entropy(X, X, ignore_index=1),
    "array 1 has 2 rows but array 3 has 1": lambda: tg.batches(X, Y, [1]),
    # models, optimizers and metrics
    "init is called as init(shape, rng)": lambda: nn.Layer(1, 1, init=np.zeros),
    "needs a method forward": lambda: nn.Module()(1),
    "two parameters have the same path": lambda: module(w={1: Value(1), "1": Value(2)}).parameters(),
    "w is a set": lambda: module(w={Value(1)}).parameters(),
    "y needs one label for each of the 2 rows": lambda: nn.Perceptron(2).fit(X, X),
    "the learning rate must be a number": lambda: optim.SGD([Value(1)], "0.1"),
    "needs a method update": lambda: optim.Optimizer([with_gradient(1.0)], 0.1).step(),
    "betas must be a pair": lambda: optim.Adam([Value(1)], betas=0.9),
    "has another shape": misshapen_state,
    "cannot be clipped": lambda: optim.clip_grad_norm([with_gradient(np.inf)], 1),
    "1 is missing": lambda: metrics.confusion_matrix(Y, Y, labels=[0]),
    "needs labels of 0 and 1": lambda: metrics.accuracy([0.2, 0.7], [1, 2]),
    "reshape it": lambda: metrics.accuracy(np.ones((2, 2, 2)), Y),
    # the compiler
    "compile_step needs a Module": lambda: compiled("mse"),
    "has its own step()": lambda: compiled(kind=OwnStep),
    "recorded on its first call": lambda: compiled().source,
    "is it this model's?": lambda: compiled(params=[Value(1)])(X, Y),
    "must give norm the parameter's shape": lambda: compiled(kind=OneNorm)(X, Y),
    "the loss must be a Value": lambda: compiled(lambda out, y: 1.0)(X, Y),
    "divmod gives several results": lambda: compiled(lambda out, y: out.sum() * np.divmod(y, 2)[0])(X, Y),
    "np.add.accumulate cannot be recorded": lambda: compiled(lambda out, y: out.sum() * np.add.accumulate(y)[0])(X, Y),
    "write a = a + b": lambda: compiled(add_into_a_view)(X, Y),
    "assigning to part of an array": lambda: compiled(assign_to_part)(X, Y),
    ".tolist needs the numbers": lambda: compiled(lambda out, y: out.sum() * y.tolist()[0])(X, Y),
    # training and storage
    "fit trains an nn.Module": lambda: tg.fit(np.sin, X, Y),
    "optimizer must be one such as": lambda: fit(optimizer="adam"),
    "without .item() or .data": lambda: fit(loss=lambda out, y: np.mean((out.data[:, 0] - y) ** 2)),
    "schedule must be a function": lambda: fit(schedule=0.1),
    "validation must be a pair": lambda: fit(validation=(X,)),
    "A weight overflowed": overflow_in_the_last_step,
    "for an estimator, use pickle": lambda: tg.save("model", MLPClassifier()),
    "does not exist": lambda: tg.save("nowhere/model", nn.Layer(1, 1)),
    "not this model's": lambda: tg.save("model", nn.Layer(1, 1), optim.Adam([Value(1)])),
    "cannot save the setting": lambda: save_with(notes={1}),
    "load(path, model, optimizer)": lambda: tg.load("model", optimizer=optim.Adam([Value(1)])),
    "warm_start needs the classes": lambda: MLPClassifier(warm_start=True, tol=1).fit(X, Y).fit(X, Y + 1),
    # the testing kit
    "give one domain, or one for each": lambda: testing.check_op(Op("f", np.sin, None), (0, 1), (0, 1)),
    "shapes must list a shape for each": lambda: testing.check_op(np.sin, shapes=(2,)),
    "a domain is a pair": lambda: testing.strategies.arrays((), (1, 0)),
    "changed one of its inputs": lambda: testing.check_op(change_the_input, examples=1),
    # pictures
    "give a Value, such as the loss": lambda: tg.draw(nn.Layer(1, 1)),
    "no gradients to show": lambda: tg.draw(Value(X).exp(), gradients=True),
    "names must map names to Values": lambda: tg.draw(Value(1), names=["x"]),
    "starts with a layer": lambda: viz.draw_network(nn.Sequential("relu")),
    "shows one sample": lambda: viz.draw_network(nn.Layer(2, 1), X),
    "cannot tell how a Module is wired": lambda: viz.draw_network(nn.Module()),
    "needs two inputs a sample": lambda: viz.plot_decision_boundary(nn.Layer(1, 2), Y, Y),
    "X has 2 rows but y has 1": lambda: viz.plot_decision_boundary(nn.Layer(2, 2), X, [0]),
    "or a square matrix": lambda: viz.plot_confusion_matrix(Y),
    "2 classes, but 1 names": lambda: viz.plot_confusion_matrix(Y, Y, names=["no"]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_the_message_names_the_cause(message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Exception, match=re.escape(message)):
        MISTAKES[message]()
    assert not list(tmp_path.iterdir())
