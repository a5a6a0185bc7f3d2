"""Values are read as they were meant, or the message names the cause."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import sklearn
from registry import LOG, RECOMMENDERS, fitted, unfitted
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import HalvingGridSearchCV, cross_val_score, learning_curve

import skdebias
from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias.baselines import ItemPop
from skdebias.metrics import counterfactual_scorer, impression_scorer, ranking_scorer
from skdebias.model_selection import PairKFold, pair_train_test_split
from skdebias.preprocessing import RatingGrader, coclick_pairs

MASK = np.arange(50) < 9
NOT_IDS = [
    b"42",
    bytearray(b"4"),
    True,
    [True, False],
    MASK,
    list(MASK),
    pd.Series(MASK, dtype="boolean"),
]


@pytest.mark.parametrize("value", NOT_IDS, ids=lambda value: type(value).__name__)
def test_bytes_and_masks_are_no_ids_anywhere(sim, value):
    model = ItemPop().fit(sim.X)
    for call in (
        lambda: model.recommend(value),
        lambda: model.recommend(0, items=value),
        lambda: model.recommend(0, exclude=value),
        lambda: model.similar_items(0, among=value),
        lambda: model.forget(items=value),
    ):
        with pytest.raises(TypeError, match=r"decode it|ids\[mask\]"):
            call()


@pytest.mark.parametrize(
    "y",
    [
        [timedelta(seconds=5)] * 2,
        pd.Series(pd.to_timedelta([5, 6], "s"), dtype=object),
        [pd.Timestamp(0, tz="UTC")] * 2,
        np.ma.array([5, 99], mask=[False, True]),
    ],
)
def test_durations_dates_and_masked_values_are_no_signal(y):
    with pytest.raises(ValueError, match=r"real numbers|masked"):
        ItemPop().fit([[0, 0], [1, 1]], y)


@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        (["userId", "rating", "movieId"], "not that of an id"),
        (["Unnamed: 0", "customer", "product"], "not that of an id"),
        (["movie_id", "UserID", "stars"], "another is named 'UserID'"),
        (["who", "how", "what"], "same values as y"),
    ],
)
def test_columns_that_hold_no_ids_are_noticed(sim, names, doubt):
    stars = np.ceil(5 * sim.y)
    log = pd.DataFrame(dict(zip(names, [sim.X["user"], stars, sim.X["item"]], strict=True)))
    with pytest.warns(UserWarning, match=doubt):
        ItemPop().fit(log, stars if "same" in doubt else None)


@pytest.mark.filterwarnings("error")
def test_usual_columns_pass_in_silence(sim):
    for names in ["userId", "movieId", "rating"], ["customer", "sku", "session_id"]:
        assert len(ItemPop().fit(sim.X.set_axis(names, axis=1), sim.y).item_ids_) > 100


@pytest.mark.parametrize("form", ["table", "dictionary", "pandas"])
def test_arrow_string_views(plays, form):
    pa, (X, y) = pytest.importorskip("pyarrow"), plays
    columns = {name: pa.array(X[name].tolist(), pa.string_view()) for name in X}
    table = pa.table(
        {n: c.dictionary_encode() if form == "dictionary" else c for n, c in columns.items()}
    )
    table = table.to_pandas(types_mapper=pd.ArrowDtype) if form == "pandas" else table
    expected = ItemPop().fit(X, y).recommend(X["user"][:3], exclude=X["song"][:50])
    assert (
        ItemPop()
        .fit(table, y)
        .recommend(table["user"][:3], exclude=table["song"][:50])
        .equals(expected)
    )
    assert sum(map(len, pair_train_test_split(table))) == len(X)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"click": 0}, "no click"), ({"session": [1, 2]}, "one row"), ({}, "below it")],
)
def test_a_log_without_pairs_says_why(change, reason):
    log = pd.DataFrame({"session": 1, "item": [4, 5], "position": [1, 2], "click": [0, 1]})
    with pytest.warns(UserWarning, match=f"no pair.*{reason}"):
        assert coclick_pairs(log.assign(**change), "first")[0].empty


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_user_with_only_dislikes_gets_the_unknown_users_list_without_them(name):
    disliked = fitted(name).recommend("nobody", 2)["item"]
    rows = LOG[:2].assign(user="sour", item=disliked, plays=0.0)
    both = pd.concat([LOG, rows])
    served = [
        (unfitted(name).fit(both, both["plays"]), None),
        (unfitted(name).fit(LOG, LOG["plays"]).partial_fit(rows, rows["plays"]), None),
        (fitted(name), (rows, rows["plays"])),
    ]
    for model, history in served:
        lists = model.recommend("sour", history=history)
        expected = model.recommend("nobody", exclude=disliked)
        assert lists["item"].equals(expected["item"])
        np.testing.assert_allclose(model.predict(lists[["user", "item"]]), lists["score"])
    model = served[1][0].partial_fit(LOG[:1].assign(user="sour"), [25])
    assert name == "popular" or np.ptp(model.predict([[u, "item-3"] for u in ("sour", "?")])) > 0


def test_a_long_scale_of_ratings_is_graded_like_five_stars():
    X = [[0, n] for n in range(5)]
    stars, *others = (
        RatingGrader().fit(X, y).grade(X, y) for y in np.outer([1, 4, 20], np.arange(1, 6))
    )
    np.testing.assert_allclose(others, [stars, stars])
    np.testing.assert_allclose(stars, 0.1 + 0.9 * np.array([1, 3, 7, 15, 31]) / 31)


def test_self_tuning_holds_something_out_of_many_short_histories():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(18_000).repeat(2), rng.integers(200, size=36_000)]
    model = GradedIPSMFCV(4, param_grid={"aim": [0]}, max_iter=2, random_state=0)
    assert np.isfinite(model.fit(X, rng.uniform(0.1, 1, len(X))).best_score_)


def test_small_subsamples_get_finite_scores(sim):
    model, cv = GradedIPSMF(4, max_iter=3, random_state=0), PairKFold(2, random_state=0)
    options = {"cv": cv, "random_state": 0, "error_score": "raise"}
    with pytest.warns(UserWarning, match="are skipped"):
        search = HalvingGridSearchCV(model, {"alpha": [1, 2, 4]}, min_resources=200, **options)
        search.fit(sim.X, sim.y)
        curve = learning_curve(model, sim.X, sim.y, train_sizes=[100], shuffle=True, **options)
    assert np.isfinite([*search.cv_results_["mean_test_score"], *curve[2].ravel()]).all()


def test_a_frozen_model_is_scored_served_and_saved(model, plays):
    frozen = FrozenEstimator(model)
    skdebias.save(frozen, file := io.BytesIO())
    assert isinstance(loaded := skdebias.load(file), FrozenEstimator)
    assert skdebias.recommend(loaded, "u1").equals(model.recommend("u1"))
    assert ranking_scorer()(frozen, *plays) == model.score(*plays)


def test_scorers_get_the_weights_that_they_request(sim):
    weights, cv = (sim.X["user"] < 50) * 1.0, PairKFold(2, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = ranking_scorer().set_score_request(sample_weight="w")
        routed = cross_val_score(
            ItemPop(), sim.X, sim.y, cv=cv, scoring=scorer, params={"w": weights}
        )
        for other in counterfactual_scorer(0.5), impression_scorer({1: 1.0}):
            routing = other.set_score_request(sample_weight=True).get_metadata_routing()
            assert routing.score.requests == {"sample_weight": True}
    train, test = next(cv.split(sim.X))
    model = ItemPop().fit(sim.X.iloc[train], sim.y[train])
    assert routed[0] == model.score(sim.X.iloc[test], sim.y[test], weights.iloc[test])
