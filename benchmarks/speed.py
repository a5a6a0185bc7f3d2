"""Fitting, serving and updating, beside irspack and implicit, on two threads (Linux).

    python benchmarks/speed.py [real workload growth serving updates start_up cluster]

Times run from the DataFrame on, after compilation. Rivals take turns, and each keeps its best time.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pandas as pd
import protocols as logs
from peers import ImplicitALS, IrspackALS
from protocols import PAIR, run_sections, show
from scipy import sparse
from scipy.stats import gmean
from workload import make_workload, memory, timed

import skdebias
from skdebias import BlendedRecommender, GradedIPSMF
from skdebias.compat import ImplicitAdapter

OURS = {"random_state": 0, "n_jobs": 2}
NEAR_BEST = 0.98


def race(models, task, rounds):
    """Return each model's best time and its quality."""
    times = [[timed(m.fit, task.X, task.y)[0] for m in models.values()] for _ in range(rounds)]
    quality = [task.ndcg(model) for model in models.values()]
    return pd.DataFrame({"seconds": np.min(times, axis=0), "NDCG": quality}, list(models))


def tuned_irspack(task, grid, most_epochs):
    """Return irspack at its best setting on the test data, with the fewest epochs that come near.

    Also return every setting's quality after the most epochs.
    """
    peers = [IrspackALS(task.shape, 64, alpha0, reg, most_epochs) for alpha0, reg in grid]
    qualities = np.array([task.ndcg(peer.fit(task.X, task.y)) for peer in peers])
    peer = peers[qualities.argmax()]
    for epochs in range(1, most_epochs + 1):
        quality = task.ndcg(peer.set_params(iterations=epochs).fit(task.X, task.y))
        if quality >= NEAR_BEST * qualities.max():
            break
    return peer, qualities


def real():
    """Bare clicks, judged by the NDCG@20 of up to 3,000 users."""
    tables = {}
    for name, task in logs.bare_logs().items():
        grid = list(product([0.03, 0.1, 0.3, 1], [0.003, 0.01, 0.03, 0.1]))
        peer, qualities = tuned_irspack(task, grid, most_epochs=12)
        default = GradedIPSMF(**OURS).fit(task.X)
        given = {"alpha": default.alpha_, "unobserved_weight": default.unobserved_weight_}
        models = {"irspack": peer, "settings given": GradedIPSMF(**given, **OURS)}
        table = race(models | {"default": default, "blend": BlendedRecommender(**OURS)}, task, 5)
        # A random search draws settings until one is as good as ours, or near the best, and refits.
        enough = min(table["NDCG"]["default"], NEAR_BEST * qualities.max())
        n_fits = (len(grid) + 1) / (np.count_nonzero(qualities >= enough) + 1) + 1
        table.loc["irspack's search"] = n_fits * table["seconds"]["irspack"], enough
        speed, quality = table["seconds"]["irspack"] / table["seconds"], table["NDCG"]
        tables[name] = table.assign(speed=speed, quality=quality / qualities.max())
        show(f"{name}, {len(task.X):,} rows: {peer}", tables[name])
    show("Geometric means", pd.concat(tables).groupby(level=1, sort=False).agg(gmean))


def workload():
    task = make_workload(graded=True)
    peer, _ = tuned_irspack(task, [(0.1, 1e-3), (0.3, 1e-3), (1, 3e-4)], most_epochs=8)
    models = {"irspack": peer, "default": GradedIPSMF(**OURS), "blend": BlendedRecommender(**OURS)}
    table = race(models, task, 3)
    show("Ten million rows", table.assign(speed=table["seconds"]["irspack"] / table["seconds"]))


def one_fit(kind, task):
    """Return a fit's seconds, and the megabytes by which it raises a new process's peak."""
    kind(**OURS).fit(task.X[:5000], task.y[:5000])
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before, (seconds, _) = memory("VmRSS"), timed(kind(**OURS).fit, task.X, task.y)
    return {"seconds": seconds, "MB": (memory("VmHWM") - before) / 1e6}


