"""Fitting and serving beside irspack, implicit and LightFM, in one run, on two threads.

Every time is the best of a few calls, from the DataFrame on, after compilation. The last section
runs `coclick_speed.py`, beside gensim.
"""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from peers import ImplicitALS, IrspackALS, LightFMWARP
from protocols import show
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from workload import make_workload, timed

from skdebias import BlendedRecommender, GradedIPSMF
from skdebias.compat import ImplicitAdapter

CONVERGED = 8


def ours(**options):
    return GradedIPSMF(**{"random_state": 0, "n_jobs": 2} | options)


def time_to_quality(task):
    """Peers get the best of a small search, and their fewest epochs; ours has nothing set."""
    searches = {
        "irspack": [
            IrspackALS(task.shape, 64, alpha0, reg)
            for alpha0, reg in [(0.1, 1e-3), (0.3, 1e-3), (1, 3e-4)]
        ],
        "implicit ALS": [
            ImplicitALS(task.shape, 64, ridge, alpha)
            for ridge, alpha in [(10, 1), (30, 3), (100, 10)]
        ],
    }
    converged = {
        peer: task.ndcg(peer.set_params(iterations=CONVERGED).fit(task.X, task.y))
        for peers in searches.values()
        for peer in peers
    }
    target = 0.98 * max(converged.values())
    print(f"Target NDCG@10: {target:.4f}")

    def race(model):
        for n in range(1, CONVERGED + 1):
            seconds, _ = timed(model.set_params(iterations=n).fit, task.X, task.y)
            if (quality := task.ndcg(model)) >= target:
                seconds = min(seconds, timed(model.fit, task.X, task.y, repeats=2)[0])
                return {"epochs": n, "seconds": seconds, "NDCG@10": quality}
        return {"epochs": np.inf, "seconds": np.inf, "NDCG@10": quality}

    seconds, model = timed(ours().fit, task.X, task.y, repeats=3)
    rows = {"skdebias": {"epochs": model.n_iter_, "seconds": seconds, "NDCG@10": task.ndcg(model)}}
    blend = BlendedRecommender(random_state=0, n_jobs=2)
    seconds, _ = timed(blend.fit, task.X, task.y, repeats=3)
    rows["the blend"] = {"seconds": seconds, "NDCG@10": task.ndcg(blend)}
    for name, peers in searches.items():
        best = max(peers, key=converged.get)
        rows[name] = race(best) | {"converged": converged[best]}
        print(name, best)
    table = pd.DataFrame(rows).T
    show("Time to quality", table.assign(ratio=table["seconds"] / table["seconds"].iloc[0]), 4)
    return best


def defaults(task):
    rng = np.random.default_rng(0)
    users, items = (pd.DataFrame(rng.normal(size=(size, 50))) for size in task.shape)
    # Features only cost time where they matter, so one column of each table does.
    fitted = ours().fit(task.X)
    users.loc[fitted.user_ids_, 0] += 30 * fitted.user_factors_[:, 1]
    items.loc[fitted.item_ids_, 0] += 10 * fitted.item_factors_[:, 1]
    plays = rng.geometric(0.3, len(task.X))
    grades = (
        rng.normal(0.6, 0.1, task.shape[1])[task.X["item"]] + rng.normal(0, 0.2, len(plays))
    ).clip(0.05, 1)
    runs = {
        "skdebias": (ours(), {}, 2),
        "skdebias, one thread": (ours(n_jobs=1), {}, 2),
        "skdebias, 30 epochs": (ours(tol=None, max_iter=30), {}, 1),
        "skdebias, play counts": (ours(), {"y": plays}, 2),
        "skdebias, informative grades": (ours(), {"y": grades}, 2),
        "skdebias, 50 item features": (ours(), {"item_features": items}, 2),
        "skdebias, 50 user features": (ours(), {"user_features": users}, 2),
        "irspack": (IrspackALS(task.shape), {}, 1),
        "implicit ALS": (ImplicitALS(task.shape), {}, 1),
        "LightFM WARP, 64 factors": (LightFMWARP(task.shape, 64, iterations=1, threads=2), {}, 1),
    }
    rows = {}
    for name, (model, given, repeats) in runs.items():
        seconds, _ = timed(model.fit, task.X, repeats=repeats, **given)
        epochs = model.n_iter_ if isinstance(model, GradedIPSMF) else model.iterations
        rows[name] = {"seconds": seconds, "epochs": epochs, "NDCG@10": task.ndcg(model)}
    show("Default fits", pd.DataFrame(rows).T, 4)
    # Equal grades take the same steps as informative ones, but for the relevance head and the mix.
    pairs = [
        [timed(ours().fit, task.X, y)[0] for y in (grades, 0 * grades + 0.5)] for _ in range(2)
    ]
    print(f"The second head adds {np.divide(*np.min(pairs, axis=0)) - 1:.0%}")


def serving(task, peer):
    matrix = sparse.csr_matrix((np.ones(len(task.X), "f4"), (task.X["user"], task.X["item"])))
    model = ours(max_iter=2).fit(task.X)
    adapter = ImplicitAdapter(clone(model)).fit(matrix, show_progress=False)
    users = np.arange(50_000)
    rows = matrix[users]
    calls = {
        "skdebias": lambda: model.recommend(users),
        "skdebias adapter": lambda: adapter.recommend(users, rows),
        "implicit": lambda: peer.model_.recommend(users, rows),
    }
    rates = dict.fromkeys(calls, 0)
    for blas_threads in 1, 2:  # each library at whichever suits it
        with threadpool_limits(blas_threads, "blas"):
            for name, call in calls.items():
                rates[name] = max(rates[name], len(users) / timed(call, repeats=2)[0])
    show("Top 10 of 30,000 items", {"users per second": rates})


if __name__ == "__main__":
    task = make_workload()
    ours(max_iter=2).fit(task.X[:100_000]).recommend([0])
    time_to_quality(make_workload(graded=True))
    serving(task, time_to_quality(task))
    defaults(task)
    runpy.run_path(str(Path(__file__).with_name("coclick_speed.py")), run_name="__main__")
