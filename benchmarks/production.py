"""Tuning and updates against a plain fit, and the adapter under implicit's own evaluator."""

import copy

import numpy as np
import pandas as pd
from implicit.ann.annoy import AnnoyModel
from implicit.evaluation import ranking_metrics_at_k
from protocols import coat, lastfm, show, simulation
from scipy import sparse
from workload import make_workload, timed

from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias.compat import ImplicitAdapter
from skdebias.metrics import ndcg_at_k
from skdebias.preprocessing import pairs_from_matrix


def part(task, rows):
    return task.X[rows], None if task.y is None else task.y[rows]


def updates(task, n_tenths):
    rng, users = np.random.default_rng(1), task.X["user"].to_numpy()
    refit_time, full = timed(GradedIPSMF(random_state=0).fit, task.X, task.y, repeats=2)
    tenth_of_user = rng.integers(10, size=task.shape[0])
    tested, gains = pairs_from_matrix(task.gains)
    results = []
    for tenth in range(n_tenths):
        chosen = np.flatnonzero(tenth_of_user == tenth)
        new = np.isin(users, chosen)
        old = GradedIPSMF(random_state=0).fit(*part(task, ~new))
        mine = tested["user"].isin(users[new]).to_numpy()
        asked = tested["user"][mine].unique()
        lists = old.recommend(asked, history=part(task, new)), full.recommend(asked)
        results.append([ndcg_at_k(each, tested[mine], gains[mine]) for each in lists])
    folded, refitted = np.transpose(results)
    row = {"fold-in / refit": folded.mean() / refitted.mean()}
    row["fold-in / refit, worst tenth"] = (folded / refitted).min()

    for name, last in ("random tenth", rng.random(len(users)) < 0.1), ("new users", new):
        before = GradedIPSMF(random_state=0).fit(*part(task, ~last))
        batch = part(task, last)
        seconds, after = timed(lambda m=before, b=batch: copy.copy(m).partial_fit(*b), repeats=3)
        row[f"{name}: NDCG / refit"] = task.ndcg(after) / task.ndcg(full)
        row[f"{name}: time / refit"] = seconds / refit_time
    untouched = np.setdiff1d(users, chosen)
    row["untouched users: after / before"] = task.ndcg(after, untouched) / task.ndcg(
        before, untouched
    )
    return row


def adapter(task):
    rows = task.X["user"].to_numpy("i4"), task.X["item"].to_numpy("i4")
    train, test = sparse.csr_matrix((task.y, rows), task.shape), pairs_from_matrix(task.gains)[0]
    test = sparse.csr_matrix((np.ones(len(test)), tuple(test.to_numpy("i4").T)), task.shape)
    exact = ImplicitAdapter(GradedIPSMF(random_state=0))
    approximate = AnnoyModel(exact, search_k=20_000)
    approximate.fit(train, show_progress=False)
    score = ranking_metrics_at_k(exact, train, test, K=10, show_progress=False)["ndcg"]
    shared = [
        np.isin(approximate.recommend(user, train[user])[0], exact.recommend(user, train[user])[0])
        for user in range(200)
    ]
    print(f"\nLast.fm NDCG@10 by implicit's evaluator: {score:.3f}")
    print(f"Share of the exact top 10 that implicit's AnnoyModel finds: {np.mean(shared):.2f}")


def search_cost(task):
    kinds = GradedIPSMFCV, GradedIPSMF
    times = [timed(kind(random_state=0).fit, task.X, task.y, repeats=3)[0] for kind in kinds]
    return times[0] / times[1]


if __name__ == "__main__":
    tasks = {"Coat": coat(0), "Last.fm": lastfm(), **{n: simulation(n, 0) for n in "AB"}}
    show(
        "GradedIPSMFCV, in default fits", {"time": {n: search_cost(t) for n, t in tasks.items()}}, 1
    )
    plays = lastfm(raw=True)
    adapter(plays)
    show(
        "Updates",
        pd.DataFrame({"Last.fm": updates(plays, 10), "Workload": updates(make_workload(), 1)}),
    )
