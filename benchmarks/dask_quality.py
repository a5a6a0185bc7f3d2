"""Default fits on a cluster and on one machine, against held-out clicks."""

import dask.dataframe as dd
import numpy as np
from distributed import Client
from protocols import click_logs, show

from skdebias import GradedIPSMF
from skdebias.dask import DaskGradedIPSMF

SEEDS = range(3)


def compare(task):
    frame = dd.from_pandas(task.X.assign(y=task.y).reset_index(drop=True), npartitions=2)
    remote = np.mean(
        [task.ndcg(DaskGradedIPSMF(random_state=s).fit(frame, "y").to_local()) for s in SEEDS]
    )
    local = np.mean([task.ndcg(GradedIPSMF(random_state=s).fit(task.X, task.y)) for s in SEEDS])
    return {"Dask": remote, "local": local, "share": remote / local}


if __name__ == "__main__":
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None):
        show("NDCG@10", {name: compare(task) for name, task in click_logs().items()})
