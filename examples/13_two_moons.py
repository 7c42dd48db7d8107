"""Two interleaved half circles, and the curved boundary that a small network finds between them."""

from sklearn.datasets import make_moons

import tinygrad_edu as tg
from tinygrad_edu import metrics, nn, optim, viz

tg.seed(0)
X, y = make_moons(300, noise=0.15, random_state=0)
X_test, y_test = make_moons(1000, noise=0.15, random_state=1)
model = nn.MLP(2, [16, 16, 1], "relu", output="sigmoid")

monitor = tg.Monitor(model, X, y, loss="binary_cross_entropy")
optimizer = optim.Adam(model.parameters(), 0.01)
tg.fit(model, X, y, loss="binary_cross_entropy", optimizer=optimizer, epochs=60, callback=monitor)

accuracy = metrics.accuracy(model.predict(X_test), y_test)
print(f"test accuracy: {accuracy:.1%}")
monitor.save("out/two-moons.html")  # open it, and press Play
viz.plot_decision_boundary(model, X, y).figure.savefig("out/two-moons.png")
