"""Start-up time, and time and memory from 10 to 100 million rows, each in a new process (Linux)."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import data_folder, show
from workload import make_workload, memory, timed

FIRST_USE = """
import sys, skdebias.datasets
data = skdebias.datasets.load_lastfm(sys.argv[1])
model = skdebias.GradedIPSMF().fit(data.X, data.y)
model.recommend(model.user_ids_)
"""


def start_up():
    with tempfile.TemporaryDirectory() as cache:

        def run(code, repeats):
            command = [sys.executable, "-c", code, data_folder("lastfm")]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            return timed(subprocess.run, command, env=env, check=True, repeats=repeats)[0]

        table = {
            "import sklearn": run("import sklearn", 3),
            "first fit and recommend": run(FIRST_USE, 1),
            "later fit and recommend": run(FIRST_USE, 3),
        }
    show("Seconds for a whole process", {"seconds": table}, 2)


def measure(file):
    """Print a default fit's seconds, epochs, and bytes: before it, at its peak, in the factors."""
    from skdebias import GradedIPSMF

    log = pd.DataFrame(dict(np.load(file)), copy=False)
    X, y = log[["user", "item"]], log["grade"].to_numpy()
    model = GradedIPSMF(random_state=0, n_jobs=2)
    model.fit(X[:100_000], y[:100_000])
    before = memory("VmRSS")
    seconds, _ = timed(model.fit, X, y)
    factors = model.user_factors_.nbytes + model.item_factors_.nbytes
    print(seconds, model.n_iter_, before, memory("VmHWM"), factors)


def growth():
    rows = {}
    for n_rows in 10_000_000, 100_000_000:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "log.npz"
            task = make_workload(n_rows, graded=True)
            np.savez(file, **task.X, grade=task.y)
            del task
            output = subprocess.check_output([sys.executable, __file__, file], text=True)
        seconds, epochs, before, peak, factors = map(float, output.split())
        rows[f"{n_rows:,} rows"] = {
            "seconds": seconds,
            "epochs": epochs,
            "process peak, GB": peak / 1e9,
            "fit's own peak, GB": (peak - before) / 1e9,
            "bytes per row beyond input and factors": (peak - before - factors) / n_rows,
        }
    table = pd.DataFrame(rows)
    show("A default fit", table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]), 2)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        start_up()
        growth()
