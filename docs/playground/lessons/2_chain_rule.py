# The chain rule
#
# A gradient says how fast L changes when x is nudged.
# Backpropagation multiplies the slopes along the way.
import tinygrad_edu as tg
from tinygrad_edu import Value


def f(x):
    return (3 * x - 1) ** 2


x = Value(2, "x")
L = f(x)
L.backward()
print("by the chain rule:", x.grad)
print("by a small nudge: ", (f(2.0001) - f(2)) / 0.0001)

tg.draw(L)
print(tg.explain(L))
