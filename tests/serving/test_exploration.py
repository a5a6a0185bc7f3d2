"""Lists that explore, their propensities, and the way back into a fit."""

import joblib
import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted

from skdebias import BlendedRecommender, GradedIPSMF
from skdebias._kernels.exploration import draw_substitutes
from skdebias._rankers.protocol import Skip
from skdebias._state import snapshot_of
from skdebias.datasets import make_graded_log
from skdebias.metrics import ranking_scorer

CURVE = np.array([1, 0.6, 0.5, 0.2])
ITEMS, USER, N_PAGES = sorted(set(LOG["item"])), LOG["user"].mode()[0], 20_000
RULES = {
    "none": {},
    "items": {"items": [*ITEMS[:30], "new", "newer"], "exclude": [*ITEMS[:4], "newer"]},
    "tables": {"items": [(USER, item) for item in ITEMS[:30]], "exclude": [(USER, ITEMS[9])]},
    "own exclusions": {"exclude": [(USER, item) for item in ITEMS[::2]]},
    "history": {"history": (LOG[:4].assign(user=USER, item=ITEMS[:4]), [9, 9, 0, 3])},
    "a pool shorter than the list": {"items": ITEMS[:6], "exclude_seen": False},
    "a short list": {"items": ITEMS[:3], "exclude_seen": False},
}


@pytest.mark.parametrize("explore", [0.3, 1])
@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_each_eligible_item_is_examined_as_often_as_its_propensity_says(rules, explore):
    model, options = fitted("factors"), {"examination": CURVE, "random_state": 0}
    shown = model.recommend([USER] * N_PAGES, 4, explore=explore, **options, **rules)
    everything = model.recommend(USER, 99, **rules).set_index("item")["score"]
    length = min(4, len(everything))
    pages = shown["item"].to_numpy().reshape(N_PAGES, length)
    assert set(shown["item"]) == set(everything.index)
    assert all(len(set(page)) == length for page in pages[:2000])
    np.testing.assert_allclose(shown["score"], everything[shown["item"]], atol=1e-9)

    by_item = shown.assign(seen=CURVE[shown["rank"] - 1]).groupby("item")
    claimed = by_item["propensity"].mean()
    assert by_item["propensity"].nunique().max() == 1
    errors = (by_item["seen"].sum() / N_PAGES - claimed) / np.sqrt(claimed / N_PAGES)
    assert abs(errors).max() < 4
    assert claimed.sum() == pytest.approx(CURVE[:length].sum())
    kept = shown[~shown["explored"]]
    assert (kept["item"] == everything.index[kept["rank"] - 1]).all()


@pytest.mark.parametrize("seed", range(5))
def test_draw_substitutes_against_python(seed):
    rng, n_queries = np.random.default_rng(seed), 30
    offers, barred = (rng.random((n_queries, 12)) < share for share in (0.7, 0.3))
    pools = [np.flatnonzero(row).tolist() for row in offers & ~barred]
    lists = [rng.permutation(pool)[:3].astype(int).tolist() for pool in pools]
    starts, listed = np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype("i4")
    draws, expected = 1.5 * rng.random(len(listed)), []
    for query, own in enumerate(lists):
        tickets = [item for item in pools[query] if item not in own]
        tickets += [-1] * (len(own) - len(tickets))
        for draw in draws[starts[query] : starts[query + 1]]:
            expected.append(tickets.pop(int(draw * len(tickets))) if draw < 1 else -1)
    sides = (
        tuple(Skip.of_pairs(*np.array(np.nonzero(marks), "i4"), n_queries))
        for marks in (offers, barred)
    )
    out = np.full(len(listed), -1, "i4"), np.empty(n_queries, "i8")
    draw_substitutes(*sides, starts, listed, draws, True, np.empty(20, "i8"), out)
    assert out[0].tolist() == expected
    assert out[1].tolist() == [len(pool) - len(own) for pool, own in zip(pools, lists, strict=True)]


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_every_recommender_explores_by_its_seed_and_stays_as_it_was(name):
    model = fitted(name)
    before, users = joblib.hash(model), [*model.user_ids_[:9], "nobody"]
    assert model.recommend(users, explore=0, examination=[1]).equals(model.recommend(users))
    for serve, query in (model.recommend, users), (model.recommend_for, ITEMS[:2]):
        first, again, fresh = (
            serve(query, 20, explore=0.5, random_state=seed) for seed in (3, 3, None)
        )
        assert list(first.columns[-2:]) == ["propensity", "explored"]
        assert first.equals(again) and not first.equals(fresh)
    assert list(model.recommend([], explore=0.5).columns) == ["user", *first.columns]
    assert joblib.hash(model) == before


