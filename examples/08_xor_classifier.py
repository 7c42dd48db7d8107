"""XOR as a modern classifier: ReLU, one logit for each class, cross-entropy and Adam."""

import tinygrad_edu as tg
from tinygrad_edu import metrics, nn, optim, viz

tg.seed(0)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = nn.MLP(2, [16, 8, 2], "relu")

tg.fit(model, X, y, loss="cross_entropy", optimizer=optim.Adam(model.parameters(), 0.01), epochs=200)

print(f"probabilities of class 1: {model(X).softmax()[:, 1]:.3f}")
print(f"accuracy: {metrics.accuracy(model.predict(X), y):.0%}")
viz.draw_network(model, [1, 0]).save("out/xor-classifier.svg")
