"""Whatever copies, restores, saves or promises not to change a model does so for all of it, by path."""

import array
import collections
import dataclasses
import datetime
import decimal
import functools
import io
import logging
import operator
import queue
import random
import re
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.neighbors import KDTree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tqdm import tqdm

import tinygrad_edu as tg
from tinygrad_edu import CompileError, Value, losses, nn, optim
from tinygrad_edu.testing import gradcheck

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2)) + np.array([3, -2])
Y = X[:, :1] * X[:, 1:] / 6
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


class Holding(nn.Module):
    """A layer, and whatever else it is given. `prepare(self, x)` may use that on the way in."""

    def __init__(self, prepare=lambda self, x: x, **held):
        self.layer = nn.Layer(2, 1)
        vars(self).update(held)
        self.prepare = prepare

    def forward(self, x):
        return self.layer(self.prepare(self, x))


class Reordered(nn.Module):
    def __init__(self):
        self.b = Value(0.0)
        self.w = [Value(tg.normal().item()) for _ in range(2)]

    def parameters(self):
        return [*self.w, self.b]

    def forward(self, x):
        return self.w[0] * x[:, 0] + self.w[1] * x[:, 1] + self.b


def test_numbers_land_by_path_whatever_order_parameters_gives(path):
    model = Reordered()
    optimizer = optim.Adam(model.parameters(), 0.3)
    history = tg.fit(model, X, Y, optimizer=optimizer, validation=(X, Y), patience=3)
    assert losses.mse(model(X), Y).item() == pytest.approx(min(history.val_loss), rel=1e-12)
    tg.save(path, model, optimizer)
    copied, loaded = Reordered(), Reordered()
    copied.load_state_dict(model.state_dict())
    tg.load(path, loaded, resumed := optim.Adam(loaded.parameters()))
    assert_equal([copied(X).data, loaded(X).data], [model(X).data] * 2)
    assert_equal(resumed.state_dict(), optimizer.state_dict())


def rebound(self, h):
    self.mean = 0.9 * self.mean + 0.1 * h.data.mean(0)


def in_place(self, h):
    self.mean *= 0.9
    self.mean += 0.1 * h.data.mean(0)


def assigned(self, h):
    self.mean[:] = 0.9 * self.mean + 0.1 * h.data.mean(0)


def by_element(self, h):
    for i in range(4):
        self.mean[i] = 0.9 * self.mean[i] + 0.1 * h.data[:, i].mean()


def as_result(self, h):
    self.mean = 0.9 * self.mean + 0.1 * h.mean(0).detach()


def as_leaf(self, h):
    self.mean = (0.9 * self.mean + 0.1 * h.mean(0)).detach()


def through_data(self, h):
    self.mean.data = 0.9 * self.mean.data + 0.1 * h.data.mean(0)


def through_data_in_place(self, h):
    self.mean.data += 0.1 * (h.data.mean(0) - self.mean.data)


def with_its_graph(self, h):
    self.mean = 0.9 * self.mean + 0.1 * h.mean(0)


ARRAYS, CONSTANTS = [rebound, in_place, assigned, by_element], [as_result, as_leaf, through_data, through_data_in_place]
MEANS = pytest.mark.parametrize("update", [*ARRAYS, *CONSTANTS, with_its_graph])


class Centred(nn.Module):
    """It keeps a running mean, in one of the ways in which people write that."""

    def __init__(self, update):
        self.first, self.last, self.update = nn.Layer(2, 4), nn.Layer(4, 1), update
        self.mean = np.zeros(4) if update in ARRAYS else Value(np.zeros(4), requires_grad=False)

    def forward(self, x):
        h = self.first(x)
        if self.training:
            self.update(self, h)
        return self.last((h - (h.mean(0) if self.training else self.mean)).tanh())


def trained(update, epochs=3, **keywords):
    tg.seed(0)
    model = Centred(update)
    optimizer = optim.Adam(model.parameters(), 0.2)
    return model, optimizer, tg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, batch_size=16, **keywords)


@MEANS
def test_patience_restores_a_running_mean(update):
    model, _, history = trained(update, 200, validation=(X, Y), patience=3)
    assert history.best_epoch < history.epochs
    assert losses.mse(model(X), Y).item() == pytest.approx(min(history.val_loss), rel=1e-12)


