"""Activations and their slopes. Nobody types the slopes in: backpropagation finds them."""

from pathlib import Path

import matplotlib.pyplot as plt

from tinygrad_edu import Value, viz

activations = [Value.step, Value.sigmoid, Value.tanh, Value.relu, Value.leaky_relu]
points = [-2, -1, -0.5, 0, 0.5, 1, 2]

print(f"{'z':12}", *(f"{z:8}" for z in points))
for activation in activations:
    z = Value(points)
    out = activation(z)
    out.sum().backward()  # each output depends on its own z alone, so this gives every slope at once
    print(f"{activation.__name__:12}", *(f"{value:8.4f}" for value in out.data))
    print(f"{'  slope':12}", *(f"{slope:8.4f}" for slope in z.grad))

figure, axes = plt.subplots(1, len(activations), figsize=(15, 3.2), layout="constrained")
for activation, ax in zip(activations, axes):
    viz.plot_activations(activation, ax)
Path("out").mkdir(exist_ok=True)
figure.savefig("out/activations.png")
