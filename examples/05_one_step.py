"""One step of backpropagation through a 2-2-1 network, by the library and by hand."""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value

x, target, lr = Value([1, 0.5], "x", requires_grad=False), 1, 0.8
W1, b1 = Value([[0.4, -0.3], [0.2, 0.6]], "W1"), Value([0.1, -0.1], "b1")
W2, b2 = Value([0.7, -0.5], "W2"), Value(0.2, "b2")


def forward():
    z1 = x @ W1 + b1
    h = z1.sigmoid()
    z2 = h @ W2 + b2
    y = z2.sigmoid()
    L = 0.5 * (y - target) ** 2
    return locals()


names = forward()
z1, h, z2, y, L = (names[name] for name in ("z1", "h", "z2", "y", "L"))
explanation = tg.explain(L, names=names)
print(explanation)
explanation.save("out/one-step.html")
L.backward()

# By hand. A delta is the gradient at a neuron's weighted sum.
delta2 = (y.data - target) * y.data * (1 - y.data)
delta1 = delta2 * W2.data * h.data * (1 - h.data)
comparison = {
    "delta2": (z2.grad, delta2),
    "delta1": (z1.grad, delta1),
    "dL/dW2": (W2.grad, h.data * delta2),
    "dL/db2": (b2.grad, delta2),
    "dL/dW1": (W1.grad, np.outer(x.data, delta1)),
    "dL/db1": (b1.grad, delta1),
}
print()
for name, (found, by_hand) in comparison.items():
    print(f"{name}  backward: {np.round(found, 5).tolist()}  by hand: {np.round(by_hand, 5).tolist()}")

for p in (W1, b1, W2, b2):
    p.data -= lr * p.grad
after = forward()["L"]
print(f"\nThe error falls from {L:.5f} to {after:.5f}.")
