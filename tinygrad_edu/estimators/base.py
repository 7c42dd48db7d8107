"""What the two estimators share: scikit-learn's parameters and attributes, on an `nn.MLP`."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import nn
from ..engine import Value, as_float, validate
from ..engine.random import generator, was_seeded_after_numpy
from ..optim import Optimizer
from ..training import History
from .epochs import run_epochs

FLOATS = [np.float64, np.float32]


class _Weights(list[Any]):
    """`coefs_` or `intercepts_`: the model's own arrays. Changing one, or assigning another, changes the model."""

    def __init__(self, model: nn.MLP, name: str) -> None:
        super().__init__(getattr(layer, name).data for layer in model.layers)
        self.model, self.name = model, name

    def __setitem__(self, index: Any, new: Any) -> None:
        super().__setitem__(index, new)
        self.take(self)

    def take(self, arrays: Any) -> None:
        layers = self.model.layers
        if len(arrays) != len(layers):
            raise ValueError(f"the model has {len(layers)} layers, but got {len(arrays)} arrays")
        new = [(layer, as_float(x, layer.weight.dtype, self.name)) for layer, x in zip(layers, arrays)]
        for (layer, numbers), given in zip(new, arrays):
            if numbers.shape != (old := getattr(layer, self.name)).shape:  # a unit has been pruned, or added
                setattr(layer, self.name, Value(numbers))
            elif given is not old.data:
                old.data = numbers
        super().__setitem__(slice(None), [getattr(layer, self.name).data for layer in layers])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)


def _weights(name: str) -> property:
    return property(lambda self: _Weights(self.model_, name), lambda self, new: _Weights(self.model_, name).take(new))


class BaseMLP(BaseEstimator):
    model_: nn.MLP
    optimizer_: Optimizer
    history_: History
    loss_curve_: list[float]
    validation_scores_: Any
    best_loss_: Any
    best_validation_score_: Any
    coefs_, intercepts_ = _weights("weight"), _weights("bias")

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

    @contextmanager
    def _fitting(self, partly: bool) -> Iterator[bool]:
        """Gives whether to start afresh. If the block fails, the estimator is as it was."""
        before = dict(vars(self))
        afresh = not (hasattr(self, "model_") and (partly or self.warm_start))
        try:
            if not afresh:
                self.__dict__.update(copy.deepcopy({name: x for name, x in before.items() if name.endswith("_")}))
            yield afresh
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _train(self, X: Any, y: Any, outputs: int, loss: Callable[..., Value], afresh: bool, partly: bool) -> Self:
        random = self._random_state()
        if afresh:
            self.model_ = self._new_model(X, outputs, random)
            self.__dict__.pop("optimizer_", None)
        if afresh or not hasattr(self, "t_"):
            self.loss_curve_, self.t_, self.epochs_without_gain_ = [], 0, 0
            self.best_loss_ = self.best_validation_score_ = self.validation_scores_ = None
        self.n_layers_, self.n_outputs_ = len(self.model_.layers) + 1, outputs
        self.model_.dropout = nn.Dropout(self.dropout, rng=random.randint(2**31) if self.dropout else None)
        weights = [layer.weight for layer in self.model_.layers]
        run_epochs(self, X, y, partial(_penalised, loss, weights, validate.real("alpha", self.alpha)), random, partly)
        return self

    def _random_state(self) -> Any:
        if isinstance(self.random_state, np.random.Generator):
            return np.random.RandomState(self.random_state.integers(2**31))
        if self.random_state is None and was_seeded_after_numpy():
            return np.random.RandomState(generator().integers(2**31))
        return check_random_state(self.random_state)

    def _new_model(self, X: Any, outputs: int, random: Any) -> nn.MLP:
        """The weights are scikit-learn's too: Glorot's, for the biases as well, and narrower under a sigmoid."""
        activation = {"identity": "linear", "logistic": "sigmoid"}.get(self.activation, self.activation)
        sizes = [*np.atleast_1d(self.hidden_layer_sizes).tolist(), outputs]
        model = nn.MLP(X.shape[1], sizes, activation, init=lambda shape, _: np.zeros(shape), dtype=X.dtype, rng=0)
        for layer in model.layers:
            bound = math.sqrt((2 if activation == "sigmoid" else 6) / sum(layer.weight.shape))
            for p in layer.parameters():
                p.data = random.uniform(-bound, bound, p.shape).astype(X.dtype)
        return model

    def _outputs(self, X: Any) -> Value:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, dtype=FLOATS)
        with self.model_.evaluating():
            return self.model_(X)


def _penalised(loss: Callable[..., Value], weights: list[Value], alpha: float, out: Value, y: Any) -> Value:
    """scikit-learn's objective: the loss, plus an L2 penalty on the weights that each batch shares among its rows."""
    total = loss(out, y)
    return total + alpha / (2 * len(out)) * sum((w**2).sum() for w in weights) if alpha else total
