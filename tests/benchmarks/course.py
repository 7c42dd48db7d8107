"""The GPTs, convolutional nets and generator, each written once for every library, from the same weights and data."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class GPT:
    batch: int
    length: int
    width: int
    blocks: int
    dtype: str
    small: bool
    batches: int = 16
    loss, optimizer, lr, heads, letters = "cross_entropy", "Adam", 1e-3, 4, 27

    def weights(self):
        rng, n = np.random.default_rng(0), self.width
        block = [(n, n)] * 4 + [(n, 4 * n), (4 * n, n)]
        shapes = [(self.letters, n), (self.length, n), *block * self.blocks, (n, self.letters)]
        return [(rng.normal(size=shape) / shape[0] ** 0.5).astype(self.dtype) for shape in shapes]

    def data(self):
        return np.random.default_rng(1).integers(self.letters, size=(2, self.batches, self.batch, self.length))

    def _forward(self, weights, tokens, norm, relu, attend):
        letter, place, *blocks, head = weights
        x = letter[tokens] + place
        for k in range(0, len(blocks), 6):
            *qkv, mix, up, down = blocks[k : k + 6]
            h = norm(x)
            q, k, v = ((h @ w).reshape(*tokens.shape, self.heads, -1).swapaxes(1, 2) for w in qkv)
            x = x + attend(q, k, v).swapaxes(1, 2).reshape(x.shape) @ mix
            x = x + relu(norm(x) @ up) @ down
        return norm(x) @ head

    def _in_numpy(self, xp, relu, softmax):
        def attend(q, k, v):
            scores = q @ k.swapaxes(-1, -2) * (self.width // self.heads) ** -0.5
            return softmax(xp.where(np.tri(self.length, dtype=bool), scores, -np.inf)) @ v

        return lambda x: x * ((x * x).mean(-1, keepdims=True) + 1e-5) ** -0.5, relu, attend

    def ours(self, tg):
        parts, workload = self._in_numpy(np, tg.Value.relu, tg.Value.softmax), self

        class Model(tg.nn.Module):
            def __init__(self):
                self.weights = [tg.Value(array) for array in workload.weights()]

            def forward(self, tokens):
                return workload._forward(self.weights, tokens, *parts)

        return Model()

    def pytorch(self, torch):
        F, weights = torch.nn.functional, [torch.tensor(array, requires_grad=True) for array in self.weights()]
        norm = lambda x: F.rms_norm(x, (self.width,), eps=1e-5)  # noqa: E731
        attend = lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)  # noqa: E731
        return weights, lambda tokens: self._forward(weights, tokens, norm, F.relu, attend)

    def jax(self, jax, weights, tokens):
        return self._forward(weights, tokens, *self._in_numpy(jax.numpy, jax.nn.relu, jax.nn.softmax))


@dataclass(frozen=True)
class Convolution:
    batch: int
    side: int
    kernel: int
    small: bool
    filters: tuple = (8, 16)
    batches: int = 16
    dtype, loss, optimizer, lr = "float32", "cross_entropy", "SGD", 0.01

    def weights(self):
        rng, (a, b), k = np.random.default_rng(0), self.filters, self.kernel
        shapes = [(k, k, 1, a), (k, k, a, b), ((self.side // 4) ** 2 * b, 10)]
        pairs = [(rng.normal(size=shape) / np.prod(shape[:-1]) ** 0.5, np.zeros(shape[-1])) for shape in shapes]
        return [array.astype(self.dtype) for pair in pairs for array in pair]

    def data(self):
        rng, rows = np.random.default_rng(1), (self.batches, self.batch)
        return rng.normal(size=(*rows, self.side, self.side, 1)).astype(self.dtype), rng.integers(10, size=rows)

    def ours(self, tg):
        nn, layers = tg.nn, []
        for cin, cout in zip((1, *self.filters), self.filters):
            layers += [nn.Conv2d(cin, cout, self.kernel, "relu", padding="same", dtype="f"), nn.MaxPool2d(2)]
        model = nn.Sequential(*layers, nn.Flatten(), nn.Layer(len(self.weights()[4]), 10, dtype="f"))
        model.load_state_dict(dict(zip(model.state_dict(), self.weights())))
        return model

    def pytorch(self, torch):
        """With the channels last in memory, which is the quicker."""
        F, weights = torch.nn.functional, list(map(torch.tensor, self.weights()))
        for k in (0, 2):
            weights[k] = weights[k].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)

        def forward(x):
            x = x.permute(0, 3, 1, 2)
            for k in (0, 2):
                x = F.max_pool2d(F.conv2d(x, weights[k], weights[k + 1], padding=self.kernel // 2).relu(), 2)
            return torch.addmm(weights[5], x.permute(0, 2, 3, 1).flatten(1), weights[4])

        return [weight.requires_grad_() for weight in weights], forward

    def jax(self, jax, weights, x):
        for k in (0, 2):
            x = jax.lax.conv_general_dilated(x, weights[k], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.nn.relu(x + weights[k + 1])
            x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))
        return x.reshape(len(x), -1) @ weights[4] + weights[5]


class _OfLayers:
    """A net that is written with our layers. The peers' forms take its first weights, in their order."""

    batches, dtype, small = 4, "float32", False

    def weights(self):
        import tinygrad_edu as tg

        return [p.data for p in self.ours(tg).parameters()]

    def _in_pytorch(self, torch, order):
        def laid_out(x):
            return x.permute(order).contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

        return [laid_out(torch.tensor(array)).requires_grad_() for array in self.weights()]


