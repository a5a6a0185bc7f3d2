"""The relevance part, and the dial between it and the members."""

import copy
import io

import joblib
import numpy as np
import pandas as pd
import pytest
from released_results import FIXTURES
from sklearn.base import clone

import skdebias
from skdebias import GradedIPSMF
from skdebias._methods.relevance import fit as relevance_fit
from skdebias._recommender import held_out
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.model_selection import pair_train_test_split

AIMS = ["clicks", "auto", 0.7, "relevance"]


@pytest.fixture(scope="module")
def noisy():
    return make_graded_log(1200, 200, exposure=0.35, grade_noise=0.15, random_state=0)


@pytest.fixture(scope="module")
def fitted(noisy):
    return GradedIPSMF(16, random_state=0).fit(noisy.X[["user", "item"]], noisy.y)


def true_relevance(data, lists):
    return data.relevance[lists["user"], lists["item"]].mean()


def test_the_dial_trades_held_out_clicks_for_true_relevance(noisy):
    X, X_test, y, y_test = pair_train_test_split(noisy.X, noisy.y, random_state=0)
    models = [GradedIPSMF(16, aim=aim, random_state=0).fit(X, y) for aim in (0, 0.1, 0.4, 1)]
    clicks = [model.score(X_test, y_test) for model in models]
    truth = [true_relevance(noisy, model.recommend(model.user_ids_)) for model in models]
    assert truth == sorted(truth) and truth[-1] > truth[0] + 0.1
    assert min(clicks[:3]) > 1.2 * clicks[3]


def test_relevance_beats_each_items_mean_grade(noisy, fitted):
    means = pd.Series(noisy.y).groupby(noisy.X["item"]).mean()
    baseline = noisy.relevance[:, means.nlargest(10).index].mean()
    assert true_relevance(noisy, fitted.recommend(range(1200), aim=1)) > baseline + 0.1


@pytest.mark.parametrize("aim", AIMS)
@pytest.mark.parametrize("n_components", [1, 8])
def test_recommend_at_an_aim_is_a_fit_at_it_and_follows_the_factors(sim, aim, n_components):
    other = GradedIPSMF(n_components, aim=0.5, random_state=0).fit(sim.X, sim.y)
    model, before = clone(other).set_params(aim=aim).fit(sim.X, sim.y), joblib.hash(other)
    users, history = [0, 1, 999], (sim.X[:9].assign(user=999), sim.y[:9])
    lists = model.recommend(users, history=history)
    pd.testing.assert_frame_equal(other.recommend(users, history=history, aim=aim), lists)
    assert joblib.hash(other) == before

    assert model.user_factors_.shape[1] == model.item_factors_.shape[1] == n_components
    everything = model.recommend(5, 999, exclude_seen=False)
    products = model.item_factors_ @ model.user_factors_[model.user_ids_ == 5][0]
    assert np.diff(products[model.item_ids_.searchsorted(everything["item"])]).max() < 1e-5
    pairs = everything[["user", "item"]]
    np.testing.assert_allclose(model.predict(pairs), everything["score"], atol=1e-6)


def test_auto_depends_on_what_the_grades_say_and_on_what_is_set(noisy, fitted):
    def aim(y, **options):
        return GradedIPSMF(4, max_iter=3, random_state=0, **options).fit(noisy.X, y).aim_

    rng = np.random.default_rng(0)
    assert fitted.aim_ >= 0.33
    assert aim(None) == 0 and aim(noisy.y, unobserved_weight=0.1) >= 0.33
    assert aim(rng.permutation(noisy.y)) < 0.03
    assert aim(rng.uniform(0.1, 1, 1200)[noisy.X["user"]]) == 0


def test_without_grades_an_aim_warns_and_follows_the_clicks(sim):
    clicks = GradedIPSMF(4, random_state=0).fit(sim.X)
    with pytest.warns(UserWarning, match="grades are equal"):
        model = clone(clicks).set_params(aim="relevance").fit(sim.X)
    with pytest.warns(UserWarning, match="grades are equal"):
        assert clicks.recommend(0, aim=1).equals(model.recommend(0))


def test_zeros_alone_make_a_relevance_head():
    rng = np.random.default_rng(0)
    X, rates = np.argwhere(rng.random((600, 30)) < 0.5), np.linspace(0.1, 0.9, 30)
    model = GradedIPSMF(8, aim=1, random_state=0).fit(X, rng.random(len(X)) < rates[X[:, 1]])
    assert np.abs(model.predict([[-5, item] for item in range(30)]) - rates).mean() < 0.06


@pytest.mark.parametrize("aim", [1.5, -0.1, "liking", True, np.nan, [0.5]])
def test_a_bad_aim_is_named(fitted, sim, aim):
    with pytest.raises((ValueError, TypeError), match="aim"):
        fitted.recommend(0, aim=aim)
    with pytest.raises((ValueError, TypeError), match="aim"):
        GradedIPSMF(aim=aim).fit(sim.X, sim.y)


