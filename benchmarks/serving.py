"""Re-ranking, small updates, neighbours and single queries, on two threads."""

import copy

import numpy as np
import pandas as pd
from peers import ImplicitALS
from protocols import data_folder, lastfm, show
from scipy import sparse
from threadpoolctl import threadpool_limits
from workload import make_workload, timed

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF
from skdebias.compat import ImplicitAdapter
from skdebias.datasets import load_online_retail

BATCH, N_UPDATES = 100, 1000
SPARE = 1.2  # a small workload falls short of its size, by its held-out rows


def reranking(n_items):
    rng, n_users = np.random.default_rng(0), 100_000
    items = rng.permutation(np.arange(3_000_000) % n_items)
    log = pd.DataFrame({"user": rng.integers(n_users, size=len(items)), "item": items})
    model, users = GradedIPSMF(max_iter=1, random_state=0).fit(log), np.arange(n_users)
    offers = np.column_stack([users.repeat(100), rng.integers(n_items, size=100 * n_users)])
    return timed(model.recommend, users, items=offers, repeats=3)[0]


def update_times(n_rows, kind=GradedIPSMF, n_updates=N_UPDATES, **options):
    n_needed = n_rows + BATCH * n_updates
    X = make_workload(int(SPARE * n_needed)).X[:n_needed]
    X, y, row = (
        X.assign(time=np.arange(len(X))),
        np.random.default_rng(0).geometric(0.3, len(X)),
        {},
    )
    for name, signal in ("clicks", np.ones_like(y)), ("plays", y):
        model = kind(random_state=0, **options)
        row[f"{name}, fit"] = 1000 * timed(model.fit, X[:n_rows], signal[:n_rows])[0]
        batches = [slice(start, start + BATCH) for start in range(n_rows, len(X), BATCH)]
        times = 1000 * np.array([timed(model.partial_fit, X[b], signal[b])[0] for b in batches])
        row |= {f"{name}, {f.__name__}": f(times) for f in (np.median, np.mean, np.max)}
    return row


def update_quality(task, batch, kind=GradedIPSMF):
    order = np.random.default_rng(0).permutation(len(task.X))
    X, y = task.X.iloc[order], np.ones(len(order)) if task.y is None else task.y[order]
    first = len(X) - batch * N_UPDATES
    refit = task.ndcg(kind(random_state=0).fit(X, y))
    stale = kind(random_state=0).fit(X[:first], y[:first])
    model = copy.copy(stale)
    for start in range(first, len(X), batch):
        model.partial_fit(X[start : start + batch], y[start : start + batch])
    shares = {"updated": task.ndcg(model) / refit, "not updated": task.ndcg(stale) / refit}
    return {"rows in updates": 1 - first / len(X)} | shares


def lone_neighbours(model, task):
    listeners = task.X["item"].value_counts()
    lists = model.fit(task.X, task.y).similar_items(listeners.index[listeners >= 10])
    return (listeners[lists["neighbor"]] == 1).mean()


def one_list():
    """Serve one user or cart of Online Retail, whose item ids are strings."""
    blend = BlendedRecommender(time_col="time", random_state=0)
    blend.fit(load_online_retail(data_folder("retail")).X)
    user = blend.user_ids_[5]
    stock = np.random.default_rng(0).permutation(blend.item_ids_)[:3000].tolist()
    calls = {
        "plain": lambda model: model.recommend(user),
        "3,000 in stock": lambda model: model.recommend(user, items=stock),
        "explore=0.2": lambda model: model.recommend(user, explore=0.2),
        "a cart of three": lambda model: model.recommend_for(stock[:3]),
    }
    return {
        name: {
            type(model).__name__: 1000 * np.median([timed(call, model)[0] for _ in range(1000)])
            for model in (*blend.estimators_, blend)
        }
        for name, call in calls.items()
    }


def single_queries(task):
    matrix = sparse.csr_matrix((np.ones(len(task.X), "f4"), (task.X["user"], task.X["item"])))
    adapter = ImplicitAdapter(GradedIPSMF(max_iter=2)).fit(matrix, show_progress=False)
    model, peer = adapter.estimator_, ImplicitALS(task.shape, 64, iterations=1).fit(task.X).model_
    rows = {n: matrix[n] for n in range(0, 30_000, 30)}
    calls = {
        ("frame", "recommend"): model.recommend,
        ("adapter", "recommend"): lambda user: adapter.recommend(user, rows[user]),
        ("implicit", "recommend"): lambda user: peer.recommend(user, rows[user]),
        ("frame", "similar_items"): model.similar_items,
        ("adapter", "similar_items"): adapter.similar_items,
        ("implicit", "similar_items"): peer.similar_items,
    }
    best = pd.Series(np.inf, calls)
    for blas_threads in (1, 2) * 3:  # each library at whichever suits it
        with threadpool_limits(blas_threads, "blas"):
            for name, call in calls.items():
                best[name] = min(best[name], 1000 * np.median([timed(call, n)[0] for n in rows]))
    return best.unstack()


if __name__ == "__main__":
    show("One query, ms", single_queries(make_workload()))
    sizes = 10_000, 100_000, 1_000_000
    show("Re-ranking, by items", {"seconds": {size: reranking(size) for size in sizes}})
    show("Updates, ms, by rows", {size: update_times(size) for size in (500_000, 5_000_000)}, 1)
    timed_blend = {"kind": BlendedRecommender, "time_col": "time", "n_updates": 250}
    sizes = 250_000, 2_500_000
    show("The blend's updates, ms", {size: update_times(size, **timed_blend) for size in sizes}, 1)
    plays = lastfm(raw=True)
    tasks = {f"{n:,} rows": (make_workload(n), BATCH) for n in (600_000, 5_100_000)}
    tasks["Last.fm"] = plays, 5
    show("NDCG@10 / a refit's", {name: update_quality(*task) for name, task in tasks.items()})
    show(
        "The same for the blend",
        {"350,000 rows": update_quality(make_workload(350_000), BATCH, BlendedRecommender)},
    )
    show("One list, ms", one_list())
    kinds = GradedIPSMF, GradedIPSEASE, BlendedRecommender
    shares = {kind.__name__: lone_neighbours(kind(random_state=0), plays) for kind in kinds}
    show("Neighbours with one listener", {"share": shares}, 4)
