"""Debiased values on their own scale, frames beside models, and paired differences."""

import numpy as np
import pandas as pd
import pytest
from shop import shop_log

from skdebias import GradedIPSMF
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.inspection import propensity_report
from skdebias.metrics import evaluate, ranking_scorer
from skdebias.model_selection import pair_train_test_split

DISCOUNTS = 1 / np.log2(np.arange(10) + 2)


@pytest.fixture(scope="module")
def split(sim):
    X, X_test, y, y_test = pair_train_test_split(sim.X, sim.y, random_state=0)
    return GradedIPSMF(8, random_state=0).fit(X, y), X_test, y_test


@pytest.mark.parametrize("whole_log", [False, True])
def test_dr_estimates_the_true_precision_and_ndcg(whole_log):
    data = make_graded_log(3000, 300, exposure=0.2, exposure_spread=1, random_state=0)
    X, X_test, y, y_test = pair_train_test_split(data.X, data.y, random_state=0)
    truth, options = data.relevance.copy(), {"interactions": (data.X, data.y)} if whole_log else {}
    truth[X["user"], X["item"]] = 0
    for model in ItemPop().fit(X, y), GradedIPSMF(16, random_state=0).fit(X, y):
        lists = model.recommend(model.user_ids_)
        gains = truth[lists["user"], lists["item"]].reshape(-1, 10)
        ideal = -np.sort(-truth[model.user_ids_])[:, :10] @ DISCOUNTS
        table = evaluate(model, X_test, y_test, debias="dr", propensity_col="propensity", **options)
        ndcg, _, precision = table["score"]
        assert precision == pytest.approx(gains.mean(), abs=0.04)
        assert ndcg == pytest.approx(np.mean(gains @ DISCOUNTS / ideal), abs=0.08)


@pytest.mark.parametrize("debias", ["snips", "dr"])
@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.filterwarnings("ignore:The debiased")
def test_shares_are_finite_and_apart_under_wild_weights(sim, debias, graded):
    rng = np.random.default_rng(0)
    X = sim.X.assign(propensity=np.where(sim.X["item"] < 5, 1e-5, 0.5))
    y = (rng.random(len(X)) < 0.7) * (sim.y if graded else 1)
    X, X_test, y, y_test = pair_train_test_split(X, y, random_state=0)
    model = ItemPop().fit(X, y)
    frames = {n: model.recommend(range(300), items=range(n, 120, 4)) for n in range(4)}
    options = {"propensity_col": "propensity", "debias": debias, "k": 3}
    table = evaluate(frames | {"pop": model}, X_test, y_test, **options)
    assert np.isfinite(table[["score", "low", "high"]]).all(axis=None)
    assert table.groupby("metric")["score"].nunique().min() == 5


@pytest.mark.parametrize("debias", [None, "ips", "snips", "dr"])
@pytest.mark.parametrize("whole_log", [False, True])
def test_a_model_and_the_frame_of_its_lists_get_the_same_row(sim, split, debias, whole_log):
    model, X, y = split
    options = {"interactions": (sim.X, sim.y)} if whole_log else {"propensity_col": "propensity"}
    models = {"model": model, "frame": model.recommend(X["user"].unique(), 20)[::-1]}
    table = evaluate(models, X, y, baseline="frame", debias=debias, **options).set_index("model")
    pd.testing.assert_frame_equal(*(table.loc[name].reset_index(drop=True) for name in models))
    assert table.filter(like="difference").abs().max(axis=None) < 1e-9
    scorer = ranking_scorer("ndcg", debias=debias, **options)
    assert scorer(model, X, y) == pytest.approx(table["score"].iloc[0])


def test_an_estimate_far_past_its_scale_is_named_and_reported_as_it_is(split):
    model, X, y = split
    scorer = ranking_scorer("precision", debias="dr", propensity_col="propensity")
    with pytest.warns(UserWarning, match="far outside"):
        assert abs(scorer(model, X.assign(propensity=1e-6), y)) > 2


def test_a_column_named_propensity_and_lists_in_arrow_need_no_word(split):
    model, X, y = split
    lists = model.recommend(X["user"].unique())
    expected = evaluate([model, lists], X, y, debias="ips", propensity_col="propensity")
    arrow = pytest.importorskip("pyarrow").table(lists)
    pd.testing.assert_frame_equal(evaluate([model, arrow], X, y, debias="ips"), expected)
    assert evaluate(arrow, X, y)["score"].equals(evaluate(lists, X, y)["score"])


