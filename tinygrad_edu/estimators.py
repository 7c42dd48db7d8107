"""The scikit-learn face: `MLPClassifier` and `MLPRegressor`, with its parameter names and defaults."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from . import losses, nn, optim
from .engine import Value, checks
from .engine.support.random import generator
from .extras import needs
from .training import fit

with needs("sklearn", "tinygrad_edu.estimators"):
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.model_selection import train_test_split
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["MLPClassifier", "MLPRegressor"]

_FLOATS = [np.float64, np.float32]


class _MLP(BaseEstimator):
    model_: nn.MLP
    loss_curve_: list[float]
    classes_: np.ndarray

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        dropout: float = 0.0,
        backend: str = "auto",
    ) -> None:
        # scikit-learn's convention: keep each argument as it came, and look at none until `fit`.
        self.__dict__.update({name: x for name, x in locals().items() if name != "self"})

    def _train(self, X: np.ndarray, y: np.ndarray, outputs: int, loss: Callable[..., Value], scale: float) -> Self:
        state = self.random_state
        rng = generator(state.randint(2**31) if isinstance(state, np.random.RandomState) else state)
        activation = {"identity": "linear", "logistic": "sigmoid"}.get(self.activation, self.activation)
        sizes = [*np.atleast_1d(self.hidden_layer_sizes).tolist(), outputs]
        model = nn.MLP(X.shape[1], sizes, activation, dropout=self.dropout, init="glorot", dtype=X.dtype, rng=rng)
        earlier = self.loss_curve_ if self.warm_start and hasattr(self, "model_") else []
        if earlier:
            model.load_state_dict(self.model_.state_dict())
        held_out = patience = None
        if self.early_stopping:
            strata, seed = y if isinstance(self, ClassifierMixin) else None, int(rng.integers(2**31))
            X, X_held, y, y_held = train_test_split(
                X, y, test_size=self.validation_fraction, random_state=seed, stratify=strata
            )
            held_out = X_held, y_held
        if self.n_iter_no_change != np.inf:
            patience = checks.whole("n_iter_no_change", self.n_iter_no_change) + 1
        batch_size = min(200 if self.batch_size == "auto" else checks.whole("batch_size", self.batch_size), len(X))
        strength = checks.real("alpha", self.alpha) / (2 * batch_size)
        optimizer, schedule = self._optimizer(model, len(X))
        history = fit(
            model,
            X,
            y,
            loss=partial(_penalised, loss, scale, [layer.weight for layer in model.layers], strength),
            optimizer=optimizer,
            epochs=checks.whole("max_iter", self.max_iter),
            batch_size=batch_size,
            shuffle=self.shuffle,
            validation=held_out,
            patience=patience,
            min_delta=checks.real("tol", self.tol),
            schedule=schedule,
            progress=bool(self.verbose),
            backend=self.backend,
            rng=rng,
        )
        if patience and history.stopped_by == "epochs":
            message = f"The loss was still falling after max_iter={self.max_iter} epochs."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.model_, self.history_, self.n_iter_ = model, history, history.epochs
        self.loss_curve_, self.loss_ = earlier + history.loss, history.loss[-1]
        self.coefs_ = [layer.weight.detach().data for layer in model.layers]
        self.intercepts_ = [layer.bias.detach().data for layer in model.layers]
        return self

    def _optimizer(self, model: nn.MLP, rows: int) -> tuple[optim.Optimizer, Callable[[int], float] | None]:
        lr = checks.real("learning_rate_init", self.learning_rate_init)
        if checks.choice("solver", self.solver, ("adam", "sgd")) == "adam":  # as in scikit-learn, it has no schedule
            checks.choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
            return optim.Adam(model.parameters(), lr, (self.beta_1, self.beta_2), self.epsilon), None
        sgd = optim.SGD(model.parameters(), lr, self.momentum, self.nesterovs_momentum and self.momentum > 0)
        schedule = checks.choice("learning_rate with solver='sgd'", self.learning_rate, ("constant", "invscaling"))
        if schedule == "constant":
            return sgd, None
        return sgd, lambda epoch: lr / (epoch * rows + 1) ** self.power_t

    def _outputs(self, X: Any) -> Value:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, dtype=_FLOATS)
        with self.model_.evaluating():
            return self.model_(X)


def _penalised(
    loss: Callable[..., Value], scale: float, weights: list[Value], strength: float, out: Value, y: Any
) -> Value:
    """scikit-learn's objective: the loss, plus an L2 penalty on the weights but not on the biases."""
    total = scale * loss(out, y)
    return total + strength * sum((w**2).sum() for w in weights) if strength else total


class MLPClassifier(ClassifierMixin, _MLP):
    """A multilayer perceptron under cross-entropy. After `fit`, `.model_` is the `nn.MLP`.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(learning_rate_init=0.05, random_state=0).fit(X, y).predict([[1, 0]]).tolist()
    ['differ']
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"a classifier needs two or more classes, but y has 1 class: {classes[0]}")
        if self.warm_start and not np.array_equal(getattr(self, "classes_", classes), classes):
            raise ValueError(f"warm_start needs the classes of the last fit, {self.classes_}, but y has {classes}")
        if len(classes) == 2:
            self._train(X, labels, 1, losses.binary_cross_entropy_with_logits, 1.0)
        else:
            self._train(X, labels, len(classes), losses.cross_entropy, 1.0)
        self.classes_ = classes
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._logits(X).log_softmax().data

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self._logits(X).data.argmax(axis=1)
        return self.classes_[best]

    def _logits(self, X: Any) -> Value:
        """One for each class. With two classes the model gives the second's, and the first's is 0."""
        logits = self._outputs(X)
        return logits * [0, 1] if logits.shape[1] == 1 else logits


class MLPRegressor(MultiOutputMixin, RegressorMixin, _MLP):
    """A multilayer perceptron under half the squared error. After `fit`, `.model_` is the `nn.MLP`.

    >>> line = MLPRegressor((), learning_rate_init=0.1, random_state=0).fit([[-1], [0], [1]], [-1, 1, 3])
    >>> line.predict([[2]]).round()
    array([5.])
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        y = y.reshape(len(y), -1)
        return self._train(X, y, y.shape[1], losses.mse, 0.5)

    def predict(self, X: Any) -> np.ndarray:
        out = self._outputs(X).data
        return out[:, 0] if out.shape[1] == 1 else out
