"""Two of the examples as whole programs, up to the trained model, and the same programs for PyTorch and JAX.

Each prints the mean loss of its last epoch. The peers read their data by the example's own lines.
"""

import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
FASHION = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")

# The script, its arguments, and the lines at which its model and its use of the trained model begin.
JOBS = {
    "the word-inventing GPT": ("21_gpt.py", [], "def normalised", "written = "),
    "the convolutional net": ("19_convolution.py", [FASHION], "model = ", "with tg.no_grad()"),
}


def run(library, job):
    """Seconds from the start of a process, and the loss."""
    name, arguments, model, trained = JOBS[job]
    source = re.sub(r"import matplotlib.*", "", (ROOT / "examples" / name).read_text("utf-8"))
    if library == "ours":
        source = source.partition(trained)[0].replace("print(tg.fit(", "(history := tg.fit(")
        source += "print(history.loss[-1])"
    else:
        source = re.sub(r".*(tinygrad_edu|tg\.seed).*", "", source.partition(model)[0])
        source += f"from tests.benchmarks import examples\nprint(examples.{library}(examples.job(globals())))"
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", source, *arguments], cwd=ROOT)
    return time.perf_counter() - start, float(printed)


def job(scope):
    return Words(scope["tokens"], len(scope["letters"])) if "tokens" in scope else Clothes(scope)


class Job:
    rng = np.random.default_rng(0)

    def uniform(self, *shape, relu=False):
        fan = math.prod(shape[:-1]) + (not relu) * shape[-1]
        return self.rng.uniform(-1, 1, shape) * math.sqrt(6 / fan)

    def epochs_and_rates(self):
        """The rows of each batch, without the short last one, and the rate by the cosine schedule."""
        for epoch in range(self.epochs):
            order = self.rng.permutation(len(self.X))[: len(self.X) // self.batch * self.batch]
            yield order.reshape(-1, self.batch), self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2


class Words(Job):
    batch, lr, dtype = 16, 0.01, "float64"

    def __init__(self, tokens, letters):
        self.X, self.y, self.epochs = tokens[:, :-1], tokens[:, 1:], 100_000 // len(tokens)
        self.weights = [self.rng.normal(size=(count, 16)) for count in (letters, 12)]
        self.weights += [*(self.uniform(16, 16) for _ in range(4)), self.uniform(16, 64, relu=True), np.zeros(64)]
        self.weights += [self.uniform(64, 16), np.zeros(16), self.uniform(16, letters)]

    def forward(self, parts, weights, tokens, _):
        letter, place, *qkv, mix, up, up_bias, down, down_bias, head = weights
        h = parts.norm(x := letter[tokens] + place)
        q, k, v = ((h @ w).reshape(-1, 12, 4, 4).swapaxes(1, 2) for w in qkv)
        x = x + parts.attend(q, k, v).swapaxes(1, 2).reshape(x.shape) @ mix
        return parts.norm(x + parts.relu(parts.norm(x) @ up + up_bias) @ down + down_bias) @ head


class Clothes(Job):
    batch, lr, dtype = 64, 2e-3, "float32"

    def __init__(self, scope):
        self.X, self.y, self.epochs = scope["X"], scope["y"].astype(int), scope["epochs"]
        shapes = [(5, 5, 1, 16), (3, 3, 16, 32), (7 * 7 * 32, 128), (128, 10)]
        self.weights = [x for shape in shapes for x in (self.uniform(*shape, relu=shape[-1] > 10), np.zeros(shape[-1]))]

    def forward(self, parts, weights, x, key):
        x = parts.convolved(parts.convolved(x, *weights[:2]), *weights[2:4]).reshape(len(x), -1)
        return parts.dropout(parts.relu(x @ weights[4] + weights[5]), key) @ weights[6] + weights[7]


def pytorch(job):
    import torch
    import torch.nn.functional as F

    class parts:
        relu = F.relu

        def norm(x):
            return F.rms_norm(x, (16,), eps=1e-5)

        def attend(q, k, v):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

        def convolved(x, weight, bias):  # the channels stay last in memory, which is the quicker
            x = F.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=weight.shape[-1] // 2)
            return F.max_pool2d(x.relu(), 2).permute(0, 2, 3, 1)

        def dropout(x, _):
            return F.dropout(x, 0.25)

    weights = [torch.tensor(x.astype(job.dtype)) for x in job.weights]
    weights = [
        x.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in weights
    ]
    optimizer = torch.optim.Adam([x.requires_grad_() for x in weights], fused=True)
    X, y = torch.from_numpy(job.X), torch.from_numpy(job.y)
    for batches, optimizer.param_groups[0]["lr"] in job.epochs_and_rates():
        losses = []
        for rows in torch.from_numpy(batches):
            optimizer.zero_grad()
            loss = F.cross_entropy(job.forward(parts, weights, X[rows], None).flatten(0, -2), y[rows].flatten())
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return np.mean(losses)


def jax(job):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", job.dtype == "float64")

    class parts:
        relu = jax.nn.relu

        def norm(x):
            return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)

        def attend(q, k, v):
            return jax.nn.softmax(jnp.where(np.tri(12, dtype=bool), q @ k.mT / 2, -np.inf)) @ v

        def convolved(x, weight, bias):
            x = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            return jax.nn.relu(x + bias).reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))

        def dropout(x, t):
            return x * jax.random.bernoulli(jax.random.key(t), 0.75, x.shape) / 0.75

    def loss(weights, x, y, t):
        return -jnp.take_along_axis(jax.nn.log_softmax(job.forward(parts, weights, x, t)), y[..., None], -1).mean()

    def step(state, batch):
        weights, ms, vs, t, lr = state
        value, grads = jax.value_and_grad(loss)(weights, *batch, t := t + 1)
        ms = [0.9 * m + 0.1 * g for m, g in zip(ms, grads)]
        vs = [0.999 * v + 0.001 * g * g for v, g in zip(vs, grads)]
        strides = [m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8) for m, v in zip(ms, vs)]
        return ([w - lr * stride for w, stride in zip(weights, strides)], ms, vs, t, lr), value

    one, epoch = jax.jit(step, donate_argnums=0), jax.jit(lambda *args: jax.lax.scan(step, *args), donate_argnums=0)
    state = *([jnp.asarray(k * x, job.dtype) for x in job.weights] for k in (1, 0, 0)), np.int32(0), None
    for batches, lr in job.epochs_and_rates():
        state, losses = (*state[:4], np.dtype(job.dtype).type(lr)), []
        if isinstance(job, Words):  # `scan` is the quicker for small steps
            state, losses = epoch(state, (job.X[batches], job.y[batches]))
            continue
        for rows in batches:
            state, value = one(state, (job.X[rows], job.y[rows]))
            losses.append(value)
    return np.mean(np.asarray(losses))
