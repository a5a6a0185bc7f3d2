"""Calls that a shop makes every day."""

import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted
from scipy import sparse
from shop import shop_log, with_warnings

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF
from skdebias._recommender.snapshot import Audience
from skdebias.baselines import ItemPop
from skdebias.preprocessing import EventGrader

SHOP = shop_log(2000).drop(columns="y")


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_no_rows_change_nothing(name):
    model = copy.copy(fitted(name))
    for nothing in (LOG[:0], LOG["plays"][:0]), ([], None), (sparse.csr_array((3, 3)), None):
        assert joblib.hash(model.partial_fit(*nothing)) == joblib.hash(fitted(name))
    with pytest.raises(ValueError, match="no rows"):
        model.partial_fit(LOG[:0], [1])


@pytest.mark.parametrize("model", [GradedIPSMF(8, aim=0), GradedIPSEASE(aim=0)], ids=repr)
def test_bare_events_in_a_history_add_to_the_fitted_rows(model):
    model.set_params(random_state=0).fit(SHOP)
    counts = SHOP[SHOP["user"] == 0].groupby(["user", "item"], as_index=False).size()
    again = counts[counts["size"] == counts["size"].max()][:1]
    added = model.recommend(0, history=(again[["user", "item"]], None))
    stated = model.recommend(0, history=(again[["user", "item"]], again["size"] + 1))
    replaced = model.recommend(0, history=(again[["user", "item"]], [1]))
    assert added.equals(stated) and not added.equals(replaced)


def test_a_cart_needs_no_propensities_and_is_told_of_a_missing_event_column():
    log, cart = SHOP.assign(p=0.2, event="view"), ([[-1, 3]], None)
    model = GradedIPSMF(4, propensity_col="p", time_col="when", random_state=0).fit(log)
    explicit = log[-1:].assign(user=-1, item=3), None
    assert model.recommend(-1, history=cart).equals(model.recommend(-1, history=explicit))
    with pytest.raises(ValueError, match="propensity_col"):
        model.partial_fit(*cart)
    with pytest.raises(ValueError, match="event_col"):
        GradedIPSEASE(grader=EventGrader({"view": 1})).fit(log).recommend(-1, history=cart)


@pytest.mark.parametrize(
    ("model", "is_idle"),
    [
        (GradedIPSEASE(), True),
        (GradedIPSMF(2, ips_power=0), True),
        (BlendedRecommender([GradedIPSEASE(), ItemPop()]), True),
        (GradedIPSEASE(ips_power=0.3), False),
        (BlendedRecommender([GradedIPSEASE(), GradedIPSMF(2)]), False),
    ],
    ids=repr,
)
def test_propensities_that_change_no_list_are_named(model, is_idle):
    warned = with_warnings(lambda: model.set_params(propensity_col="p").fit(SHOP.assign(p=0.5)))[1]
    assert ("propensity_col='p' changes no list" in warned) == is_idle


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("model", [GradedIPSMF(4, max_iter=3), GradedIPSEASE(alpha=9)], ids=repr)
def test_one_large_capped_group_gives_the_right_lists_without_deep_ones(model, limit, monkeypatch):
    rng = np.random.default_rng(0)
    pairs = np.c_[rng.integers(200, size=6000), (600 * rng.random(6000) ** 3).astype(int)]
    model.set_params(random_state=0).fit(pairs, rng.random(6000))
    groups, offered = pd.Series(0, index=range(590)), [*range(600), 777]
    everything = model.recommend(range(30), 601, items=offered, exclude=[(1, 595)])
    group = everything["item"].map(groups)
    within = everything.groupby([everything["user"], group]).cumcount()
    expected = everything[group.isna() | (within < limit)].groupby("user").head(5)

    top_k, depths = Audience.top_k, [0]
    monkeypatch.setattr(Audience, "top_k", lambda *a: depths.append(a[1]) or top_k(*a))
    rules = {"items": offered, "exclude": [(1, 595)], "item_groups": groups, "max_per_group": limit}
    lists = model.recommend(range(30), 5, **rules)
    np.testing.assert_allclose(lists["score"], expected["score"], atol=1e-6)
    assert max(depths) < 200


def test_a_list_in_stock_that_has_changed_is_never_served_stale():
    model = fitted("factors")
    for make in list, np.array, pd.Series:
        stock = make(model.item_ids_[:5].tolist())
        for changed in model.item_ids_[9], "item-?", model.item_ids_[20]:
            stock[2] = changed
            served = model.recommend("nobody", items=stock, exclude=[stock[0], "other"])["item"]
            assert sorted(served) == sorted(list(stock)[1:])


def test_nor_is_a_list_of_integers_and_a_mask_is_never_taken_for_one():
    model = GradedIPSMF(4).fit([[user, item] for user in range(3) for item in range(user, 9)])
    for stock in [0, 1, 2, 3], np.arange(4):
        for changed in 8, 99, 7:
            stock[2] = changed
            assert sorted(model.recommend(50, items=stock)["item"]) == sorted(stock)
    model.recommend(50, items=[0, 1, 1])
    with pytest.raises(TypeError, match="True and False"):
        model.recommend(50, items=[False, True, True])


@pytest.mark.filterwarnings("error")
def test_lists_of_string_ids_are_ordinary_frames_and_raise_no_warning():
    lists = fitted("exact").recommend(LOG["user"][:2])
    pd.testing.assert_frame_equal(lists, pd.DataFrame(lists.to_dict("list")))