@MEANS
def test_a_running_mean_is_carried_and_saved(update, path):
    model, optimizer, _ = trained(update)
    tg.save(path, model, optimizer)
    np.savez(path.with_name("plain.npz"), **model.state_dict())
    copied, plain, loaded = (Centred(update).eval() for _ in range(3))
    copied.load_state_dict(model.state_dict())
    plain.load_state_dict(dict(np.load(path.with_name("plain.npz"))))
    tg.load(path, loaded, resumed := optim.Adam(loaded.parameters()))
    assert_equal([other(X).data for other in (copied, plain, loaded)], [model(X).data] * 3)
    for job in ((model, optimizer), (loaded, resumed)):
        tg.fit(job[0], X, Y, optimizer=job[1], epochs=2, rng=0)
    assert_equal(loaded.state_dict(), model.state_dict())


@MEANS
@pytest.mark.filterwarnings("ignore::tinygrad_edu.testing.RoundingWarning")  # centring cancels the first bias
def test_gradcheck_and_a_failed_fit_leave_a_running_mean_alone(update):
    model = trained(update)[0].train()
    before, held = model.state_dict(), model.mean
    assert gradcheck(model, X[:5]).agreed
    with pytest.raises(ValueError, match="validation data"):
        tg.fit(model, X, Y, validation=(X[:, :1], Y))
    assert_equal(model.state_dict(), before)
    assert model.mean is held


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("update", [*ARRAYS, *CONSTANTS])
def test_a_compiled_step_replays_a_running_mean(update, backend):
    def scribble(history):
        mean = models[-1].mean
        (mean.data if isinstance(mean, Value) else mean)[0] += 1

    models = []
    for each in ("eager", backend):
        tg.seed(0)
        models.append(model := Centred(update))
        optimizer = optim.SGD(model.parameters(), 0.1)
        tg.fit(model, X, Y, optimizer=optimizer, epochs=3, batch_size=16, backend=each, callback=scribble)
    for name, expected in models[0].state_dict().items():
        assert_allclose(models[1].state_dict()[name], expected, 1e-9, 1e-14, strict=True)


def running_maximum(self, x):
    np.maximum(self.kept, x.max(0), out=self.kept)
    return x / self.kept


def in_a_dict(self, x):
    self.kept["seen"] += len(x)
    self.kept["pair"][0] = self.kept["pair"][0] * 0.5 + x.mean()
    return x * self.kept["pair"][0] / self.kept["seen"]


def noisy(self, x):
    return x + 0.1 * tg.normal(x.shape) * tg.uniform(2, self.kept) + nn.Dropout()(np.ones(2))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("prepare", "kept"),
    [
        (running_maximum, lambda: np.abs(X[:4]).max(0)),
        (in_a_dict, lambda: {"seen": np.zeros(1, int), "pair": [np.ones(()), "text"]}),
        (noisy, lambda: np.random.default_rng(1)),
    ],
)
def test_other_effects_are_replayed(prepare, kept, backend):
    def run(backend):
        tg.seed(0)
        model = Holding(prepare, kept=kept())
        history = tg.fit(model, X, Y, epochs=3, batch_size=4, shuffle=False, backend=backend)
        return [*history.loss, *np.concatenate(list(model.state_dict().values()), None), tg.normal().item()]

    assert_allclose(run(backend), run("eager"), 1e-9)


def count(self, x):
    self.kept += 1
    return x


def widen(self, x):
    self.kept = 0.9 * self.kept + 0.1 * x.mean(0)
    return x


def shrink_the_weights(self, x):
    self.layer.weight.data *= 0.9
    return x


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: Holding(count, kept=0), r"changes model\.kept"),
        (lambda: Holding(widen, kept=0.0), r"changes model\.kept"),
        (lambda: Holding(widen, kept=np.zeros(1)), r"from an array of shape \(1,\).* to an array of shape \(2,\)"),
        (lambda: Holding(shrink_the_weights), r"changes model\.layer\.weight"),
        (lambda: Centred(with_its_graph), r"keep its \.detach\(\)"),
    ],
)
def test_what_a_replay_could_not_change_is_refused_and_undone(model, message):
    model = model()
    before = model.state_dict(), dict(vars(model))
    with pytest.raises(CompileError, match=message):
        tg.compile_step(model, losses.mse, optim.SGD(model.parameters(), 0.1))(X, Y)
    assert_equal(model.state_dict(), before[0])
    assert all(x is before[1][name] for name, x in vars(model).items())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_step_that_fails_leaves_a_running_mean_alone(backend):
    model = Centred(in_place)
    step = tg.compile_step(model, losses.mse, optim.SGD(model.parameters(), 0.1), backend=backend)
    step(X, Y)
    before = model.state_dict()
    with pytest.raises(tg.NonFiniteError):
        step(X * np.nan, Y)
    assert_equal(model.state_dict(), before)


