"""A perceptron draws one straight line, and no straight line separates XOR."""

from pathlib import Path

import tinygrad_edu as tg
from tinygrad_edu import metrics, nn, viz

tg.seed(0)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]

model = nn.Perceptron(2).fit(X, y, epochs=1000)
print(model)
print(f"{4 * metrics.accuracy(model.predict(X), y):.0f} of 4 right")

Path("out").mkdir(exist_ok=True)
viz.plot_decision_boundary(model, X, y).figure.savefig("out/perceptron-limit.png")
