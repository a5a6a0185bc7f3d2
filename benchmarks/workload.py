"""The speed workload: a large log with long tails and planted taste, and its held-out quality."""

import numpy as np
import pandas as pd
from scipy import sparse

N_TOPICS = 60
N_TEST_USERS = 5000


def make_workload(n_rows=10_000_000, n_items=30_000, seed=0):
    """Return a shuffled frame of `n_rows` distinct (user, item) and held-out pairs as a matrix.

    There are 50 rows per user on average, with log-normal activity. Popularity follows Zipf's law.
    Each user has two topics, which supply four fifths of the draws.
    """
    rng = np.random.default_rng(seed)
    n_users = n_rows // 50
    popularity = rng.permutation(1 / np.arange(10, n_items + 10))
    topic_of_item = rng.integers(N_TOPICS, size=n_items)
    by_topic = np.argsort(topic_of_item)
    cumulative = np.cumsum(popularity[by_topic])
    edges = np.r_[0, np.cumsum(np.bincount(topic_of_item, popularity))]
    activity = rng.lognormal(0, 0.8, n_users)
    draws = rng.poisson(activity * 80 / activity.mean()) + 2

    keys = []
    for group in np.array_split(np.arange(n_users), n_users // 20_000 + 1):
        local = np.repeat(np.arange(len(group)), draws[group])
        tastes = rng.integers(N_TOPICS, size=(len(group), 2))
        topic = tastes[local, rng.integers(2, size=len(local))]
        on_topic = rng.random(len(local)) < 0.8
        low = np.where(on_topic, edges[topic], 0)
        high = np.where(on_topic, edges[topic + 1], edges[-1])
        places = np.searchsorted(cumulative, rng.uniform(low, high)).clip(max=n_items - 1)
        drawn = np.sort(group[local] * n_items + by_topic[places])
        keys.append(drawn[np.r_[True, drawn[1:] != drawn[:-1]]])
    pairs = rng.permutation(np.concatenate(keys))
    held = (pairs < N_TEST_USERS * n_items) & (rng.random(len(pairs), dtype=np.float32) < 0.2)
    users, items = np.divmod(pairs[~held][:n_rows], n_items)
    test = sparse.csr_array(
        (np.ones(held.sum()), np.divmod(pairs[held], n_items)), shape=(N_TEST_USERS, n_items)
    )
    return pd.DataFrame({"user": users, "item": items}, copy=False), test


def held_out_ndcg(user_factors, item_factors, log, test):
    """NDCG@10 over the catalogue less training items, for factors indexed by the raw ids."""
    own = log[log["user"] < N_TEST_USERS]
    seen = sparse.csr_array((np.ones(len(own), bool), (own["user"], own["item"])), test.shape)
    discount = 1 / np.log2(np.arange(10) + 2)
    values = []
    for users in np.array_split(np.flatnonzero(np.diff(test.indptr)), 10):
        scores = user_factors[users] @ item_factors.T
        scores[seen[users].nonzero()] = -np.inf
        top = np.argpartition(-scores, 10)[:, :10]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)
        hits = np.take_along_axis(test[users].toarray(), top, 1)
        values.append(
            hits @ discount / discount.cumsum()[np.diff(test.indptr)[users].clip(1, 10) - 1]
        )
    return float(np.concatenate(values).mean())
