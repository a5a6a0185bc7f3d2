"""What "auto" becomes is measured on the log, and what the user gives is left alone."""

import numpy as np
import pytest
from sklearn.base import clone

from skdebias import GradedIPSEASE, GradedIPSMF
from skdebias._tuning import split
from skdebias.datasets import make_graded_log
from skdebias.model_selection import pair_train_test_split

MODELS = GradedIPSMF(16, random_state=0), GradedIPSEASE(random_state=0)


@pytest.fixture(scope="module")
def ratings():
    """People pick by one taste, and grade by each item's quality, which has no tie to it."""
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(1500, 4)) @ rng.normal(size=(4, 300)) / 2
    odds = np.exp(taste + rng.normal(size=300))
    X = np.argwhere(rng.random(taste.shape) < 0.08 * odds / odds.mean())
    y = (0.5 + rng.normal(0, 0.2, 300)[X[:, 1]] + rng.normal(0, 0.1, len(X))).clip(0.05, 1)
    return pair_train_test_split(X, y, random_state=0)


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_the_ridge_is_near_the_best(ratings, solver):
    X, X_test, y, _ = ratings
    model = GradedIPSMF(32, aim="clicks", solver=solver, random_state=0).fit(X, y)
    others = [clone(model).set_params(alpha=m * model.alpha_).fit(X, y) for m in (0.5, 2, 4)]
    assert model.score(X_test) >= 0.98 * max(other.score(X_test) for other in others)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_aim_backs_off_where_it_would_cost_clicks(ratings, model):
    X, X_test, y, y_test = ratings
    auto, usual, clicks = (
        clone(model).set_params(aim=aim).fit(X, y) for aim in ("auto", 0.5, "clicks")
    )
    assert 0 < auto.aim_ <= 0.33
    kept = [each.score(X_test, y_test) / clicks.score(X_test, y_test) for each in (auto, usual)]
    assert kept[0] > 0.96 > kept[1]
    assert clicks.recommend(0, aim="auto").equals(auto.recommend(0))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_aim_grows_where_clicks_show_only_exposure(model):
    data = make_graded_log(3000, 200, exposure=0.2, random_state=0)
    assert clone(model).fit(data.X, data.y).aim_ > 0.5


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_given_settings_are_not_searched(sim, model, monkeypatch):
    monkeypatch.delattr(split.Split, "measure")
    model = clone(model).set_params(alpha=3.5, aim=0.4).fit(sim.X, sim.y)
    assert (model.alpha_, model.aim_) == (3.5, 0.4)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("n_rows", [3, 100, None])
def test_a_log_too_small_or_too_large_to_split_takes_the_priors(sim, model, n_rows, monkeypatch):
    monkeypatch.delattr(split.Split, "measure")
    monkeypatch.setattr(split, "MOST_SEARCHED_ROWS", 1000)
    model = clone(model).fit(sim.X[:n_rows], sim.y[:n_rows])
    assert 0 < model.alpha_ < 100 and 0 <= model.aim_ <= 0.33


def test_a_lowered_unobserved_weight_gets_a_ridge_that_suits_relevance():
    data = make_graded_log(1500, 400, exposure=0.12, random_state=0)

    def relevance(**options):
        model = GradedIPSMF(16, random_state=0, **options).fit(data.X, data.y)
        lists = model.recommend(model.user_ids_)
        return data.relevance[lists["user"], lists["item"]].mean()

    assert relevance(unobserved_weight=0.003) > 1.2 * relevance(aim="clicks")