def test_the_parameters_alone_still_load_but_not_with_some_of_the_rest():
    model, other = (Holding(mean=np.full(2, k), spread=np.ones(2)) for k in (1.0, 2.0))
    other.load_state_dict({name: p.data for name, p in model.named_parameters()})
    assert_equal((other.layer.weight.data, other.mean), (model.layer.weight.data, [2, 2]))
    with pytest.raises(ValueError, match=r"missing \['spread'\]"):
        other.load_state_dict({name: x for name, x in model.state_dict().items() if name != "spread"})
    with pytest.raises(ValueError, match=r"spread has shape \(2,\)"):
        other.load_state_dict(model.state_dict() | {"spread": np.ones(3)})
    assert_equal(other.mean, [2, 2])


def test_what_a_fresh_model_does_not_hold_yet_is_carried():
    model = Holding(mean=np.ones(2), level=np.float64(3), seen=[np.ones(1), np.ones(2)], scaler=StandardScaler().fit(X))
    fresh = Holding(mean=None, level=0.0, seen=[], scaler=StandardScaler())
    with tg.no_grad():
        model.last = model(X)
    fresh.load_state_dict(model.state_dict())
    assert_equal(fresh.state_dict(), model.state_dict())


@dataclasses.dataclass(frozen=True, slots=True)
class Shift:
    by: float


Pair = collections.namedtuple("Pair", "mean act")
TABLE = pd.DataFrame(X, columns=["a", "b"])
HELD = {
    "a scaler": (lambda x: StandardScaler().fit(x), lambda held, x: held.transform(x)),
    "a pipeline": (lambda x: make_pipeline(StandardScaler()).fit(x), lambda held, x: held.transform(x)),
    "a method": (lambda x: StandardScaler().fit(x).transform, lambda held, x: held(x)),
    "a partial": (lambda x: functools.partial(np.clip, a_min=x.mean(), a_max=9), lambda held, x: held(x)),
    "a mixed dict": (
        lambda x: {"mean": float(x.mean()), "act": np.tanh},
        lambda held, x: held["act"](x - held["mean"]),
    ),
    "a mixed list": (lambda x: [np.sin, x.mean(0)], lambda held, x: held[0](x - held[1])),
    "a named tuple": (lambda x: Pair(x.mean(0), np.sin), lambda held, x: held.act(x - held.mean)),
    "a namespace": (lambda x: SimpleNamespace(inner=SimpleNamespace(top=x.max())), lambda held, x: x / held.inner.top),
    "slots": (lambda x: Shift(float(x.mean())), lambda held, x: x - held.by),
    "a deque": (lambda x: collections.deque(x[:3], 3), lambda held, x: x - sum(held) * held.maxlen),
    "an encoder": (
        lambda x: OneHotEncoder().fit(np.array([["up"], [f"{x[0, 0]:.0f}"]], object)),
        lambda held, x: x * held.transform(np.array([["up"]], object)).toarray() * len(held.categories_[0][0]),
    ),
    "a series": (
        lambda x: pd.DataFrame(x, columns=["a", "b"]).mean(),
        lambda held, x: (pd.DataFrame(x[:, ::-1], columns=["b", "a"]) - held)[["a", "b"]],
    ),
}


@pytest.mark.parametrize("name", HELD)
def test_whatever_a_module_holds_predicts_the_same_after_loading(name, path):
    make, use = HELD[name]
    model, fresh = (Holding(lambda self, x: use(self.held, x), held=make(data)) for data in (X, 5 - 9 * X))
    tg.save(path, model)
    assert_equal(tg.load(path, fresh)(X).data, model(X).data)


