"""What "auto" becomes is measured on the log, and what the user gives is left alone."""

import numpy as np
import pytest
from sklearn.base import clone

from skdebias import GradedIPSEASE, GradedIPSMF
from skdebias._recommender import held_out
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
def test_given_settings_are_not_searched(sim, model):
    model = clone(model).set_params(alpha=3.5, aim=0.4).fit(sim.X, sim.y)
    assert (model.alpha_, model.aim_) == (3.5, 0.4) and "alpha" not in set(model.trials_["setting"])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("n_rows", [3, 100])
def test_a_log_too_small_to_split_takes_the_priors(sim, model, n_rows):
    model = clone(model).fit(sim.X[:n_rows], sim.y[:n_rows])
    assert 0 < model.alpha_ < 100 and 0 <= model.aim_ <= 0.33 and model.trials_.empty


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_settings_from_a_sample_suit_the_whole_log(ratings, model, monkeypatch):
    X, X_test, y, y_test = ratings
    whole = clone(model).fit(X, y).score(X_test, y_test)
    monkeypatch.setattr(held_out, "MOST_ROWS", len(X) // 3)
    one, two = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert one.score(X_test, y_test) > 0.92 * whole and not one.trials_.empty
    assert one.recommend(range(99)).equals(two.recommend(range(99)))


def test_passing_back_the_fitted_settings_gives_the_same_model(ratings):
    X, _, y, _ = ratings
    auto = clone(MODELS[0]).fit(X, y)
    given = clone(auto).set_params(alpha=auto.alpha_, unobserved_weight=auto.unobserved_weight_)
    assert given.fit(X, y).grade_power_ == auto.grade_power_ and given.aim_ > 0
    assert np.corrcoef(given.predict(X), auto.predict(X))[0, 1] > 0.98
