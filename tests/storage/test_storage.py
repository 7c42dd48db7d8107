import io
import json
import os
import subprocess
import sys
import time
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

X, Y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2


def shared():
    layer = nn.Layer(2, 2, Value.tanh)
    layer.bias.requires_grad, layer.weight.label = False, "∂ shared"
    return nn.Sequential(layer, "relu", nn.Dropout(0.1), layer, Value.sigmoid)


class Mine(nn.Module):
    def __init__(self):
        self.parts = {"a/b": nn.Layer(2, 1), "drop": nn.Dropout(0.5, rng=1)}

    def forward(self, x):
        return self.parts["a/b"](self.parts["drop"](x))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.MLP(2, [3, 4, 1], ["gelu", "tanh"], "sigmoid", dropout=0.2, dtype=np.float32),
        lambda: nn.Neuron(2, "tanh"),
        lambda: nn.Perceptron(2).fit(X, Y, epochs=3),
        shared,
    ],
)
def test_the_librarys_models_load_from_the_file_alone(path, make):
    model = make().eval()
    tg.save(path, model)
    assert list(path.parent.iterdir()) == [path]
    loaded = tg.load(path)
    assert_equal(loaded(X).data, model(X).data, strict=True)
    assert loaded.summary() == model.summary()
    assert [p.label for p in loaded.parameters()] == [p.label for p in model.parameters()]
    assert all(array.dtype.kind in "fu" for array in dict(np.load(path, allow_pickle=False)).values())


DATA = {
    "k": 2.5,
    "letters": {1: "a", 2: ("b", None)},
    "mean": np.arange(2.0),
    "names": np.array(["x", "∂"]),
    "limits": (np.float32(0.1), np.int64(3), np.True_, np.uint8(7)),
    "scaling": {"mean": np.arange(2.0), np.str_("spreads"): [np.ones((1, 2), np.float32), 2.0]},
    "extremes": [np.float64("inf"), np.float32("nan")],
    "seen": {"cat", np.int64(3)},
    "counts": [Counter("aab"), OrderedDict(z=1, a=2)],
    "centre": Value([[1, 2], [3, 4]], requires_grad=False).mean(axis=0),
    "nothing": None,
}


def assert_holds_the_data(model):
    assert model.seen == DATA["seen"] and len(model.parameters()) == 2
    for name in DATA.keys() - {"seen"}:
        assert repr(getattr(model, name)) == repr(DATA[name])
    assert model.limits[0] == DATA["limits"][0]


def test_a_users_data_comes_back(path):
    model, other = Mine(), Mine()
    vars(model).update(DATA, best=float("inf"), towns=pd.Series(["Ely", "Rye"]), hooks=[np.ones(3), print])
    other.mean = np.zeros(2)
    tg.save(path, model)
    tg.load(path, other)
    assert_holds_the_data(other)
    assert (other.best, other.towns.tolist(), hasattr(other, "hooks")) == (float("inf"), ["Ely", "Rye"], False)
    assert other.mean.flags.writeable


def test_richer_objects_get_the_saved_contents_or_stay_as_they_are(path):
    def made(words, size, hook):
        model, table = Mine(), pd.DataFrame({"size": [size, 2.0], "big": [True, False]})
        model.follows = defaultdict(Counter, the=Counter(words))
        model.table, model.top, model.names, model.words = table, table.max(), table.columns, pd.Index(words)
        model.hook, model.limit = hook, hook and 3
        return model

    tg.save(path, made(["cat", "cat"], 7.0, None))
    model = tg.load(path, made(["dog"], 1.0, print))
    assert (model.follows["the"], model.follows["a"]) == (Counter(cat=2), Counter())
    assert (model.table.to_numpy().tolist(), model.top.tolist()) == ([[7, 1], [2, 0]], [7, 1])
    assert model.words.tolist() == ["cat", "cat"]
    assert (model.names.get_loc("big"), model.hook, model.limit) == (1, print, None)


def test_the_librarys_parts_inside_a_users_model_must_match(path):
    model, other = Mine(), Mine()
    other.parts["a/b"].activation = "relu"
    tg.save(path, model)
    with pytest.raises(ValueError, match=r"holds Layer\(linear\), but parts\.a/b is Layer\(relu\)"):
        tg.load(path, other)


def test_what_was_frozen_stays_so_when_training_resumes(path):
    model, fresh = nn.Layer(2, 1), nn.Layer(2, 1)
    model.weight.requires_grad = False
    tg.save(path, model, optim.Adam(model.parameters()))
    assert tg.load(path, fresh).weight.requires_grad
    tg.load(path, fresh, optim.Adam(fresh.parameters()))
    assert [p.requires_grad for p in fresh.parameters()] == [False, True]


