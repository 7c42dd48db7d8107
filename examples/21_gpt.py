"""A tiny GPT that invents words: python 21_gpt.py [FILE [EPOCHS]]. Without a file, it reads Python's own help."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import losses, nn, optim, viz

CONTEXT, WIDTH, HEADS = 12, 16, 4
text = Path(sys.argv[1]).read_text(encoding="utf-8") if sys.argv[1:] else " ".join(topics.values())
words = sorted({word for word in re.findall(r"[^\W\d_]+", text.lower()) if 2 < len(word) < CONTEXT})
letters = [".", *sorted(set("".join(words)))]  # a full stop starts and ends each word
tokens = np.array([[letters.index(c) for c in f".{word}".ljust(CONTEXT + 1, ".")] for word in words])


def normalised(x):
    return x * ((x**2).mean(-1, keepdims=True) + 1e-5) ** -0.5


class GPT(nn.Module):
    def __init__(self):
        self.letter, self.place = nn.Embedding(len(letters), WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.query, self.key, self.value, self.mix = (nn.Layer(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.mlp, self.head = nn.MLP(WIDTH, [4 * WIDTH, WIDTH]), nn.Layer(WIDTH, len(letters), bias=False)

    def forward(self, tokens):
        length = tokens.shape[1]
        x = self.letter(tokens) + self.place(np.arange(length))
        h = normalised(x)
        q, k, v = (f(h).reshape(-1, length, HEADS, WIDTH // HEADS) for f in (self.query, self.key, self.value))
        scores = np.einsum("bihd,bjhd->bhij", q, k) / (WIDTH // HEADS) ** 0.5
        attention = tg.where(np.tri(length, dtype=bool), scores, -np.inf).softmax()  # no looking ahead
        x = x + self.mix(np.einsum("bhij,bjhd->bihd", attention, v).reshape(x.shape))
        return self.head(normalised(x + self.mlp(normalised(x))))


tg.seed(0)
model, epochs = GPT(), int(sys.argv[2]) if sys.argv[2:] else max(1, 100_000 // len(words))
backend = "numba" if find_spec("llvmlite") else "numpy"  # the first comes with the fast extra
settings = {"epochs": epochs, "batch_size": 16, "schedule": optim.cosine_schedule(0.01, epochs), "backend": backend}
history = tg.fit(model, tokens[:, :-1], tokens[:, 1:], loss=losses.cross_entropy, **settings)

written = np.zeros((20, 1), int)
with tg.no_grad():
    for _ in range(CONTEXT):  # draw each next letter with the probability that the model gives it
        chances = model(written)[:, -1].softmax().cumsum(axis=1)
        written = np.column_stack([written, (chances[:, :-1] < tg.uniform((20, 1))).sum(axis=1)])
invented = ["".join(letters[i] for i in row).split(".")[1] for row in written]
print(f"loss {history.loss[-1]:.2f} with {sum(p.size for p in model.parameters()):,} parameters:", *invented)

Path("out").mkdir(exist_ok=True)
viz.plot_loss(history, log=False).set_title(", ".join(invented[:6])).figure.savefig("out/gpt.png")
