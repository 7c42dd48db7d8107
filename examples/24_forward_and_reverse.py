"""One pass in forward mode gives a column of the Jacobian, and one in reverse mode gives a row.

A loss has one output and many inputs, so its Jacobian is a single row. That is why training uses reverse mode.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn

tg.seed(0)
f, x = nn.MLP(8, [16, 3], "tanh"), np.linspace(-1, 1, 8)

with tg.no_grad():  # plain arrays will do
    columns = [tg.jvp(f, (x,), (nudge,))[1] for nudge in np.eye(8)]  # nudge one input: how does every output move?
    _, pull_back = tg.vjp(f, x)
    rows = [pull_back(upstream)[0] for upstream in np.eye(3)]  # watch one output: how does every input move it?
    jacobian = tg.jacobian(f)(x)
print(f"forward mode took {len(columns)} passes, and reverse mode {len(rows)}")
print("they agree:", np.allclose(np.transpose(columns), jacobian) and np.allclose(rows, jacobian))

figure, axes = plt.subplots(1, 2, figsize=(11, 2.8), layout="constrained")
passes = {
    "forward mode: a column a pass, 8 in all": ((1.5, -0.5), 1, 3),
    "reverse mode: a row a pass, 3 in all": ((-0.5, 0.5), 8, 1),
}
for ax, (title, outline) in zip(axes, passes.items()):
    ax.imshow(jacobian, cmap="RdBu", vmin=-abs(jacobian).max(), vmax=abs(jacobian).max())
    ax.add_patch(plt.Rectangle(*outline, fill=False, linewidth=3, clip_on=False))
    ax.set(title=title, xlabel="input", ylabel="output", yticks=range(3))
Path("out").mkdir(exist_ok=True)
figure.savefig("out/forward-and-reverse.png")
