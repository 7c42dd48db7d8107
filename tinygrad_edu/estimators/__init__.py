"""The scikit-learn face: `MLPClassifier` and `MLPRegressor`, with its parameter names and defaults."""

from typing import Any, Self

import numpy as np

from .. import losses
from ..engine import Value
from ..extras import needs
from ..nn.data import check_rows

with needs("sklearn", "tinygrad_edu.estimators"):
    from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import validate_data

from .base import FLOATS, BaseMLP

__all__ = ["MLPClassifier", "MLPRegressor"]


class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multilayer perceptron under cross-entropy. After `fit`, `.model_` is the `nn.MLP`.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(learning_rate_init=0.05, random_state=0).fit(X, y).predict([[1, 0]]).tolist()
    ['differ']
    """

    classes_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, None, partly=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One more pass, over these rows. The first call needs all of the `classes` that will ever come."""
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit: every label that will come")
        return self._fit(X, y, self.classes_ if classes is None else classes, partly=True)

    def _fit(self, X: Any, y: Any, classes: Any, partly: bool) -> Self:
        with self._fitting(partly) as afresh:
            check_rows(X, y)
            X, y = validate_data(self, X, y, dtype=FLOATS, reset=afresh)
            check_classification_targets(y)
            classes = np.unique(y if classes is None else classes)
            if len(classes) < 2:
                raise ValueError(f"a classifier needs two or more classes, but y has 1 class: {classes[0]}")
            if not (afresh or np.array_equal(self.classes_, classes)):
                needs = f"{'partial_fit' if partly else 'warm_start'} needs the classes of the last fit"
                raise ValueError(f"{needs}, {self.classes_}, but got {classes}")
            if partly and (strays := np.setdiff1d(y, classes)).size:
                raise ValueError(f"y has the labels {strays}, which are not among the classes, {classes}")
            two = len(classes) == 2
            self.classes_, self.out_activation_ = classes, "logistic" if two else "softmax"
            loss = losses.binary_cross_entropy_with_logits if two else losses.cross_entropy
            return self._train(X, classes.searchsorted(y), 1 if two else len(classes), loss, afresh, partly)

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
        return logits * [[0, 1]] if logits.shape[1] == 1 else logits


class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):
    """A multilayer perceptron under half the squared error. After `fit`, `.model_` is the `nn.MLP`.

    >>> line = MLPRegressor((), learning_rate_init=0.1, tol=0, n_iter_no_change=50).fit([[-1], [0], [1]], [-1, 1, 3])
    >>> line.predict([[2]]).round()
    array([5.])
    """

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, partly=False)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """One more pass, over these rows."""
        return self._fit(X, y, partly=True)

    def _fit(self, X: Any, y: Any, partly: bool) -> Self:
        with self._fitting(partly) as afresh:
            check_rows(X, y)
            X, y = validate_data(self, X, y, dtype=FLOATS, multi_output=True, y_numeric=True, reset=afresh)
            y, self.out_activation_ = y.reshape(len(y), -1), "identity"
            return self._train(X, y, y.shape[1], _half_squared_error, afresh, partly)

    def predict(self, X: Any) -> np.ndarray:
        out = self._outputs(X).data
        return out[:, 0] if out.shape[1] == 1 else out


def _half_squared_error(out: Value, y: Any) -> Value:
    """scikit-learn reports the mean over the outputs, but descends their sum."""
    mean, outputs = losses.mse(out, y) / 2, out.shape[1]
    return mean if outputs == 1 else mean.detach() + outputs * (mean - mean.detach())
