import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from skdebias import PropensityEstimator
from skdebias.model_selection import PairKFold

MODELS = ["rank_one", "item", "mf", "popularity"]


def clicks(theta, seed=0):
    rng = np.random.default_rng(seed)
    gamma = rng.uniform(0.3, 1, theta.shape)
    clicked = rng.random(theta.shape) < theta * gamma
    return np.argwhere(clicked), gamma[clicked]


def error(model, theta):
    return np.mean((model.predict(np.argwhere(theta > 0)) - theta.ravel()) ** 2)


@pytest.mark.parametrize("name", MODELS)
def test_score_is_eq_6_over_all_pairs_rescaled(sim, name):
    matrix = sparse.csr_array((sim.y, (sim.X["user"], sim.X["item"])))
    model = PropensityEstimator(model=name, random_state=0).fit(matrix)
    X, y = sim.X[["user", "item"]][::3], sim.y[::3]
    targets = np.zeros(matrix.shape)
    targets[X["user"], X["item"]] = 1 / y
    g = model.predict(np.argwhere(targets >= 0)).reshape(matrix.shape)
    assert g.min() > 0 and g.max() <= 1 and 0 < model.predict([[-1, -1]])[0] < g.mean()
    g *= targets.sum() / np.sum(1 / sim.y)
    expected = np.mean(targets * (1 - g) ** 2 + (1 - targets) * g**2)
    assert model.score(X, y) == pytest.approx(-expected, rel=1e-4)


def test_each_richer_model_wins_where_exposure_has_its_structure():
    rng = np.random.default_rng(0)
    levels = np.outer(rng.uniform(0.1, 1, 400), rng.uniform(0.05, 0.8, 200))
    regions = levels * np.where(np.arange(400)[:, None] % 3 == np.arange(200) % 3, 1, 0.05)
    for theta, order in (levels, ["rank_one", "item"]), (regions, ["mf", "rank_one", "item"]):
        X, y = clicks(theta)
        errors = [
            error(PropensityEstimator(model=m, random_state=0).fit(X, y), theta) for m in order
        ]
        assert errors == sorted(errors)
    grid = {"model": MODELS, "random_state": [0]}
    search = GridSearchCV(PropensityEstimator(), grid, cv=PairKFold(3, random_state=0)).fit(X, y)
    assert search.best_params_["model"] == "mf"


def test_a_zero_is_no_click():
    X = [[user, item] for user in range(4) for item in "ab"]
    model = PropensityEstimator(model="item").fit(X, [1, 1, 1, 0, 1, 0, 1, 0])
    np.testing.assert_allclose(model.predict(X[:2]), [1, 0.25])


def test_features_sharpen_the_levels_of_rare_items():
    featured = np.arange(600) % 2
    theta = np.tile(0.01 + 0.08 * featured, (100, 1))
    X, y = clicks(theta)
    features = pd.DataFrame({"front_page": featured.astype(bool)})
    informed = PropensityEstimator(model="item").fit(X, y, item_features=features)
    assert error(informed, theta) < error(PropensityEstimator(model="item").fit(X, y), theta) / 3
