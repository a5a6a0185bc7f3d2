"""Forgotten users and items leave the model and its files."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, fitted, unfitted

import skdebias
from skdebias import GradedIPSEASE, GradedIPSMF, SequentialRecommender

USER, ITEM = "zq-customer-8841", "zq-product-5517"
MARKED = LOG.replace({"user-5": USER, LOG["item"].mode()[0]: ITEM})


def traces(model):
    """Count the ids in a saved file, and in a pickle, which holds every attribute."""
    skdebias.save(model, file := io.BytesIO())
    return [content.count(b"zq-") for content in (file.getvalue(), pickle.dumps(model))]


@pytest.mark.parametrize("name", RECOMMENDERS)
@pytest.mark.parametrize("updated", [False, True])
def test_a_forgotten_id_is_in_no_list_attribute_or_byte(name, updated):
    model = unfitted(name).fit(MARKED, MARKED["plays"])
    if updated:
        model.partial_fit(MARKED[:2].assign(user=[USER, "zq-late"], item=["new", ITEM]), [3, 4])
    held = copy.copy(model)
    assert model.forget(users=[USER, "zq-late"], items=ITEM) is model
    assert all(traces(held)) and not any(traces(model))

    assert set(model.user_ids_) == set(held.user_ids_) - {USER, "zq-late"}
    assert set(model.item_ids_) == set(held.item_ids_) - {ITEM, "new"}
    assert ITEM not in set(model.recommend(model.user_ids_, 99, exclude_seen=False)["item"])
    assert ITEM not in set(model.similar_items(model.item_ids_, 99)["neighbor"])
    assert model.recommend(USER)["item"].equals(model.recommend("nobody")["item"])

    model.partial_fit(MARKED[:1].assign(user=USER, item=ITEM), [2])
    assert len(model.recommend(USER, 99)) == len(held.item_ids_) - 1 - updated


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_the_others_keep_their_scores(name):
    model = copy.copy(fitted(name)).forget(users="user-5")
    others = LOG[LOG["user"] != "user-5"]
    np.testing.assert_allclose(model.predict(others), fitted(name).predict(others), atol=0.02)


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_the_items_that_only_they_had_go_too(name):
    own = LOG[:2].assign(user=USER, item=["zq-book", "zq-pills"])
    log = pd.concat([LOG, own])
    assert not any(traces(unfitted(name).fit(log, log["plays"]).forget(users=USER)))


@pytest.mark.parametrize("kind", [GradedIPSEASE, SequentialRecommender])
def test_so_do_the_links_that_only_they_made(kind):
    rows = [(user, item) for user in range(40) for item in (user % 8, 8 + user % 8)]
    model = kind().fit([*rows, (99, 0), (99, 1), (99, 8)])
    before, after = model.item_weights_, model.forget(users=99).item_weights_
    assert before[0, 1] > 0 == after[0, 1] and after[0, 8] == before[0, 8] > 0


def test_such_an_item_stays_if_it_has_features_but_as_one_without_rows():
    items = pd.DataFrame({"kind": "a"}, ["rare", "twin"])
    items = pd.concat([items, pd.DataFrame({"kind": list("ab") * 24}, LOG["item"].unique())])
    log = pd.concat([LOG, LOG[:9].assign(user=USER), LOG[:1].assign(user=USER, item="rare")])
    model = GradedIPSMF(4, random_state=0).fit(log, log["plays"], item_features=items)
    pairs = [["user-1", "rare"], ["user-1", "twin"]]
    assert np.ptp(model.predict(pairs)) > 1e-3 > 1e-4 > np.ptp(model.forget(USER).predict(pairs))


def test_ids_that_had_features_are_forgotten_too():
    users, items = (pd.Index(MARKED[role].unique()) for role in ("user", "item"))
    sides = [pd.DataFrame({"size": np.arange(len(ids))}, ids) for ids in (users, items)]
    model = GradedIPSMF(4, max_iter=3, random_state=0)
    model.fit(MARKED, MARKED["plays"], user_features=sides[0], item_features=sides[1])
    model.add_items(pd.DataFrame({"size": [3, 4]}, ["zq-cold", "cold"]))
    before = model.predict([["user-1", "cold"]])
    assert not any(traces(model.forget(USER, [ITEM, "zq-cold"])))
    assert model.predict([["user-1", "cold"]]) == before
    assert len(model.add_users(pd.DataFrame({"size": [3]}, ["guest"])).recommend("guest")) == 10


def test_forgetting_everyone_is_refused_and_nobody_changes_nothing():
    model = copy.copy(fitted("factors"))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="No click would be left"):
        model.forget(items=model.item_ids_)
    assert pickle.dumps(model.forget().forget("nobody", [])) == before
