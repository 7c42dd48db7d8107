# XOR
#
# No straight line separates these four points,
# but a hidden layer can. How few units will do?
import tinygrad_edu as tg
from tinygrad_edu import nn, optim, viz

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
y = [0, 1, 1, 0]

model = nn.MLP(2, [4, 1], "tanh", output="sigmoid")
optimizer = optim.Adam(model.parameters(), lr=0.05)
tg.fit(model, X, y, optimizer=optimizer, epochs=500)

for row in X:
    print(row, f"gives {model(row).item():.2f}")
viz.draw_network(model, [1, 0])
