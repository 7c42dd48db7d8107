"""A character model with one attention block, from public ops alone: python 17_attention.py [EPOCHS [FILE]]"""

import sys
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

TEXT = "the loss goes down when the weights follow the gradient. the gradient goes back along the graph. " * 3
epochs = int(sys.argv[1]) if sys.argv[1:] else 60
text = Path(sys.argv[2]).read_text(encoding="utf-8") if sys.argv[2:] else TEXT
CONTEXT, WIDTH = 24, 32


class CharacterModel(nn.Module):
    def __init__(self, letters, rng):
        self.embedding = Value(rng.normal(0, 0.3, (letters, WIDTH)))
        self.position = Value(rng.normal(0, 0.3, (CONTEXT, WIDTH)))
        self.query, self.key, self.value = (nn.Layer(WIDTH, WIDTH, rng=rng) for _ in range(3))
        self.mlp = nn.MLP(WIDTH, [2 * WIDTH, WIDTH], "gelu", rng=rng)
        self.head = nn.Layer(WIDTH, letters, rng=rng)

    def forward(self, tokens):
        length = tokens.shape[-1]
        x = self.embedding[tokens] + self.position[:length]
        h = normalised(x)
        scores = self.query(h) @ self.key(h).swapaxes(-1, -2) / WIDTH**0.5
        attention = tg.where(np.tri(length, dtype=bool), scores, -np.inf).softmax()  # no looking ahead
        x = x + attention @ self.value(h)
        return self.head(x + self.mlp(normalised(x)))


def normalised(x):
    return (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True) + 1e-5).sqrt()


tg.seed(0)
alphabet, tokens = np.unique(list(text), return_inverse=True)
windows = np.lib.stride_tricks.sliding_window_view(tokens, CONTEXT + 1)
model = CharacterModel(len(alphabet), np.random.default_rng(0))
optimizer = optim.AdamW(model.parameters(), 0.005)

# At each position, the target is the next character.
history = tg.fit(model, windows[:, :-1], windows[:, 1:], loss="cross_entropy", optimizer=optimizer, epochs=epochs)
print(f"loss: {history.loss[0]:.2f} at first, {history.loss[-1]:.2f} at last")

written = list(tokens[:8])
for _ in range(88):
    written.append(model.predict(written[-CONTEXT:])[-1].argmax())
print("".join(alphabet[written]))
