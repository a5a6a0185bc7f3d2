"""Every kind of frame gives what pandas does, on logs large enough to be sampled."""

import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted, unfitted
from shop import shop_log

from skdebias import (
    ClickModel,
    CoClickEmbedding,
    GradedIPSMF,
    PositionBiasEstimator,
    PropensityEstimator,
)
from skdebias.baselines import ItemPop
from skdebias.datasets import make_impression_log
from skdebias.metrics import evaluate, impression_scorer
from skdebias.model_selection import TimeSplit, pair_train_test_split
from skdebias.preprocessing import EventGrader, coclick_pairs

PAGES = make_impression_log(300, random_state=0).log
SHOP = shop_log(1500)
ZONED = SHOP.assign(when=SHOP["when"].dt.tz_localize("Asia/Tokyo"))


def as_table(frame):
    return pytest.importorskip("pyarrow").Table.from_pandas(frame, preserve_index=False)


def encoded(frame, how):
    pa, compute = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.compute")
    return pa.table({name: getattr(compute, how)(as_table(frame)[name]) for name in frame})


KINDS = {
    "polars": lambda frame: pytest.importorskip("polars").from_arrow(as_table(frame)),
    "table": as_table,
    "batch": lambda frame: as_table(frame).combine_chunks().to_batches()[0],
    "dictionary": lambda frame: encoded(frame, "dictionary_encode"),
    "runs": lambda frame: encoded(frame, "run_end_encode"),
}
PLAIN = ["polars", "table", "batch"]


@pytest.fixture(params=KINDS)
def convert(request):
    return KINDS[request.param]


@pytest.mark.parametrize("kind", PLAIN)
@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_recommender_is_fitted_served_scored_and_updated(name, kind):
    assert len(LOG) > 1000
    convert, expected = KINDS[kind], fitted(name)
    model, new = unfitted(name).fit(convert(LOG), convert(LOG)["plays"]), LOG[:5].assign(user="new")
    by_name = convert(LOG[["item", "user"]])
    np.testing.assert_array_equal(model.predict(by_name), expected.predict(LOG))
    assert model.score(by_name, LOG["plays"]) == expected.score(LOG, LOG["plays"])

    def lists(model, form):
        rules = {"items": form(LOG[["item", "user"]][:300]), "history": (form(new), new["plays"])}
        return model.recommend(LOG["user"].unique(), exclude_seen=False, **rules)

    assert lists(model, convert).equals(lists(expected, pd.DataFrame))
    assert model.partial_fit(convert(new), new["plays"]).user_ids_[-1] == "new"


def test_times_keep_their_zone_and_events_their_names(convert):
    log = ZONED.assign(event=np.where(ZONED["y"] > 3, "buy", "view"))
    options = {"time_col": "when", "grader": EventGrader({"view": 0.3, "buy": 1}), "max_iter": 2}
    model, expected = (GradedIPSMF(4, random_state=0, **options) for _ in range(2))
    model.fit(convert(log[:1200])).partial_fit(log[1200:])
    expected.fit(log[:1200]).partial_fit(convert(log[1200:]))
    assert model.recommend(0).equals(expected.recommend(0))


def test_splitters_propensities_and_evaluate(convert):
    def results(form):
        log, y = form(ZONED), form(ZONED)["y"]
        test = next(TimeSplit(2, time_col="when").split(log))[1]
        X, X_test, y_train, y_test = pair_train_test_split(log, y, random_state=0)
        model = ItemPop().fit(X, y_train)
        table = evaluate({"lists": form(model.recommend(range(300)))}, X_test, y_test)
        return [*test[:5], *table["score"], *PropensityEstimator().fit(log, y).predict(log)[:5]]

    assert results(convert) == results(pd.DataFrame)


def test_the_models_of_pages(convert):
    def results(form):
        log, clicks = form(PAGES), form(PAGES)["click"]
        model = ClickModel("browsing", context_col="query").fit(log, clicks)
        bias = PositionBiasEstimator(anchor_col=None).fit(log, clicks)
        pairs, y, _ = coclick_pairs(log)
        embedding = CoClickEmbedding(2, max_iter=3, random_state=0).fit(form(pairs), y)
        scores = model.score(log, clicks), impression_scorer(model.examination_)(model, log, clicks)
        return [*scores, *bias.examination_.values(), embedding.score(form(pairs), y)]

    assert results(convert) == results(pd.DataFrame)


def test_columns_that_are_passed_on_keep_their_values(convert):
    rows = PAGES[:4].assign(
        at=pd.Timestamp("2025-06-01 12:00", tz="Asia/Tokyo"),
        order=pd.array([2**53 + 1, None, 3, 4], dtype="Int64"),
        paid=pd.array([True, None, False, False], dtype="boolean"),
        click=1,
    )
    model, passed = ClickModel().fit(PAGES, PAGES["click"]), ["at", "order", "paid"]
    for call in model.rerank, lambda log: coclick_pairs(log, keep=passed)[0]:
        for column in passed:
            got, expected = (
                call(log)[column].astype(str).tolist() for log in (convert(rows), rows)
            )
            assert got == expected


def test_a_multiindex_is_a_table_of_pairs_and_no_list_of_ids(model):
    pairs = pd.MultiIndex.from_tuples([("i5", "u0"), ("i6", "u1")], names=["song", "user"])
    lists = model.recommend(["u0", "u1"], items=pairs, exclude_seen=False)
    assert lists["item"].tolist() == ["i5", "i6"]
    assert model.recommend("u0", items=["i5"], exclude=pairs, exclude_seen=False).empty
    with pytest.raises(ValueError, match="users must be one id or a list of ids: take one level"):
        model.recommend(pairs)