def test_a_model_with_one_head_says_so(sim):
    released = skdebias.load(FIXTURES / "v1" / "seeded" / "default.skd")
    assert (released.aim, released.aim_) == ("clicks", 0)
    for model in released, ItemPop().fit(sim.X, sim.y):
        assert model.recommend(0, aim="clicks").equals(model.recommend(0))
        with pytest.raises(ValueError, match="relevance part"):
            model.recommend(0, aim=0.5)


def test_a_saved_model_keeps_its_whole_dial(fitted):
    skdebias.save(fitted, file := io.BytesIO())
    for aim in AIMS:
        assert (
            skdebias.load(file)
            .recommend([0, -1], aim=aim)
            .equals(fitted.recommend([0, -1], aim=aim))
        )


@pytest.mark.parametrize("aim", ["auto", "relevance"])
def test_a_history_of_dislikes_points_away_from_the_same_history_of_likes(noisy, fitted, aim):
    favourites = np.argsort(-noisy.relevance[0])[:8]
    X = pd.DataFrame({"user": -1, "item": favourites})
    liked, disliked = (fitted.recommend(-1, history=(X, [y] * 8), aim=aim) for y in (1, 0.1))
    truth = [noisy.relevance[0, lists["item"]].mean() for lists in (liked, disliked)]
    assert truth[0] > truth[1] + 0.2


def test_predict_follows_each_users_own_level(noisy):
    generous = noisy.X["user"].to_numpy() % 2
    model = GradedIPSMF(8, random_state=0).fit(noisy.X, noisy.y / 2 + generous / 2)
    scores = model.recommend(range(1200))["score"].to_numpy().reshape(600, 2, 10).mean(axis=(0, 2))
    assert scores[1] - scores[0] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("aim", AIMS)
def test_explanations_add_up_and_fold_in_agrees_at_any_aim(plays, aim):
    model, own = GradedIPSMF(8, aim=aim, random_state=0).fit(*plays), plays[0]["user"] == "u7"
    lists = model.recommend("u7")
    user, item = model.user_ids_ == "u7", model.item_ids_ == lists["item"][0]
    product = model.user_factors_[user][0] @ model.item_factors_[item][0]
    total = model.explain("u7", lists["item"][0], k=999)["contribution"].sum()
    assert total == pytest.approx(product, rel=5e-3)
    again = model.recommend("u7", history=(plays[0][own], plays[1][own]))
    np.testing.assert_allclose(again["score"], lists["score"], atol=1e-3)


def test_partial_fit_learns_the_appeal_of_new_items_and_the_taste_of_new_users(noisy, fitted):
    X, late = noisy.X[["user", "item"]], noisy.X["user"].to_numpy() >= 1000
    model = clone(fitted).set_params(aim=1).fit(X[~late], noisy.y[~late])
    unknown = true_relevance(noisy, model.recommend(range(1000, 1200)))
    model.partial_fit(X[late], noisy.y[late])
    refitted = true_relevance(noisy, fitted.recommend(range(1000, 1200), aim=1))
    assert (
        unknown
        < refitted - 0.1
        < refitted - 0.02
        < true_relevance(noisy, model.recommend(range(1000, 1200)))
    )

    new = [[user, item] for item in (500, 501) for user in range(40)]
    grown = copy.copy(model).partial_fit(new, [1.0] * 40 + [0.1] * 40)
    loved, loathed = (grown.predict([[u, item] for u in range(100, 300)]) for item in (500, 501))
    assert loved.mean() > loathed.mean() + 0.4


def test_features_give_new_ids_their_appeal_and_taste():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"side": rng.choice([-1, 1], 500)})
    items = pd.DataFrame({"side": rng.choice([-1, 1], 150), "quality": rng.normal(size=150)})
    truth = 0.5 + 0.15 * np.outer(users["side"], items["side"]) + 0.1 * items["quality"].to_numpy()
    X = np.argwhere(rng.random((400, 100)) < 0.2)
    y = (truth[tuple(X.T)] + rng.normal(0, 0.1, len(X))).clip(0.05, 1)
    model = GradedIPSMF(8, aim=1, random_state=0)
    model.fit(X, y, user_features=users[:450], item_features=items[:125])
    model.add_users(users[450:]).add_items(items[125:])
    cold = np.argwhere(np.ones((100, 50))) + np.array([400, 100])
    assert np.corrcoef(model.predict(cold), truth[tuple(cold.T)])[0, 1] > 0.9


def test_a_large_logs_shortcuts_still_find_taste_with_any_threads(noisy, monkeypatch):
    monkeypatch.setattr(held_out, "MOST_ROWS", 8000)
    monkeypatch.setattr(relevance_fit, "_BLOCK_ROWS", 1)
    one, two = (
        GradedIPSMF(16, aim=1, n_jobs=n, random_state=0).fit(noisy.X, noisy.y) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.user_factors_, two.user_factors_)
    best_for_all = np.sort(noisy.relevance.mean(axis=0))[-10:].mean()
    assert true_relevance(noisy, one.recommend(range(1200))) > best_for_all + 0.1