def test_a_perceptron_that_is_passed_gets_its_record(path):
    tg.save(path, nn.Perceptron(1).fit([0, 1], [1, 0]))
    assert tg.load(path, nn.Perceptron(1)).converged


def with_an_extra():
    model = nn.Layer(2, 1)
    model.gain = Value(2.0)
    return model


@pytest.mark.parametrize("make", [Mine, lambda: nn.MLP(2, [3, 1], lambda z: z.sin()), with_an_extra])
def test_any_other_loads_into_a_model_that_is_passed(path, make):
    model, other = make().eval(), make()
    tg.save(path, model)
    with pytest.raises(ValueError, match=r"load\(path, model\)"):
        tg.load(path)
    assert tg.load(path, other) is other
    assert_equal(other(X).data, model(X).data)


@pytest.mark.parametrize("backend", ["eager", "numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("make", [Mine, lambda: nn.MLP(2, [5, 1], dropout=0.3)])
def test_training_resumes_bit_for_bit(path, make, backend):
    def train(model, optimizer):
        tg.seed(5)
        return tg.fit(
            model, X, Y, optimizer=optimizer, epochs=3, batch_size=10, backend=backend
        ).loss, model.state_dict()

    model, fresh = make(), make()
    optimizer, fresh_optimizer = (optim.AdamW(model.parameters(), 0.02, (0.8, 0.9)), optim.AdamW(fresh.parameters()))
    train(model, optimizer)
    tg.save(path, model, optimizer)
    tg.load(path, fresh, fresh_optimizer)
    assert_equal(train(fresh, fresh_optimizer), train(model, optimizer))


def test_a_version_1_file_still_opens():
    """A 2-3-1 sigmoid network after 300 steps of Adam on XOR. Never regenerate it."""
    file = Path(__file__).parents[1] / "fixtures" / "version-1.npz"
    model = tg.load(file)
    assert_allclose(model([[0, 0], [0, 1], [1, 0], [1, 1]]).data.ravel(), [0, 1, 1, 0], atol=0.05)
    optimizer = optim.Adam(model.parameters())
    tg.load(file, model, optimizer)
    state = optimizer.state_dict()["state"][0]
    assert (optimizer.lr, state["t"], state["m"].shape, state["v"].shape) == (0.1, 300, (2, 3), (2, 3))


def test_a_version_2_file_still_opens():
    """`Mine`, holding `DATA`, after 200 steps of Adam towards a - b on a table. Never regenerate it."""
    model = Mine()
    optimizer = optim.Adam(model.parameters())
    tg.load(Path(__file__).parents[1] / "fixtures" / "version-2.npz", model, optimizer)
    assert_holds_the_data(model)
    assert (optimizer.lr, optimizer.state_dict()["state"][0]["t"], model.training) == (0.02, 200, False)
    assert_allclose(model([[1, 0], [0, 1]]).data.ravel(), [0.0039, -0.5844], atol=1e-3)
    with pytest.raises(ValueError, match=r"\['a', 'b'\]"):
        model(pd.DataFrame({"b": [0], "a": [1]}))


def test_the_parts_in_a_version_2_file_still_open():
    """A shared layer with a frozen bias, a dropout with its own generator, and a neuron. Never regenerate it."""
    model = tg.load(Path(__file__).parents[1] / "fixtures" / "version-2-parts.npz")
    assert model.layers[0] is model.layers[3] and not model.layers[0].bias.requires_grad
    assert model([1, -2]).item() == pytest.approx(0.42646128117891935, rel=1e-12)
    assert_allclose(model.train()([[1, -2]] * 4).data, [0.39652209418584966, 0.42536054146979757] * 2, 1e-12)


def test_a_version_3_file_still_opens():
    """The layers for images and tokens, and a dropout's generator, after ten steps of Adam. Never regenerate it."""
    model = tg.load(file := Path(__file__).parents[1] / "fixtures" / "version-3.npz")
    optimizer, tokens = optim.Adam(model.parameters()), np.arange(72).reshape(2, 6, 6) % 5
    tg.load(file, model, optimizer)
    assert (optimizer.lr, optimizer.state_dict()["state"][0]["t"]) == (0.01, 10)
    assert_allclose(model(tokens).data.ravel(), [1.5204287446104479, 1.6104724775371095], 1e-9)
    assert_allclose(model.train()(tokens).data.ravel(), [0.7412182716780552, 1.0619746664006708], 1e-9)


def job(sizes=(3, 1), activation="relu", kind=optim.Adam, order=1):
    model = nn.MLP(2, sizes, activation)
    optimizer = kind(model.parameters()[::order], 0.1)
    tg.fit(model, X, Y, optimizer=optimizer, epochs=1)
    return model, optimizer


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def foreign(path):
    with path.open("wb") as file:
        np.savez(file, weights=np.ones(3))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(b"hello" * 99), r"not an \.npz"),
        (foreign, "not written by tinygrad_edu"),
        (lambda path: rewrite(path, lambda header, arrays: header.update(version=4)), "version 4, is newer"),
        (lambda path: rewrite(path, lambda header, arrays: arrays.pop("state3_2")), "damaged"),
        (lambda path: rewrite(path, lambda header, arrays: arrays.update(weight0=np.array([print]))), "holds object"),
        (lambda path: tg.save(path, *job(sizes=(4, 1))), r"has shape \(2, 3\), but the weights have \(2, 4\)"),
        (lambda path: tg.save(path, *job(activation="tanh")), r"holds Layer\(tanh\)"),
        (lambda path: tg.save(path, *job(kind=optim.SGD)), "belongs to SGD"),
        (lambda path: tg.save(path, *job(order=-1)), "its optimizer trains"),
        (lambda path: tg.save(path, job()[0]), "without an optimizer"),
        (lambda path: tg.save(path, Mine()), "another kind of model"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(path, damage, cause):
    tg.save(path, *job())
    damage(path)
    model, optimizer = job()
    before = model.state_dict(), optimizer.state_dict()
    with pytest.raises(ValueError, match=cause) as error:
        tg.load(path, model, optimizer)
    assert str(path) in str(error.value)
    assert_equal((model.state_dict(), optimizer.state_dict()), before)


@pytest.mark.parametrize("entry", [{"array": "one"}, {"array": "number"}, {"literal": "0.5"}, None])
@pytest.mark.parametrize("name", ["running_mean", "running_var"])
def test_running_statistics_that_are_cut_short(path, name, entry):
    def cut(header, arrays):
        arrays.update(one=np.ones(1), number=np.ones(()))
        attributes = header["modules"][""]["attributes"]
        attributes.update({name: entry}) if entry else attributes.pop(name)

    tg.save(path, nn.BatchNorm(3))
    rewrite(path, cut)
    for model in ([], [nn.BatchNorm(3)]):
        with pytest.raises(ValueError, match=f"shape|has no {name}"):
            tg.load(path, *model)


def test_no_flipped_byte_goes_unnoticed(path):
    model = nn.Layer(2, 1)
    tg.save(path, model)
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
        try:
            assert_equal(tg.load(path).state_dict(), model.state_dict())
        except ValueError as error:
            assert str(path) in str(error)


@pytest.mark.parametrize(
    ("declared", "held", "cause"), [(2**40, 1, "declares the shape"), (2**22, 2**22, "past the limit")]
)
def test_huge_declared_sizes_are_refused_before_memory_is_spent(path, declared, held, cause):
    tg.save(path, nn.Layer(1, 1))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (declared,)})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("weight9.npy", header.getvalue() + bytes(8 * held))
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        tg.load(path, max_bytes=2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    tg.save(path, nn.Layer(1, 1))
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tg.save(path, nn.Layer(2, 2))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_process_killed_during_a_save_leaves_the_old_file_whole(path):
    tg.save(path, nn.Layer(1, 1))
    before = path.read_bytes()
    stalled = (
        "import os, sys, time, tinygrad_edu as tg; os.fsync = lambda descriptor: time.sleep(60); "
        "tg.save(sys.argv[1], tg.nn.Layer(999, 999))"
    )
    with subprocess.Popen([sys.executable, "-c", stalled, path]) as process:
        while process.poll() is None and sum(file.stat().st_size for file in path.parent.iterdir()) < 2**20:
            time.sleep(0.001)
        assert process.poll() is None
        process.kill()
    assert path.read_bytes() == before


def test_a_run_with_its_own_generator_resumes_bit_for_bit(tmp_path):
    class Net(nn.Module):
        def __init__(self):
            self.rng = np.random.default_rng(0)
            self.net = nn.Sequential(nn.Layer(2, 4, rng=0), nn.Dropout(rng=self.rng), nn.Layer(4, 1, rng=0))

        def forward(self, x):
            return self.net(x)

    X = np.random.default_rng(1).normal(size=(40, 2))
    models = whole, first, second = Net(), Net(), Net()
    optimizers = {model: tg.optim.Adam(model.parameters()) for model in models}
    for model, epochs in [(whole, 6), (first, 2), (second, 4)]:
        if model is second:
            tg.save(tmp_path / "a.npz", first, optimizers[first])
            tg.load(tmp_path / "a.npz", second, optimizers[second])
        tg.fit(model, X, X[:, 0], optimizer=optimizers[model], epochs=epochs, rng=model.rng)
    assert [p.data.tobytes() for p in whole.parameters()] == [p.data.tobytes() for p in second.parameters()]
