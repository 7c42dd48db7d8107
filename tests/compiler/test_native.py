"""The machine code: its exponential, its products and threads at sizes that use them, and its cache."""

import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.benchmarks.course import GPT, Convolution
from tests.benchmarks.workloads import Workload
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.compiler.native import cache, driver, listing, multiplying


class Applying(nn.Module):
    """It keeps `f(x)` in an array, where a test can read it."""

    def __init__(self, f, x):
        self.f, self.kept, self.w = f, np.zeros_like(f(x)), Value(1.0)

    def forward(self, x):
        self.kept = self.f(x)
        return self.w * 1


def natively(f, x):
    with np.errstate(all="ignore"):
        model = Applying(f, x)
    tg.compile_step(model, lambda out, y: out, optim.SGD(model.parameters(), 0.1), backend="numba")(x, np.zeros(1))
    return model.kept


@pytest.mark.parametrize("f", [np.exp, np.expm1, np.tanh, np.log, np.sin, np.sign])
@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 110), (np.float64, 760)])
def test_functions_over_their_whole_range(f, dtype, limit):
    small = np.geomspace(1e-30, 2, 2000)
    x = np.concatenate(
        [np.linspace(-limit, limit, 20_001), small, -small, [np.inf, -np.inf, np.nan, 1e30]], dtype=dtype
    )
    with np.errstate(all="ignore"):
        expected = f(x.astype(float)).astype(dtype)
    assert_allclose(natively(lambda x: f(x), x), expected, 4 * np.finfo(dtype).eps, np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("dtype", [">f8", ">f4", ">i4"])
def test_a_constant_with_its_bytes_the_other_way_round(dtype):
    constant = np.array([1, 2, 3], dtype)
    assert natively(lambda x: x * constant, np.ones(3)).tolist() == [1, 2, 3]


@pytest.fixture
def always_shared(monkeypatch):
    monkeypatch.setattr(listing, "WORTH_SHARING", 0)
    monkeypatch.setattr(listing, "WORTH_THREADS", 0)
    monkeypatch.setattr(driver, "threads", lambda: 3)


def trained(w, backend, steps=3):
    model = nn.MLP(w.sizes[0], w.sizes[1:], "tanh", rng=0) if isinstance(w, Workload) else w.ours(tg)
    X, Y = (array.reshape(-1, *array.shape[2:]) for array in w.data())
    how = {"optimizer": optim.SGD(model.parameters(), 0.1), "batch_size": w.batch, "shuffle": False, "backend": backend}
    tg.fit(model, X[: steps * w.batch], Y[: steps * w.batch], loss=w.loss, epochs=1, **how)
    return model.state_dict()


def agree(w):
    ours, eager = trained(w, "numba"), trained(w, "eager")
    for name, array in eager.items():
        assert_allclose(ours[name], array, 0, 1e-11 if array.dtype == float else 2e-5)


sizes = st.integers(1, 70)
WORKLOADS = st.one_of(
    st.builds(
        Workload, st.tuples(sizes, sizes | st.just(272), sizes.map(lambda n: n + 1)), sizes | st.just(256), st.just(3)
    ),
    st.builds(
        GPT,
        st.integers(1, 5),
        st.integers(2, 19),
        st.sampled_from([4, 12, 36]),
        st.just(2),
        st.just("float64"),
        st.none(),
    ),
    st.builds(
        Convolution, st.sampled_from([1, 3, 4, 16]), st.sampled_from([4, 8, 12]), st.sampled_from([1, 3, 5]), st.none()
    ),
)


@pytest.mark.parametrize("most", [multiplying.MOST_WITHOUT_BLAS, 0])
@pytest.mark.usefixtures("always_shared")
def test_shared_among_threads_it_equals_eager_mode(monkeypatch, most):
    monkeypatch.setattr(multiplying, "MOST_WITHOUT_BLAS", most)
    settings(max_examples=settings().max_examples // 3)(given(WORKLOADS)(agree))()


@pytest.mark.slow
@pytest.mark.parametrize(
    "w", [GPT(32, 16, 64, 2, "float32", 0), Convolution(64, 28, 5, 0), Workload((700, 300, 9), 131, 3)]
)
def test_large_steps_equal_eager_ones_and_repeat_exactly(w):
    agree(w)
    assert_equal(trained(w, "numba", 16), trained(w, "numba", 16))


def _step_in_child(step, batch, answer):
    answer.put(step(*batch))


@pytest.mark.usefixtures("always_shared")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_the_helpers_run():
    model, batch = nn.MLP(40, [50, 1]), (np.ones((30, 40)), np.ones(30))
    step = tg.compile_step(model, tg.losses.mse, optim.SGD(model.parameters(), 0.001), backend="numba")
    context = multiprocessing.get_context("fork")
    answer = context.Queue()
    step(*batch)
    (child := context.Process(target=_step_in_child, args=(step, batch, answer))).start()
    assert answer.get(timeout=30) == step(*batch)
    child.join()


def test_layers_that_repeat_are_compiled_once():
    def kernels(depth):
        model = nn.MLP(8, [8] * depth, "tanh")
        step = tg.compile_step(model, tg.losses.mse, optim.Adam(model.parameters()), backend="numba")
        step(np.ones((4, 8)), np.ones((4, 8)))
        return step.source.count("define void @kernel")

    assert kernels(120) == kernels(12)


def test_the_cache(tmp_path, monkeypatch):
    made = []

    def fetch(key, folder=tmp_path):
        return cache.fetched(str(folder), key, lambda: made.append(key) or key.encode() * 100)

    assert fetch("a") == fetch("a") == b"a" * 100 and made == ["a"]
    (file,) = tmp_path.iterdir()
    fetch("b")
    (other,) = set(tmp_path.iterdir()) - {file}
    for spoil in (b"", file.read_bytes()[:-1], file.read_bytes()[:-1] + b"!", other.read_bytes()):
        file.write_bytes(spoil)
        assert fetch("a") == b"a" * 100
    file.chmod(0o666)
    assert fetch("a") == fetch("a", file / "not a folder") and made.count("a") == 7
    (tmp_path / "mine.txt").write_bytes(bytes(999))
    monkeypatch.setattr(cache, "MOST_BYTES", 300)
    for key in "cdec":
        time.sleep(0.02)
        fetch(key)
    assert len(list(tmp_path.glob("*.kernels"))) == 2 and (tmp_path / "mine.txt").exists()


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"])
def test_processes_share_the_cache(tmp_path, variable):
    script = "import tinygrad_edu as tg; print(tg.fit(tg.nn.MLP(1, [3, 1], rng=0), [1], [2], backend='numba').loss[-1])"
    environment = {name: x for name, x in os.environ.items() if name != "NUMBA_CACHE_DIR"} | {variable: str(tmp_path)}
    start = lambda: subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE)  # noqa: E731
    printed = [process.communicate()[0] for process in [start(), start()]]
    (file,) = (tmp_path / "tinygrad_edu").iterdir()
    identity = file.stat().st_ino
    assert printed[0] and printed == [start().communicate()[0]] * 2 and file.stat().st_ino == identity
