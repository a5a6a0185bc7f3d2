"""Random sequences of fit, update, forget, save, load and serve, against a plain set of pairs."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, unfitted

import skdebias

pytestmark = pytest.mark.filterwarnings("ignore:history has no row")


class Life:
    def __init__(self, name, seed):
        self.model, self.rng = unfitted(name), np.random.default_rng(seed)
        self.gone = set()
        self.fit()

    def events(self, size):
        """Draw rows, some of them zeros, and some of users and items that no fit has."""
        rows = LOG.sample(size, random_state=self.rng).reset_index(drop=True)
        for role in "user", "item":
            new = self.rng.random(size) < 0.2
            rows.loc[new, role] = [f"{role}-n{n}" for n in self.rng.integers(6, size=new.sum())]
        return rows.assign(plays=rows["plays"] * (self.rng.random(size) < 0.8))

    def some(self, ids, most):
        return self.rng.choice(sorted(ids), self.rng.integers(1, most + 1), replace=False).tolist()

    def remember(self, rows):
        self.pairs |= set(zip(rows["user"], rows["item"], strict=True))
        self.users |= set(rows["user"])
        self.items |= set(rows["item"])
        self.gone -= self.users | self.items

    def fit(self):
        rows = LOG.sample(frac=self.rng.uniform(0.3, 1), random_state=self.rng)
        self.model.fit(rows, rows["plays"])
        self.pairs, self.users, self.items = set(), set(), set()
        self.remember(rows)

    def update(self):
        rows = self.events(self.rng.choice([1, 3, 8, 100]))
        self.model.partial_fit(rows, rows["plays"])
        self.remember(rows)

    def refuse(self):
        before, rows = pickle.dumps(self.model), self.events(2)
        with pytest.raises(ValueError, match="negative"):
            self.model.partial_fit(rows, [1, -1])
        assert pickle.dumps(self.model) == before

    def forget(self):
        users, items = self.some(self.users, 4), self.some(self.items, 2)
        self.model.forget(users, items)
        theirs = {item for user, item in self.pairs if user in users}
        items += theirs - {item for user, item in self.pairs if user not in users}
        self.users, self.items = self.users - set(users), self.items - set(items)
        self.pairs = {(u, i) for u, i in self.pairs if u in self.users and i in self.items}
        self.gone |= {*users, *items}

    def reload(self):
        skdebias.save(self.model, file := io.BytesIO())
        assert not any(f'"{name}"'.encode() in file.getvalue() for name in self.gone)
        before, self.model = self.model, skdebias.load(file)
        users = [*before.user_ids_, "nobody"]
        pd.testing.assert_frame_equal(self.model.recommend(users), before.recommend(users))

    def fold_in(self):
        rows = self.events(4).assign(user="guest")
        lists = self.model.recommend("guest", 999, history=(rows, rows["plays"]))
        assert set(lists["item"]) == self.items - set(rows["item"])

    def serve(self):
        model, users = self.model, [*self.some(self.users, 5), "nobody"]
        assert (set(model.user_ids_), set(model.item_ids_)) == (self.users, self.items)
        lists = model.recommend(users, 999)
        unseen = {(user, item) for user in users for item in self.items} - self.pairs
        assert sorted(zip(lists["user"], lists["item"], strict=True)) == sorted(unseen)
        assert lists["score"].between(0, 1).all()
        np.testing.assert_allclose(
            model.predict(lists[["user", "item"]]), lists["score"], atol=1e-7
        )
        neighbors = model.similar_items(self.some(self.items, 2))
        assert set(neighbors["neighbor"]) <= self.items and np.isfinite(neighbors["score"]).all()


STEPS = [Life.fit, *[Life.update] * 5, *[Life.forget, Life.reload] * 2, Life.refuse, Life.fold_in]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_model_always_knows_exactly_what_it_was_told(name, seed):
    life = Life(name, [seed, len(name)])
    for step in life.rng.choice(STEPS, 25):
        step(life)
        life.serve()
