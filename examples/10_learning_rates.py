"""The same network from the same weights, at three learning rates."""

from pathlib import Path

import tinygrad_edu as tg
from tinygrad_edu import nn, optim, viz

X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]

runs = {}
for verdict, lr in {"too slow": 0.01, "good": 1, "unstable": 12}.items():
    model = nn.MLP(2, [8, 1], "tanh", "sigmoid", rng=0)
    optimizer = optim.SGD(model.parameters(), lr)
    history = tg.fit(model, X, y, loss="binary_cross_entropy", optimizer=optimizer, epochs=200)
    runs[f"lr = {lr}: {verdict}"] = history
    print(f"lr = {lr:<5} final loss {history.loss[-1]:.4f}  {verdict}")

Path("out").mkdir(exist_ok=True)
viz.plot_loss(runs).figure.savefig("out/learning-rates.png")