@pytest.mark.parametrize(
    "table",
    [
        TABLE.mean().rename("means"),
        TABLE.assign(town=pd.Categorical(["Rye", "Ely"] * 20, ["Rye", "Ely"]), name=["x", None] * 20),
        TABLE.groupby([np.arange(40) % 2, np.arange(40) % 3]).mean(),
        pd.Series([1, None], pd.to_datetime(["2020-01-01", "2021-01-01"]), dtype="Int64"),
    ],
)
def test_pandas_objects_come_back_with_their_labels(table, path):
    tg.save(path, Holding(table=table))
    (pd.testing.assert_frame_equal if table.ndim == 2 else pd.testing.assert_series_equal)(
        tg.load(path, Holding()).table, table
    )


def test_an_unfitted_scaler_takes_the_numbers_and_none_is_refused(path):
    tg.save(path, Holding(scaler=StandardScaler().fit(TABLE)))
    assert_equal(tg.load(path, Holding(scaler=StandardScaler())).scaler.transform(TABLE).mean(0).round(9), 0)
    with pytest.raises(ValueError, match=r"scaler must be a StandardScaler.*skip=\['scaler'\]"):
        tg.load(path, Holding(scaler=None))
    assert tg.load(path, Holding(scaler=None), skip=["scaler"]).scaler is None


@pytest.mark.parametrize("held", [KDTree(X), array.array("d", [1]), np.ma.array([1, 2], mask=[0, 1])])
def test_numbers_that_cannot_be_stored_are_refused_unless_they_are_left_out(held, path):
    model = Holding(parts={"odd": held})
    with pytest.raises(ValueError, match=r"cannot save parts\.odd.*skip=\['parts\.odd'\]"):
        tg.save(path, model)
    assert not path.exists()
    tg.save(path, model, skip=["parts.odd"])
    assert tg.load(path, Holding(parts={"odd": "its own"})).parts == {"odd": "its own"}


def test_functions_paths_loggers_and_optimizers_are_no_obstacle(path):
    def make():
        model = Holding(folder=Path("runs"), log=logging.getLogger("course"), say=print, dtype=np.float32, xp=np)
        model.optimizer, model.itself = optim.Adam(model.parameters()), model.forward
        return model

    tg.save(path, model := make())
    assert_equal(tg.load(path, make())(X).data, model(X).data)


def test_nor_are_locks_streams_queues_and_bars(path):
    def make():
        locks = [threading.Lock(), threading.RLock(), threading.Event()]
        model = Holding(locks=locks, out=sys.__stdout__, text=io.StringIO(), jobs=queue.Queue(), bar=tqdm(disable=True))
        model.history = tg.fit(nn.Layer(2, 1), X, Y, epochs=1)
        return model

    tg.save(path, make())
    held = dict(vars(fresh := make()))
    assert all(vars(tg.load(path, fresh))[name] is x for name, x in held.items())


def closing_over(vocabulary):
    return lambda word: vocabulary[word]


UNCHANGING = {
    "timestamp": lambda k: pd.Timestamp(2020 + k, 1, 1),
    "zoned": lambda k: datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=k))),
    "date": lambda k: datetime.date(2020, 1, 1 + k),
    "timedelta": lambda k: datetime.timedelta(k),
    "dtype": lambda k: np.dtype("fd"[k]),
    "pattern": lambda k: re.compile("a" * 300 + str(k)),
    "pattern's method": lambda k: re.compile(f"{k}").findall,
    "ufunc's method": lambda k: [np.add, np.maximum][k].reduce,
    "itemgetter": lambda k: operator.itemgetter(k),
    "decimal": lambda k: decimal.Decimal(k),
    "closure": lambda k: closing_over({"cat": k, "dog": 1 - k}),
    "closure over words": lambda k: closing_over(["cat", "dog"][:: 1 - 2 * k]),
    "cached closure": lambda k: functools.cache(closing_over({"cat": k})),
    "dates in a dict": lambda k: {"from": [datetime.date(2020, 1, 1 + k)]},
}


@pytest.mark.parametrize("name", UNCHANGING)
def test_what_cannot_change_is_checked(name, path):
    make = UNCHANGING[name]
    tg.save(path, model := Holding(held=make(0)))
    assert_equal(tg.load(path, Holding(held=make(0))).state_dict(), model.state_dict())
    before = (other := Holding(held=make(1))).state_dict()
    with pytest.raises(ValueError, match=r"the model's held.*skip=\['held"):
        tg.load(path, other)
    assert_equal(other.state_dict(), before)
    tg.load(path, other, skip=["held"])


