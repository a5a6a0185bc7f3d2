"""A shop's log, whose items rise and fade, and the means to compare two models' lists."""

import warnings

import numpy as np
import pandas as pd

START, N_USERS, N_DAYS = pd.Timestamp("2025-03-01"), 300, 150


def shop_log(n_rows=6000, n_items=90, seed=0):
    """Each user favours one of three kinds of item, and gives those more stars. Sorted by time."""
    rng = np.random.default_rng(seed)
    users, days = rng.integers(N_USERS, size=n_rows), np.sort(rng.uniform(0, N_DAYS, n_rows))
    in_season = np.exp(-abs(days[:, None] - rng.uniform(0, N_DAYS + 20, n_items)) / 10) + 0.01
    favoured = users[:, None] % 3 == np.arange(n_items) % 3
    odds = np.cumsum(in_season * np.where(favoured, 6, 1) * rng.lognormal(0, 0.6, n_items), axis=1)
    items = (odds < rng.random((n_rows, 1)) * odds[:, -1:]).sum(axis=1)
    stars = np.clip(np.round(rng.normal(2.5 + 1.5 * (users % 3 == items % 3), 0.8)), 1, 5)
    when = START + pd.to_timedelta(np.round(days * 86_400), unit="s")
    return pd.DataFrame({"user": users, "item": items, "when": when, "y": stars})


def overlap(one, other):
    """Return the share of the shop's users' top items that two models agree on."""
    lists = [model.recommend(range(N_USERS)) for model in (one, other)]
    return len(lists[0].merge(lists[1], on=["user", "item"])) / len(lists[0])


def with_warnings(call):
    """Return a call's result, and the text of all its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    return result, " ".join(str(warning.message) for warning in caught)
