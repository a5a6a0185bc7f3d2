"""Business rules, and the choice of neighbours."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted

from skdebias import CoClickEmbedding, GradedIPSEASE, GradedIPSMF
from skdebias._rankers.factors import DotProducts

USERS = [*LOG["user"].unique()[:12], "nobody"]
KNOWN = sorted(LOG["item"].unique())
ITEMS = [*KNOWN, "novel", "newer"]
SEEN = set(zip(LOG["user"], LOG["item"], strict=True))


def draw_rules(rng):
    def listed():
        if rng.random() < 0.5:
            return rng.choice(ITEMS, rng.integers(60)).tolist()
        size = rng.integers(200)
        return pd.DataFrame({"item": rng.choice(ITEMS, size), "user": rng.choice(USERS, size)})

    rules = {name: listed() for name in ("items", "exclude") if rng.random() < 0.6}
    if rng.random() < 0.6:
        grouped = [item for item in ITEMS if rng.random() < 0.95]
        brands = rng.geometric(rng.uniform(0.2, 0.9), len(grouped))
        rules["item_groups"] = dict(zip(grouped, brands, strict=True))
        rules["max_per_group"] = int(rng.integers(1, 4))
    return rules | {"exclude_seen": bool(rng.random() < 0.7)}


def own(listed, user):
    return set(listed if isinstance(listed, list) else listed["item"][listed["user"] == user])


def plain_list(scores, served, user, k, rules):
    """Filter and sort; equal scores go in the order in which they were `served`."""
    eligible = own(rules.get("items", KNOWN), user) - own(rules.get("exclude", []), user)
    eligible = [item for item in eligible if not (rules["exclude_seen"] and (user, item) in SEEN)]
    places = {item: place for place, item in enumerate(served)}
    chosen, counts = [], Counter()
    for item in sorted(eligible, key=lambda item: (-scores[item], places.get(item, k))):
        group = rules.get("item_groups", {}).get(item)
        counts[group] += 1
        if group is None or counts[group] <= rules["max_per_group"]:
            chosen.append(item)
    return chosen[:k]


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_any_mix_of_rules_is_predict_filtered_and_sorted(name):
    model, rng = fitted(name), np.random.default_rng(0)
    scores = {u: pd.Series(model.predict([[u, item] for item in ITEMS]), ITEMS) for u in USERS}
    for _ in range(40):
        users = rng.choice(USERS, rng.integers(1, 8), replace=False).tolist()
        k, rules = int(rng.choice([1, 4, 15, 99])), draw_rules(rng)
        lists, expected = model.recommend(users, k, **rules), []
        for user in users:
            served = lists["item"][lists["user"] == user]
            chosen = plain_list(scores[user].round(12).to_dict(), served, user, k, rules)
            expected += [(user, item, rank) for rank, item in enumerate(chosen, 1)]
        assert list(lists[["user", "item", "rank"]].itertuples(index=False)) == expected
        assert lists["score"].tolist() == pytest.approx([scores[u][i] for u, i, _ in expected])


def test_rules_follow_users_who_are_repeated_or_folded_in():
    model, history = fitted("factors"), ([["guest", "item-3"], ["guest", "item-4"]], [9, 2])
    users = ["user-2", "guest", "user-1", "guest"]
    rules = {
        "items": [(user, item) for n, user in enumerate(users[:3]) for item in KNOWN[n::2]],
        "exclude": [("guest", KNOWN[1])],
        "item_groups": pd.Series(np.arange(len(KNOWN)) % 3, KNOWN),
        "max_per_group": 1,
    }
    singly = [
        model.recommend(user, history=history if user == "guest" else None, **rules)
        for user in users
    ]
    assert [len(each) for each in singly] == [3] * 4
    assert model.recommend(users, history=history, **rules).equals(
        pd.concat(singly, ignore_index=True)
    )
    assert model.recommend([], **rules).empty


def test_reranking_scores_only_the_offers(monkeypatch):
    model, scored, scores = fitted("factors"), [], DotProducts.scores
    monkeypatch.setattr(DotProducts, "top_k", None)
    monkeypatch.setattr(DotProducts, "scores", lambda *a: scored.append(len(a[1])) or scores(*a))
    offers = [(user, item) for user in USERS for item in KNOWN[:5]]
    assert len(model.recommend(USERS, 2, items=offers, exclude_seen=False)) == 2 * len(USERS)
    assert sum(scored) == len(offers)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"item_groups": {"item-1": "a"}}, "together"),
        ({"item_groups": {"item-1": "a"}, "max_per_group": 0}, "max_per_group"),
        ({"item_groups": {"brand": "item-1"}, "max_per_group": 1}, "index it by item"),
        ({"item_groups": {"item-1": ["a", "b"]}, "max_per_group": 1}, "one group"),
        ({"item_groups": pd.Series([1, 2], ["item-1"] * 2), "max_per_group": 1}, "two groups"),
        ({"items": [("user-1", "item-1", 0.5)]}, "two columns"),
        ({"exclude": [(1, 2)]}, "Type mismatch"),
    ],
)
def test_bad_rules_are_named(rules, message):
    with pytest.raises(ValueError, match=message):
        fitted("factors").recommend("user-1", **rules)


@pytest.mark.parametrize("name", [*RECOMMENDERS, "coclick"])
def test_neighbours_obey_among_and_exclude_before_the_cut(name):
    if name == "coclick":
        pairs = np.random.default_rng(0).choice(KNOWN, (2000, 2))
        pairs = pd.DataFrame(pairs, columns=["anchor", "item"]).assign(position=1)
        model = CoClickEmbedding(2, examination=None, max_iter=2).fit(pairs, pairs.index % 3 == 0)
    else:
        model = fitted(name)
    among, exclude = [*KNOWN[::2], "novel"], KNOWN[::3]
    every = model.similar_items(KNOWN[2], 99).set_index("neighbor")["score"]
    eligible = every[every.index.isin(among) & ~every.index.isin(exclude)]
    lists = model.similar_items(KNOWN[2], 99, among=among, exclude=exclude)
    assert len(eligible) > 0 and set(lists["neighbor"]) == set(eligible.index)
    np.testing.assert_allclose(lists["score"], eligible, atol=1e-6)
    few = model.similar_items(KNOWN[2], 3, among=among, exclude=exclude)
    assert len(few) == min(3, len(eligible)) and set(few["neighbor"]) <= set(eligible.index)
    assert model.similar_items(KNOWN[2], among=[]).empty


@pytest.mark.parametrize("kind", [GradedIPSMF, GradedIPSEASE])
def test_well_known_artists_rarely_have_neighbours_with_one_listener(lastfm, kind):
    plays = pd.concat(lastfm)
    listeners = plays["item"].value_counts()
    model = kind(random_state=0).fit(plays, plays["plays"])
    lists = model.similar_items(listeners.index[listeners >= 10])
    assert (listeners[lists["neighbor"]] == 1).mean() < 0.03