@pytest.mark.parametrize("date", [datetime.date.min, [datetime.date.min]])
@pytest.mark.parametrize("held", [{}, {"since": None}, {"since": "2020"}])
def test_a_date_that_the_model_lacks(date, held, path):
    tg.save(path, Holding(since=date))
    with pytest.raises(ValueError, match="skip="):
        tg.load(path, Holding(**held))
    tg.save(path, Holding(since=None))
    assert tg.load(path, Holding(since=datetime.date.min)).since is None


class Vocabulary(dict):
    def __init__(self, words):
        super().__init__(zip(words, range(9)))
        self.words = words


@pytest.mark.parametrize(
    "held",
    [
        bytearray(b"ab"),
        {"cat": 0}.get,
        np.vectorize({"cat": 0}.get),
        np.frompyfunc({"cat": 0}.get, 1, 1),
        functools.partial(["cat"].index),
        Vocabulary(["cat"]),
        (word for word in "ab"),
        iter(["cat"]),
        threading.local(),
        closing_over(bytearray(2)),
    ],
)
def test_whatever_else_is_refused(held, path):
    with pytest.raises(ValueError, match=r"cannot save held.*skip=\['held"):
        tg.save(path, Holding(held=held))
    tg.save(path, Holding(held=held), skip=["held"])


@pytest.mark.parametrize(
    "held", [b"ab\0", [b"\0", np.ones(1)], collections.deque([1, 2], 3), collections.deque([1, 2]), "ab\0"]
)
@pytest.mark.parametrize("own", [None, collections.deque(maxlen=1)])
def test_bytes_and_deques_come_back_the_same(held, own, path):
    tg.save(path, Holding(held=held))
    assert repr(tg.load(path, Holding(held=own)).held) == repr(held)


def test_what_an_old_file_left_out_stays_so():
    """Release 0.3.1 saved all of `UNCHANGING` for k = 0, and these two. Never regenerate it."""
    held = {name: make(1) for name, make in UNCHANGING.items()} | {"get": {"cat": 1}.get, "bytes": bytearray(1)}
    del held["decimal"]  # it refused that
    model = tg.load(Path(__file__).parents[1] / "fixtures" / "version-3-left-out.npz", Holding(**held))
    assert all(vars(model)[name] is x for name, x in held.items()) and model.layer.bias.item() == 7


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda rng: rng.normal()),
        (lambda seed: np.random.Generator(np.random.MT19937(seed)), lambda rng: rng.normal()),
        (np.random.RandomState, lambda rng: rng.normal()),
        (random.Random, lambda rng: rng.gauss()),
        (lambda seed: {"noise": [np.random.default_rng(seed)]}, lambda rngs: rngs["noise"][0].normal()),
    ],
)
def test_a_modules_own_generator_resumes_bit_for_bit(make, draw, path):
    model, fresh = (Holding(lambda self, x: x + draw(self.rng), rng=make(seed)) for seed in (0, 1))
    tg.fit(model, X, Y, epochs=1, batch_size=15)
    tg.save(path, model)
    assert_equal(tg.load(path, fresh)(X).data, model(X).data)


def test_a_generator_that_is_shared_stays_so(path):
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Dropout(rng=rng), nn.Layer(2, 2), nn.Dropout(rng=rng))
    tg.save(path, model)
    assert_equal(tg.load(path)(X).data, model(X).data)


def scaled(by):
    return lambda z: z * by


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (np.sin, "relu"),
        ("relu", np.sin),
        (np.sin, np.cos),
        (np.sin, None),
        (lambda z: z * z, lambda z: z + z),
        (scaled(2), scaled(3)),
    ],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda f: nn.MLP(2, [3, 1], f),
        lambda f: nn.Sequential(nn.Layer(2, 3), f),
        lambda f: Holding(inner=nn.Neuron(2, f)),
    ],
)
def test_weights_are_refused_under_another_function(make, saved, other, path):
    tg.save(path, model := make(saved))
    before = (wrong := make(other)).state_dict()
    with pytest.raises(ValueError, match="cannot load"):
        tg.load(path, wrong)
    assert_equal(wrong.state_dict(), before)
    assert_equal(tg.load(path, make(saved)).state_dict(), model.state_dict())


