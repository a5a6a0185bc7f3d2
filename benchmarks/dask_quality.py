"""Default fits on a cluster and on one machine, against held-out clicks."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from protocols import baskets, data_folder, held_out_fifth, kuairec, lastfm, show

from skdebias import GradedIPSMF
from skdebias.dask import DaskGradedIPSMF
from skdebias.datasets import load_online_retail


def regular_customers():
    """A dense, real log: the quantities of the 1,500 top products, for buyers of 70 or more."""
    data = load_online_retail(data_folder("retail"))
    rows = data.X.assign(y=data.y).groupby(["user", "item"], as_index=False)["y"].sum()
    rows = rows[rows["item"].isin(rows["item"].value_counts().index[:1500])]
    rows = rows[rows.groupby("user")["y"].transform("size") >= 70]
    return held_out_fifth(rows[["user", "item"]], rows["y"].to_numpy(), raw=True)


def low_rank_ratings(n_users=943, n_items=1682, rank=8):
    """About 100,000 noisy stars, given mostly to what each user likes."""
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(n_users, rank)) @ rng.normal(size=(n_items, rank)).T / rank**0.5
    fame, activity = 1.3 * rng.normal(size=n_items), 0.8 * rng.normal(size=(n_users, 1))
    odds = np.exp(0.9 * taste + fame + activity)
    rated = rng.random(taste.shape) < 0.08 * odds / odds.mean()
    stars = np.round(3.3 + 0.6 * taste[rated] + rng.normal(0, 0.8, rated.sum())).clip(1, 5)
    return held_out_fifth(pd.DataFrame(np.argwhere(rated), columns=["user", "item"]), stars, True)


def compare(task):
    frame = dd.from_pandas(task.X.assign(y=task.y).reset_index(drop=True), npartitions=2)
    remote = task.ndcg(DaskGradedIPSMF(random_state=0).fit(frame, "y").to_local())
    local = task.ndcg(GradedIPSMF(random_state=0).fit(task.X, task.y))
    return {"Dask": remote, "local": local, "share": remote / local}


if __name__ == "__main__":
    tasks = lastfm, kuairec, baskets, regular_customers, low_rank_ratings
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None):
        show("NDCG@10", {task.__name__: compare(task()) for task in tasks})
