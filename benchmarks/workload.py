"""The speed workload: a large log with long tails and planted taste."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import Task
from scipy import sparse

N_TOPICS = 60
N_TEST_USERS = 5000


def make_workload(n_rows=10_000_000, n_items=30_000, seed=0, graded=False):
    """Return a task: `n_rows` distinct, shuffled clicks, and more held out for 5,000 users.

    There are 50 rows per user on average, with log-normal activity. Popularity follows Zipf's law.
    Each user has two topics, which supply four fifths of the draws. A `graded` row's grade is
    uniform in [0.1, 0.6], plus 0.4 if its item is of the user's topics.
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

    keys, all_tastes = [], []
    for group in np.array_split(np.arange(n_users), n_users // 20_000 + 1):
        local = np.repeat(np.arange(len(group)), draws[group])
        tastes = rng.integers(N_TOPICS, size=(len(group), 2))
        all_tastes.append(tastes)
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
    tested = np.divmod(pairs[held], n_items)

    def grades(users, items):
        liked = (np.vstack(all_tastes)[users] == topic_of_item[items, None]).any(axis=1)
        return rng.uniform(0.1, 0.6, len(users)) + 0.4 * liked

    y, gains = (grades(users, items), grades(*tested)) if graded else (None, np.ones(held.sum()))
    log = pd.DataFrame({"user": users, "item": items}, copy=False)
    return Task(log, y, sparse.csr_array((gains, tested), shape=(n_users, n_items)))


def timed(function, *args, repeats=1, **kwargs):
    """Return the shortest wall time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return min(times), result


def memory(field, pid="self"):
    """Return a process's present (VmRSS) or peak (VmHWM) memory in bytes, on Linux."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
