"""Train on the past and test on what follows: Online Retail, and items with known lifetimes."""

import numpy as np
import pandas as pd
from protocols import data_folder, show

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF
from skdebias.baselines import ItemPop
from skdebias.datasets import load_online_retail
from skdebias.metrics import ndcg_at_k

DAY = pd.Timedelta("1D")
PAIR = ["user", "item"]


def split(X, cut, horizon):
    """Return earlier rows, and the next ones' pairs of known ids: all, and the new ones alone."""
    train = X[X["time"] < cut]
    test = X.loc[(X["time"] >= cut) & (X["time"] < cut + horizon), PAIR].drop_duplicates()
    test = test[test["user"].isin(train["user"]) & test["item"].isin(train["item"])]
    is_new = ~pd.MultiIndex.from_frame(test).isin(pd.MultiIndex.from_frame(train[PAIR]))
    return train, test, test[is_new]


def ndcg(model, test, **options):
    return ndcg_at_k(model.recommend(test["user"].unique(), **options), test)


def own_counts(train, test):
    """Each customer's most bought products; of equals, the latest bought."""
    counts = train.groupby(PAIR)["time"].agg(["size", "max"]).reset_index()
    counts = counts.sort_values(["size", "max"], ascending=False)
    counts["rank"] = counts.groupby("user").cumcount() + 1
    return ndcg_at_k(counts[counts["rank"] <= 10], test)


def retail():
    X = load_online_retail(data_folder("retail")).X
    models = {"ItemPop": ItemPop()} | {
        kind.__name__: kind(random_state=0)
        for kind in (GradedIPSMF, GradedIPSEASE, BlendedRecommender)
    }
    rows = []
    for days in 28, 84:
        train, test, new = split(X, X["time"].max() - days * DAY, 28 * DAY)
        rows.append({"model": "own counts", "time": True, "repeats": own_counts(train, test)})
        for name, model in models.items():
            for time_col in None, "time":
                model.set_params(time_col=time_col).fit(train)
                row = {"model": name, "time": bool(time_col), "new": ndcg(model, new)}
                rows.append(row | {"repeats": ndcg(model, test, exclude_seen=False)})
        print("Half-life:", model.half_life_)
    show("Online Retail, NDCG@10", pd.DataFrame(rows).groupby(["model", "time"]).mean())


def simulate(lifetime, seed, n_users=2000, n_items=1500, n_rows=80_000, n_days=120):
    """Users have one of 12 topics. Items appear at random times, and fade with this lifetime."""
    rng = np.random.default_rng(seed)
    born = rng.uniform(-min(3 * lifetime, n_days), n_days, n_items)
    appeal = rng.lognormal(0, 1, n_items)
    users, times = rng.integers(n_users, size=n_rows), np.sort(rng.uniform(0, n_days, n_rows))
    items = []
    for rows in np.array_split(np.arange(n_rows), 80):
        ages = times[rows, None] - born
        alive = 1 if lifetime == np.inf else (ages > 0) * np.exp(-ages.clip(0) / lifetime)
        odds = np.cumsum(
            appeal * alive * np.where(users[rows, None] % 12 == np.arange(n_items) % 12, 12, 1), 1
        )
        items.append((odds < rng.random((len(rows), 1)) * odds[:, -1:]).sum(axis=1))
    return pd.DataFrame({"user": users, "item": np.concatenate(items), "time": times})


def lifetimes():
    rows = []
    for lifetime, horizon in (1, 1), (30, 7), (np.inf, 7):
        for seed in range(3):
            train, _, new = split(simulate(lifetime, seed), 120 - horizon, horizon)

            def score(X, new=new, **options):
                return ndcg(GradedIPSMF(random_state=0, **options).fit(X), new)

            tried = [
                score(train, time_col="time", half_life=h) for h in [*2.0 ** np.arange(-3, 7), None]
            ]
            shuffled = train.assign(time=np.random.default_rng(0).permutation(train["time"]))
            row = {"lifetime": lifetime, "no time": score(train), "best": max(tried)}
            rows.append(
                row
                | {
                    "auto": score(train, time_col="time"),
                    "shuffled": score(shuffled, time_col="time"),
                }
            )
    show("Simulated lifetimes in days, NDCG@10", pd.DataFrame(rows).groupby("lifetime").mean())


if __name__ == "__main__":
    retail()
    lifetimes()
