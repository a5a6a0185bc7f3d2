"""One contract for every recommender that has an aim."""

import copy
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from registry import RECOMMENDERS, unfitted
from scipy.sparse import csr_matrix
from sklearn.base import clone
from strategies import logs

import skdebias
from skdebias.compat import ImplicitAdapter
from skdebias.metrics import ndcg_at_k
from skdebias.model_selection import pair_train_test_split

AIMED = [
    name
    for name, model in RECOMMENDERS.items()
    if "aim" in model.get_params() and model.time_col == "auto"
]


@pytest.fixture(scope="module", params=AIMED)
def fitted(request, plays):
    return unfitted(request.param).fit(*plays)


def test_lists_are_predict_filtered_and_sorted(fitted, plays):
    X, rng = plays[0], np.random.default_rng(0)
    for user in "u3", "u77", "nobody":
        items, barred = (rng.choice(fitted.item_ids_, size, replace=False) for size in (70, 20))
        eligible = np.setdiff1d([*items, "novel"], [*barred, *X["song"][X["user"] == user]])
        scores = fitted.predict(pd.DataFrame({"user": user, "song": eligible}))
        lists = fitted.recommend(user, 30, items=[*items, "novel"], exclude=barred)
        np.testing.assert_allclose(lists["score"], np.sort(scores)[::-1][:30], atol=1e-9)
        np.testing.assert_allclose(lists["score"], scores[eligible.searchsorted(lists["item"])])


def test_threads_and_batches_change_nothing(fitted, plays):
    one, two = (clone(fitted).set_params(n_jobs=n).fit(*plays) for n in (1, 2))
    lists = one.recommend(one.user_ids_)
    assert lists.equals(two.recommend(two.user_ids_))
    assert lists[50:60].reset_index(drop=True).equals(one.recommend(one.user_ids_[5]))


def test_a_history_serves_as_the_fitted_rows_do_and_changes_nothing(fitted, plays):
    own, before = plays[0]["user"] == "u7", joblib.hash(fitted)
    lists = fitted.recommend("u7", history=(plays[0][own], plays[1][own]))
    expected = fitted.recommend("u7")
    assert set(lists["item"]) == set(expected["item"]) and joblib.hash(fitted) == before
    np.testing.assert_allclose(lists["score"], expected["score"], atol=2e-3)


def test_another_aim_is_a_fit_at_that_aim(fitted, plays):
    refit = clone(fitted).set_params(aim=0.8).fit(*plays)
    assert refit.aim_ == 0.8
    pd.testing.assert_frame_equal(
        fitted.recommend(["u1", "?"], aim=0.8), refit.recommend(["u1", "?"])
    )


def test_explanations_order_items_as_their_scores_do(plays):
    for name in "exact", "clicks", "sparse", "blend":
        model = unfitted(name).fit(*plays)
        items = model.recommend("u7", 60)["item"][::6]
        totals = [model.explain("u7", item, 999)["contribution"].sum() for item in items]
        assert totals == sorted(totals, reverse=True), name


def test_updates_take_new_users_and_items_and_leave_a_copy_alone(fitted, plays):
    X, y = plays
    top = X["song"].mode()[0]
    fans = (X["song"] == top).to_numpy()
    new = pd.concat([X[fans].assign(song="copy"), X[:9].assign(user="new")])
    before = joblib.hash(fitted)
    grown = copy.copy(fitted).partial_fit(new, np.r_[y[fans], y[:9]])
    assert grown.user_ids_[-1] == "new" and joblib.hash(fitted) == before
    if not isinstance(
        fitted, skdebias.SequentialRecommender
    ):  # for which "copy" comes after all the rest
        assert top in set(grown.similar_items("copy", 3)["neighbor"])
    assert not set(grown.recommend("new", 999)["item"]) & set(X["song"][:9])
    assert len(grown.recommend("new", aim=1)) == 10


def test_it_round_trips_and_goes_on(fitted, plays, tmp_path):
    skdebias.save(fitted, tmp_path / "model")
    joblib.dump(fitted, tmp_path / "mapped")
    copies = [skdebias.load(tmp_path / "model"), joblib.load(tmp_path / "mapped", mmap_mode="r")]
    results = []
    for model in pickle.loads(pickle.dumps(fitted)), *copies:
        assert vars(model).keys() == vars(fitted).keys() and repr(model) == repr(fitted)
        assert model.recommend(["u1", "?"]).equals(fitted.recommend(["u1", "?"]))
        results.append(model.partial_fit([["u1", "new"]], [4]).recommend("u1", aim=0.5))
    assert results[0].equals(results[1]) and results[0].equals(results[2])


def test_the_scorer_and_the_adapter_see_the_served_lists(fitted, sim):
    matrix = csr_matrix((sim.y, (sim.X["user"], sim.X["item"])))
    train, test = pair_train_test_split(matrix, random_state=0)
    adapter = ImplicitAdapter(fitted).fit(train, show_progress=False)
    lists = adapter.estimator_.recommend(range(matrix.shape[0]))
    assert adapter.recommend(4, train[4])[0].tolist() == lists.query("user == 4")["item"].tolist()
    assert adapter.estimator_.score(test) == pytest.approx(ndcg_at_k(lists, test))


@pytest.mark.filterwarnings("ignore:All grades are equal")
@settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(logs(), st.sampled_from(AIMED), st.sampled_from(["auto", 0, 0.5, 1]))
def test_any_small_log_gives_finite_results(log, name, aim):
    model = unfitted(name).set_params(aim=aim)
    if not log["y"].any():
        with pytest.raises(ValueError, match="no positive value"):
            model.fit(log, log["y"])
        return
    model.fit(log, log["y"])
    lists = model.recommend(log["user"], 3, exclude_seen=False, history=(log, log["y"]))
    assert len(lists) == len(log) * min(3, log["item"].nunique())
    assert lists["score"].between(0, 1).all()
    skdebias.save(model.partial_fit(log, log["y"]), file := io.BytesIO())
    assert (skdebias.load(file).predict(log) == model.predict(log)).all()
