import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tinygrad_edu.estimators import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
IRIS = datasets.load_iris()


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_the_defaults_are_scikit_learns(name):
    ours, theirs = globals()[name]().get_params(), getattr(neural_network, name)().get_params()
    assert ours.keys() - theirs.keys() == {"dropout", "backend"}
    assert all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())


def test_text_labels_pandas_grid_search_and_pickle():
    X, y = pd.DataFrame(IRIS.data, columns=IRIS.feature_names), IRIS.target_names[IRIS.target]
    pipeline = make_pipeline(
        StandardScaler(), MLPClassifier(dropout=0.1, learning_rate_init=0.01, max_iter=60, random_state=0)
    )
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e-4, 1e4]}, cv=3).fit(X, y)
    assert search.best_params_ == {"mlpclassifier__alpha": 1e-4} and search.best_score_ > 0.93
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))
    assert copy.predict(X[:1]).tolist() == ["setosa"]


def test_alpha_shrinks_weights_as_in_scikit_learn_and_spares_the_intercept():
    X, y = IRIS.data[:, :2] - IRIS.data[:, :2].mean(axis=0), IRIS.data[:, 2] + 10
    settings = {
        "solver": "sgd",
        "alpha": 50,
        "learning_rate_init": 0.1,
        "n_iter_no_change": 500,
        "max_iter": 500,
        "random_state": 0,
    }
    ours, theirs = (
        kind(hidden_layer_sizes=(), **settings).fit(X, y) for kind in (MLPRegressor, neural_network.MLPRegressor)
    )
    np.testing.assert_allclose(
        [*ours.coefs_[0].flat, *ours.intercepts_[0], ours.loss_],
        [*theirs.coefs_[0].flat, *theirs.intercepts_[0], theirs.loss_],
        rtol=1e-5,
    )


def test_early_stopping_and_warm_start():
    noise = np.random.default_rng(0).integers(2, size=150)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.05, random_state=0).fit(IRIS.data, noise)
    assert len(model.loss_curve_) == len(model.history_.val_loss) == model.n_iter_ < 200
    warm = (
        MLPClassifier(max_iter=20, warm_start=True, random_state=0)
        .fit(IRIS.data, IRIS.target)
        .fit(IRIS.data, IRIS.target)
    )
    assert len(warm.loss_curve_) == 40 and warm.loss_curve_[20] < warm.loss_curve_[19]


def mean_accuracy(kind, data, seeds):
    scores = []
    for seed in seeds:
        X, X_test, y, y_test = train_test_split(data.data, data.target, random_state=seed, stratify=data.target)
        scores.append(make_pipeline(StandardScaler(), kind(random_state=seed)).fit(X, y).score(X_test, y_test))
    return np.mean(scores)


@pytest.mark.slow
@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_breast_cancer])
def test_within_a_point_of_scikit_learn(load):
    ours, theirs = (mean_accuracy(kind, load(), range(20)) for kind in (MLPClassifier, neural_network.MLPClassifier))
    print(f"{load.__name__}: ours {ours:.2%}, scikit-learn {theirs:.2%}")
    assert ours >= theirs - 0.01


@pytest.mark.slow
def test_digits():
    accuracy = mean_accuracy(MLPClassifier, datasets.load_digits(), range(5))
    print(f"digits: {accuracy:.2%}")
    assert accuracy >= 0.97


def test_invscaling_shrinks_the_rate_with_the_samples_seen():
    """One weight and a bias, under plain gradient descent."""
    x, y = np.array([1.0, 2, 3]), np.array([2.0, 4, 7])
    settings = {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1, "momentum": 0, "alpha": 0}
    first, second = (
        MLPRegressor((), max_iter=epochs, n_iter_no_change=np.inf, random_state=0, **settings).fit(x[:, None], y)
        for epochs in (1, 2)
    )
    slope = np.mean(first.predict(x[:, None]) - y)
    assert second.intercepts_[0] == pytest.approx(first.intercepts_[0] - 0.1 / (3 + 1) ** 0.5 * slope)
