"""Pages are read as they were shown, and a forecast says what it assumes."""

import numpy as np
import pandas as pd
import pytest
from shop import with_warnings
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from skdebias import ClickModel, CoClickEmbedding, PositionBiasEstimator
from skdebias.metrics import counterfactual_scorer, impression_scorer
from skdebias.preprocessing import coclick_pairs

DEPTH = 6
CURVE = {position: position**-0.8 for position in range(1, DEPTH + 1)}


def pages(n_queries=2000, per_query=2, noise=0.6, reorder=lambda order, rng: order):
    """Results of their own for each query, ranked well but for some noise."""
    rng = np.random.default_rng(0)
    quality, queries = rng.normal(size=(n_queries, DEPTH)), np.arange(n_queries).repeat(per_query)
    ranked = np.argsort(rng.normal(0, noise, (len(queries), DEPTH)) - quality[queries])
    order = reorder(ranked.copy(), rng)
    sessions, slots = np.divmod(np.arange(order.size), DEPTH)
    log = pd.DataFrame({"session": sessions, "item": (DEPTH * queries[:, None] + order).ravel()})
    log = log.assign(position=slots + 1, query=queries[sessions], moved=(order != ranked).ravel())
    log["appeal"] = 1 / (1 + np.exp(1 - quality.ravel()[log["item"]]))
    return log.assign(click=(rng.random(len(log)) < log["appeal"] * log["position"].map(CURVE)) * 1)


LOG = pages()


def curve(log, **options):
    return PositionBiasEstimator(anchor_col=None, **options).fit(log, log["click"]).examination_


READERS = {
    "click model": lambda log: ClickModel("browsing").fit(log, log["click"]).predict(LOG).tolist(),
    "position": curve,
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_clicks_logged_as_rows_of_their_own_are_merged_with_their_impressions(reader):
    clicks = LOG[LOG["click"] > 0]
    with pytest.warns(UserWarning, match="repeat a session, position and item"):
        merged = reader(pd.concat([clicks, LOG.assign(click=0), clicks]))
    assert merged == pytest.approx(reader(LOG))


def scored(log):
    return impression_scorer(CURVE)(ClickModel().fit(LOG, LOG["click"]), log, log["click"])


@pytest.mark.parametrize("reader", [*READERS.values(), scored, coclick_pairs])
def test_several_pages_under_one_session_are_named(reader):
    with pytest.warns(UserWarning, match="share their session and position.*session_col"):
        reader(LOG.assign(session=LOG["session"] % 1999))


@pytest.mark.parametrize("position", [-1, 0])
def test_a_click_at_a_stray_position_is_named_and_leaves_the_curve(position):
    stray = LOG.assign(position=LOG["position"].mask(LOG.index == LOG["click"].idxmax(), position))
    with pytest.warns(UserWarning, match=rf"position\(s\) \[{position}\] have only 1 row"):
        got = curve(stray)
    assert got.pop(position) <= 1 and got == pytest.approx(curve(LOG), abs=0.02)


@pytest.mark.parametrize("estimator", [PositionBiasEstimator(anchor_col=None), CoClickEmbedding(2)])
def test_a_named_column_taken_by_its_position_is_named(estimator):
    log = LOG[["item", "query", "session", "position"]][:600].rename(columns={"item": "url"})
    warned = with_warnings(lambda: estimator.fit(log, LOG["click"][:600]))[1]
    assert "Column 'query' of X is taken as the item" in warned and "item_col" in warned


def swap_with_the_top(order, rng):
    touched = np.flatnonzero(rng.random(len(order)) < 0.5)
    other = rng.integers(1, DEPTH, len(touched))
    order[touched, 0], order[touched, other] = order[touched, other], order[touched, 0]
    return order


def shuffle_half(order, rng):
    order[::2] = rng.permuted(order[::2], axis=1)
    return order


def test_a_flag_on_swapped_rows_or_pages_is_not_taken_for_a_shuffle():
    swapped = pages(noise=0, reorder=swap_with_the_top)
    by_page = swapped.assign(moved=swapped.groupby("session")["moved"].transform("any"))
    for log in swapped, by_page, swapped.drop(columns="session"):
        with pytest.warns(UserWarning, match="look swapped, not shuffled"):
            curve(log, swap_col="moved")
    shuffled = pages(noise=0, reorder=shuffle_half).assign(
        moved=lambda log: log["session"] % 2 == 0
    )
    got, warned = with_warnings(lambda: curve(shuffled, swap_col="moved"))
    assert not warned and got == pytest.approx(CURVE, abs=0.08)


@pytest.mark.parametrize("kind", ["position", "browsing"])
@pytest.mark.parametrize("order", [[6, 5, 4, 3, 2, 1], [3, 6, 1, 5, 2, 4]])
def test_a_new_layout_is_forecast_without_bias(kind, order):
    model = ClickModel(kind, context_col="query").fit(LOG, LOG["click"])
    layout = LOG.assign(position=np.array(order)[LOG["position"] - 1])
    expected = (layout["appeal"] * layout["position"].map(CURVE)).sum()
    assert model.predict_click(layout, layout="new").sum() == pytest.approx(
        expected, rel=0.05 if kind == "position" else 0.1
    )
    for pages, said in (layout, "new"), (LOG, "logged"):
        assert (model.predict_click(pages) == model.predict_click(pages, layout=said)).all()


def test_rerank_keeps_columns_that_have_its_own_names():
    model, rows = ClickModel().fit(LOG, LOG["click"]), LOG[:DEPTH].assign(score=7.5, rank=9)
    twice = model.rerank(model.rerank(rows))
    assert twice["rank"].tolist() == twice["original_original_rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert set(twice["original_score"]) == {7.5} and set(twice["original_rank"]) == {9}


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
def test_a_classifier_is_judged_by_more_than_its_labels(classifier):
    appeal = FunctionTransformer(lambda log: log[["appeal"]])
    model = make_pipeline(appeal, classifier).fit(LOG, LOG["click"])
    scorer = impression_scorer(CURVE)
    truth = type("Truth", (), {"predict": lambda self, log: log["appeal"]})()
    assert scorer(model, LOG, LOG["click"]) == scorer(truth, LOG, LOG["click"])
    if hasattr(classifier, "predict_proba"):
        assert counterfactual_scorer(CURVE)(model, LOG, LOG["click"]) > -1
