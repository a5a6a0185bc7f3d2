"""Fold-in, partial_fit and explanations."""

import copy
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest

import skdebias
from skdebias import GradedIPSMF
from skdebias._state import snapshot_of
from skdebias.metrics import ndcg_at_k


@pytest.mark.parametrize("options", [{}, {"loss": "log"}, {"unobserved_power": 0.5}])
def test_folding_in_a_users_own_rows_gives_their_lists_and_changes_nothing(plays, options):
    X, y = plays
    model = GradedIPSMF(8, random_state=0, **options).fit(X, y)
    before, own = joblib.hash(model), (X["user"] == "u7").to_numpy()
    expected = model.recommend("u7", 5)
    history = pd.concat([X[own], X[:1].assign(song="unheard of")]), np.append(y[own], 3)
    for user in "u7", "twin":
        lists = model.recommend([user, "u2"], 5, history=(history[0].assign(user=user), history[1]))
        assert lists["item"].tolist() == [*expected["item"], *model.recommend("u2", 5)["item"]]
        np.testing.assert_allclose(lists["score"][:5], expected["score"], atol=0.01)
    assert joblib.hash(model) == before


def test_a_known_users_history_adds_to_their_rows(model, plays):
    top = model.recommend("u7", 1)["item"][0]
    lists = model.recommend("u7", 999, history=([["u7", top]], [50]))
    assert len(lists) == len(model.recommend("u7", 999)) - 1 and top not in set(lists["item"])


def test_repeated_events_are_accepted_by_a_model_that_saw_none(plays):
    model = GradedIPSMF(4, max_iter=3).fit(plays[0])
    events = [["new", "i1"], ["new", "i1"], ["new", "i2"]]
    assert len(model.recommend("new", history=(events, None))) == 10
    assert snapshot_of(model.partial_fit(events)).history.log().signal[-2:].tolist() == [2, 1]


def test_partial_fit_grows_and_leaves_other_users_alone(model, plays):
    X, y = plays
    own = (X["song"] == X["song"].mode()[0]).to_numpy() & (X["user"] != "u0").to_numpy()
    new = pd.concat([X[own].assign(song="copy"), X[:9].assign(user="a newcomer")])
    grown = copy.copy(model).partial_fit(new, np.r_[y[own], y[:9]])
    assert grown.user_ids_.tolist() == [*model.user_ids_, "a newcomer"]
    assert grown.similar_items("copy", 1)["neighbor"][0] == X["song"].mode()[0]
    assert not set(grown.recommend("a newcomer", 999)["item"]) & set(X["song"][:9])
    untouched = ~np.isin(model.user_ids_, new["user"])
    np.testing.assert_array_equal(
        grown.user_factors_[:-1][untouched], model.user_factors_[untouched]
    )
    assert len(model.item_ids_) == len(grown.item_ids_) - 1


def test_a_new_user_of_only_new_items_gets_the_average_list(model):
    grown = copy.copy(model).partial_fit([["new", "novel"]], [5])
    assert grown.recommend("new")["item"].equals(model.recommend("new")["item"])
    assert grown.item_factors_[-1].any()


def test_an_item_that_keeps_growing_is_solved_again(model, plays):
    grown = copy.copy(model).partial_fit([["u1", "new"]], [90])
    first = grown.item_factors_[-1]
    grown.partial_fit([[f"u{n}", "new"] for n in range(2, 60)], [90] * 58)
    assert np.linalg.norm(grown.item_factors_[-1]) > 3 * np.linalg.norm(first)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("stage", ["reading", "solving"])
def test_a_failed_update_leaves_the_previous_model(model, plays, monkeypatch, method, stage):
    model, (X, y) = copy.copy(model), plays
    before = joblib.hash(model)
    if stage == "solving":
        monkeypatch.setattr("skdebias._methods.factors.rows.solve_rows", lambda *_: int("broken"))
    with pytest.raises(ValueError, match=r"negative|broken"):
        getattr(model, method)(X.assign(user=X["user"] + "x"), -y if stage == "reading" else y)
    assert joblib.hash(model) == before


def test_raw_signals_cannot_be_mixed_into_grades(sim):
    model = GradedIPSMF(4, max_iter=2).fit(sim.X, sim.y)
    with pytest.raises(ValueError, match="exceed 1"):
        model.partial_fit(sim.X[:1], [40])


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_explanations_add_up_to_the_score(plays, loss):
    model = GradedIPSMF(8, loss=loss, random_state=0).fit(*plays)
    item = model.recommend("u7", 1)["item"][0]
    parts = model.explain("u7", item, k=999)
    vectors = (
        model.user_factors_[model.user_ids_ == "u7"],
        model.item_factors_[model.item_ids_ == item],
    )
    assert parts["contribution"].sum() == pytest.approx(np.sum(np.prod(vectors, axis=0)), rel=5e-3)
    assert set(parts["item"]) == set(plays[0].query("user == 'u7'")["song"])
    assert parts["contribution"].is_monotonic_decreasing and len(model.explain("u7", item, 2)) == 2


@pytest.mark.parametrize("exposure", ["mf", "features"])
def test_explanations_and_fold_in_use_the_weights_of_the_fit(exposure):
    rng = np.random.default_rng(0)
    own_half = np.arange(200)[:, None] % 2 == np.arange(60) % 2
    X = np.argwhere(rng.random(own_half.shape) < np.where(own_half, 0.6, 0.04))
    y = rng.uniform(0.2, 1, len(X))
    model = GradedIPSMF(8, ips_power=1, alpha=1, unobserved_weight=0.1, random_state=0)
    if exposure == "mf":
        model.set_params(propensity=skdebias.PropensityEstimator(2, model="mf")).fit(X, y)
        total = model.explain(7, 3, k=999)["contribution"].sum()
        assert total == pytest.approx(model.user_factors_[7] @ model.item_factors_[3], rel=5e-3)
    else:
        model.fit(X, y, user_features=pd.DataFrame({"half": np.arange(200) % 2}))
    again = model.user_vectors(7, history=(X[X[:, 0] == 7], y[X[:, 0] == 7]))[0]
    assert np.linalg.norm(again - model.user_factors_[7]) < 0.03 * np.linalg.norm(again)


def test_eight_threads_get_the_single_threaded_answers(model, tmp_path):
    skdebias.save(model, tmp_path / "model")
    loaded = skdebias.load(tmp_path / "model")
    batches = [model.user_ids_[n : n + 1 + n % 40] for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(loaded.recommend, batches))
    assert all(r.equals(model.recommend(b)) for r, b in zip(results, batches, strict=True))


def test_updates_come_close_to_a_refit_on_lastfm(lastfm):
    train, test = lastfm
    full = GradedIPSMF(random_state=0).fit(train, train["plays"])
    folded = []
    for tenth in range(10):
        new = train["user"] % 10 == tenth
        old = GradedIPSMF(random_state=0).fit(train[~new], train["plays"][~new])
        history = train[new], train["plays"][new]
        folded.append(old.recommend(train["user"][new].unique(), history=history))
    refitted = ndcg_at_k(full.recommend(full.user_ids_), test, test["grade"])
    assert ndcg_at_k(pd.concat(folded), test, test["grade"]) >= 0.93 * refitted

    last = np.random.default_rng(1).random(len(train)) < 0.1
    grown = GradedIPSMF(random_state=0).fit(train[~last], train["plays"][~last])
    grown.partial_fit(train[last], train["plays"][last])
    assert grown.score(test, test["grade"]) >= 0.95 * full.score(test, test["grade"])