def growth():
    rows = {}
    for n_rows in 10 ** np.arange(4, 9):
        task = make_workload(n_rows, n_items=min(n_rows // 20, 30_000), graded=True)
        for kind in GradedIPSMF, BlendedRecommender:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows[kind.__name__, n_rows] = pool.submit(one_fit, kind, task).result()
    show("A default fit, by rows", pd.DataFrame(rows).T.sort_index(), 2)


def milliseconds(call, arguments):
    return 1000 * np.median([timed(call, argument)[0] for argument in arguments])


def serving():
    """Online Retail's customers, with times for the blend."""
    X, rows = logs.retail().X, {}
    codes = X[PAIR].drop_duplicates().apply(lambda ids: pd.factorize(ids)[0])
    matrix = sparse.csr_matrix((np.ones(len(codes), "f4"), (codes["user"], codes["item"])))
    adapter = ImplicitAdapter(GradedIPSMF(**OURS)).fit(matrix, show_progress=False)
    peer = ImplicitALS(matrix.shape, 64, iterations=1).fit(codes).model_
    everyone, own = np.arange(matrix.shape[0]), [matrix[user] for user in range(1000)]
    for name, model in ("implicit", peer), ("ImplicitAdapter", adapter):
        rows[name] = {
            "one user, ms": milliseconds(lambda n, m=model: m.recommend(n, own[n]), range(1000)),
            "users a second": len(everyone)
            / timed(model.recommend, everyone, matrix, repeats=3)[0],
        }
    for model in GradedIPSMF(time_col=None, **OURS), BlendedRecommender(**OURS):
        users, carts = model.fit(X).user_ids_, model.item_ids_[:3000].reshape(-1, 3)
        rows[type(model).__name__] = {
            "one user, ms": milliseconds(model.recommend, users[:1000]),
            "users a second": len(users) / timed(model.recommend, users, repeats=3)[0],
            "another aim, ms": milliseconds(partial(model.recommend, aim=0.7), users[:1000]),
            "a cart, ms": milliseconds(model.recommend_for, carts),
        }
    show("The top ten", pd.DataFrame(rows).T, 2)


def updates():
    """Last.fm's last tenth of rows comes in batches of ten; or a tenth of its users as visitors."""
    task, rows = logs.lastfm(raw=True), {}
    order = np.random.default_rng(0).permutation(len(task.X))
    X, y, first = task.X.iloc[order], task.y[order], int(0.9 * len(order))
    for kind in GradedIPSMF, BlendedRecommender:
        refit, model = task.ndcg(kind(**OURS).fit(X, y)), kind(**OURS).fit(X[:first], y[:first])
        stale, starts = task.ndcg(model), range(first, len(X), 10)
        times = [timed(model.partial_fit, X[n : n + 10], y[n : n + 10])[0] for n in starts]
        rows[kind.__name__] = {
            "median, ms": 1000 * np.median(times),
            "slowest, ms": 1000 * max(times),
            "quality over a refit's": task.ndcg(model) / refit,
            "with no updates": stale / refit,
        }
    show("Updates", pd.DataFrame(rows).T)


def start_up():
    code = "import sys, skdebias.datasets as d; data = d.load_lastfm(sys.argv[1]); import skdebias;"
    code += "model = skdebias.BlendedRecommender().fit(data.X, data.y); model.recommend(2)"
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", code, logs.data_folder("lastfm")]
        run = partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        times = {name: timed(run, check=True)[0] for name in ("first process", "later ones")}
    show("Import, fit and recommend", {"seconds": times}, 1)


def cluster(n_rows=100_000_000, rows_per_file=5_000_000):
    """Fit from Parquet on two workers, each with less memory than a local fit needs."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from skdebias.dask import DaskGradedIPSMF

    task = make_workload(n_rows)
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "3GB"}
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, n_rows, rows_per_file):
            task.X[start : start + rows_per_file].to_parquet(
                f"{folder}/{start}.parquet", index=False
            )
        task.X = task.X[task.X["user"] < 5000]
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **options) as own,
            Client(own) as client,
        ):
            seconds, model = timed(DaskGradedIPSMF(random_state=0).fit, dd.read_parquet(folder))
            peaks = [memory("VmHWM", pid) / 1e9 for pid in client.run(os.getpid).values()]
            row = {"seconds": seconds, "epochs": model.n_iter_, "a worker's peak, GB": max(peaks)}
            local = model.to_local(keep_history=False)  # whose lists would keep the seen items
            vectors = {name: getattr(local, name) for name in ("user_factors_", "item_factors_")}
            row["NDCG@10"] = task.ndcg(SimpleNamespace(**vectors))
    show("Dask", {f"{n_rows:,} rows": row})


if __name__ == "__main__":
    skdebias.warm_up()
    run_sections(real, workload, growth, serving, updates, start_up, cluster)