def test_the_paired_interval_covers_zero_and_is_narrower_than_either_score():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        X = np.argwhere(rng.random((150, 12)) < rng.uniform(0.1, 0.9, (150, 1)))
        lists = pd.DataFrame({"user": np.arange(150).repeat(3), "rank": np.tile([1, 2, 3], 150)})
        frames = {n: lists.assign(item=np.tile([0, 1, n], 150)) for n in (2, 3)}
        row = evaluate(frames, X, metrics="precision", k=3, baseline=2, n_resamples=200).iloc[1]
        covered.append(row["difference_low"] <= 0 <= row["difference_high"])
    assert 0.9 <= np.mean(covered) <= 0.99
    assert row["difference_high"] - row["difference_low"] < row["high"] - row["low"]


def test_odd_lists_get_their_documented_result_or_a_clear_error():
    X = [["ann", "a"], ["ann", "new"], ["bo", "a"]]
    beside = ItemPop().fit([["ann", "b"], ["bo", "b"], ["cy", "a"]])
    lists = pd.DataFrame({"user": "ann", "item": ["odd", "new"], "rank": [1, 2]})
    with pytest.warns(UserWarning, match="no list for 1 of 2"):
        table = evaluate({"lists": lists, "pop": beside}, X, metrics="mrr")
    assert table.loc[0, ["score", "coverage"]].tolist() == [0.25, 0]
    for broken, message in (
        (lists.assign(rank=[0, 1]), "counts from 1"),
        (lists.assign(item="a"), "repeated item"),
        (lists.assign(rank=1), "repeated rank"),
        (lists.drop(columns="rank"), "user, item and rank"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluate({"lists": broken}, X)
    with pytest.raises(ValueError, match="baseline must be one of"):
        evaluate({"pop": beside}, X, baseline="other")


def test_exposure_describes_what_recommend_returns_where_scores_tie():
    model = ItemPop().fit([[user, user % 20] for user in range(100)] + [[100, 19]])
    X = [[user, (user + 1) % 20] for user in range(100)]
    row = evaluate(model, X, metrics="ndcg", k=2).iloc[0]
    places = np.bincount(model.recommend(range(100), 2)["item"], minlength=20)
    assert row["coverage"] == np.mean(places > 0) == 3 / 20
    assert row["gini"] == pytest.approx(np.abs(places - places[:, None]).mean() / 2 / places.mean())
    assert row["popularity"] == pytest.approx(np.average([0.475] * 19 + [0.975], weights=places))


def test_the_report_sees_a_collapsed_model_and_points_to_aim(lastfm):
    train, test = lastfm
    given = {"unobserved_weight": 0.27, "grade_power": 1, "aim": 0, "random_state": 0}
    usual, strong = (
        GradedIPSMF(ips_power=power, **given).fit(train, train["plays"]) for power in (0.25, 0.75)
    )
    assert strong.score(test, test["grade"]) < usual.score(test, test["grade"]) / 2
    assert "are safe" in str(propensity_report(usual))
    assert (
        "are safe" not in (advice := " ".join(propensity_report(strong).advice)) and "aim" in advice
    )


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_a_model_never_beats_its_own_lists_on_a_split_with_repeats(exclude_seen):
    log = shop_log(3000).drop(columns="y")
    model = ItemPop(time_col="when").fit(log[:2600])
    rivals = {"ours": model, "theirs": model.recommend(range(300), exclude_seen=exclude_seen)}
    table = evaluate(rivals, log[2600:], metrics="ndcg", baseline="theirs")
    assert table["difference"].abs().max() < 1e-3
    with pytest.warns(UserWarning, match="'theirs' .* not like for like"):
        evaluate(rivals, log[2600:], exclude_seen=not exclude_seen)


def test_it_says_how_many_held_out_clicks_no_list_could_hold():
    model = ItemPop().fit([["ann", "a"], ["ann", "b"], ["bo", "a"], ["cy", "c"]])
    held = [["bo", "b"], ["bo", "a"], ["bo", "new"], ["zed", "a"], ["ann", "c"], ["cy", "new"]]
    y = [1, 1, 1, 1, 1, 0]
    assert evaluate(model, held, y, exclude_seen=False)["unreachable"][0] == pytest.approx(2 / 5)
    with pytest.warns(UserWarning, match="No list could hold 60%"):
        assert evaluate(model, held, y)["unreachable"][0] == pytest.approx(3 / 5)
