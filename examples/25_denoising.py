"""A convolutional autoencoder learns to clean up noisy 8×8 digits: python 25_denoising.py [EPOCHS]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import tinygrad_edu as tg
from tinygrad_edu import losses, nn, optim

tg.seed(0)
images = load_digits().images[..., None] / 16  # the one channel comes last
train, test, epochs = images[:1500], images[1500:], int(sys.argv[1]) if sys.argv[1:] else 20


def noisy(images):
    return images + 0.3 * tg.normal(images.shape).data


model = nn.Sequential(
    nn.Conv2d(1, 16, 3, "relu", stride=2, padding=1),  # from 8×8 to 4×4
    nn.Conv2d(16, 32, 3, "relu", stride=2, padding=1),  # to 2×2
    nn.ConvTranspose2d(32, 16, 4, "relu", stride=2, padding=1),  # each pixel stamps a kernel, so back to 4×4
    nn.ConvTranspose2d(16, 1, 4, "sigmoid", stride=2, padding=1),  # and to 8×8
)
optimizer = optim.Adam(model.parameters(), 0.005)

# Every batch gets fresh noise, so this is a loop of our own, and not `fit`.
for _ in range(epochs):
    for (clean,) in tg.batches(train, size=32):
        optimizer.zero_grad()
        losses.binary_cross_entropy(model(noisy(clean)), clean).backward()
        optimizer.step()

given = noisy(test)
cleaned = model.predict(given)
before, after = np.mean((given - test) ** 2), np.mean((cleaned - test) ** 2)
print(f"squared error on unseen digits: {before:.3f} with the noise, {after:.3f} cleaned")

figure, axes = plt.subplots(3, 10, figsize=(10, 3.3), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for row, name, shown in zip(axes, ["noisy", "cleaned", "original"], [given, cleaned, test]):
    row[0].set_ylabel(name)
    for ax, image in zip(row, shown):
        ax.imshow(image, cmap="gray_r", vmin=0, vmax=1)
Path("out").mkdir(exist_ok=True)
figure.savefig("out/denoising.png")
