import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skdebias import GradedIPSMF, metrics
from skdebias._state import snapshot_of
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.metrics import evaluate, ranking_scorer
from skdebias.model_selection import pair_train_test_split
from skdebias.preprocessing import RatingGrader, SaturatingGrader

NAMES = ["ndcg", "dcg", "recall", "precision", "map", "mrr"]


@pytest.fixture(scope="module")
def split(plays):
    X, X_test, y, y_test = pair_train_test_split(*plays, test_size=0.4, random_state=0)
    return GradedIPSMF(8, random_state=0).fit(X, y), X_test, y_test // 20


def by_hand(gains, truth, k):
    hits = [rank for rank, gain in enumerate(gains, 1) if gain > 0]
    relevant = sum(gain > 0 for gain in truth)
    dcg, ideal = (
        sum(gain / np.log2(rank + 1) for rank, gain in enumerate(values[:k], 1))
        for values in (gains, sorted(truth, reverse=True))
    )
    average = sum(n / rank for n, rank in enumerate(hits, 1)) / relevant
    return dcg / ideal, dcg, len(hits) / relevant, len(hits) / k, average, 1 / min(hits or [np.inf])


def test_scorers_functions_and_evaluate_equal_the_definitions(split):
    model, X, y = split
    lists, rows = model.recommend(X["user"].unique(), 5), []
    for user, own in X.assign(gain=y).groupby("user"):
        if own["gain"].any():
            truth = own.set_index("song")["gain"]
            gains = truth.reindex(lists["item"][lists["user"] == user], fill_value=0)
            rows.append(by_hand(gains.tolist(), truth.tolist(), 5))
    table = evaluate(model, X, y, metrics=NAMES, k=5, grader=None)
    np.testing.assert_allclose(table["score"], np.mean(rows, axis=0))
    for name, expected in zip(NAMES, table["score"], strict=True):
        assert ranking_scorer(name, 5, grader=None)(model, X, y) == expected
        assert getattr(metrics, f"{name}_at_k")(lists, X, y, 5) == pytest.approx(expected)


def test_plain_metrics_equal_trec_eval(split):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    model, X, y = split
    qrels = {
        user: dict(zip(own["song"], map(int, own["gain"]), strict=True))
        for user, own in X.assign(gain=y).groupby("user")
        if own["gain"].any()
    }
    lists = model.recommend(list(qrels), 5).groupby("user")
    run = {user: dict(zip(own["item"], -1.0 * own["rank"], strict=True)) for user, own in lists}
    names = {"ndcg": "ndcg_cut_5", "recall": "recall_5", "precision": "P_5", "map": "map_cut_5"}
    names["mrr"] = "recip_rank"
    results = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run))
    for ours, theirs in names.items():
        score = ranking_scorer(ours, 5, grader=None)(model, X, y)
        assert score == pytest.approx(results.loc[theirs].mean())


class InOrder(BaseEstimator):
    def predict(self, X):
        return -np.asarray(X)[:, 1]


@pytest.mark.parametrize(
    ("k", "expected"), [(3, [0.430607, 0.609375, 0.375]), (5, [0.554984, 0.890625, 0.717188])]
)
def test_the_graded_papers_metrics(k, expected):
    X, stars = [[0, item] for item in range(10)], [3, 1, 5, 2, 4, 1, 1, 2, 1, 1]
    options = {"k": k, "candidates": "observed", "grader": RatingGrader(epsilon=0)}
    names = ["graded_dcg", "graded_recall", "graded_map"]
    table = evaluate(InOrder(), X, stars, metrics=names, **options)
    np.testing.assert_allclose(table["score"], expected, atol=1e-6)


def test_the_yardstick_does_not_move_with_the_model(plays):
    X, X_test, y, y_test = pair_train_test_split(*plays, random_state=0)
    scorer = ranking_scorer("dcg", debias="dr", interactions=plays)
    one, other = (ItemPop(grader=grader).fit(X, y) for grader in ("auto", SaturatingGrader()))
    assert scorer(one, X_test, y_test) == scorer(other, X_test, y_test)


