"""One case for every op and loss. The gradient, PyTorch, corruption and compiler tests all run this list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_edu as tg
from tinygrad_edu import losses
from tinygrad_edu.engine import ops, shaping
from tinygrad_edu.nn import ops as nn_ops
from tinygrad_edu.nn.windows import Windows
from tinygrad_edu.testing import check_op, strategies

ANY, POSITIVE, PROBABILITY = (-3, 3), (0.1, 4), (0.05, 0.95)


@dataclass
class Case:
    f: Any
    torch: Any  # the same function in PyTorch, given the module as its first argument
    domains: tuple = (ANY,)
    shapes: Any = None  # a function from the smallest side to a strategy
    settings: Any = None
    numpy: bool = False  # whether `f` also runs on plain arrays, where NumPy alone gives the answer

    def shape_strategy(self, min_side=1):
        return self.shapes(min_side) if self.shapes else strategies.broadcastable_shapes(len(self.domains), min_side)

    def check(self, **options):
        return check_op(self.f, *self.domains, shapes=self.shape_strategy(), settings=self.settings, **options)

    @st.composite
    def draw(draw, self, min_side=1):
        """Inputs away from any kink, not contiguous in memory, and keywords."""
        shapes = draw(self.shape_strategy(min_side))
        rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        inputs = [
            draw(domain(shape)) if callable(domain) else rng.uniform(*domain, (2, *shape[::-1])).T[..., 0]
            for shape, domain in zip(shapes, self.domains)
        ]
        keywords = self.settings(*shapes) if self.settings else {}
        return inputs, {name: draw(strategy) for name, strategy in keywords.items()}


def one(min_dims=0, least=0):
    return lambda side: st.tuples(strategies.shapes(min_dims, min_side=max(side, least)))


def same(count, min_dims=0):
    return lambda side: strategies.shapes(min_dims, min_side=side).map(lambda shape: (shape,) * count)


def reduction(shape):
    return {"axis": strategies.axes(len(shape)), "keepdims": st.booleans()}


def an_axis(shape, *others):
    return {"axis": st.integers(-len(shape), len(shape) - 1)}


def reductions(*shapes):
    return {"reduction": st.sampled_from(["mean", "sum", "none"])}


def method(name, domain=ANY):
    return Case(lambda x: getattr(x, name)(), lambda t, x: getattr(x, name)(), (domain,))


def numpy(name, domain=ANY):
    return Case(getattr(np, name), lambda t, x: getattr(t, name)(x), (domain,), numpy=True)


def activation(name, **keywords):
    return Case(lambda x: getattr(x, name)(), lambda t, x: getattr(t.nn.functional, name)(x, **keywords))


def binary(f, *domains):
    return Case(f, lambda t, a, b: f(a, b), domains or (ANY, ANY))


def reducer(name, theirs, least=0, **keywords):
    def in_torch(t, x, axis, keepdims):
        axis = tuple(range(x.ndim)) if axis is None else axis
        return getattr(t, theirs)(x, dim=axis, keepdim=keepdims, **keywords)

    return Case(lambda x, **settings: getattr(x, name)(**settings), in_torch, (ANY,), one(least=least), reduction)


def loss(name, theirs, *domains):
    return Case(
        getattr(losses, name),
        lambda t, *a, **k: getattr(t.nn.functional, theirs)(*a, **k),
        domains,
        same(2),
        reductions,
    )


def torch_hinge(t, p, y, reduction):
    each = t.relu(1 - y * p)
    return each if reduction == "none" else getattr(each, reduction)()


def torch_cross_entropy(t, z, y, reduction):
    flat = y.reshape(-1, z.shape[-1]) if y.is_floating_point() else y.reshape(-1)
    out = t.nn.functional.cross_entropy(z.reshape(-1, z.shape[-1]), flat, reduction=reduction)
    return out.reshape(z.shape[:-1]) if reduction == "none" else out


def torch_index(t, x, index):
    """PyTorch has no negative steps, so let NumPy say which positions are meant."""
    return x.reshape(-1)[t.tensor(np.array(np.arange(x.numel()).reshape(x.shape)[index]))]


def classes(soft):
    rows = lambda side: st.tuples(strategies.shapes(0, 2, side), st.integers(2, 4))  # noqa: E731
    return lambda side: rows(side).map(
        lambda drawn: ((*drawn[0], drawn[1]), (*drawn[0], drawn[1]) if soft else drawn[0])
    )


def layer_shapes(side):
    sizes = st.tuples(strategies.shapes(0, 2, side), st.integers(1, 3), st.integers(1, 3))
    return sizes.map(lambda s: ((*s[0], s[1]), s[1:], s[2:]))


def spread(x, index):
    return shaping.scatter_add(x[index] ** 2, index=shaping.as_index(index), shape=x.shape)


def torch_spread(t, x, index):
    counts = np.zeros(x.shape)
    np.add.at(counts, index, 1) if x.ndim else counts.fill(np.size(counts[index]))
    return x**2 * t.tensor(counts)


def indexed(shape):
    return {"index": strategies.indices(shape)}


def as_in_numpy(f, *shapes, domain=ANY, theirs=None):
    """NumPy's function, on fixed shapes. Unless PyTorch's spelling is given, it must be linear, plus a constant."""

    def linear(t, *tensors):
        zeros = [np.zeros(x.shape) for x in tensors]
        out = t.tensor(np.array(f(*zeros), float))
        for i, x in enumerate(tensors):
            units = np.eye(x.numel()).reshape(-1, *x.shape)
            slopes = np.array([f(*zeros[:i], unit, *zeros[i + 1 :]) - f(*zeros) for unit in units])
            out = out + t.tensordot(x.reshape(-1), t.tensor(slopes), 1)
        return out

    in_torch = linear if theirs is None else lambda t, *tensors: theirs(t, *tensors)
    return Case(f, in_torch, (domain,) * len(shapes), lambda side: st.just(shapes), numpy=True)


def both(f, *shapes, domain=ANY):
    """`f(library, *inputs)` is spelt alike in NumPy and in PyTorch."""
    return as_in_numpy(lambda *xs: f(np, *xs), *shapes, domain=domain, theirs=f)


def invertible(t, a):
    return a + 4 * (np.eye(3, dtype=a.dtype) if t is np else t.eye(3))


def cofactors(t, a):
    if isinstance(a, tg.Value):
        return ops.TABLE["cofactors"](a)
    return t.linalg.det(a)[..., None, None] * t.linalg.inv(a).mT


def windows(x):
    return shaping.view(x, shape=(2, 3, 2), strides=(4, 1, 1), start=1)


WINDOWS = Windows(image=(4, 3), size=(3, 2), stride=(2, 1), padding=((1, 1), (0, 0)))
IMAGES, KERNEL, MAPS = (1, 4, 3, 2), (3, 2, 2, 1), (1, 2, 2, 1)
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)  # to put the channels there


def on_windows(op, theirs, *shapes):
    """`theirs` gets images with their channels first."""

    def in_torch(t, *tensors):
        return theirs(t, *(x.permute((3, 2, 0, 1) if x.shape == KERNEL else FIRST) for x in tensors))

    return Case(lambda *xs: op(*xs, windows=WINDOWS), in_torch, (ANY,) * len(shapes), lambda side: st.just(shapes))


def torch_kernel_gradient(t, x, y):
    patches = t.nn.functional.unfold(x, (3, 2), 1, (1, 0), (2, 1))
    return (patches @ y.flatten(2).mT).sum(0).reshape(2, 3, 2, 1).permute(1, 2, 0, 3)


def pool(name):
    return lambda t, x: getattr(t.nn.functional, name)(x, (3, 2), (2, 1), (1, 0)).permute(LAST)


def written(x, new):
    """The rows 2, 0 and 2 again are set, and then added to."""
    if isinstance(x, tg.Value):
        return x.at[[2, 0, 2], 1:].set(new).at[[1, 1]].add(new[:2, :1]).at[0, 0].set(new[1, 1])
    x = x.copy()
    x[[2, 0, 2], 1:] = new
    np.add.at(x, [1, 1], new[:2, :1])
    x[0, 0] = new[1, 1]
    return x


MATRIX, CUBE, SMALL = (3, 4), (2, 3, 2), (-1, 1)
MOVING = {
    "split": (lambda x: np.concatenate(np.split(x, 2, axis=1)[::-1]), MATRIX),
    "array_split": (lambda x: np.array_split(x, 2)[0], MATRIX),
    "hsplit, vsplit, dsplit": (
        lambda x: np.hsplit(x, [1])[1][..., :1] + np.vsplit(x, 2)[1][:, 1:] + np.dsplit(x, 2)[0][:, :2],
        CUBE,
    ),
    "hstack": (lambda a, b: np.hstack([np.hstack([a, b]).ravel(), 2, a[0, 0]]), (2, 2), (2, 1)),
    "vstack": (lambda a, b: np.vstack([a, b, [1, 2]]), (2, 2), (2,)),
    "dstack": (lambda a, b: np.dstack([a, b]), (2, 2), (2, 2)),
    "column_stack": (lambda a, b: np.column_stack([a, b]), (2, 2), (2,)),
    "append": (lambda a, b: np.append(np.append(a, b, axis=0), 1), (2, 2), (1, 2)),
    "atleast": (lambda x: np.atleast_3d(x) + np.atleast_2d(x, x)[1] + np.atleast_1d(x[0]), (3,)),
    "moveaxis": (lambda x: np.moveaxis(x, [0, 1], [-1, 0]), CUBE),
    "flip": (lambda x: np.flip(x, axis=1) + 2 * np.flip(x) + 3 * np.flipud(np.fliplr(x.T).T), MATRIX),
    "rot90": (lambda x: np.rot90(x, k=3, axes=(2, 1)), CUBE),
    "roll": (lambda x: np.roll(x, (1, -2), axis=(0, 1)) + 2 * np.roll(x, 5), MATRIX),
    "repeat": (lambda x: np.repeat(x, [2, 0, 1], axis=0) + x.repeat(2)[:4], MATRIX),
    "tile": (lambda x: np.tile(x, (2, 1, 2)), (2, 2)),
    "pad": (
        lambda x: np.pad(x, ((1, 0), (0, 2))) + np.pad(x, ((0, 1), (1, 1)), constant_values=((1, 2), (3, 4))),
        MATRIX,
    ),
    "pad, from the edge": (
        lambda x: np.stack([np.pad(x, 2, mode) for mode in ("edge", "reflect", "symmetric", "wrap")]),
        (3,),
    ),
    "diag": (lambda x: np.diag(np.diag(x, 1), k=-1), MATRIX),
    "diagonal": (lambda x: np.diagonal(x, -1, axis1=1, axis2=2), CUBE),
    "tril, triu": (lambda x: np.tril(x, 1) + 2 * np.triu(x, k=1) + np.tril(x[0, 0]).sum(), CUBE),
    "take": (
        lambda x: np.take(x, [[2, -1], [0, 0]], axis=1) + x.take([5, 7]) + np.take(x, [40, 3], mode="wrap"),
        MATRIX,
    ),
    "take_along_axis": (lambda x: np.take_along_axis(x, np.array([[0, 0], [3, 1], [2, -1]]), axis=1), MATRIX),
    "sliding_window_view": (lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 3)), MATRIX),
    "view": (windows, MATRIX),
    "overlap_add": (lambda x: shaping.overlap_add(x, strides=(4, 1, 1), start=1, shape=MATRIX), CUBE),
    "trace": (lambda x: np.trace(x, 0, 0, 2) + x.trace(1)[0], CUBE),
    "cumsum": (lambda x: np.cumsum(x, axis=-1).ravel() + x.cumsum(), MATRIX),
    "diff": (lambda x: np.diff(x, 2, axis=0) + np.diff(x, prepend=1)[:1], MATRIX),
}
PRODUCTS = {
    "einsum": (lambda t, a, b: t.einsum("...ij,kj->...ki", a, b), CUBE, (4, 2)),
    "einsum, implicit": (lambda t, a, b, c: t.einsum("bii,ja,a", a, b, c), (2, 2, 2), MATRIX, (4,)),
    "einsum, by numbers": (lambda t, a, b: t.einsum(a, [0, 1, 2], b, [0, 2], [1, 0]), CUBE, (1, 2)),
    "tensordot": (lambda t, a, b: t.tensordot(a, b, ([0, 1], [1, 0])), CUBE, (3, 2)),
    "inner": (lambda t, a, b: t.inner(a, b), CUBE, (3, 2)),
    "kron": (lambda t, a, b: t.kron(a, b.reshape(-1).reshape(2, 2)), (2,), (2, 2)),
    "prod": (lambda t, x: t.prod(x, 0) * t.prod(x[:, 0]), (5, 2)),
    "norm": (lambda t, x: t.linalg.norm(x + 4) + t.linalg.norm(x + 4, 3, 1) + t.linalg.norm(x + 4, 1), MATRIX),
    "norm, largest": (lambda t, x: t.linalg.norm(x, np.inf, 0, True), MATRIX),
}
MATRICES = {
    "solve": (lambda t, a, b: t.linalg.solve(invertible(t, a), b), (2, 3, 3), (3, 2)),
    "solve, a vector": (lambda t, a, b: t.linalg.solve(invertible(t, a), b), (3, 3), (3,)),
    "inv": (lambda t, a: t.linalg.inv(invertible(t, a)), (2, 3, 3)),
    "det": (lambda t, a: t.linalg.det(invertible(t, a)), (2, 3, 3)),
    "cofactors": (lambda t, a: cofactors(t, invertible(t, a)), (2, 3, 3)),
    "logabsdet": (lambda t, a: t.linalg.slogdet(-invertible(t, a)).logabsdet, (3, 3)),
    "det_sign": (lambda t, a: t.linalg.slogdet(-invertible(t, a)).sign * a, (3, 3)),
}
NOT_IN_NUMBA = {"cumsum": "cumsum", "sort": "argsort"} | dict.fromkeys(MATRICES, "linalg") | {"det": "det"}

CASES = {
    **{name: as_in_numpy(*entry) for name, entry in MOVING.items()},
    **{name: both(*entry) for name, entry in PRODUCTS.items()},
    **{name: both(*entry, domain=SMALL) for name, entry in MATRICES.items()},
    "at": as_in_numpy(written, MATRIX, (3, 3)),
    "conv": on_windows(
        nn_ops.conv, lambda t, x, k: t.conv2d(x, k.contiguous(), None, (2, 1), (1, 0)).permute(LAST), IMAGES, KERNEL
    ),
    "conv_transpose": on_windows(
        nn_ops.conv_transpose,
        lambda t, y, k: t.conv_transpose2d(y, k.contiguous(), None, (2, 1), (1, 0), (1, 0)).permute(LAST),
        MAPS,
        KERNEL,
    ),
    "kernel_gradient": on_windows(nn_ops.kernel_gradient, torch_kernel_gradient, IMAGES, MAPS),
    "max_pool": on_windows(nn_ops.max_pool, pool("max_pool2d"), IMAGES),
    "avg_pool": on_windows(nn_ops.avg_pool, pool("avg_pool2d"), IMAGES),
    "centre": Case(nn_ops.centre, lambda t, x, axis: x - x.mean(axis, True), shapes=one(1, 1), settings=an_axis),
    "mean_square": Case(
        nn_ops.mean_square, lambda t, x, axis: (x * x).mean(axis, True), shapes=one(1, 1), settings=an_axis
    ),
    "huber": Case(
        lambda p, y, reduction: losses.huber(p, y, reduction, delta=1.5),
        lambda t, p, y, reduction: t.nn.functional.huber_loss(p, y, reduction, 1.5),
        (ANY, ANY),
        same(2),
        reductions,
    ),
    "dot": as_in_numpy(np.dot, (2, 3), (2, 3, 2), theirs=lambda t, a, b: t.einsum("ij,kjl->ikl", a, b)),
    "sort": as_in_numpy(
        lambda x: np.sort(x + np.float32([[0, 14, 7], [7, 0, 14]])),
        (2, 3),
        theirs=lambda t, x: (x + t.tensor([[0, 14, 7], [7, 0, 14]])).sort().values,
    ),
    **{name: numpy(name, (-0.9, 0.9)) for name in ("arcsin", "arccos", "arctanh", "arcsinh", "exp2", "floor", "ceil")},
    "arccosh": numpy("arccosh", (1.2, 4)),
    "fabs": Case(np.fabs, lambda t, x: x.abs()),
    "logaddexp": Case(np.logaddexp, lambda t, a, b: t.logaddexp(a, b), (ANY, ANY)),
    "logaddexp2": Case(np.logaddexp2, lambda t, a, b: t.logaddexp2(a, b), (ANY, ANY)),
    "hypot": Case(np.hypot, lambda t, a, b: t.hypot(a, b), (POSITIVE, ANY)),
    "arctan2": Case(np.arctan2, lambda t, a, b: t.arctan2(a, b), (POSITIVE, ANY)),
    "remainder": binary(lambda a, b: a % b, (-2.9, -2.5), (1.05, 1.2)),
    "floor_divide": Case(lambda a, b: a // b, lambda t, a, b: (a / b).floor(), ((-2.9, -2.5), (1.05, 1.2))),
    "add": binary(lambda a, b: a + b),
    "sub": binary(lambda a, b: a - b),
    "mul": binary(lambda a, b: a * b),
    "div": binary(lambda a, b: a / b, ANY, POSITIVE),
    "pow": binary(lambda a, b: a**b, POSITIVE, ANY),
    "pow, constant exponent": Case(
        lambda x, n: x**n, lambda t, x, n: x**n, settings=lambda s: {"n": st.integers(0, 5)}
    ),
    "pow, constant base": Case(lambda x: 2**x, lambda t, x: 2**x),
    "neg": Case(lambda x: -x, lambda t, x: -x),
    "matmul": Case(lambda a, b: a @ b, lambda t, a, b: a @ b, (ANY, ANY), strategies.matmul_shapes),
    "linear": Case(ops.linear, lambda t, x, w, b: x @ w + b, (ANY,) * 3, layer_shapes),
    **{name: method(name) for name in ("exp", "sin", "cos", "abs", "tanh", "sigmoid", "relu")},
    **{name: method(name, POSITIVE) for name in ("log", "log1p", "sqrt")},
    **{name: numpy(name) for name in ("expm1", "arctan", "sinh", "cosh", "sign", "square")},
    **{name: numpy(name, (0.1, 1.4)) for name in ("tan", "log2", "log10", "reciprocal")},
    **{name: activation(name) for name in ("leaky_relu", "elu", "silu", "softplus")},
    "gelu": activation("gelu", approximate="tanh"),
    "step": Case(lambda x: x.step(), lambda t, x: (x.sign() + 1) / 2),
    "clip": Case(lambda x: x.clip(-1, 2), lambda t, x: x.clip(-1, 2)),
    "maximum": Case(tg.maximum, lambda t, a, b: t.maximum(a, b), (ANY, ANY)),
    "minimum": Case(tg.minimum, lambda t, a, b: t.minimum(a, b), (ANY, ANY)),
    "where": Case(tg.where, lambda t, *a: t.where(*a), (lambda shape: hnp.arrays(bool, shape), ANY, ANY)),
    "sum": reducer("sum", "sum"),
    "mean": reducer("mean", "mean"),
    "max": reducer("max", "amax", least=1),
    "min": reducer("min", "amin", least=1),
    "var": reducer("var", "var", least=1, correction=0),
    "std": Case(
        lambda x, axis: (x + np.arange(x.size).reshape(x.shape).astype(x.dtype) * 9).std(axis, ddof=1),
        lambda t, x, axis: (x + t.arange(x.numel()).reshape(x.shape) * 9).std(axis),
        shapes=one(1, least=2),
        settings=an_axis,
    ),
    "logsumexp": reducer("logsumexp", "logsumexp"),
    "softmax": Case(tg.Value.softmax, lambda t, x, axis: x.softmax(axis), shapes=one(1), settings=an_axis),
    "log_softmax": Case(tg.Value.log_softmax, lambda t, x, axis: x.log_softmax(axis), shapes=one(1), settings=an_axis),
    "identity": Case(shaping.identity, lambda t, x: x),
    "cast": Case(lambda x: shaping.cast(x, dtype=x.dtype), lambda t, x: x),
    "broadcast": Case(lambda x: np.broadcast_to(x, (2, *x.shape)), lambda t, x: x.expand(2, *x.shape)),
    "reshape": Case(lambda x: x.reshape(x.shape[::-1]), lambda t, x: x.reshape(x.shape[::-1])),
    "squeeze": Case(lambda x: x.squeeze(), lambda t, x: x.squeeze()),
    "transpose": Case(
        lambda x, axes: x.transpose(axes),
        lambda t, x, axes: x.permute(axes),
        settings=lambda shape: {"axes": st.permutations(range(-len(shape), 0))},
    ),
    "swapaxes": Case(
        lambda x, axis: x.swapaxes(0, axis), lambda t, x, axis: x.swapaxes(0, axis), shapes=one(1), settings=an_axis
    ),
    "getitem": Case(lambda x, index: x[index], torch_index, settings=indexed),
    "scatter_add": Case(spread, torch_spread, settings=indexed),
    "stack": Case(
        lambda a, b, axis: tg.stack([a, b, a], axis),
        lambda t, a, b, axis: t.stack([a, b, a], axis),
        (ANY, ANY),
        same(2, 1),
        an_axis,
    ),
    "concatenate": Case(
        lambda a, b, axis: tg.concatenate([a, b, a], axis),
        lambda t, a, b, axis: t.cat([a, b, a], axis),
        (ANY, ANY),
        same(2, 1),
        an_axis,
    ),
    "mse": loss("mse", "mse_loss", ANY, ANY),
    "mae": loss("mae", "l1_loss", ANY, ANY),
    "hinge": Case(
        losses.hinge,
        torch_hinge,
        (ANY, lambda shape: hnp.arrays(int, shape, elements=st.sampled_from([-1, 1]))),
        same(2),
        reductions,
    ),
    "binary_cross_entropy": loss("binary_cross_entropy", "binary_cross_entropy", PROBABILITY, PROBABILITY),
    "binary_cross_entropy_with_logits": loss(
        "binary_cross_entropy_with_logits", "binary_cross_entropy_with_logits", ANY, PROBABILITY
    ),
    "sigmoid_bce": Case(
        lambda z, y, reduction: losses.binary_cross_entropy(z.sigmoid(), y, reduction),
        lambda t, z, y, reduction: t.nn.functional.binary_cross_entropy(z.sigmoid(), y, reduction=reduction),
        (ANY, PROBABILITY),
        same(2),
        reductions,
    ),
    "cross_entropy, labels": Case(
        losses.cross_entropy,
        torch_cross_entropy,
        (ANY, lambda shape: hnp.arrays(int, shape, elements=st.integers(0, 1))),
        classes(False),
        reductions,
    ),
    "cross_entropy": Case(
        lambda z, y, reduction: losses.cross_entropy(z, y.softmax(), reduction),
        lambda t, z, y, reduction: torch_cross_entropy(t, z, y.softmax(-1), reduction),
        (ANY, ANY),
        classes(True),
        reductions,
    ),
}
