"""The examples in docstrings take the usual imports as read, and write their files to a scratch folder."""

import os

import pytest

os.environ["MPLBACKEND"] = "Agg"
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has a core, and BLAS's threads would fight over the others
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _usual_imports(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        import tinygrad_edu as tg

        doctest_namespace.update(tg=tg, Value=tg.Value, nn=tg.nn, optim=tg.optim, losses=tg.losses)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        tg.seed(0)
