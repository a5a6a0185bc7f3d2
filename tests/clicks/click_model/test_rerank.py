"""Re-ranking from today's order, judgments, and what a fit can be told."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from textbook import ndcg_at_5, ranked_pages

import skdebias
from skdebias import ClickModel
from skdebias._kernels.rerank import cautious_order
from skdebias.baselines import ItemPop
from skdebias.datasets import make_impression_log

pytestmark = pytest.mark.filterwarnings("ignore:The log cannot identify")
POOR = ranked_pages(2, 100, 0, seed=0, n_queries=40)


def fit(log, *args, weights=None, **options):
    return ClickModel(*args, context_col="query", **options).fit(log, log["click"], weights)


def gains(log):
    """Return those of the appeal order and of the cautious one, on each query's last page."""
    model, last = fit(log), log[-3000:]
    orders = model.rerank(last, current=None), model.rerank(last)
    return [ndcg_at_5(order) - ndcg_at_5(last) for order in orders]


@pytest.mark.parametrize("sigma", [2, 0.8])
def test_it_keeps_most_of_the_gain_over_a_weak_ranker(sigma):
    by_appeal, cautious = gains(ranked_pages(sigma, 200, 0, seed=0))
    assert cautious > 0.8 * by_appeal > 0.04


@pytest.mark.parametrize(("sigma", "n_pages", "looseness"), [(0.2, 3, 0), (0.2, 30, 0), (0, 10, 2)])
def test_it_loses_next_to_nothing_to_a_good_ranker(sigma, n_pages, looseness):
    by_appeal, cautious = gains(ranked_pages(sigma, n_pages, looseness, seed=0))
    assert cautious > -0.002 and (by_appeal < -0.05 or not looseness)


def test_without_evidence_todays_order_comes_back_whatever_the_rows_order():
    pages = POOR[:200].assign(item=POOR["item"] + 10**6, rank=POOR["position"].astype(str))
    found = fit(POOR).rerank(pages.sample(frac=1, random_state=0), current="rank")
    assert found["item"].equals(pages["item"]) and found["rank"].equals(pages["position"])
    assert found["original_rank"].equals(pages["rank"])


def test_by_default_todays_order_is_the_position_column_or_else_the_rows():
    model, pages = fit(POOR), POOR[-400:]
    expected = model.rerank(pages, current="position")["item"]
    for given in pages[::-1], pages.drop(columns="position"):
        assert model.rerank(given)["item"].equals(expected)


@pytest.mark.parametrize("max_move", [0, 1, 3])
def test_no_row_moves_further_than_max_move(max_move):
    found = fit(POOR).rerank(POOR[-400:], current="position", max_move=max_move, confidence=0.6)
    assert (found["rank"] - found["position"]).abs().max() == max_move


@pytest.mark.parametrize("seed", range(10))
def test_cautious_order_against_python(seed):
    rng, starts = np.random.default_rng(seed), np.array([0, 1, 9, 9, 30])
    (means, variances), max_move, expected = rng.random((2, 30)) ** [[1], [6]], seed, []
    for left in map(list, map(range, starts[:-1], starts[1:])):
        while left:
            slot, first = len(expected), left[0]
            leads = (means[left] - means[first]) / np.sqrt(variances[left] + variances[first])
            ahead = np.array(left)[(leads > 0.5) & (np.array(left) - slot <= max_move)]
            stays = slot - first >= max_move or len(ahead) == 0
            expected.append(first if stays else ahead[means[ahead].argmax()])
            left.remove(expected[-1])
    cautious_order(starts, means, variances, 0.5, max_move, order := np.arange(30))
    assert order.tolist() == expected


