# XOR
#
# No straight line separates these four points,
# but a hidden layer can. Press Play to watch it.
# How few units will do?
import tinygrad_edu as tg
from tinygrad_edu import nn, optim

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
y = [0, 1, 1, 0]

model = nn.MLP(2, [3, 1], "tanh", output="sigmoid")
adam = optim.Adam(model.parameters(), lr=0.05)
monitor = tg.Monitor(model, X, y)
tg.fit(model, X, y, optimizer=adam, epochs=300, callback=monitor)

for row in X:
    print(row, f"gives {model(row).item():.2f}")
monitor
