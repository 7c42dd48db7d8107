"""Every public feature at a usual size and at ten times that. Ops run forward and backward beside PyTorch."""

import tempfile
import timeit
from pathlib import Path

import numpy as np

SHAPES = [(96, 110), (300, 350)]

# Each is written for both libraries: `a` and `b` have the shape, `i` holds row numbers, `t` is the library.
OPS = {
    **{name: f"a {sign} b" for name, sign in zip(("add", "sub", "mul", "div", "pow"), ("+", "-", "*", "/", "**"))},
    **{f"** {n}": f"a ** {n}" for n in (2, 3, 4, 0.5, -1, 1.7)},
    **{
        name: f"a.{name}()"
        for name in ("neg", "exp", "log", "log1p", "sqrt", "sin", "cos", "abs", "tanh", "sigmoid", "relu")
    },
    **{name: f"F({name!r}, a - 1)" for name in ("leaky_relu", "elu", "gelu", "silu", "softplus")},
    **{
        f"{name}({axis})": f"a.{name}({axis})"
        for name in ("sum", "mean", "logsumexp", "softmax", "log_softmax")
        for axis in (0, -1)
    },
    "neg": "-a",
    "max": "F('max', a)",
    "std": "F('std', a)",
    "clip": "a.clip(0.7, 1.2)",
    "maximum": "t.maximum(a, b)",
    "where": "t.where(a > 1, a, b)",
    "broadcast": "a * b[0] + b[:, :1]",
    "matmul": "a @ b.T",
    "matrix @ vector": "a @ b[0]",
    "batched @": "a.reshape(6, -1, a.shape[1]) @ b.reshape(6, -1, b.shape[1]).swapaxes(1, 2)",
    "batch @ matrix": "a.reshape(6, -1, a.shape[1]) @ b.T",
    "slice": "a[1:, ::2]",
    "rows": "a[i]",
    "columns": "a[:, i]",
    "elements": "a[i, i]",
    "mask": "a[a > 1]",
    "stack": "t.stack([a, b])",
    "concatenate": "t.concatenate([a, b], 1)",
    "loop over rows": "sum(row for row in a)",
    "mse": "L('mse', a, b)",
    "cross_entropy": "L('cross_entropy', a, i[: len(a)])",
    "bce_with_logits": "L('binary_cross_entropy_with_logits', a, b.detach() / 2)",
    # Here `n` is NumPy for our Values, and PyTorch for its own.
    **{name: f"n.{name}(a / 2)" for name in ("arcsin", "arcsinh", "arctanh", "exp2", "floor")},
    **{name: f"n.{name}(a, b)" for name in ("logaddexp", "hypot", "arctan2", "remainder")},
    "flip": "n.flip(a, (1,))",
    "roll": "n.roll(a, 3, 1)",
    "tile": "n.tile(a, (2, 1))",
    "split": "n.hsplit(a, 2)[1]",
    "vstack": "n.vstack([a, b])",
    "tril": "n.tril(a)",
    "pad": "F('pad', a)",
    "sort": "F('sort', a)",
    "diagonal": "n.diagonal(a)",
    "einsum": "n.einsum('bij,bkj->bik', a.reshape(6, -1, a.shape[1]), b.reshape(6, -1, a.shape[1]))",
    "tensordot": "n.tensordot(a, b, ([0], [0]))",
    "kron": "n.kron(a[:9], b[:9, :9] * 1)",
    "prod": "n.prod(a, 0)",
    "cumsum": "n.cumsum(a, 1)",
    "diff": "n.diff(a)",
    "norm": "n.linalg.norm(a, None, 1)",
    "solve": "n.linalg.solve(a[:, : len(a)], b)",
    "slogdet": "n.linalg.slogdet(a[:, : len(a)])[1]",
    "Embedding": "F('embedding', a, i)",
    "LayerNorm": "F('layer_norm', a)",
    "BatchNorm": "F('batch_norm', a)",
    "Conv2d": "F('conv2d', a.reshape(-1, 6, a.shape[1] // 5, 5))",
    "MaxPool2d": "F('max_pool2d', a.reshape(-1, 6, a.shape[1] // 5, 5))",
    "AvgPool2d": "F('avg_pool2d', a.reshape(-1, 6, a.shape[1] // 5, 5))",
}


def _best(run):
    run()
    number = max(1, int(0.004 / timeit.timeit(run, number=1)))
    return np.median(timeit.repeat(run, number=number, repeat=7 if number > 1 else 3)) / number * 1e6


