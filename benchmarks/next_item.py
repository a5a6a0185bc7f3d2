"""Each user's next item: the model of order and the blend, beside counting what follows what."""

import numpy as np
import pandas as pd
from protocols import data_folder, ratings_of_films, show
from scipy import sparse
from workload import timed

from skdebias import BlendedRecommender, GradedIPSEASE, SequentialRecommender
from skdebias.datasets import load_online_retail
from skdebias.metrics import ndcg_at_k

PAIR = ["user", "item"]


def in_order(rows):
    """Number the ids and each user's steps, for the users who have two rows or more."""
    rows = rows.drop_duplicates(PAIR)
    rows = rows[rows.groupby("user")["item"].transform("size") > 1]
    log = rows[PAIR].apply(lambda ids: pd.factorize(ids)[0]).assign(time=np.arange(len(rows)))
    return log.reset_index(drop=True)


def logs():
    data = load_online_retail(data_folder("retail"))
    lines = data.lines[data.lines["quantity"] > 0].drop_duplicates(["invoice", "item"])
    lines = lines.assign(user=lines["invoice"]).groupby("user").head(10)
    found = {"Retail lines": in_order(lines), "Retail customers": in_order(data.X)}
    if data_folder("movielens").exists():
        found["MovieLens"] = in_order(ratings_of_films().sort_values("time", kind="stable"))
    return found


def counting(train, test):
    """Decayed counts of the items 1 to 20 steps after each other, and 0.7 of those before."""
    train = train.sort_values(["user", "time"])
    users, items, n_items = train["user"].to_numpy(), train["item"].to_numpy(), test["item"].max()
    n_items = max(n_items, items.max()) + 1
    counts = sparse.csr_array((n_items, n_items))
    for lag in range(1, 21):
        same = users[lag:] == users[:-lag]
        weights = np.full(same.sum(), np.exp(-(lag - 1) / 3))
        counts += sparse.csr_array((weights, (items[:-lag][same], items[lag:][same])), counts.shape)
    sizes = np.bincount(items, minlength=n_items) + 10.0
    weights = (counts + 0.7 * counts.T).toarray() * sizes[:, None] ** -0.5 * sizes**-0.25
    steps_back = train.groupby("user").cumcount(ascending=False).to_numpy()
    scores = sparse.csr_array((np.exp(-steps_back / 2), (users, items)), (users[-1] + 1, n_items))
    scores = scores @ weights
    scores[users, items] = -np.inf
    ranks = (scores >= scores[test["user"], test["item"]][:, None])[test["user"]].sum(axis=1)
    return np.mean((ranks <= 10) / np.log2(ranks + 1))


def last_held_out(log):
    last = log.groupby("user").cumcount(ascending=False) == 0
    return log[~last], log[last].sort_values("user")


def compare(log):
    """Serve known users, and then a fifth of the users as visitors whom the fit has not seen."""
    train, test = last_held_out(log)
    visitor = train["user"] % 5 == 0
    models = {
        "GradedIPSEASE": GradedIPSEASE(random_state=0),
        "SequentialRecommender": SequentialRecommender("time", random_state=0),
        "BlendedRecommender": BlendedRecommender(time_col="time", random_state=0),
    }
    row = {"counting": counting(train, test)}
    for name, model in models.items():
        row[f"{name}, seconds"], _ = timed(model.fit, train)
        row[name] = ndcg_at_k(model.recommend(test["user"]), test[PAIR])
        visits = test[test["user"] % 5 == 0]
        lists = model.fit(train[~visitor]).recommend(visits["user"], history=(train[visitor], None))
        row[f"{name}, visits"] = ndcg_at_k(lists, visits[PAIR])
    return row


if __name__ == "__main__":
    show("NDCG@10 of the last item", {name: compare(log) for name, log in logs().items()}, 4)
