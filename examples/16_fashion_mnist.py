"""Fashion-MNIST (Zalando Research): python 16_fashion_mnist.py FOLDER [EPOCHS]

FOLDER holds the four *-ubyte.gz files. Debian's dataset-fashion-mnist package has them, and so has
https://github.com/zalandoresearch/fashion-mnist
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import metrics, nn, optim, viz

if len(sys.argv) < 2:
    sys.exit(__doc__)
folder, epochs = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 15
NAMES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def read(part):
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


tg.seed(0)
(X, y), (X_test, y_test) = read("train"), read("t10k")
model = nn.MLP(784, [256, 128, 10], "relu", dtype=np.float32)

schedule = optim.cosine_schedule(1e-3, epochs)
print(tg.fit(model, X, y, loss="cross_entropy", epochs=epochs, batch_size=128, schedule=schedule))

logits = model.predict(X_test)
accuracy = metrics.accuracy(logits, y_test)
print(f"test accuracy: {accuracy:.1%}")

Path("out").mkdir(exist_ok=True)
counts = metrics.confusion_matrix(logits, y_test, labels=range(10))
viz.plot_confusion_matrix(counts, names=NAMES).figure.savefig("out/fashion-mnist.png")
