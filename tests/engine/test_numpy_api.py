"""Every NumPy function and method that takes Values gives NumPy's numbers and shape, or refuses.

The list comes from the library's own tables, and the arguments from NumPy's signatures, so a new entry is covered too.
"""

import inspect
import operator
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.engine.numpy_api import PLAIN
from tinygrad_edu.engine.numpy_api.arithmetic import REDUCTIONS, UFUNCS
from tinygrad_edu.engine.symbols import NUMPY_API

ULPS = 4
MORE_LENIENT = [  # NumPy's errors for calls that can mean only one thing, which we take
    *("takes no keyword arguments", "clip() missing 1 required", "Unable to avoid creating a copy"),
    *("axis 0 is out of bounds for array of dimension 0", "axis -1 is out of bounds for array of dimension 0"),
]
SHAPES = [(), (1,), (3,), (4,), (1, 1), (3, 1), (2, 3), (3, 3), (3, 3), (2, 4), (2, 3, 3), (2, 2, 2), (0,), (0, 3)]
NUMBERS = {
    "ordinary": lambda r, top: r.uniform(-3, 3),
    "fractions": lambda r, top: r.random(),
    "ties and zeros": lambda r, top: r.choice([0.0, -0.0, 1, 1, -1, 2, 0.5]),
    "exact powers": lambda r, top: r.choice([10.0 ** r.randint(-3, 9), 2.0 ** r.randint(-30, 30)]),
    "far apart": lambda r, top: r.choice([0, -40, 40, -17, 1e-9]),
    "huge": lambda r, top: r.choice([0, 1, -1, 1, 1]) * r.uniform(0.1, 1) * top ** r.choice([0.2, 0.6, 0.9]),
    "tiny": lambda r, top: r.choice([0, 1, -1, 1, 1]) * r.uniform(0.1, 1) / top ** r.choice([0.2, 0.6, 0.9]),
    "not finite": lambda r, top: r.choice([1, -2, 0, 3, np.inf, -np.inf, np.nan]),
}
AXES = [0, 0, 1, -1, -1, 2, -2, None, (0,), (1, 0), (0, -1), (0, 2, 1), ()]
COUNTS = [0, 1, 1, 2, 2, 3, -1, (1, 2), [2, 0, 1], (2, 1, 2)]
SETTINGS = {  # by the parameter's name. One that is not here is given axes, counts and arrays at random.
    "axis axes axis1 axis2 source destination start": AXES,
    "k n offset shift reps repeats indices_or_sections window_shape obj kth ddof correction": COUNTS,
    "shape new_shape newshape": [-1, (3, -1), (9,), (3, 2), (2, 3, 3), (1,), (), (3, 3)],
    "indices": [
        0,
        -1,
        [2, 0],
        np.array([0, 0, 1]),
        np.array([[0], [1], [-1]]),
        np.array([[1, 0, 0]]),
        [True, False],
        7,
    ],
    "pad_width": [0, 1, 2, (1, 2), ((1, 0), (0, 2)), -1],
    "keepdims subok copy stable optimize writeable equal_nan": [True, False],
    "dtype": [None, np.float32, np.float64, int],
    "order": [*"CFKAcf", None, "nonsense"],
    "mode": ["raise", "wrap", "clip", "constant", "edge", "reflect", "symmetric", "mean"],
    "ord": [None, 2, 2, 1, -1, 3, 0, 0.5, -2, np.inf, -np.inf, "fro"],
    "kind": [None, "stable", "nonsense"],
    "casting": ["same_kind", "no", "nonsense"],
    "where": [True, False],
    "out device": [None],
    "subscripts": ["i,i", "ij,jk", "ij,ij->i", "...i,...i", "i,j", "ii,ij->j", "...,...->..."],
}
SETTINGS = {name: choices for names, choices in SETTINGS.items() for name in names.split()}
ARRAYS = {"a", "b", "x", "y", "v", "m", "A", "arr", "array", "ary", "values", "val", "a1", "a2", "prepend", "append"}
ARRAYS |= {"a_min", "a_max", "min", "max"}


