"""The machine code: its exponential, and its products and threads at sizes that use them."""

import multiprocessing
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.benchmarks.course import GPT, Convolution
from tests.benchmarks.workloads import Workload
from tests.marks import forks
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.compiler.native import helpers, listing, multiplying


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
    monkeypatch.setattr(helpers, "threads", lambda: 3)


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
@forks
def test_a_fork_while_the_helpers_run():
    model, batch = nn.MLP(40, [50, 1]), (np.ones((30, 40)), np.ones(30))
    step = tg.compile_step(model, tg.losses.mse, optim.SGD(model.parameters(), 0.001), backend="numba")
    context = multiprocessing.get_context("fork")
    answer = context.Queue()
    step(*batch)
    (child := context.Process(target=_step_in_child, args=(step, batch, answer))).start()
    assert answer.get(timeout=30) == step(*batch)
    child.join()


def _compile_in_child():
    tg.fit(nn.MLP(3, [77, 1]), np.ones((4, 3)), np.ones(4), epochs=1, backend="numba")


@forks
def test_a_fork_while_another_thread_compiles():
    def compile_many():
        for width in range(100, 900):
            tg.fit(nn.MLP(3, [width, 1]), np.ones((4, 3)), np.ones(4), epochs=1, backend="numba")
            if done.is_set():
                break

    done, children = threading.Event(), []
    (thread := threading.Thread(target=compile_many)).start()
    for _ in range(12):
        time.sleep(0.013)
        children.append(multiprocessing.get_context("fork").Process(target=_compile_in_child, daemon=True))
        children[-1].start()
    done.set()
    for worker in (thread, *children):
        worker.join(60)
    assert [child.exitcode for child in children] == [0] * 12


@pytest.mark.usefixtures("always_shared")
def test_it_trains_alike_if_no_helper_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    helped = trained(w := Workload((40, 50, 3), 30, 3), "numba")
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_equal(trained(w, "numba"), helped)


@pytest.mark.usefixtures("always_shared")
def test_helpers_wait_for_a_run_that_is_slow_to_begin_and_end_after_it():
    def late(header):
        time.sleep(0.3)
        alive.extend(set(threading.enumerate()) - before)
        return steps(header)

    model, batch, before, alive = nn.MLP(40, [50, 1]), (np.ones((30, 40)), np.ones(30)), set(threading.enumerate()), []
    step = tg.compile_step(model, tg.losses.mse, optim.SGD(model.parameters(), 0.001), backend="numba")
    step(*batch)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    runner = step._runner
    steps, runner._steps, runner._helpers._try_again_at = runner._steps, late, 0
    step(*batch)
    for thread in alive:
        thread.join(60)
    assert [thread.is_alive() for thread in alive] == [False, False]


@pytest.mark.parametrize(
    ("cores", "wanted"), [(3.9, [4] * 13), (2.2, [4] + [2] * 11 + [4]), (0.8, [4] + [1] * 11 + [4])]
)
def test_helpers_that_get_no_core_are_left_out_for_a_while(cores, wanted, monkeypatch):
    now, seen, header = [1.0], [], np.zeros(99, int).data
    monkeypatch.setattr(
        helpers, "time", SimpleNamespace(perf_counter=lambda: now[0], process_time=lambda: now[0] * cores)
    )
    team = helpers.Helpers(4, header, lambda me: None)
    for _ in wanted:
        with team.helping():
            seen.append(header[helpers.BUSY])
            now[0] += 1
    assert (seen, header[helpers.BUSY]) == (wanted, 0)


def test_layers_that_repeat_are_compiled_once():
    def kernels(depth):
        model = nn.MLP(8, [8] * depth, "tanh")
        step = tg.compile_step(model, tg.losses.mse, optim.Adam(model.parameters()), backend="numba")
        step(np.ones((4, 8)), np.ones((4, 8)))
        return step.source.count("define void @kernel")

    assert kernels(120) == kernels(12)
