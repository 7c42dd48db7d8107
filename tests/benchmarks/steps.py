"""A training step (forward, backward, update) in each library's fastest ordinary form."""

import itertools
import os
from functools import partial

import numpy as np

from .workloads import Workload


def _cycling(step, batches):
    """Time one call of `step`, on each batch in turn. The first three losses are the witness."""
    batches = itertools.cycle(list(batches))
    return lambda: step(*next(batches)), 1, [float(step(*next(batches))) for _ in range(3)]


def _momentum(w):
    return [w.momentum] if hasattr(w, "momentum") else []


def _our_parts(w):
    import tinygrad_edu as tg

    if isinstance(w, Workload):
        model = tg.nn.MLP(w.sizes[0], w.sizes[1:], w.activation, w.output, dtype=w.dtype)
        model.load_state_dict(dict(zip(model.state_dict(), w.weights())))
    else:
        model = w.ours(tg)
    return (
        tg,
        model,
        getattr(tg.losses, w.loss),
        getattr(tg.optim, w.optimizer)(model.parameters(), w.lr, *_momentum(w)),
    )


def eager(w):
    _, model, loss, optimizer = _our_parts(w)

    def step(x, y):
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return value.item()

    return _cycling(step, zip(*w.data()))


def compiled(backend, w):
    tg, *parts = _our_parts(w)
    return _cycling(tg.compile_step(*parts, backend=backend), zip(*w.data()))


def with_one_thread(w):
    os.environ["NUMBA_NUM_THREADS"] = "1"
    return compiled("numba", w)


def fit(backend, w):
    tg, model, loss, optimizer = _our_parts(w)
    X, y = (array.reshape(-1, *array.shape[2:]) for array in w.data())
    settings = {"batch_size": w.batch, "shuffle": False, "progress": False, "backend": backend}
    train = partial(tg.fit, model, X, y, loss=loss, optimizer=optimizer, **settings)
    epochs = max(5, (20_000 if backend == "numba" else 2000) // w.batches) if w.small else 5
    return lambda: train(epochs=epochs), epochs * w.batches, train(epochs=1).loss[0]


def _pytorch_mlp(w, torch):
    F = torch.nn.functional
    weights = [torch.tensor(array.T.copy(), requires_grad=True) for array in w.weights()]
    functions = {"gelu": partial(F.gelu, approximate="tanh"), None: lambda z: z}
    names = [w.activation] * (len(w.sizes) - 2) + [w.output]
    layers = list(zip(weights[::2], weights[1::2], [functions.get(n) or getattr(torch, n) for n in names]))

    def forward(x):
        for weight, bias, activation in layers:
            x = activation(F.linear(x, weight, bias))
        return x

    return weights, forward


def pytorch(fused, w):
    import torch
    import torch.nn.functional as F

    weights, forward = _pytorch_mlp(w, torch) if isinstance(w, Workload) else w.pytorch(torch)
    kind = getattr(torch.optim, w.optimizer.replace("Prop", "prop"))
    optimizer = kind(weights, w.lr, *_momentum(w), **({"fused": True} if fused and w.optimizer != "RMSProp" else {}))
    losses = {"mse": F.mse_loss, "hinge": lambda z, y: torch.relu(1 - y * z).mean()}
    if hasattr(w, "letters"):
        losses["cross_entropy"] = lambda z, y: F.cross_entropy(z.flatten(0, 1), y.flatten())
    loss = losses.get(w.loss) or getattr(F, w.loss)

    def step(x, y):
        optimizer.zero_grad()
        value = loss(forward(x), y)
        value.backward()
        optimizer.step()
        return value.item()

    return _cycling(step, zip(*map(torch.tensor, w.data())))


def _functional(w, xp, activations, log_softmax, value_and_grad, jax=None):
    """The step as a pure function, for JAX."""

    def loss(weights, x, y):
        if not isinstance(w, Workload):
            return -xp.take_along_axis(log_softmax(w.jax(jax, weights, x)), y[..., None], -1).mean()
        for i in range(0, len(weights), 2):
            x = x @ weights[i] + weights[i + 1]
            name = w.activation if i < len(weights) - 2 else w.output
            x = activations[name](x) if name else x
        if w.loss == "cross_entropy":
            return -xp.mean(log_softmax(x)[xp.arange(len(y)), y])
        if w.loss == "binary_cross_entropy_with_logits":
            return xp.mean(xp.logaddexp(x, 0) - x * y)
        return xp.mean((x - y) ** 2 if w.loss == "mse" else xp.maximum(1 - y * x, 0))

    def step(state, batch):
        weights, ms, vs, t = state
        value, grads = value_and_grad(loss)(weights, *batch)
        if _momentum(w):
            grads = ms = [w.momentum * m + g for m, g in zip(ms, grads)]
        if w.optimizer == "RMSProp":
            vs = [0.99 * v + 0.01 * g * g for v, g in zip(vs, grads)]
            grads = [g / (xp.sqrt(v) + 1e-8) for g, v in zip(grads, vs)]
        if w.optimizer == "Adam":
            t = t + 1
            ms = [0.9 * m + 0.1 * g for m, g in zip(ms, grads)]
            vs = [0.999 * v + 0.001 * g * g for v, g in zip(vs, grads)]
            grads = [m / (1 - 0.9**t) / (xp.sqrt(v / (1 - 0.999**t)) + 1e-8) for m, v in zip(ms, vs)]
        return ([p - w.lr * g for p, g in zip(weights, grads)], ms, vs, t), value

    def zeros(wanted):
        return [xp.array(np.zeros_like(array)) for array in w.weights() if wanted]

    weights = [xp.array(array) for array in w.weights()]
    return step, (
        weights,
        zeros(w.optimizer == "Adam" or _momentum(w)),
        zeros(w.optimizer != "SGD"),
        0.0 if w.optimizer == "Adam" else None,
    )


def _stateful(step, state, wait=lambda value: value):
    def call(*batch):
        nonlocal state
        state, value = step(state, batch)
        return wait(value)

    return call


def _jax_parts(w):
    import jax

    jax.config.update("jax_enable_x64", w.dtype == "float64")
    step, state = _functional(w, jax.numpy, vars(jax.nn), jax.nn.log_softmax, jax.value_and_grad, jax)
    return jax, step, state, [jax.numpy.asarray(array) for array in w.data()]


def jax_jit(w):
    jax, step, state, data = _jax_parts(w)
    call = _stateful(jax.jit(step, donate_argnums=0), state, lambda value: value.block_until_ready())
    return _cycling(call, zip(*data))


def jax_scan(w):
    jax, step, state, data = _jax_parts(w)

    def epoch(state, batches):
        state, values = jax.lax.scan(step, state, batches)
        return state, values.mean()

    call = _stateful(jax.jit(epoch, donate_argnums=0), state, lambda value: value.block_until_ready())
    return lambda: call(*data), w.batches, float(call(*data))


def products(w):
    """The matrix products of a step and nothing else, into arrays that are ready: the floor that BLAS sets."""
    rng = np.random.default_rng(0)
    acts = [rng.normal(size=(w.batch, n)).astype(w.dtype) for n in w.sizes]
    pairs = []
    for i, weight in enumerate(w.weights()[::2]):
        pairs += [(acts[i], weight), (acts[i].T, acts[i + 1])] + [(acts[i + 1], weight.T)] * (i > 0)
    triples = [(a, b, a @ b) for a, b in pairs]
    return lambda: [np.matmul(*triple) for triple in triples], 1, None