class Arguments:
    """Arrays of one dtype and one sort of number, most often of one shape, and half of them transposed."""

    def __init__(self, r):
        self.r, self.dtype, self.shape = r, r.choice([np.float64, np.float32]), r.choice(SHAPES)
        self.number = r.choice(list(NUMBERS.values()))

    def array(self):
        shape = self.shape if self.r.random() < 0.7 else self.r.choice(SHAPES)
        numbers = [self.number(self.r, float(np.finfo(self.dtype).max)) for _ in np.ndindex(shape)]
        return Input(np.array(numbers, self.dtype).reshape(shape[::-1]), self.r.random() < 0.5)

    def named(self, name, is_first=False):
        if name in ("arrays", "tup"):
            return [self.array() for _ in range(self.r.randint(1, 3))]
        if name == "condition":
            return self.array().made(np.array) > 0
        if name in SETTINGS:
            return self.r.choice(SETTINGS[name])
        if name in ARRAYS or is_first or self.r.random() < 0.4:
            return self.array() if is_first or self.r.random() < 0.8 else self.r.choice([2, 0.5, -1, -2, 3, -0.5])
        return self.r.choice(AXES + COUNTS)

    def suiting(self, parameters):
        """Each parameter is given by position, by keyword or not at all, as its signature allows."""
        args, keywords, by_position = [], {}, self.r.choice([1, 2, 2, 3, 3, 9])
        for k, p in enumerate(parameters):
            if p.kind is p.VAR_POSITIONAL:
                args += [self.array() for _ in range(self.r.randint(1, 2))]
            elif p.kind is p.POSITIONAL_ONLY or (p.kind is p.POSITIONAL_OR_KEYWORD and k < by_position):
                args.append(self.named(p.name, not k))
            elif p.kind is not p.VAR_KEYWORD and (p.default is p.empty or self.r.random() < 0.3):
                keywords[p.name] = self.named(p.name)
        return args, keywords


class Input:
    def __init__(self, numbers, transposed):
        self.numbers, self.transposed = numbers, transposed

    def made(self, kind):
        return kind(self.numbers).T if self.transposed else kind(self.numbers.T.copy())

    def __repr__(self):
        return f"{self.numbers!r}.T" + ".copy()" * (not self.transposed)


def called(f, kind, args, keywords):
    def made(x):
        return x.made(kind) if type(x) is Input else list(map(made, x)) if type(x) is list else x

    try:
        with np.errstate(all="ignore"):
            return parts(f(*map(made, args), **{name: made(x) for name, x in keywords.items()}))
    except (TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError) as error:
        return error


def parts(out):
    if isinstance(out, tuple | list):
        return [part for x in out for part in parts(x)]
    return [np.asarray(out.data if isinstance(out, Value) else out)]


def parameters_of(f):
    """NumPy's. Of some functions in C, an older NumPy does not tell, and then ours stand in."""
    if isinstance(f, np.ufunc):
        f = (lambda x, /, *, dtype=None: 0) if f.nin == 1 else (lambda x, y, /, *, dtype=None: 0)
    f = {np.einsum: lambda subscripts, a, b, /, *, optimize=False: 0}.get(f, f)
    try:
        return list(inspect.signature(f).parameters.values())
    except ValueError:
        return parameters_of(NUMPY_API.get(f, lambda a, axis=0, dtype=None, out=None, keepdims=False: 0))


def method(name):
    def call(x, *args, **keywords):
        return found(*args, **keywords) if inspect.isroutine(found := getattr(x, name)) else found

    alike = {"flatten": np.ravel, "astype": lambda a, dtype: 0, "T": np.abs, "mT": np.abs}
    return call, parameters_of(alike.get(name) or getattr(np, name, np.abs))


def has(kind, name):
    return name[0] != "_" and name not in ("data", "dtype") and hasattr(kind, name)


