# Gradient descent
#
# Fit a line by stepping against the gradient.
# Try a rate of 0.01, and then of 0.5.
import tinygrad_edu as tg
from tinygrad_edu import Value

xs, ys = [0, 1, 2], [1, 3, 5]
w, b = Value(0, "w"), Value(0, "b")
rate = 0.2

for step in range(41):
    L = ((w * xs + b - ys) ** 2).mean()
    if step % 10 == 0:
        print(f"loss {L:.4f}, w {w:.3f}, b {b:.3f}")
    w.grad = b.grad = 0
    L.backward()
    w.data -= rate * w.grad
    b.data -= rate * b.grad

tg.draw(L, direction="TB")
