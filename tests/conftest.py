"""Property tests are seeded and quick. For a long search: pytest --hypothesis-profile thorough."""

import sys

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_edu as tg

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _skipped_without_numba(request):
    if "numba" in request.node.name.lower():
        pytest.importorskip("numba")


@pytest.fixture(autouse=True)
def _seeded():
    tg.seed(0)


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is an optional oracle")


@pytest.fixture(autouse=True)
def _no_figures_left_open():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