@dataclass(frozen=True)
class ResNet(_OfLayers):
    batch: int = 32
    side: int = 32
    widths: tuple = (16, 32, 64)
    loss, optimizer, lr, momentum = "cross_entropy", "SGD", 0.01, 0.9

    def data(self):
        rng, rows = np.random.default_rng(1), (self.batches, self.batch)
        return rng.normal(size=(*rows, self.side, self.side, 3)).astype("f"), rng.integers(10, size=rows)

    def _forward(self, x, normed, relu, pooled):
        """`normed(x, stride)` applies the next convolution and its BatchNorm."""
        x = relu(normed(x, 1))
        for k in range(len(self.widths)):
            h = normed(relu(normed(x, 2 if k else 1)), 1)
            x = relu(h + (normed(x, 2) if k else x))
        return pooled(x)

    def ours(self, tg):
        nn, rng, workload = tg.nn, np.random.default_rng(0), self
        plan = [(3, self.widths[0], 3, 1)]
        for k, (cin, cout) in enumerate(zip((self.widths[0], *self.widths), self.widths)):
            plan += [(cin, cout, 3, 2 if k else 1), (cout, cout, 3, 1), (cin, cout, 1, 2)][: 3 if k else 2]

        class Model(nn.Module):
            def __init__(self):
                self.pairs = [
                    nn.Sequential(
                        nn.Conv2d(cin, cout, size, stride=stride, padding=size // 2, bias=False, dtype="f", rng=rng),
                        nn.BatchNorm(cout, dtype="f"),
                    )
                    for cin, cout, size, stride in plan
                ]
                self.head = nn.Layer(workload.widths[-1], 10, dtype="f", rng=rng)

            def forward(self, x):
                pairs = iter(self.pairs)
                return self.head(
                    workload._forward(x, lambda x, _: next(pairs)(x), tg.Value.relu, lambda x: x.mean((1, 2)))
                )

        return Model()

    def pytorch(self, torch):
        F, weights = torch.nn.functional, self._in_pytorch(torch, (3, 2, 0, 1))
        running = {len(x): (torch.zeros(len(x)), torch.ones(len(x))) for x in weights[1:-2:3]}

        def forward(x):
            def normed(x, stride):
                kernel, gain, offset = next(rest), next(rest), next(rest)
                x = F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
                return F.batch_norm(x, *running[len(gain)], gain, offset, True)

            rest = iter(weights)
            features = self._forward(x.permute(0, 3, 1, 2), normed, F.relu, lambda x: x.mean((2, 3)))
            return torch.addmm(weights[-1], features, weights[-2])

        return weights, forward

    def jax(self, jax, weights, x):
        def normed(x, stride):
            kernel, gain, offset = next(rest), next(rest), next(rest)
            margins = [(len(kernel) // 2,) * 2] * 2
            x = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, margins, None, None, ("NHWC", "HWIO", "NHWC"))
            return (x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5) * gain + offset

        rest = iter(weights)
        return self._forward(x, normed, jax.nn.relu, lambda x: x.mean((1, 2))) @ weights[-2] + weights[-1]


@dataclass(frozen=True)
class Generator(_OfLayers):
    """A small DCGAN's: from 64 numbers to 7×7×64, and by two transposed convolutions to 28×28."""

    batch: int = 64
    loss, optimizer, lr = "mse", "Adam", 1e-3

    def data(self):
        rng, rows = np.random.default_rng(1), (self.batches, self.batch)
        return rng.normal(size=(*rows, 64)).astype("f"), rng.uniform(-1, 1, (*rows, 28, 28, 1)).astype("f")

    def ours(self, tg):
        nn, how = tg.nn, {"dtype": "f", "rng": np.random.default_rng(0)}
        return nn.Sequential(
            nn.Layer(64, 7 * 7 * 64, "relu", **how),
            lambda x: x.reshape(-1, 7, 7, 64),
            nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, bias=False, **how),
            nn.BatchNorm(32, dtype="f"),
            "relu",
            nn.ConvTranspose2d(32, 1, 4, "tanh", stride=2, padding=1, **how),
        )

    def pytorch(self, torch):
        F, weights = torch.nn.functional, self._in_pytorch(torch, (2, 3, 0, 1))
        weight, bias, first, gain, offset, second, last_bias = weights
        running = torch.zeros(32), torch.ones(32)

        def forward(x):
            x = torch.addmm(bias, x, weight).relu().reshape(-1, 7, 7, 64).permute(0, 3, 1, 2)
            x = F.batch_norm(F.conv_transpose2d(x, first, None, 2, 1), *running, gain, offset, True).relu()
            return F.conv_transpose2d(x, second, last_bias, 2, 1).tanh().permute(0, 2, 3, 1)

        return weights, forward