def test_a_curve_may_be_a_list_or_a_mapping_from_0_or_1():
    forms = list(CURVE), dict(enumerate(CURVE, 1)), pd.Series(CURVE)
    options = {"explore": 0.4, "random_state": 0}
    first, *others = (fitted("exact").recommend(USER, 4, examination=f, **options) for f in forms)
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": 1.5}, "explore"),
        ({"explore": float("nan")}, "explore"),
        ({"examination": [1, 0.5]}, "each of the lists' 3 ranks"),
        ({"examination": [1, 0, 0.5]}, "position 2 the value 0"),
        ({"examination": "auto"}, "examination must be"),
        ({"item_groups": {ITEMS[0]: 1}, "max_per_group": 1}, "would not be exact"),
        ({"exclude_seen": "shown"}, "clicked"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted("exact").recommend(USER, 3, **{"explore": 0.1} | options)


def test_an_item_that_was_shown_and_not_clicked_can_come_back():
    rows = pd.DataFrame({"user": "visitor", "item": ITEMS[:3]}), [0, 5, 0]
    updated = GradedIPSMF(4).fit(LOG[["user", "item"]], LOG["plays"]).partial_fit(*rows)
    for model, history in (updated, None), (fitted("exact"), rows):
        lists = model.recommend(["visitor", "nobody"], 99, exclude_seen="clicked", history=history)
        assert set(ITEMS) - set(lists.query("user == 'visitor'")["item"]) == {ITEMS[1]}
        assert len(lists) == 2 * len(ITEMS) - 1


@pytest.mark.filterwarnings("ignore:All grades are equal")
@pytest.mark.parametrize("kind", [GradedIPSMF, BlendedRecommender])
def test_the_served_log_joins_older_rows_and_finds_better_items_than_purchases_alone(kind):
    data, users = make_graded_log(700, 100, random_state=0), np.arange(700)
    options = {"items": range(100), "exclude_seen": "clicked", "examination": CURVE, "explore": 0.2}

    def quality(keeps_zeros):
        log = data.X[["user", "item"]].assign(y=1.0, propensity=np.nan)
        rng = np.random.default_rng(0)
        model = kind(aim="relevance", propensity_col="propensity", random_state=0)
        for _ in range(4):
            model.fit(log, log["y"])
            shown = model.recommend(users.repeat(3), 4, random_state=rng, **options)
            chances = data.relevance[shown["user"], shown["item"]] * CURVE[shown["rank"] - 1]
            shown["y"] = 1.0 * (rng.random(len(shown)) < chances)
            log = pd.concat([log, shown if keeps_zeros else shown.query("y > 0")])
        top = model.fit(log, log["y"]).recommend(users, exclude_seen=False)
        return data.relevance[top["user"], top["item"]].mean()

    assert quality(keeps_zeros=True) > 1.05 * quality(keeps_zeros=False)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_only_missing_propensities_get_an_estimate(missing):
    log = LOG.drop_duplicates(["user", "item"]).sort_values(["user", "item"], ignore_index=True)
    log["propensity"] = [missing if n % 2 else 0.123 for n in range(len(log))]
    model = GradedIPSMF(4, propensity_col="propensity").fit(log, log["plays"])
    kept, old = snapshot_of(model).history.extras["propensity"], log[1::2]
    assert (kept[::2] == 0.123).all() and 0 < kept.min() < kept.max() <= 1
    assert np.corrcoef(kept[1::2], old["item"].map(old["item"].value_counts()))[0, 1] > 0.4
    model.partial_fit(log[:2].assign(user="new"), [1, 0])
    assert np.isfinite(snapshot_of(model).history.extras["propensity"]).all()
    with pytest.raises(ValueError, match="row 1"):
        ranking_scorer(debias="ips", propensity_col="propensity")(model, log, log["plays"] / 30)
