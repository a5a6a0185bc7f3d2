"""Fit 100 million rows from Parquet on two workers, each with less memory than a local fit needs.

Usage: ``dask_scale.py [N_ROWS]``, on Linux. Bytes moved are those of the loopback interface.
"""

import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, LocalCluster
from workload import make_workload, memory

from skdebias._fitting import listening
from skdebias.dask import DaskGradedIPSMF

ROWS_PER_FILE = 5_000_000
LIMIT = "3GB"


def mark():
    return time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def main(n_rows):
    task = make_workload(n_rows)
    with tempfile.TemporaryDirectory() as folder:
        for n, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
            task.X[start : start + ROWS_PER_FILE].to_parquet(
                Path(folder) / f"{n}.parquet", index=False
            )
        task.X = task.X[task.X["user"] < 5000]
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": LIMIT}
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
            Client(cluster) as client,
        ):
            workers, marks = set(client.scheduler_info()["workers"]), [mark()]
            with listening(lambda _: marks.append(mark())):
                model = DaskGradedIPSMF(random_state=0).fit(dd.read_parquet(folder))
            local = model.to_local(keep_history=False)
            total = mark()[0] - marks[0][0]
            pids = client.run(lambda: psutil.Process().pid)
            peaks = [memory("VmHWM", pid) / 1e9 for pid in pids.values()]
    steps = np.diff(marks, axis=0)
    seconds, moved = np.median(steps[1:], axis=0)
    print(f"{n_rows:,} rows, {model.n_iter_} epochs: {total:.0f} s, NDCG@10 {task.ndcg(local):.4f}")
    print(f"Setup: {steps[0, 0] - seconds:.0f} s, {(steps[0, 1] - moved) / 1e6:,.0f} MB moved")
    print(f"Per epoch: {seconds:.1f} s, {moved / 1e6:,.0f} MB moved")
    print(
        f"Workers' peaks: {np.round(peaks, 2)} GB of {LIMIT}; restarts: {len(workers - set(pids))}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000_000)