def test_bad_requests_are_named():
    model, pages = fit(POOR), POOR[:50].assign(session=POOR["session"].map("s{}".format))
    for value, problem in (None, "missing"), (5, "repeated"):
        with pytest.raises(ValueError, match=f"'now'.*{problem}.*session 's3'"):
            model.rerank(
                pages.assign(now=pages["position"].mask(pages.index == 31, value)), current="now"
            )
    for options, message in [
        ({"current": "rank"}, "current"),
        ({"max_move": 2, "current": None}, "needs current"),
        ({"current": "position", "max_move": -1}, "max_move"),
        ({"current": "position", "confidence": 1}, "confidence"),
        ({"current": "position", "confidence": 0.2}, "confidence"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.rerank(pages, **options)
    with pytest.raises(ValueError, match="session_col must name"):
        fit(POOR, session_col=None)
    with pytest.raises(ValueError, match="Refit"):
        skdebias.load(Path(__file__).parents[2] / "fixtures/v2/click_model.skd").judgments()


@pytest.mark.parametrize("behavior", ["position", "browsing"])
@pytest.mark.parametrize("n_queries", [20, 2000])
def test_judgments_count_the_log_and_cover_the_truth(behavior, n_queries):
    data = make_impression_log(8000, n_queries=n_queries, behavior=behavior, random_state=0)
    cells = data.log.assign(truth=data.appeal).groupby(["query", "item"], as_index=False)
    cells = cells.agg(shown=("click", "size"), clicks=("click", "sum"), truth=("truth", "first"))
    model = fit(data.log, behavior)
    found = model.judgments()
    counts = found[["context", "item", "impressions", "clicks"]].to_numpy()
    np.testing.assert_array_equal(counts, cells.drop(columns="truth"))
    np.testing.assert_allclose(found["appeal"], model.predict(cells))
    assert cells["truth"].between(found["low"], found["high"]).mean() > 0.9
    assert found["appeal"].between(found["low"], found["high"]).all()
    assert (found["high"] - found["low"]).median() < (0.35 if n_queries == 20 else 0.8)


def test_a_known_curve_parts_appeal_from_rankings_that_never_change():
    data = make_impression_log(20_000, n_queries=10, ranking_noise=0, random_state=0)
    known, guessed = fit(data.log, examination=data.examination), fit(data.log)
    listed = fit(data.log, examination=list(data.examination.values()))
    assert known.examination_ == listed.examination_ == data.examination
    errors = [abs(model.predict(data.log) - data.appeal).mean() for model in (known, guessed)]
    assert errors[0] < 0.03 < errors[1]
    for options, message in [
        ({"examination": {1: 1.0}}, "lacks 9 of the positions"),
        ({"examination": None}, "if not a mapping or a list"),
        ({"examination": data.examination, "swap_col": "click"}, "not both"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(data.log, **options)


def test_explored_rows_give_the_curve():
    rng, curve = np.random.default_rng(0), np.array([1, 0.6, 0.3])
    appeal = np.linspace(0.9, 0.1, 20)
    served = ItemPop().fit(np.argwhere(rng.random((500, 20)) < appeal))
    shown = served.recommend(-1 - np.arange(30_000), 3, explore=0.2, random_state=0)
    clicks = rng.random(len(shown)) < appeal[shown["item"]] * curve[shown["rank"] - 1]
    model = ClickModel(session_col="user", position_col="rank", swap_col="explored")
    for log in shown, shown.astype({"explored": str}):
        assert list(model.fit(log, clicks).examination_.values()) == pytest.approx(curve, abs=0.04)


@pytest.mark.parametrize("model", ["position", "browsing"])
def test_a_weight_counts_a_page_that_many_times(model):
    weights = POOR["session"] // 40 % 3
    twice = POOR[weights == 2].assign(session=lambda log: log["session"] + 10**6)
    weighted = fit(POOR, model, weights=weights)
    repeated = fit(pd.concat([POOR[weights > 0], twice]), model)
    numbers = ["impressions", "clicks", "appeal"]
    np.testing.assert_allclose(
        weighted.judgments()[numbers], repeated.judgments()[numbers], rtol=1e-3
    )
    with pytest.warns(UserWarning, match="pooled rows"):
        fit(POOR.assign(click=POOR["click"] / 2), model, weights=weights)
    last = POOR["item"] == POOR["item"].max()
    for context in "query", None:
        without = ClickModel(model, context_col=context).fit(POOR, POOR["click"], ~last)
        assert len(without.judgments()) == 399 and np.isfinite(without.predict(POOR)).all()
