"""A hidden layer solves XOR. This is the whole of training: forward, backward, step."""

import tinygrad_edu as tg
from tinygrad_edu import losses, nn, optim

tg.seed(0)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = nn.MLP(2, [4, 1], "tanh", output="sigmoid")
optimizer = optim.Adam(model.parameters(), lr=0.05)

for _ in range(300):
    optimizer.zero_grad()
    loss = losses.mse(model(X), y)
    loss.backward()
    optimizer.step()

for row in X:
    print(f"{row[0]} XOR {row[1]} = {model(row):.3f}")
print("The backprop graph is in", tg.draw(loss).save("out/xor.svg"))
