"""Compiled equals eager: for every op, for random jobs, and after every change that could leave it stale."""

import collections
import copy
import dataclasses
import functools
import operator
import random
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.catalogue import CASES, NOT_IN_NUMBA
from tinygrad_edu import CompileError, NonFiniteError, Op, Value, losses, nn, optim
from tinygrad_edu.compiler.job import is_ours
from tinygrad_edu.compiler.step import KEPT
from tinygrad_edu.nn.activations import ACTIVATIONS
from tinygrad_edu.testing import strategies

# Machine code takes a tenth of a second a program, so its share of most tests is marked slow.
BACKENDS = pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), np.array([0, 1, 1, 0, 1, 0])


class Twins:
    """One job twice over: the first is stepped eagerly, the second by a compiled step."""

    def __init__(self, backend, model, loss, optimizer, clip=None, rtol=1e-9):
        if backend == "numpy" and is_ours([model, loss, optimizer]):
            rtol = 0  # bit for bit, as the manual says
        self.jobs = [(model, loss, optimizer), copy.deepcopy((model, loss, optimizer))]
        self.clip, self.rtol = clip, rtol
        self.compiled = tg.compile_step(*self.jobs[1], clip=clip, backend=backend)

    def eager(self, model, loss, optimizer, x=X, y=Y):
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        if self.clip:
            optim.clip_grad_norm(optimizer.params, self.clip)
        optimizer.step()
        return value.item()

    def step(self, x=X, y=Y, times=1):
        results = []
        for step in (functools.partial(self.eager, *self.jobs[0]), self.compiled):
            tg.seed(1)
            results.append([*(step(x, y) for _ in range(times)), tg.engine.random.generator().random()])
        assert_allclose(*results, self.rtol, self.rtol / 1000)
        assert type(results[1][0]) is float

    def check(self):
        for ours, theirs in zip(*(model.parameters() for model, _, _ in self.jobs), strict=True):
            assert_allclose(theirs.data, ours.data, self.rtol, self.rtol / 100, strict=True)
        for ours, theirs in zip(*(optimizer.params for _, _, optimizer in self.jobs), strict=True):
            assert_allclose(theirs.grad, ours.grad, self.rtol, self.rtol / 100, strict=True)


def classifier(backend, kind=optim.Adam, **keywords):
    model = nn.MLP(3, [4, 2], "tanh", dropout=0.25)
    return Twins(backend, model, losses.cross_entropy, kind(model.parameters(), 0.01), **keywords)


class Function(nn.Module):
    """`f` of some parameters, plus inputs that are given on each step."""

    def __init__(self, f, inputs):
        self.f, self.inputs = f, [Value(x) if np.asarray(x).dtype.kind == "f" else None for x in inputs]

    def forward(self, x):
        return self.f(*(x if p is None else p for p in self.inputs))


def check_function(backend, f, inputs, x=None):
    x = next((np.asarray(x) for x in inputs if np.asarray(x).dtype.kind != "f"), np.zeros(1)) if x is None else x
    model = Function(f, inputs)
    upstream = np.random.default_rng(0).normal(size=model(x).shape)
    twins = Twins(backend, model, lambda out, y: (out * y).sum(), optim.SGD(model.parameters(), 1e-4))
    twins.step(x, upstream, times=3)
    twins.check()


