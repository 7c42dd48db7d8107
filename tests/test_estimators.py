import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tinygrad_edu as tg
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
    twin = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(twin.predict_proba(X), search.predict_proba(X))
    assert twin.predict(X[:1]).tolist() == ["setosa"]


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


X30 = (IRIS.data - IRIS.data.mean(0))[::5]
TARGETS = {
    "two classes": ("MLPClassifier", np.array([7, 3])[IRIS.target[::5] % 2]),
    "three classes": ("MLPClassifier", IRIS.target[::5]),
    "one output": ("MLPRegressor", np.sin(X30).sum(1)),
    "five outputs": ("MLPRegressor", np.sin(X30 @ np.arange(20).reshape(4, 5) / 9)),
}
SGD = {"solver": "sgd", "learning_rate_init": 0.03}
OPTIONS = [
    {},
    {"alpha": 3, "batch_size": 13},
    {"shuffle": False, "epsilon": 0.1, "beta_1": 0.5, "beta_2": 0.7, "learning_rate": "invscaling"},
    {"activation": "logistic", "hidden_layer_sizes": (4, 3)},
    {"activation": "identity", "hidden_layer_sizes": 3},
    {"activation": "tanh", "tol": 0.02, "n_iter_no_change": 2},
    {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 3, "learning_rate_init": 0.05},
    {"warm_start": True},
    SGD,
    SGD | {"momentum": 0},
    SGD | {"learning_rate": "invscaling", "power_t": 0.3},
    SGD | {"learning_rate": "invscaling", "nesterovs_momentum": False, "warm_start": True},
    SGD | {"learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1},
    {"backend": "numpy", "alpha": 1},
]
ATTRIBUTES = "loss_curve_ loss_ n_iter_ t_ n_layers_ n_outputs_ best_loss_ validation_scores_ best_validation_score_"


def both(name, **options):
    options = {"hidden_layer_sizes": (5,), "batch_size": 8, "max_iter": 25, "random_state": 0} | options
    ours = globals()[name](**options)
    return ours, getattr(neural_network, name)(**{key: x for key, x in options.items() if key != "backend"})


def assert_alike(ours, theirs):
    assert ours.out_activation_ == theirs.out_activation_
    for name in ATTRIBUTES.split():
        expected = getattr(theirs, name)
        assert getattr(ours, name) == (None if expected is None else pytest.approx(expected, rel=1e-9)), name
    for mine, other in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(mine, other, 1e-8, 1e-12, strict=True)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_each_parameter_means_what_it_does_in_scikit_learn(target, options):
    name, y = TARGETS[target]
    assert_alike(*(model.fit(X30, y).fit(X30, y) for model in both(name, **options)))


@pytest.mark.parametrize("options", [{}, SGD | {"learning_rate": "invscaling"}], ids=str)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.filterwarnings("ignore:Got `batch_size`")
def test_partial_fit(target, options):
    name, y = TARGETS[target]
    models, classes = both(name, **options), {"classes": np.unique(y)} if name == "MLPClassifier" else {}
    for model in models:
        model.partial_fit(X30[:5], y[:5], **classes).partial_fit(X30, y).partial_fit(X30[9:], y[9:])
    assert_alike(*models)


@pytest.mark.parametrize(
    ("name", "y"), [("MLPRegressor", 0.01 * X30[:, 0]), ("MLPClassifier", np.r_[IRIS.target[::5][1:], 3])]
)
def test_early_stopping_on_a_small_spread_and_on_a_class_of_one(name, y):
    assert_alike(*(model.fit(X30, y) for model in both(name, early_stopping=True, max_iter=300)))


def edit_in_place(model):
    model.coefs_[0][:2] = 0
    model.intercepts_[1] += 1


def assign(model):
    model.coefs_ = [2 * x for x in model.coefs_]
    model.intercepts_[0] = np.ones(5)


def prune(model):
    model.coefs_, model.intercepts_[0] = [model.coefs_[0][:, :3], model.coefs_[1][:3]], model.intercepts_[0][:3]


@pytest.mark.parametrize("edit", [edit_in_place, assign, prune])
def test_the_weights_can_be_edited(edit):
    name, y = TARGETS["three classes"]
    ours, theirs = (pickle.loads(pickle.dumps(model.fit(X30, y))) for model in both(name, warm_start=True))
    kept, before = copy.deepcopy(ours.coefs_), ours.predict_proba(X30)
    for model in (ours, theirs):
        edit(model)
    np.testing.assert_allclose(ours.predict_proba(X30), theirs.predict_proba(X30), 1e-9)
    assert not np.allclose(ours.predict_proba(X30), before) and kept[0].all()
    if edit is not prune:
        assert_alike(ours.fit(X30, y), theirs.fit(X30, y))


@pytest.mark.parametrize("seeds", [[np.random.seed, tg.seed, np.random.seed], [tg.seed, np.random.seed, tg.seed]])
def test_whichever_was_seeded_last_makes_a_fit_repeatable(seeds):
    def curve(seed, n):
        seed(n)
        return MLPRegressor(max_iter=2, dropout=0.1).fit(X30, X30[:, 0]).loss_curve_

    for seed in seeds:
        assert curve(seed, 1) == curve(seed, 1) != curve(seed, 2)


def test_verbose_prints_into_a_pipe(capsys):
    for model in both("MLPRegressor", verbose=True, max_iter=2, early_stopping=True):
        model.fit(X30, X30[:, 0])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 8 and lines[:4] == lines[4:]


@pytest.mark.parametrize(
    "refit",
    [
        lambda model, X: model.fit(X.set_axis(list("wxyz"), axis=1), np.zeros(30)),
        lambda model, X: model.set_params(solver="lbfgs").fit(X.iloc[:, :2], np.arange(30) % 2),
        lambda model, X: model.set_params(warm_start=True, **SGD).fit(X * 1e200, IRIS.target[::5]),
        lambda model, X: model.partial_fit(X, np.arange(30)),
    ],
)
def test_a_refit_that_fails_leaves_the_old_model_whole(refit):
    X = pd.DataFrame(X30, columns=list("abcd"))
    model = MLPClassifier(max_iter=3).fit(X, IRIS.target[::5])
    before = model.predict_proba(X), list(model.loss_curve_), model.classes_
    with pytest.raises((ValueError, tg.NonFiniteError)):
        refit(model, X)
    np.testing.assert_equal((model.predict_proba(X), model.loss_curve_, model.classes_), before)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.1"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_estimators_that_a_release_pickled_still_predict_and_train(release):
    """Two of each kind, with each activation, their data, and what they gave for it. Never regenerate them."""
    with (Path(__file__).parent / "fixtures" / f"estimators-{release}.pickle").open("rb") as file:
        pickled = pickle.load(file)
    assert [model.activation for model, *_ in pickled] == ["relu", "logistic", "tanh", "identity"]
    for model, X, y, scores, predictions in pickled:
        np.testing.assert_allclose(getattr(model, "predict_proba", model.predict)(X), scores, 1e-12)
        assert model.predict(X).tolist() == predictions or predictions == scores
        assert model.set_params(warm_start=True, max_iter=1).fit(X, y).n_iter_ == 1
