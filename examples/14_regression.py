"""Regression: recover a sine wave from noisy samples of it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

tg.seed(0)
rng = np.random.default_rng(0)
x = rng.uniform(-3, 3, 200)
y = np.sin(2 * x) + rng.normal(0, 0.15, 200)
model = nn.MLP(1, [24, 24, 1], "tanh")

tg.fit(model, x, y, epochs=300, schedule=optim.cosine_schedule(0.02, epochs=300))

grid = np.linspace(-3, 3, 200)
curve = model.predict(grid)[:, 0]
error = np.sqrt(np.mean((curve - np.sin(2 * grid)) ** 2))
print(f"distance from the true curve: {error:.3f}, where the noise is 0.15")

plt.scatter(x, y, s=10, color="grey", label="samples")
plt.plot(grid, np.sin(2 * grid), "--", label="sin 2x")
plt.plot(grid, curve, label="network")
plt.legend()
Path("out").mkdir(exist_ok=True)
plt.savefig("out/regression.png")