def for_backend(backend, share):
    return settings(max_examples=max(1, settings().max_examples // (share if backend == "numba" else 4)))


@BACKENDS
@pytest.mark.parametrize("name", CASES)
def test_every_op(backend, name):
    @for_backend(backend, 10)
    @given(st.data())
    def holds(data):
        inputs, keywords = data.draw(CASES[name].draw())
        check_function(backend, functools.partial(CASES[name].f, **keywords), inputs)

    if backend == "numba" and name in NOT_IN_NUMBA:
        with pytest.raises(CompileError, match=f"has no {NOT_IN_NUMBA[name]}"):
            holds()
    else:
        holds()


@BACKENDS
def test_random_expression_graphs(backend):
    @for_backend(backend, 2)
    @given(strategies.expressions(kinks=False))
    def holds(f):
        check_function(backend, f, f.inputs)

    holds()


OPTIMIZERS = [
    functools.partial(optim.SGD, lr=0.02),
    functools.partial(optim.SGD, lr=0.02, momentum=0.8, nesterov=True, weight_decay=0.1),
    functools.partial(optim.Adam, eps=1e-4, weight_decay=0.1),
    functools.partial(optim.AdamW, eps=1e-4),
    functools.partial(optim.RMSProp, lr=1e-3, eps=1e-4, momentum=0.5),
]


@BACKENDS
def test_random_models_losses_and_optimizers(backend):
    @for_backend(backend, 2)
    @given(
        sizes=st.lists(st.sampled_from([1, 2, 7, 33, 100]), min_size=1, max_size=3),
        rows=st.sampled_from([1, 5, 64]),
        activation=st.sampled_from(list(ACTIVATIONS)),
        name=st.sampled_from(losses.__all__),
        optimizer=st.sampled_from(OPTIMIZERS),
        dropout=st.sampled_from([0, 0.3]),
        clip=st.sampled_from([None, 0.1]),
    )
    def holds(sizes, rows, activation, name, optimizer, dropout, clip):
        rng = np.random.default_rng(0)
        output = "sigmoid" if name == "binary_cross_entropy" else None
        model = nn.MLP(sizes[0], [*sizes[1:], 3], activation, output, dropout=dropout, rng=0)
        for layer in model.layers:  # zero biases would leave some ReLUs exactly on their kink
            layer.bias.data = rng.normal(size=layer.bias.shape)
        y = rng.integers(3, size=rows) if name == "cross_entropy" else rng.integers(2, size=(rows, 3))
        twins = Twins(backend, model, getattr(losses, name), optimizer(model.parameters()), clip)
        x = rng.normal(size=(rows, sizes[0])) / sizes[0] ** 0.5  # on one long, unscaled row, SGD would diverge
        twins.step(x, 2 * y - 1 if name == "hinge" else y, times=25)
        twins.check()

    holds()


@BACKENDS
@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a @ b,
        lambda a, b: a.swapaxes(1, 2) @ a[0],
        lambda a, b: a[:, ::2, ::-1] @ b.T[::2].T,
        lambda a, b: a @ a[:1].swapaxes(1, 2),
        lambda a, b: np.broadcast_to(b[0], (90, 90)) @ b.T,
        lambda a, b: b.reshape(-1) @ b.T.reshape(-1),
        lambda a, b: tg.concatenate([a, a * 2], axis=1).softmax(1).tanh().max(2).T * b[:, :3].var(),
    ],
)
def test_large_arrays_in_every_layout(backend, f):
    check_function(backend, f, [RNG.normal(size=(3, 50, 60)), RNG.normal(size=(60, 90)) / 8])


@BACKENDS
@pytest.mark.parametrize(
    "f",
    [
        lambda a, i: a[i],
        lambda a, i: a[..., i, :],
        lambda a, i: a[None, 1:, i[0]],
        lambda a, i: a[i, :, [0, 1]],
        lambda a, i: a[:, i, i[0] - 1],
        lambda a, i: a[0, :, i[0, 0]].T,
        lambda a, i: a[np.array([True, False, True]), i[0]],
    ],
)
def test_indices_that_come_with_the_batch(backend, f):
    check_function(backend, f, [RNG.normal(size=(3, 4, 5)), np.array([[2, 0], [-1, 2], [2, 2]])])


def change_weights(model, loss, optimizer):
    model.layers[0].weight.data[0] = 3
    model.layers[1].bias.data = [1, 2]


def replace_a_layer(model, loss, optimizer):
    model.layers[1] = nn.Layer(4, 2, rng=0)
    optimizer.params[2:] = model.layers[1].parameters()


def replace_a_parameter(model, loss, optimizer):
    optimizer.params[1] = model.layers[0].bias = Value(np.ones(4))


def narrow(model, loss, optimizer):
    for p in model.parameters():
        p.data = p.data.astype(np.float32)


CHANGES = {
    "learning rate": lambda model, loss, optimizer: setattr(optimizer, "lr", 0.3),
    "betas": lambda model, loss, optimizer: setattr(optimizer, "betas", (0.5, 0.6)),
    "weights": change_weights,
    "loaded weights": lambda model, loss, optimizer: model.load_state_dict(nn.MLP(3, [4, 2], rng=0).state_dict()),
    "loaded state": lambda model, loss, optimizer: optimizer.load_state_dict(
        optim.Adam(model.parameters()).state_dict()
    ),
    "frozen": lambda model, loss, optimizer: setattr(p := model.layers[0].weight, "requires_grad", not p.requires_grad),
    "replaced layer": replace_a_layer,
    "replaced parameter": replace_a_parameter,
    "mode": lambda model, loss, optimizer: model.train(not model.training),
    "activation": lambda model, loss, optimizer: setattr(model.layers[0], "activation", "relu"),
    "dropout rate": lambda model, loss, optimizer: setattr(model.dropout, "p", 0.6),
    "dtype": narrow,
    "eager step": lambda *job: (tg.seed(2), Twins("numpy", *job).eager(*job)),
}