@pytest.mark.parametrize("debias", ["ips", "snips", "dr"])
def test_debiasing_prefers_the_truly_better_model_where_clicks_do_not(debias):
    data = make_graded_log(1500, 400, exposure=0.12, random_state=0)
    X, X_test, y, y_test = pair_train_test_split(data.X, data.y, random_state=0)
    models = [GradedIPSMF(16, aim=aim, random_state=0).fit(X, y) for aim in (1, 0)]
    lists = [model.recommend(model.user_ids_) for model in models]
    truth = [data.relevance[each["user"], each["item"]].mean() for each in lists]
    clicks = evaluate(models, X_test, y_test, metrics="dcg")["score"]
    options = {"debias": debias, "interactions": (data.X, data.y)}
    corrected = evaluate(models, X_test, y_test, metrics="dcg", **options)["score"]
    assert truth[0] > truth[1] and clicks[0] < clicks[1] and corrected[0] > corrected[1]


def test_snips_ignores_the_level_of_the_propensities(sim):
    X, X_test, y, y_test = pair_train_test_split(sim.X, sim.y, random_state=0)
    model, small = ItemPop().fit(X, y), X_test.assign(propensity=X_test["propensity"] / 100)
    for debias, ratio in ("ips", 10), ("snips", 1):
        scorer = ranking_scorer("dcg", debias=debias, propensity_col="propensity")
        smaller = small.assign(propensity=small["propensity"] / 10)
        assert scorer(model, smaller, y_test) / scorer(model, small, y_test) == pytest.approx(
            ratio, rel=0.01
        )


def test_any_regressor_is_scored_through_predict(plays):
    whole = plays[0].assign(initial=plays[0]["song"].str[1]), plays[1]
    X, X_test, y, y_test = pair_train_test_split(*whole, random_state=0)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["song", "initial"]))
    regressor = make_pipeline(encoder, Ridge()).fit(X, y)
    twin = ItemPop().fit(pd.concat([X, X_test.assign(user="other")]), np.r_[y, y_test])
    catalogue = pd.DataFrame({"user": "u0", "song": twin.item_ids_})
    predictions = regressor.predict(catalogue.assign(initial=catalogue["song"].str[1]))
    snapshot_of(twin).model.terms[0].part.items.vectors[:, 0] = predictions
    scorer = ranking_scorer("ndcg", interactions=whole)
    assert scorer(regressor, X_test, y_test) == pytest.approx(
        scorer(twin, X_test, y_test), abs=2e-3
    )
    with pytest.raises(ValueError, match="interactions"):
        ranking_scorer("ndcg")(regressor, X_test, y_test)


def test_unknown_users():
    model = ItemPop().fit([["a", 1], ["b", 1], ["b", 2], ["c", 3], ["d", 2], ["d", 1]])
    X = [["a", 2], ["new", 3], ["newer", 3]]
    assert ranking_scorer("precision", 1, unknown_users="skip")(model, X) == 1
    assert ranking_scorer("precision", 1, unknown_users="score")(model, X) == pytest.approx(1 / 3)
    with pytest.warns(UserWarning, match="67% .* skipped"):
        assert ranking_scorer("precision", 1)(model, X) == 1
    with pytest.raises(ValueError, match=r"91% .*PairKFold"):
        model.score([X[0], *([f"new {n}", 3] for n in range(10))])


def test_evaluate_gives_intervals_coverage_head_and_tail(plays):
    X, X_test, y, y_test = pair_train_test_split(*plays, random_state=0)
    ours = GradedIPSMF(8, alpha=1, aim="clicks", random_state=0).fit(X, y)
    models = {"popular": ItemPop().fit(X, y), "ours": ours}
    table = evaluate(models, X_test, y_test, k=3).set_index(["model", "metric"])
    assert ((table["low"] < table["score"]) & (table["score"] < table["high"])).all()
    popular, ours = table.loc["popular", "recall"], table.loc["ours", "recall"]
    assert popular["tail"] == 0 < popular["head"] and ours["coverage"] > popular["coverage"]
    listed = models["ours"].recommend(X_test["user"].unique(), 3)["item"].nunique()
    assert ours["coverage"] == listed / len(models["ours"].item_ids_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric"),
        ({"k": 0}, "k"),
        ({"debias": "ips", "propensity_col": None}, "interactions"),
        ({"debias": "ips", "propensity_col": 2, "metric": "graded_map"}, "With debias"),
        ({"debias": "ips", "propensity_col": 2, "candidates": "observed"}, "randomised"),
    ],
)
def test_senseless_scorers_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        ranking_scorer(**options)
