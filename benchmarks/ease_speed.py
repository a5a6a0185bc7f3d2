"""The item model and the blend on the speed workload, beside RP3beta, and on large catalogues."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from peers import RP3beta
from protocols import show
from workload import make_workload, memory, timed

from skdebias import BlendedRecommender, GradedIPSEASE

RUNS = {
    "RP3beta": (RP3beta, 10_000_000, 30_000),
    "GradedIPSEASE": (GradedIPSEASE, 10_000_000, 30_000),
    "BlendedRecommender": (BlendedRecommender, 10_000_000, 30_000),
    "GradedIPSEASE, 100,000 items": (GradedIPSEASE, 3_000_000, 100_000),
    "GradedIPSEASE, 300,000 items": (GradedIPSEASE, 9_000_000, 300_000),
}


def measure(kind, n_rows, n_items):
    task = make_workload(n_rows, n_items)
    model = RP3beta(task.shape) if kind is RP3beta else kind(n_jobs=2, random_state=0)
    if kind is not RP3beta:
        model.fit(task.X[:100_000]).recommend([0])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    row = {"seconds": timed(model.fit, task.X)[0], "peak GB": memory("VmHWM") / 1e9}
    if kind is not RP3beta:
        row["lists per second"] = 20_000 / timed(model.recommend, np.arange(20_000), repeats=2)[0]
    return row | {"NDCG@10": task.ndcg(model, users=np.arange(2000))}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {name: pool.submit(measure, *run).result() for name, run in RUNS.items()}
    show("One process each", pd.DataFrame(rows).T)
