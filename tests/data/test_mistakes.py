"""Mistakes that people make must not give a silently wrong result."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias._state import snapshot_of
from skdebias.compat import ImplicitAdapter
from skdebias.metrics import evaluate, ranking_scorer
from skdebias.model_selection import PairKFold, TimeSplit, pair_train_test_split
from skdebias.preprocessing import coclick_pairs


def small(**options):
    return GradedIPSMF(4, max_iter=9, random_state=0, **options)


@pytest.fixture(scope="module")
def matrix(sim):
    """Users play on very different scales."""
    plays = np.ceil(9 * sim.y) * 10.0 ** (sim.X["user"] % 4)
    return sparse.csr_array((plays, (sim.X["user"], sim.X["item"])))


def test_features_that_were_left_unindexed_are_refused(sim):
    table = pd.DataFrame({"item": np.arange(120)[::-1], "genre": np.arange(120) % 3})
    with pytest.raises(ValueError, match=r"set_index\('item'\)"):
        small().fit(sim.X, sim.y, item_features=table)


def test_likely_slips_are_warned_of(model, plays):
    X, y = plays
    for call, message in [
        (lambda: model.recommend("zz", history=(X[:3], y[:3])), "changes nothing"),
        (lambda: evaluate(model, X, y), "trained on most"),
        (lambda: small().fit(X.reset_index(), y), "user_col"),
    ]:
        with pytest.warns(UserWarning, match=message):
            call()


def test_rows_without_a_y_count_as_typical_clicks(model, plays):
    rows = plays[0][:3].assign(user="guest")
    typical = model.recommend("guest", history=(rows, [np.median(plays[1])] * 3))
    assert len(model.recommend("guest", history=rows).merge(typical, on="item")) >= 9


def test_misshapen_arguments_are_named(model, plays):
    X, y = plays
    for call, message in [
        (lambda: model.recommend("u1", exclude={"u1": ["i1"]}), "exclude.*mapping"),
        (lambda: model.recommend("new", history=["i1", "i5"]), "history must be"),
        (lambda: model.recommend("new", history=(["i1"], [3])), "history must be"),
        (lambda: evaluate(X, y, model), "models first"),
        (lambda: evaluate(model, X, y, debias="ips", interactions=X), r"\(X, y\)"),
        (lambda: small().fit(X, "plays"), r"frame\['plays'\]"),
        (lambda: list(TimeSplit().split(X.assign(y=y, day=1))), "time_col"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_history_may_be_a_list_or_empty(model, plays):
    X, y = plays[0][:4].assign(user="new"), plays[1][:4]
    assert model.recommend("new", history=[X, y]).equals(model.recommend("new", history=(X, y)))
    assert model.recommend("new", history=([], [])).equals(model.recommend("new"))


def test_an_array_cut_to_its_ids_keeps_their_order(sim):
    Z = sim.X[["item", "user", "propensity"]].to_numpy()
    model = small(user_col=1, item_col=0).fit(Z, sim.y)
    np.testing.assert_array_equal(model.predict(Z[:, :2]), model.predict(Z))


def test_new_rows_of_a_matrix_are_not_graded_as_the_fitted_rows(matrix):
    model, rest = small().fit(matrix[:201]), matrix[201:]
    assert model.score(rest) == pytest.approx(model.score(rest * 1000), rel=0.01)


def test_a_matrix_of_the_fitted_shape_stays_the_same_users_as_the_model_grows(matrix):
    train, test = pair_train_test_split(matrix, random_state=0)
    model = small().fit(train)
    grown = copy.copy(model).partial_fit([[999, 999]], [1])
    assert grown.score(test) == pytest.approx(model.score(test), abs=0.01)


def test_empty_rows_and_columns_in_updates(matrix):
    padded = sparse.vstack([matrix, matrix[[0]] * 0], format="csr")
    padded.eliminate_zeros()
    assert (
        np.linalg.norm(small().fit(padded).partial_fit([[300, 999]], [5]).user_factors_[300]) > 0.01
    )
    adapter = ImplicitAdapter(small()).fit(matrix, show_progress=False)
    adapter.partial_fit_items([3], sparse.csr_array((1, 300)))
    assert not adapter.item_factors[3].any()


def test_positions_loaded_as_text_sort_as_numbers():
    log = pd.DataFrame({"session": 1, "item": ["a", "b"], "position": ["2", "10"], "click": 1})
    assert coclick_pairs(log, "first")[0].to_numpy().tolist() == [["a", "b", 10, 1]]


def test_the_cv_form_takes_the_splitter(plays):
    model = GradedIPSMFCV(4, param_grid={"ips_power": [0, 1]}, cv=PairKFold(2)).fit(*plays)
    assert np.isfinite(model.cv_results_["mean_test_score"]).sum() == 2


@pytest.mark.parametrize("metric", ["map", "mrr"])
def test_reweighting_by_equal_propensities_keeps_the_order_of_models(plays, metric):
    X, X_test = pair_train_test_split(plays[0].assign(theta=1e-6), random_state=0)
    good, poor = small(aim=0).fit(X), small(aim=0).fit(X)
    snapshot_of(poor).model.terms[0].part.items.vectors[:] *= -1
    scorer = ranking_scorer(metric, debias="dr", propensity_col="theta")
    assert 1 > scorer(good, X_test) > 5 * scorer(poor, X_test) >= 0