@BACKENDS
@pytest.mark.parametrize("name", CHANGES)
def test_never_stale(backend, name):
    twins = classifier(backend, clip=0.5, rtol=1e-4 if name == "dtype" else 1e-9)  # float32 has seven digits
    for _ in range(2):
        twins.step(times=3)
        for job in twins.jobs:
            CHANGES[name](*job)
    twins.step(times=3)
    twins.check()


@BACKENDS
def test_batches_of_any_size_and_kind(backend):
    twins = classifier(backend)
    for x, y in [
        (X, Y),
        (X[:2], Y[:2]),
        (X.tolist(), Y.tolist()),
        (np.asfortranarray(X), Y > 0),
        (X[::-1].astype(">f8"), Y),
    ]:
        twins.step(x, y)
    twins.check()


class Attention(nn.Module):
    """A user's module, with a user's op and plain attributes."""

    softsign = Op("softsign", lambda x: x / (1 + np.abs(x)), lambda g, out, x: g / (1 + np.abs(x)) ** 2)

    def __init__(self):
        self.layers, self.gain = {"query": nn.Layer(3, 3), "out": nn.Neuron(3, None)}, Value(2.0)
        self.config, self.mask = types.SimpleNamespace(scale=0.5), np.triu(np.full((6, 6), -np.inf), 1)

    def forward(self, x):
        scores = self.layers["query"](x) @ x.T * self.config.scale + self.mask
        return self.gain * self.layers["out"](self.softsign(scores.softmax() @ (x - x.mean(axis=0))))


class Swapping(optim.Optimizer):
    """A user's optimizer: not elementwise, in place through an alias, and its state swaps round."""

    def update(self, weight, grad, state):
        total = state.total
        total += grad / np.sqrt(np.sum(grad * grad) + 1)
        state.older, state.old = state.old, weight
        return weight - self.lr * (state.total / state.t + 0.1 * state.older)


@BACKENDS
def test_users_modules_ops_losses_and_optimizers(backend):
    model = Attention()
    twins = Twins(backend, model, lambda out, y: ((out - y) ** 4).mean(), Swapping(model.parameters(), 0.1))
    twins.step(times=4)
    for model, _, _ in twins.jobs:
        model.config.scale = 2.0
    twins.step()
    for model, _, _ in twins.jobs:
        model.mask[0] = 0
    twins.step()
    twins.check()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_nothing_aliases_a_reused_buffer(backend):
    twins = classifier(backend)
    twins.step()
    model, _, optimizer = twins.jobs[1]
    weight, bias = model.layers[0].parameters()
    kept = [weight.data, weight.grad, bias.detach().data, *optimizer.state_dict()["state"][0].values()]
    before, graph = copy.deepcopy(kept), (model.layers[1].weight ** 2).sum()
    expected = 2 * model.layers[1].weight.detach().data
    twins.step(times=2)
    np.testing.assert_equal(kept, before)
    optimizer.zero_grad()
    graph.backward()
    assert_allclose(model.layers[1].weight.grad, expected)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        (X, np.where(Y, 2, 0), ValueError, "from 0 to 1, but got 2"),
        (X, Y - 1, ValueError, "but got -1"),
        (X[:, :2], Y, ValueError, "takes 3 inputs a sample, but got 2"),
        (X, Y[:5], ValueError, r"shape \(5,\)"),
        (X * np.nan, Y, NonFiniteError, "was given nan"),
        (X.astype(str), Y, TypeError, "text"),
    ],
)
def test_the_checks_of_eager_mode_hold(backend, x, y, error, message):
    twins = classifier(backend)
    twins.step()
    with pytest.raises(error, match=message):
        twins.compiled(x, y)
    twins.step()
    twins.check()


@BACKENDS
@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_a_bad_index_is_never_read(backend, index):
    model = Function(lambda table, i: table[i], [np.ones(3), np.array([0])])
    step = tg.compile_step(model, losses.mse, optim.SGD(model.parameters(), 0.1), backend=backend)
    step(np.array([0]), [1.0])
    with pytest.raises(IndexError, match="out of bounds"):
        step(np.array([index]), [0.0])
    assert model.inputs[0].data.tolist() == [1, 1, 1]


