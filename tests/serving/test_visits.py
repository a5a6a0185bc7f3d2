"""`recommend_for`, on every recommender."""

import joblib
import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted, unfitted

pytestmark = pytest.mark.parametrize("name", RECOMMENDERS)
CART = list(LOG["item"].unique()[:3])


def test_a_visit_is_a_history_without_a_user(name):
    model = unfitted(name).fit(LOG)
    before = joblib.hash(model)
    expected = model.recommend("?", history=(pd.DataFrame({"user": "?", "item": CART}), None))
    pd.testing.assert_frame_equal(model.recommend_for(CART), expected.drop(columns="user"))
    assert joblib.hash(model) == before


def test_unknown_items_are_skipped_and_an_empty_visit_is_an_unknown_user(name):
    model = fitted(name)
    assert model.recommend_for(["?", *CART, "??"]).equals(model.recommend_for(np.array(CART)))
    for visit in [], "?", set():
        assert model.recommend_for(visit).equals(model.recommend("?").drop(columns="user"))


def test_rules_filter_the_whole_list(name):
    model = fitted(name)
    everything = model.recommend_for(CART, 999, exclude_seen=False)["item"]
    among, exclude = [*model.item_ids_[::2], *CART], model.item_ids_[::6]
    eligible = everything[everything.isin(among) & ~everything.isin([*exclude, *CART])]
    groups = {item: item[-1] for item in model.item_ids_}
    lists = model.recommend_for(
        CART, 4, among=among, exclude=exclude, item_groups=groups, max_per_group=1
    )
    assert len(everything) == len(model.item_ids_)
    assert lists["item"].tolist() == eligible[~eligible.map(groups).duplicated()][:4].tolist()
    assert model.recommend_for(["new"], among=["new", "newer"])["item"].tolist() == ["newer"]
