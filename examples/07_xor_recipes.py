"""Three classic recipes for XOR. All are online: one update for each sample, in table order."""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import losses, metrics, nn, optim

X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def online(model, lr, **settings):
    optimizer = optim.SGD(model.parameters(), lr)
    return model, tg.fit(model, X, y, optimizer=optimizer, batch_size=1, shuffle=False, **settings)


def recipe_a(init=lambda shape, rng: rng.uniform(0, 1, shape)):
    """The smallest network that can do it. From Glorot's weights it sticks about 3 times in 10."""
    model = nn.MLP(2, [2, 1], "sigmoid", "sigmoid", init=init)
    return online(model, lr=0.1, epochs=20_000, target_loss=0.001)


def recipe_b():
    """One spare neuron, and 13 parameters in all. It sticks about once in 40 runs."""
    return online(nn.MLP(2, [3, 1], "sigmoid", "sigmoid", init="glorot"), lr=0.5, epochs=5000)


def recipe_c(rng=None):
    """Random biases too, and half the squared error. Stop as soon as all four are right."""
    model = nn.MLP(2, [4, 1], "sigmoid", "sigmoid")
    rng = np.random.default_rng(rng)
    for p in model.parameters():
        p.data = rng.uniform(-1, 1, p.shape)
    return online(
        model,
        lr=0.5,
        epochs=5000,
        loss=lambda out, target: 0.5 * losses.mse(out, target),
        callback=lambda history: metrics.accuracy(model(X), y) == 1,
    )


if __name__ == "__main__":
    tg.seed(0)
    for name, (model, history) in {"A": recipe_a(), "B": recipe_b(), "C": recipe_c(0)}.items():
        print(f"{name}: {history.epochs:5} epochs, loss {history.loss[-1]:.4f}, outputs {model(X).T[0]:.3f}")