class Plain:
    def __init__(self):
        self.w = Value(np.ones((2, 2)))

    def __call__(self, x):
        return x @ self.w

    def parameters(self):
        return [self.w]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Holding(lambda self, x: self.parts.inner(x), parts=SimpleNamespace(inner=nn.Layer(2, 2))),
        lambda: nn.Sequential(Plain(), nn.Layer(2, 1)),
        lambda: nn.Sequential(nn.Layer(2, 2).forward, nn.Layer(2, 1)),
        lambda: nn.Sequential(functools.partial(lambda x, w: x * w, w=Value([1, 1])), nn.Layer(2, 1)),
    ],
)
def test_parameters_behind_plain_objects_are_trained_and_saved(make, path):
    model = make()
    before = model.state_dict()
    tg.fit(model, X, Y, epochs=1)
    assert len(before) > 2 and not any(np.array_equal(x, before[name]) for name, x in model.state_dict().items())
    tg.save(path, model)
    assert_equal(tg.load(path, make())(X).data, model(X).data)


def test_two_state_dicts_can_be_averaged():
    def make():
        return Holding(
            lambda self, x: (x * self.mask)[:, self.order], mask=np.array([True, False]), order=np.array([1, 0])
        )

    model, (a, b) = make(), (make().state_dict() for _ in "ab")
    model.load_state_dict({path: (a[path] + b[path]) / 2 * 0.3 + 0.7 * b[path] for path in a})
    assert (model.mask.tolist(), model.order.tolist(), model(X).shape) == ([True, False], [1, 0], (40, 1))
    with pytest.raises(ValueError, match=r"order holds int64, but the weights have fractions"):
        model.load_state_dict(a | {"order": a["order"] / 2})


class Agent:
    def __init__(self):
        self.nets = [Holding(agent=self, log=self.log) for _ in "ab"]

    def log(self):
        pass


def test_whoever_owns_a_model_is_no_part_of_it(path):
    net, target = Agent().nets
    assert list(net.state_dict()) == ["layer.weight", "layer.bias"]
    tg.save(path, net)
    assert_equal(tg.load(path, target)(X).data, net(X).data)


@pytest.mark.parametrize("by_file", [True, False])
def test_loading_leaves_the_callers_objects_alone(by_file, path):
    saved = Holding(config=SimpleNamespace(data=X, parts={"mean": X[0]}), means=TABLE.mean())
    config = SimpleNamespace(data=X[:3], parts={"mean": X[1]})
    fresh = Holding(config=config, means=-TABLE.mean()[::-1])
    tg.save(path, saved)
    tg.load(path, fresh) if by_file else fresh.load_state_dict(saved.state_dict())
    assert_equal([vars(fresh.config), vars(config)], [vars(saved.config), {"data": X[:3], "parts": {"mean": X[1]}}])
    assert fresh.means.equals(saved.means)


def test_values_in_an_array_of_objects_or_in_a_closure(path):
    def make(gain):
        weights = np.empty(2, object)
        weights[0], weights[1] = Value(1.0), Value(2.0)
        return Holding(lambda self, x: x * tg.stack(self.w) * gain, w=weights)

    tg.fit(model := make(Value(1.0)), X, Y, epochs=1)
    tg.save(path, model)
    assert model.w[0] != 1 and tg.load(path, make(Value(1.0))).w[0] == model.w[0]
    with pytest.raises(ValueError, match="closes over other numbers"):
        tg.load(path, make(Value(2.0)))


class Keeping(nn.Layer):
    def forward(self, x):
        self.x = Value(x)
        self.out = super().forward(self.x).data
        return super().forward(self.x)


def test_what_forward_keeps_is_no_obstacle():
    model = Keeping(2, 1)
    tg.fit(model, X, Y, epochs=2)
    model.best = model.state_dict()
    plain = {path: x.copy() for path, x in model.state_dict().items()}
    (fresh := Keeping(2, 1)).load_state_dict(plain)
    assert_equal(fresh(X).data, model(X).data)


def test_a_frozen_mean_keeps_its_place_and_gradcheck_finds_a_model_in_a_closure():
    model = Centred(as_result)
    paths = list(dict(model.named_parameters()))
    model(X)
    before = model.state_dict()
    gradcheck(lambda x: model(x).sum(), X[:3])
    assert_equal((list(dict(model.named_parameters())), model.state_dict()), (paths, before))
