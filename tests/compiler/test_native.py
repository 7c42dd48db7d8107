"""The Numba back end's own exponential, against NumPy's, over the whole range of both dtypes."""

import numpy as np
import pytest

numba = pytest.importorskip("numba")
SCOPE = pytest.importorskip("tinygrad_edu.compiler.native").SCOPE


@pytest.mark.parametrize("name", ["exp", "expm1"])
@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 110), (np.float64, 760)])
def test_exponentials(name, dtype, limit):
    ours = SCOPE[name]
    small = np.geomspace(1e-30, 2, 2000)
    x = np.concatenate(
        [np.linspace(-limit, limit, 20_001), small, -small, [np.inf, -np.inf, np.nan, 1e30]], dtype=dtype
    )
    with np.errstate(over="ignore"):
        expected = getattr(np, name)(x.astype(float)).astype(dtype)
    found = numba.vectorize(lambda number: ours(number))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found(x), expected, 4 * np.finfo(dtype).eps, np.finfo(dtype).smallest_subnormal)
