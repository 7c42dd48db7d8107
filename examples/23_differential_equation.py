"""A net solves u″ + u′/2 + 4u = 0, from u(0) = 1 and u′(0) = 0. It sees no solution: the equation is its loss."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

tg.seed(0)
net, t = nn.MLP(1, [32, 32, 1], "tanh"), np.linspace(0, 5, 64)[:, None]


def u(t):
    return 1 + t.tanh() ** 2 * net(t - 2.5)  # whatever the net gives, u(0) = 1 and u′(0) = 0


def derivative(f):
    return tg.grad(lambda t: f(t).sum())  # each row depends on its own t alone


optimizer, schedule = optim.Adam(net.parameters()), optim.cosine_schedule(0.01, 2000)
for step in range(2000):
    residual = derivative(derivative(u))(t) + derivative(u)(t) / 2 + 4 * u(tg.Value(t))
    loss = (residual**2).mean()
    optimizer.lr = schedule(step)
    optimizer.zero_grad()
    loss.backward()  # a third derivative: of the loss in the weights, through u″
    optimizer.step()

frequency = np.sqrt(4 - 1 / 16)
exact = np.exp(-t / 4) * (np.cos(frequency * t) + np.sin(frequency * t) / (4 * frequency))
found = u(tg.Value(t)).data
error = abs(found - exact).max()
print(f"loss {loss:.1e}, largest error {error:.1e}")

figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
ax.plot(t, exact, label="the exact solution")
ax.plot(t, found, ".", label="the net")
ax.set(xlabel="t", ylabel="u")
ax.legend(frameon=False)
Path("out").mkdir(exist_ok=True)
figure.savefig("out/differential-equation.png")
