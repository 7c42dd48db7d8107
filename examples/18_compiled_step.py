"""The backpropagation that you would have derived by hand, written out by the compiler."""

import tinygrad_edu as tg
from tinygrad_edu import losses, nn, optim

tg.seed(0)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = nn.MLP(2, [4, 1], "tanh")
step = tg.compile_step(model, losses.mse, optim.SGD(model.parameters(), lr=0.1))

for _ in range(1000):
    loss = step(X, y)

print(step.source)
print(f"loss: {loss:.6f}")