@BACKENDS
def test_a_gradient_that_is_not_finite_changes_nothing(backend):
    model = Function(lambda w: w.sqrt(), [np.zeros(2)])
    with pytest.raises(NonFiniteError, match="through sqrt"):
        tg.compile_step(model, losses.mse, optim.SGD(model.parameters(), 0.1), backend=backend)([0.0], [1.0, 1.0])
    assert not model.inputs[0].data.any() and not model.inputs[0].grad.any()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (
            lambda out, y: out.sum() if out.sum() > 0 else -out.sum(),
            r"(?s)branching on data.*test_compile.py, line \d+",
        ),
        (lambda out, y: (out * out.grad).sum(), r"(?s)\.grad needs.*out \* out\.grad"),
        (lambda out, y: out.sum() * out.sum().item(), r"\.item\(\)"),
        (lambda out, y: out.sum() * float(y[0]), r"float\(\)"),
        (lambda out, y: (out * np.eye(2)[y]).sum(), "plain array"),
        (lambda out, y: out[out > 0].sum(), "shape that depends on the data"),
        (lambda out, y: out.sum() * (2 if isinstance(y, np.ndarray) else 1), "isinstance"),
        (lambda out, y: nn.Layer(2, 1)(out).sum(), "random numbers"),
        (lambda out, y: out.sum() * len(np.unique(y)), r"np\.unique"),
        (lambda out, y: (out + np.random.normal(size=2)).sum(), "random numbers"),  # noqa: NPY002
        (lambda out, y: out.sum() * (2 if random.random() < 1e-9 else 1), "random numbers"),
        (lambda out, y: out.sum() * (2 if RNG.random() < 1e-9 else 1), "random numbers"),
        (lambda out, y: out.sum() * np.random.default_rng().random(), "random numbers"),
    ],
)
def test_what_cannot_be_replayed_is_an_error(loss, message):
    model = nn.Layer(3, 2)
    before = model.state_dict()
    with pytest.raises(CompileError, match=message):
        tg.compile_step(model, loss, optim.SGD(model.parameters(), 0.1))(X, Y)
    np.testing.assert_equal(model.state_dict(), before)
    loss(model(X), Y).backward()


def test_a_step_that_changes_attributes_is_an_error():
    class Counting(nn.Layer):
        calls = 0

        def forward(self, x):
            self.calls, self.last = self.calls + 1, super().forward(x)
            return self.last

    model = Counting(3, 2)
    with pytest.raises(CompileError, match=r"changes model\.calls, model\.last"):
        tg.compile_step(model, losses.cross_entropy, optim.SGD(model.parameters(), 0.1))(X, Y)
    assert model.calls == 0 and not hasattr(model, "last")


