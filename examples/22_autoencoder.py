"""A variational autoencoder squeezes 8×8 digits through two noisy numbers: python 22_autoencoder.py [EPOCHS]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import tinygrad_edu as tg
from tinygrad_edu import losses, nn, optim


class Autoencoder(nn.Module):
    def __init__(self):
        self.encoder, self.decoder = nn.MLP(64, [128, 4]), nn.MLP(2, [128, 64])

    def forward(self, x):
        mean, log_variance = np.split(self.encoder(x), 2, axis=1)
        code = mean + (log_variance / 2).exp() * tg.normal(mean.shape)  # the noise is a constant, so gradients pass
        return self.decoder(code), mean, log_variance


def negative_elbo(out, x):
    """How badly the pixels come back, plus how far the codes stray from a standard normal distribution."""
    logits, mean, log_variance = out
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
    return (losses.binary_cross_entropy_with_logits(logits, x, "sum") + divergence / 4) / len(x)


tg.seed(0)
X, labels = load_digits(return_X_y=True)
X, model, epochs = X / 16, Autoencoder(), int(sys.argv[1]) if sys.argv[1:] else 150
optimizer = optim.Adam(model.parameters(), 0.003)
history = tg.fit(model, X, X, loss=negative_elbo, optimizer=optimizer, epochs=epochs, batch_size=64, backend="numpy")
print(history)

codes = model.encoder.predict(X)[:, :2]
grid = np.stack(np.meshgrid(np.linspace(-2, 2, 12), np.linspace(2, -2, 12)), axis=-1)
digits = model.decoder(grid).sigmoid().data.reshape(12, 12, 8, 8)
sheet = np.pad(digits, ((0, 0), (0, 0), (1, 1), (1, 1))).swapaxes(1, 2).reshape(120, 120)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
dots = left.scatter(*codes.T, c=labels, cmap="tab10", s=8)
left.legend(*dots.legend_elements(), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
left.set_title("where each digit is encoded")
right.imshow(sheet, cmap="gray_r", extent=(-2.2, 2.2, -2.2, 2.2))
right.set_title("what each code decodes to")
Path("out").mkdir(exist_ok=True)
figure.savefig("out/autoencoder.png")
