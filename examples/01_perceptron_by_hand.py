"""A perceptron is a weighted vote: multiply, add the bias, and fire if the total is above 0."""

from tinygrad_edu import Value

weights, bias = Value([0.6, 0.5, 0.9]), Value(-1)

for inputs in ([1, 1, 1], [1, 1, 0], [0, 0, 1], [1, 0, 1]):
    z = weights @ inputs + bias
    print(f"{inputs}  z = {z:4.1f}  output = {z.step():.0f}")
