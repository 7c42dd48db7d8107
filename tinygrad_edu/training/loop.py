"""The training loop: epoch after epoch, until there is a reason to stop."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .. import losses
from ..engine import Value, checks
from ..engine.random import generator
from ..nn import Module, Perceptron
from ..optim import Adam, Optimizer
from .data import split
from .trainer import Trainer


@dataclass
class History:
    """How a run went. `loss` and `val_loss` have one entry an epoch; `val_loss` is empty without validation.

    >>> History(loss=[0.9, 0.4]).epochs
    2
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    backend: str = "eager"
    stopped_by: str = "epochs"  # or "target_loss", "patience" or "callback"
    best_epoch: int | None = None  # with patience: the epoch, counted from 1, whose weights the model has

    @property
    def epochs(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        last = [f"{name}={x[-1]:.4g}, " for name, x in (("loss", self.loss), ("val_loss", self.val_loss)) if x]
        return f"History(epochs={self.epochs}, {''.join(last)}stopped_by={self.stopped_by!r}, backend={self.backend!r})"


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: str | Callable[..., Value] = "mse",
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    shuffle: bool = True,
    validation: Any = None,
    patience: int | None = None,
    min_delta: float = 0.0,
    target_loss: float | None = None,
    clip: float | None = None,
    schedule: Callable[[int], float] | None = None,
    callback: Callable[[History], Any] | None = None,
    progress: bool = True,
    backend: str = "auto",
    rng: Any = None,
) -> History:
    """Train `model` on the rows of `X` and `y`, and leave it in eval mode.

    - `loss`: the name of one of `losses`, or a function `(prediction, target)`. `optimizer`: Adam by default.
    - `batch_size`: 1 for online learning, None for the full batch.
    - `validation`: a pair `(X, y)`, or the fraction of the rows to hold out.
    - `patience`: stop after this many epochs in which the validation loss (or else the training loss) has
      not fallen by more than `min_delta`, and restore the best weights.
    - `target_loss`: stop when an epoch's training loss is this low. `clip`: the longest allowed gradient.
    - `schedule(epoch)`: the learning rate, counting from 0. `callback(history)`: return True to stop.
    - `backend`: "eager", "numpy", "numba", or "auto", which compiles when that is safe and pays.

    >>> from tinygrad_edu import nn, optim
    >>> line = nn.Layer(1, 1)
    >>> history = fit(line, [0, 1, 2], [1, 3, 5], optimizer=optim.SGD(line.parameters(), 0.2))
    >>> print(f"{line.weight:.2f} {line.bias:.2f}")
    2.00 1.00
    """
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, but got {type(model).__name__}")
    if isinstance(model, Perceptron):
        raise TypeError("a Perceptron's step has no slope to descend; train it by its own rule, with model.fit(X, y)")
    loss = loss if callable(loss) else getattr(losses, checks.choice("loss", loss, losses.__all__))
    epochs, min_delta, rng = (checks.whole("epochs", epochs), checks.real("min_delta", min_delta), generator(rng))
    patience = None if patience is None else checks.whole("patience", patience)
    target_loss = None if target_loss is None else checks.real("target_loss", target_loss, least=-math.inf)
    for name, function in (("schedule", schedule), ("callback", callback)):
        if not (function is None or callable(function)):
            raise TypeError(f"{name} must be a function, but got {function!r}")
    training, held_out, given = split(X, y, validation, rng)
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    trainer = Trainer(model, loss, optimizer, clip, training, batch_size, rng if shuffle else None)
    history = History(backend=trainer.choose(backend, epochs))
    watched = any(x is not None for x in (held_out, patience, target_loss, schedule, callback))
    best, best_weights, waited = math.inf, None, 0

    with trainer.session(history, given), _bar(epochs, progress, history) as tick:
        for epoch in range(epochs):
            if schedule:
                optimizer.lr = schedule(epoch)
            history.loss.append(trainer.epoch(ahead=0 if watched else epochs - epoch - 1))
            if held_out:
                history.val_loss.append(trainer.evaluate(held_out))
            trainer.settled = True
            tick()

            if patience:
                score = (history.val_loss or history.loss)[-1]
                waited = 0 if score < best - min_delta else waited + 1
                if score < best:
                    best, best_weights, history.best_epoch = score, model.state_dict(), history.epochs
            if callback and trainer.consult(callback, history):
                history.stopped_by = "callback"
            elif target_loss is not None and history.loss[-1] <= target_loss:
                history.stopped_by = "target_loss"
            elif waited == patience:
                history.stopped_by = "patience"
            if history.stopped_by != "epochs":
                break

    if best_weights:
        model.load_state_dict(best_weights)
    return history


@contextmanager
def _bar(epochs: int, wanted: bool, history: History) -> Iterator[Callable[[], None]]:
    """A progress bar in a terminal or a notebook, and none in a log."""
    if not (wanted and sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda: None
        return
    from tqdm import tqdm

    def show_losses() -> None:
        bar.set_postfix({name: x[-1] for name, x in (("loss", history.loss), ("val_loss", history.val_loss)) if x})

    with tqdm(total=epochs, unit="epoch") as bar:
        yield lambda: show_losses() if bar.update() else None  # `update` is true when it redraws
        show_losses()