def test_what_numba_lacks_is_named_and_numpy_has_it():
    running = Op("running", lambda x: np.cumsum(x), lambda g, out, x: np.cumsum(g[::-1])[::-1])
    check_function("numpy", running, [np.ones(3)])
    with pytest.raises(CompileError, match="no cumsum"):
        check_function("numba", running, [np.ones(3)])


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", ["x = 1\nraise SystemExit", "np", "lambda", "step", "1", "∂", "'''", "i0", "ok", "float64", "None"]
)
def test_names_cannot_inject_code(backend, name):
    class Named(nn.Module):
        def __init__(self):
            setattr(self, name, Value(np.ones(2), name))

        def forward(self, x):
            out = Op(name, np.exp, lambda g, out, x: g * out)(getattr(self, name))
            out.label = name
            return out * x[:, :2]

    model = Named()
    twins = Twins(backend, model, losses.cross_entropy, optim.SGD(model.parameters(), 0.1))
    twins.step(times=2)
    twins.check()
    assert "raise " not in twins.compiled.source


def test_the_source_is_the_derivation_with_nothing_to_spare():
    def wasteful(out, y):
        out.cos()
        return (out.exp() * out.exp() * (Value(2.0).detach() * 3)).sum()

    model = nn.MLP(3, [4, 2])
    step = tg.compile_step(model, wasteful, optim.SGD(model.parameters(), 0.1))
    step(X, Y)
    assert "d_linear1 = d_relu1 * (linear1 > 0)" in step.source and "out=d_layers_0_weight" in step.source
    assert (step.source.count("np.exp("), step.source.count("cos"), step.source.count("constant")) == (1, 0, 0)
    assert "mul2 = mul1 * 6.0" in step.source and "d_exp1 = 6.0 * exp1" in step.source


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: x.dot(g + g.T),
        lambda g, out, x: (x @ (g + g.mT)).flatten().reshape(x.shape),
        lambda g, out, x: (x @ (g + g.T)).ravel().reshape(x.shape),
    ],
)
def test_a_rule_with_array_methods_differentiates_twice_and_compiles(rule):
    gram, x = tg.Op("gram", lambda x: x.T.dot(x), rule), np.arange(6.0).reshape(3, 2) / 5
    assert tg.testing.gradcheck(gram, x, order=2).agreed
    model = nn.Layer(2, 2)
    losses.mse(gram(model(x)), np.eye(2)).backward()
    expected = model.weight.data - 0.1 * model.weight.grad
    tg.compile_step(model, lambda out, y: losses.mse(gram(out), y), optim.SGD(model.parameters(), 0.1))(x, np.eye(2))
    np.testing.assert_allclose(model.weight.data, expected)


def test_a_step_that_changes_a_list_is_an_error_and_is_undone():
    class Logging(nn.Layer):
        def forward(self, x):
            self.log.append("called")
            self.total += 1
            return super().forward(x)

    model = Logging(3, 2)
    model.log, model.total = [], np.zeros(2)
    with pytest.raises(CompileError, match=r"changes model\.log, and"):
        tg.compile_step(model, losses.cross_entropy, optim.SGD(model.parameters(), 0.1))(X, Y)
    assert model.log == [] and not model.total.any()


class Weighted:
    def __init__(self):
        self.weight = 1.0

    def loss(self, out, y):
        """It loops over the batch, and its result has an axis."""
        return self.weight * sum(row[:1] * label for row, label in zip(out, y))


@BACKENDS
def test_a_method_as_the_loss_is_watched_through_its_object(backend):
    model = nn.Layer(3, 2)
    twins = Twins(backend, model, Weighted().loss, optim.SGD(model.parameters(), 0.1))
    twins.step()
    for _, loss, _ in twins.jobs:
        loss.__self__.weight = -2.0
    twins.step()
    twins.check()


def test_more_shapes_of_batch_than_are_kept():
    twins = classifier("numpy")
    for rows in [*range(1, KEPT + 3), 1]:
        twins.step(np.resize(X, (rows, 3)), np.resize(Y, rows))
    twins.check()


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: float = 1.0


@pytest.mark.parametrize(
    ("config", "read", "write"),
    [(Slotted(), getattr, setattr), (collections.UserDict(gain=1.0), operator.getitem, operator.setitem)],
)
def test_settings_are_watched_wherever_an_object_keeps_them(config, read, write):
    class Amplified(nn.Layer):
        def forward(self, x):
            return read(self.config, "gain") * super().forward(x)

    model = Amplified(3, 2)
    model.config = config
    twins = Twins("numpy", model, losses.cross_entropy, optim.SGD(model.parameters(), 0.1))
    twins.step()
    for model, _, _ in twins.jobs:
        write(model.config, "gain", 5.0)
    twins.step()
    twins.check()


@BACKENDS
def test_random_updates_of_large_arrays(backend):
    """These are computed in place, so nothing may be overwritten while it is still needed."""
    names = st.sampled_from(["weight", "grad", "state.a", "state.b", "kept"])
    forms = st.sampled_from(["{}", "{} * 0.5", "{} * 0.5 + {}", "np.sin({}) - {} * {}", "{}[::-1] * 0.5 - np.cos({})"])
    terms = st.builds(str.format, forms, names, names, names)

    @for_backend(backend, 5)
    @given(st.lists(st.tuples(names, terms).map(" = ".join), min_size=1, max_size=5))
    def holds(lines):
        class Scripted(optim.Optimizer):
            def update(self, weight, grad, state):
                state.a, state.b = state.a, state.b  # a script may well leave one unwritten
                scope = {"weight": weight, "grad": grad, "state": state, "kept": weight - grad, "np": np}
                exec("\n".join(lines), scope)
                return scope["weight"] * 0.9 - self.lr * scope["kept"] + 0.1 * state.a

        model = nn.Layer(3, 1500, "tanh", rng=0)
        twins = Twins(backend, model, lambda out, y: out.mean() + (out**2).sum() / 99, Scripted([model.weight], 0.1))
        twins.step(times=3)
        twins.check()

    holds()
