"""What "auto" finds among a table's columns."""

import numpy as np
import pandas as pd
import pytest
from shop import shop_log

from skdebias import GradedIPSMF, PropensityEstimator, SequentialRecommender
from skdebias.baselines import ItemPop

LOG = shop_log(2000).drop(columns="y")
FORMS = {
    "datetimes": lambda log: log,
    "zoned": lambda log: log.assign(when=log["when"].dt.tz_localize("Asia/Tokyo")),
    "dates": lambda log: log.assign(when=log["when"].dt.date),
    "categories": lambda log: log.astype({"when": "category"}),
    "rows": lambda log: log.to_numpy().tolist(),
    "polars": lambda log: pytest.importorskip("polars").from_pandas(log),
    "arrow": lambda log: pytest.importorskip("pyarrow").table(log),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [ItemPop, SequentialRecommender])
def test_the_one_column_of_dates_is_the_time(form, kind):
    X, seed = FORMS[form](LOG[::-1]), {} if kind is ItemPop else {"random_state": 0}
    found, named, ignored = (kind(time_col=at, **seed).fit(X) for at in ("auto", 2, None))
    assert found.recommend(range(9)).equals(named.recommend(range(9)))
    assert found.half_life_ is not None and ignored.half_life_ is None


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"shipped": LOG["when"]}, r"2 columns of dates, \['when', 'shipped'\]"),
        ({"when": LOG["when"].astype(str)}, "'when' of X holds dates as text"),
        ({"when": "12/1/2010 8:26"}, "as text"),
        ({"when": LOG["when"].mask(LOG.index == 3)}, "missing time"),
    ],
)
def test_what_may_be_the_time_is_not_ignored_in_silence(columns, message):
    with pytest.raises(ValueError, match=f"{message}.*time_col"):
        ItemPop().fit(LOG.assign(**columns))
    assert ItemPop(time_col=None).fit(LOG.assign(**columns)).half_life_ is None


def test_numbers_and_other_text_are_no_dates():
    assert ItemPop().fit(LOG.assign(when=20250301, version="1.2.10")).half_life_ is None


def test_a_column_named_propensity_is_used_unless_a_model_of_them_is_given(sim):
    def fit(**options):
        return GradedIPSMF(4, max_iter=3, random_state=0, **options).fit(sim.X, sim.y)

    assert fit().recommend(0).equals(fit(propensity_col="propensity").recommend(0))
    assert fit().propensity_ is None
    assert (
        fit(propensity_col=None).propensity_ and fit(propensity=PropensityEstimator()).propensity_
    )


def test_later_rows_may_lack_what_auto_found():
    model = GradedIPSMF(4, half_life="3D", random_state=0).fit(LOG.assign(propensity=0.3))
    model.partial_fit(np.c_[np.arange(100), np.full(100, 999)])
    assert model.recommend(200, 1)["item"][0] == 999


def test_an_empty_list_has_the_types_of_a_full_one():
    model = ItemPop().fit(LOG[["user", "item"]].astype(str))
    pd.testing.assert_series_equal(model.recommend([]).dtypes, model.recommend("1").dtypes)


def test_arrows_uuids_are_refused_by_name():
    pa = pytest.importorskip("pyarrow", minversion="18")
    table = pa.table({"buyer": pa.array([bytes(16)], pa.uuid()), "item": [1]})
    with pytest.raises(ValueError, match=r"'buyer'.*integer or string"):
        ItemPop().fit(table)
