"""Reading 3x3 letters, each also with every single pixel flipped. Put your own into LETTERS."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from tinygrad_edu import metrics, viz
from tinygrad_edu.estimators import MLPClassifier

LETTERS = {"T": "111 010 010", "L": "100 100 111", "I": "010 010 010"}


def pixels(pattern):
    return np.array([int(digit) for digit in pattern.replace(" ", "")])


X, y = [], []
for letter, pattern in LETTERS.items():
    clean = pixels(pattern)
    X += [clean, *(clean ^ flip for flip in np.eye(len(clean), dtype=int))]
    y += [letter] * (1 + len(clean))

model = MLPClassifier((12, 8), learning_rate_init=0.01, max_iter=200, n_iter_no_change=np.inf, random_state=0).fit(X, y)

for pattern in [*LETTERS.values(), "100 100 101"]:
    print(pattern, "->", model.predict([pixels(pattern)])[0])

# Where one image stands for two letters, no classifier can get both right.
meanings = defaultdict(Counter)
for image, letter in zip(X, y):
    meanings[tuple(image)][letter] += 1
ceiling = sum(max(counts.values()) for counts in meanings.values())
right = round(len(y) * metrics.accuracy(model.predict(X), y))
print(f"{right} of {len(y)} right. The ceiling is {ceiling}, because some noisy letters are the same image.")

Path("out").mkdir(exist_ok=True)
viz.plot_confusion_matrix(model.predict(X), y).figure.savefig("out/letters.png")
