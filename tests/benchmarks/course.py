"""The GPTs and convolutional nets, each written once for every library, from the same weights and data."""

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