BINARY = "add sub mul truediv floordiv mod pow matmul lt le gt ge eq ne"
API = {f.__name__: (f, parameters_of(f)) for f in (*UFUNCS, *NUMPY_API, *PLAIN) if f not in (None, operator.getitem)}
API |= {f"{f.__name__}.reduce": (f.reduce, parameters_of(np.sum)) for f in REDUCTIONS}
API |= {f".{name}": method(name) for name in dir(Value) if has(Value, name) and has(np.ndarray, name)}
API |= {f"operator.{name}": (getattr(operator, name), parameters_of(operator.add)) for name in BINARY.split()}


def leeway(f, args, keywords, k, expected, eps, r):
    """A sum may be taken in another order. So allow what NumPy's own result moves by if the inputs move by an ulp."""

    def jittered(x):
        return x * np.reshape([1 + r.uniform(-2, 2) * float(eps) for _ in x.flat], x.shape).astype(x.dtype)

    others = [called(f, jittered, args, keywords) for _ in range(8)]
    return np.fmax.reduce([abs(other[k] - expected) for other in others if type(other) is list] or [0])


def compare(name, seed):
    r, (f, parameters) = random.Random(seed), API[name]
    args, keywords = Arguments(r).suiting(parameters)
    expected, ours = (called(f, kind, args, keywords) for kind in (np.array, Value))
    call = f"{name}(*{args}, **{keywords})"
    if isinstance(ours, Exception):
        return "both refuse" if isinstance(expected, Exception) else "refused"
    if isinstance(expected, Exception):
        assert any(text in str(expected) for text in MORE_LENIENT), f"{call} gives {ours}, and NumPy {expected!r}"
        return "accepted"
    assert [x.shape for x in ours] == [x.shape for x in expected], call
    is_elementwise = isinstance(f, np.ufunc) and not f.signature
    for k, (x, y) in enumerate(zip(ours, expected)):
        if y.dtype.kind != "f":
            assert_equal(x, y, call)
            continue
        assert x.dtype == y.dtype or any(type(x) in (int, float) for x in (*args, *keywords.values())), call
        coarsest = max((np.finfo(z.dtype) for z in (x, y)), key=lambda info: info.eps)
        with np.errstate(all="ignore"):
            close = np.isclose(x, y, ULPS * coarsest.eps, coarsest.tiny, equal_nan=True)
            if is_elementwise:  # or np.floor(np.log10(1000)) would be 2
                close &= (x == y) | (y % 1 != 0) | ~(abs(y) < 1000) | (x.dtype != y.dtype)
            elif not close.all():
                close |= ~np.isfinite(x) & ~np.isfinite(y)  # infinity or NaN, by the order of the terms
                close |= np.isnan(x) & (y == 0) & ("inf" in call or "nan" in call)  # BLAS may skip a product with 0
                close |= abs(x - y) <= ULPS * leeway(f, args, keywords, k, y, coarsest.eps, r)
        assert close.all(), f"{call} gives {x!r}, and NumPy {y!r}"
    return "agreed"


@pytest.mark.parametrize("name", sorted(API))
@pytest.mark.filterwarnings("ignore")
def test_it_equals_numpy(name):
    outcomes = Counter()
    given(st.integers(0))(lambda seed: outcomes.update(compare(name, f"{seed} {k}") for k in range(8)))()
    assert outcomes["agreed"] >= 8, outcomes


