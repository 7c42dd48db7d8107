"""The networks that are timed, with the same weights and data for every library."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .course import GPT, Convolution, Generator, ResNet


@dataclass(frozen=True)
class Workload:
    sizes: tuple
    batch: int
    batches: int  # in an epoch
    dtype: str = "float32"
    activation: str = "relu"
    output: str | None = None
    loss: str = "cross_entropy"
    optimizer: str = "Adam"
    lr: float = 1e-3

    @property
    def small(self):
        return self.batch * sum(a * b for a, b in pairwise(self.sizes)) < 1e6

    def weights(self):
        rng, arrays = np.random.default_rng(0), []
        for shape in pairwise(self.sizes):
            arrays += [rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1])]
        return [array.astype(self.dtype) for array in arrays]

    def data(self):
        """Inputs and targets, with a leading axis for the batches. Random labels keep the gradients alive."""
        rng, rows = np.random.default_rng(1), (self.batches, self.batch)
        X = rng.normal(size=(*rows, self.sizes[0])).astype(self.dtype)
        if self.loss == "cross_entropy":
            return X, rng.integers(self.sizes[-1], size=rows)
        y = rng.integers(2, size=(*rows, self.sizes[-1])).astype(self.dtype)
        if self.sizes == (2, 3, 1):
            X, y = (np.array([[[0.0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]]), np.array([[[0.0]], [[1]], [[1]], [[0]]]))
        return X, 2 * y - 1 if self.loss == "hinge" else y


WORKLOADS = {
    "xor": Workload((2, 3, 1), 1, 4, "float64", "sigmoid", "sigmoid", "mse", "SGD", 0.5),
    "moons": Workload((2, 16, 16, 1), 100, 10, "float64", loss="hinge"),
    "digits": Workload((64, 64, 10), 32, 56),
    "mnist": Workload((784, 256, 128, 10), 128, 100),
    "wide": Workload((1024, 1024, 1024, 10), 512, 8),
    "micro-gpt": GPT(1, 8, 16, 1, "float64", small=True),
    "mini-gpt": GPT(32, 16, 64, 2, "float32", small=False),
    "tiny-conv": Convolution(32, 8, 3, small=True),
    "lenet": Convolution(64, 28, 5, small=False),
    "resnet": ResNet(),
    "generator": Generator(),
}

# Shapes, activations and optimizers that have no target of their own.
OTHERS = {
    "tanh-regression": Workload((8, 32, 32, 1), 16, 50, "float64", "tanh", None, "mse", "SGD", 0.01),
    "logistic": Workload((30, 20, 1), 50, 20, "float32", "sigmoid", None, "binary_cross_entropy_with_logits"),
    "deep-gelu": Workload((20, *[48] * 6, 5), 64, 20, activation="gelu", optimizer="RMSProp"),
    "large-tanh": Workload((300, 500, 200, 26), 200, 20, activation="tanh", optimizer="SGD", lr=0.01),
    "odd-gpt": GPT(10, 21, 40, 3, "float32", small=False),
    "odd-conv": Convolution(25, 20, 3, small=False, filters=(6, 12)),
    "odd-resnet": ResNet(20, 24, (12, 20, 36)),
}

DEPTHS = {
    "an MLP of 10 layers": lambda k: Workload((64,) * 10 * k + (10,), 32, 1, activation="tanh"),
    "a GPT of 2 blocks": lambda k: GPT(4, 16, 32, 2 * k, "float32", small=True),
}
