"""scikit-learn's loop of epochs: its shuffles, its schedules and its rules for stopping."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

from ..compiler.job import Job
from ..engine import Value, validate
from ..optim import Optimizer
from ..optim.rules import ScikitAdam, ScikitSGD
from ..training import History
from ..training.trainer import Trainer


def run_epochs(self: Any, X: Any, y: Any, loss: Callable[..., Value], random: Any, partly: bool) -> None:
    """Train the estimator's `model_`, and keep its record."""
    if partly and self.early_stopping:
        raise ValueError("partial_fit takes one pass, so it cannot stop early; set early_stopping=False")
    if not (partly and hasattr(self, "optimizer_")):
        self.optimizer_ = _optimizer(self)
    given, held_out = {"training": (X, y)}, None
    if self.early_stopping:
        strata = y if is_classifier(self) and self.n_outputs_ == 1 else None  # only for two classes, as there
        share = self.validation_fraction
        X, X_held, y, y_held = train_test_split(X, y, test_size=share, random_state=random, stratify=strata)
        if len(X_held) < 2:
            raise ValueError("early stopping has fewer than two rows to go by; raise validation_fraction")
        held_out = X_held, y_held
    epochs = 1 if partly else validate.whole("max_iter", self.max_iter)
    batch_size = 200 if self.batch_size == "auto" else self.batch_size
    shuffler = _Shuffler(random, len(X)) if self.shuffle else None
    trainer = Trainer(Job(self.model_, loss, self.optimizer_, None), (X, y), batch_size, shuffler)
    trainer.choose(self.backend, epochs)
    history, judge = History(backend=trainer.backend), _Judge(self, trainer)
    with trainer.session(given):
        try:
            while history.epochs < epochs and history.stopped_by == "epochs":
                trainer.epoch(history, held_out)
                judge.end_epoch(history, len(X), held_out)
        except KeyboardInterrupt:
            warnings.warn("Training was interrupted; the model keeps what it has learned.", stacklevel=5)
            history.stopped_by = "callback"
        if history.loss:
            trainer.refuse_growth(history.loss)
        if held_out:
            judge.best.restore()
    self.history_, self.n_iter_ = history, history.epochs
    if history.stopped_by == "epochs" and not partly:
        warnings.warn(f"Training had not converged after max_iter={epochs} epochs.", ConvergenceWarning, stacklevel=5)


def _optimizer(self: Any) -> Optimizer:
    lr, params = validate.real("learning_rate_init", self.learning_rate_init), self.model_.parameters()
    validate.choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
    if validate.choice("solver", self.solver, ("adam", "sgd")) == "adam":
        return ScikitAdam(params, lr, (self.beta_1, self.beta_2), self.epsilon)
    return ScikitSGD(params, lr, self.momentum, self.nesterovs_momentum and self.momentum > 0)


class _Shuffler:
    """Each epoch shuffles the order of the one before, so that the same `random_state` gives the same batches."""

    def __init__(self, random: Any, rows: int) -> None:
        self.random, self.order = random, np.arange(rows)

    def permuted(self, orders: np.ndarray, axis: int, out: np.ndarray) -> None:
        for row in out:
            row[:] = self.order = self.order[self.random.permutation(len(row))]


class _Judge:
    """Has the epoch gained anything, and is it time to stop, or to lower the learning rate?"""

    def __init__(self, estimator: Any, trainer: Trainer) -> None:
        self.estimator, self.trainer = estimator, trainer
        self.best, self.tol = trainer.start, validate.real("tol", estimator.tol)
        self.schedule = estimator.learning_rate if estimator.solver == "sgd" else "constant"  # Adam has none
        if estimator.n_iter_no_change != np.inf:
            validate.whole("n_iter_no_change", estimator.n_iter_no_change)
        if estimator.early_stopping and estimator.validation_scores_ is None:
            estimator.validation_scores_, estimator.best_validation_score_ = [], -np.inf
        elif not estimator.early_stopping and estimator.best_loss_ is None:
            estimator.best_loss_ = np.inf

    def end_epoch(self, history: History, rows: int, held_out: Any) -> None:
        model, optimizer = self.estimator, self.estimator.optimizer_
        model.loss_, model.t_ = history.loss[-1], model.t_ + rows
        model.loss_curve_.append(model.loss_)
        self._say(f"Iteration {history.epochs}, loss = {model.loss_:.8f}")
        if held_out:
            gain = self._score(*held_out) - model.best_validation_score_
            if gain > 0:
                model.best_validation_score_, self.best = model.validation_scores_[-1], self.best.again()
                history.best_epoch = history.epochs
        else:
            gain, model.best_loss_ = model.best_loss_ - model.loss_, min(model.best_loss_, model.loss_)
        model.epochs_without_gain_ = 0 if gain >= self.tol else model.epochs_without_gain_ + 1
        if self.schedule == "invscaling":
            optimizer.lr = model.learning_rate_init / (model.t_ + 1) ** model.power_t
        if model.epochs_without_gain_ <= model.n_iter_no_change:
            return
        stalled = f"No gain of tol={self.tol:g} in {model.n_iter_no_change} epochs."
        if self.schedule == "adaptive" and optimizer.lr > 1e-6:
            optimizer.lr, model.epochs_without_gain_ = optimizer.lr / 5, 0
            self._say(f"{stalled} The learning rate is now {optimizer.lr:g}.")
        else:
            history.stopped_by = "patience"
            self._say(f"{stalled} Stopping.")

    def _score(self, X: Any, y: Any) -> float:
        """Accuracy, or R²: unlike a loss, they do not depend on the target's scale."""
        with self.trainer.between_epochs(len(X)):
            out = self.estimator.model_.predict(X)
        if is_classifier(self.estimator):
            score = np.mean((out.argmax(axis=1) if out.shape[1] > 1 else out[:, 0] > 0) == y)
        else:
            score = r2_score(y, out)
        self.estimator.validation_scores_.append(float(score))
        self._say(f"Validation score: {score:f}")
        return float(score)

    def _say(self, text: str) -> None:
        if self.estimator.verbose:
            print(text)
