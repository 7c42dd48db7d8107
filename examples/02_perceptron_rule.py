"""The perceptron rule: after each mistake, move the weights by lr * (target - output) * input."""

from itertools import product

import tinygrad_edu as tg
from tinygrad_edu import nn

tg.seed(0)
pairs, triples = list(product([0, 1], repeat=2)), list(product([0, 1], repeat=3))
points = [(2, 1), (3, 0.5), (1.5, 1), (1, 2), (0.5, 3), (1, 1.5)]
tasks = {
    "AND": (pairs, [a and b for a, b in pairs]),
    "OR": (pairs, [a or b for a, b in pairs]),
    "NOT": ([[0], [1]], [1, 0]),
    "majority": (triples, [sum(votes) >= 2 for votes in triples]),
    "x > y": (points, [x > y for x, y in points]),
}

for name, (X, y) in tasks.items():
    model = nn.Perceptron(len(X[0]), lr=0.1).fit(X, y)
    print(f"{name:9} no mistakes in epoch {len(model.errors):2}; weights {model.weight:.2f}, bias {model.bias:.2f}")