def op(library, name, shape):
    """Microseconds for one op, and the sum of a gradient, to be compared between the libraries."""
    if library == "ours":
        import tinygrad_edu as t

        leaf, plain, table = t.Value, np.asarray, t.nn.Embedding(1, 1)
        special = {
            "pad": lambda x: np.pad(x, 2),
            "sort": np.sort,
            "embedding": lambda x, i: (setattr(table, "weight", x), table(i))[1],
            "layer_norm": t.nn.LayerNorm(shape[1]),
            "batch_norm": t.nn.BatchNorm(shape[1]),
            "conv2d": t.nn.Conv2d(5, 8, 3, init=lambda shape, rng: np.ones(shape)),
            "max_pool2d": t.nn.MaxPool2d(2),
            "avg_pool2d": t.nn.AvgPool2d(2),
        }
        scope = {
            "F": lambda name, x, *more: (
                special[name](x, *more) if name in special else getattr(x, name)(*[-1] * (name in ("max", "std")))
            ),
            "n": np,
            "L": lambda name, *pair: getattr(t.losses, name)(*pair),
        }
    else:
        import torch as t

        leaf, plain, functions = (lambda x: t.tensor(x, requires_grad=True)), t.tensor, vars(t.nn.functional)
        gain, offset, kernel, bias = map(
            leaf, (np.ones(shape[1]), np.zeros(shape[1]), np.ones((8, 5, 3, 3)), np.zeros(8))
        )

        def on_images(name, *settings):
            return lambda x: functions[name](x.permute(0, 3, 1, 2), *settings).permute(0, 2, 3, 1)

        special = {
            "pad": lambda x: functions["pad"](x, (2,) * 4),
            "sort": lambda x: x.sort().values,
            "embedding": lambda x, i: functions["embedding"](i, x),
            "layer_norm": lambda x: functions["layer_norm"](x, shape[1:], gain, offset),
            "batch_norm": lambda x: functions["batch_norm"](x, None, None, gain, offset, True),
            "conv2d": on_images("conv2d", kernel, bias),
            "max_pool2d": on_images("max_pool2d", 2),
            "avg_pool2d": on_images("avg_pool2d", 2),
            "max": lambda x: x.amax(-1),
            "std": lambda x: x.std(-1, correction=0),
            "gelu": lambda x: functions["gelu"](x, approximate="tanh"),
        }
        scope = {
            "F": lambda name, *inputs: (special.get(name) or functions[name])(*inputs),
            "n": t,
            "L": lambda name, *pair: functions[name.replace("mse", "mse_loss")](*pair),
        }
    rng = np.random.default_rng(0)
    a, b = (leaf(rng.uniform(0.5, 1.5, shape)) for _ in "ab")
    i = plain(rng.integers(shape[0], size=2 * shape[0]))
    f = eval(f"lambda a, b, i: {OPS[name]}", scope | {"t": t})
    upstream = plain(rng.normal(size=tuple(f(a, b, i).shape)))

    def run():
        a.grad = b.grad = None
        f(a, b, i).backward(upstream)

    return _best(run), float(abs(a.grad).sum())


def by_class(library, name, shape):
    """Microseconds for a loss over so many classes, or an embedding of so many tokens."""
    rng, (rows, count) = np.random.default_rng(0), shape
    x, labels = (
        rng.normal(size=shape if name == "cross_entropy" else (count, 64)).astype("f"),
        rng.integers(count, size=rows),
    )
    if library == "ours":
        import tinygrad_edu as tg

        table = tg.nn.Embedding(count, 64, dtype="f")
        x, loss, pick = tg.Value(x) if name == "cross_entropy" else table.weight, tg.losses.cross_entropy, table
    else:
        import torch

        x, labels, loss = torch.tensor(x, requires_grad=True), torch.tensor(labels), torch.nn.functional.cross_entropy
        pick = lambda tokens: torch.nn.functional.embedding(tokens, x)  # noqa: E731

    def run():
        x.grad = None
        (loss(x, labels) if name == "cross_entropy" else pick(labels).sum()).backward()

    return _best(run)


def features():
    """Milliseconds at scale 1 and at scale 10."""
    import tinygrad_edu as tg
    from tinygrad_edu.testing import gradcheck

    rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()

    def jobs(k):
        v, rows, labels = (rng.normal(size=30 * k), rng.normal(size=(2000 * k, 20)), rng.integers(2, size=2000 * k))
        net, big, path = tg.nn.MLP(20, [50, 2]), tg.nn.MLP(700, [14 * k, 10]), Path(folder.name) / "model.npz"
        batch, x = rng.normal(size=(32, 700)), tg.Value(0.5)
        chain = x
        for _ in range(10 * k):
            chain = (chain * 0.9).tanh()
        chain.backward()
        return {
            "jacobian, 30 outputs": lambda: tg.jacobian(lambda x: (x * x.sum()).tanh())(v),
            "jvp, 30 inputs": lambda: tg.jvp(lambda x: (x * x.sum()).tanh(), (v,), (v,)),
            "vjp, 30 inputs": lambda: tg.vjp(lambda x: (x * x.sum()).tanh(), v)[1](v),
            "diagnose, 2,000 rows": lambda: tg.diagnose(net, rows, labels, loss="cross_entropy"),
            "hessian, 30 inputs": lambda: tg.hessian(lambda x: (x * x).logsumexp())(v),
            "gradcheck, 10,000 parameters": lambda: gradcheck(
                lambda m: tg.losses.cross_entropy(m(batch), labels[:32]), big
            ),
            "draw, DOT source of 20 nodes": lambda: tg.draw(chain).source,
            "draw, SVG of 20 nodes": lambda: tg.draw(chain).render(),
            "explain, text of 20 nodes": lambda: str(tg.explain(chain)),
            "explain, HTML of 20 nodes": lambda: tg.explain(chain).html(),
            "Perceptron, 5 epochs of 2,000 rows": lambda: tg.nn.Perceptron(20).fit(rows, labels, epochs=5),
            "fit, 2 eager epochs of 2,000 rows": lambda: tg.fit(
                net, rows, labels, loss="cross_entropy", epochs=2, backend="eager", progress=False
            ),
            "prediction, 2,000 rows": tg.no_grad()(lambda: net(rows)),
            "accuracy, 2,000 rows": lambda: tg.metrics.accuracy(rows, labels),
            "save, 10,000 parameters": lambda: tg.save(path, big),
            "load, 10,000 parameters": lambda: tg.load(path),
        }

    with folder:
        small, large = ({name: _best(run) / 1000 for name, run in jobs(k).items()} for k in (1, 10))
    return {name: (small[name], large[name]) for name in small}