def test_the_list_is_whole():
    assert {"log10", "ravel", "det", "add.reduce", ".sum", ".T", "argmax", "operator.pow"} <= API.keys()


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda v: np.floor(np.log10(v)), 1000, 3),
        (lambda v: np.ceil(np.log2(v)), 2**29, 29),
        (lambda v: np.logaddexp(0, v), -40, np.exp(-40)),
        (lambda v: np.logaddexp2(0, v), -80, 2**-80 / np.log(2)),
        (lambda v: v.logsumexp(), [0, -40], np.exp(-40)),
        (lambda v: np.ravel(v, "f"), [[1, 2], [3, 4]], [1, 3, 2, 4]),
        (lambda v: v.sum(0, True), [[1, 2], [3, 4]], [[4, 6]]),
    ],
)
def test_at_the_edges(f, x, expected):
    assert_allclose(f(Value(x)).data, expected, 1e-15)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda v: np.ravel(v.T, "K"), "order in memory"),
        (lambda v: np.reshape(v.T, -1, order="A"), "order in memory"),
        (lambda v: np.ravel(v, "nonsense"), "order"),
        (lambda v: v.sum(0, np.float32), r"keepdims.*\.astype"),
        (lambda v: v.std(0, "float32"), r"keepdims.*\.astype"),
    ],
)
def test_what_cannot_be_numpys_is_refused(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        f(Value([[1, 2], [3, 4]]))


# At and near singular matrices. The oracle is Laplace's expansion, which only multiplies and adds.


def expanded(a):
    return sum((-1) ** j * a[0, j] * expanded(np.delete(a[1:], j, 1)) for j in range(len(a))) if len(a) else 1.0


@st.composite
def singular(draw):
    """Of whole numbers, so that it is exactly singular, with rows of any scale."""
    rng, n = np.random.default_rng(draw(st.integers(0))), draw(st.integers(1, 4))
    rank = draw(st.integers(max(n - 3, 0), n - 1))
    return rng.integers(-4, 5, (n, rank)) @ rng.integers(-4, 5, (rank, n)) * 1.0


@given(singular(), st.sampled_from([0, 1e-13, 1e-9, 1e-3]), st.sampled_from([1, 2**-100, 2**100]))
def test_det_has_all_its_derivatives_there(a, nudge, scale):
    a, scales = a + nudge * np.eye(len(a)), scale ** (np.arange(len(a)) == 1)[:, None].astype(float)
    for derivative in (tg.grad, tg.hessian):
        ours = derivative(lambda a: np.linalg.det(a * scales) / scales.prod())(a)
        assert_allclose(ours, derivative(expanded)(a), 0, 1e-13 * max(abs(a).max(), 1) ** (len(a) - 1))


def test_det_at_the_textbook_cases():
    assert_allclose(tg.grad(np.linalg.det)([[3, 1, 5], [1, 2, 2], [4, 3, 7]])[0], [8, 1, -5], 1e-14)
    slope = tg.grad(lambda x: np.linalg.det(np.arange(1, 10).reshape(3, 3) + x * np.eye(3)))
    found = [tg.grad(slope)(1e-9), tg.jvp(slope, (0.0,), (1.0,))[1], tg.grad(tg.grad(slope))(0.0)]
    assert_allclose(found, [30 + 6e-9, 30, 6], 1e-13)


INVERTING = {
    "inv": lambda a: np.linalg.inv(a)[0, 0],
    "solve": lambda a: np.linalg.solve(a, np.eye(len(a))[0])[0],
    "slogdet": lambda a: np.linalg.slogdet(a).logabsdet,
}


@pytest.mark.parametrize("name", INVERTING)
@given(a=singular())
def test_what_needs_an_inverse_is_refused_there(name, a):
    for derivative in (tg.grad, tg.hessian):
        with pytest.raises(ValueError, match="singular"):
            derivative(INVERTING[name])(a)


@pytest.mark.parametrize("name", INVERTING)
@pytest.mark.parametrize("x", [1e-3, 1e-6, 1e-9])
def test_and_is_right_close_by(name, x):
    """det(A + xI) is x³ + 15x² − 18x, and its first cofactor x² + 14x − 3. Rounding A + xI moves x by 1e-15."""
    a = np.arange(1, 10).reshape(3, 3)

    def exact(x):
        det = x**3 + 15 * x**2 - 18 * x
        return np.log(-det) if name == "slogdet" else (x**2 + 14 * x - 3) / det

    for derivative in (tg.grad, tg.hessian):
        ours = derivative(lambda x: INVERTING[name](a + x * np.eye(3)))(x)
        assert_allclose(ours, derivative(exact)(x), 1e-14 / x)


def test_a_matrix_that_is_only_badly_scaled_is_not_singular():
    a = np.array([[1, 1e-30], [1e40, 2e10]])
    assert_allclose(tg.grad(INVERTING["slogdet"])(a), np.linalg.inv(a).T)
