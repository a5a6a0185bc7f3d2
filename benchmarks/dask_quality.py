"""Default fits on a cluster and on one machine, against held-out clicks."""

import dask.dataframe as dd
from distributed import Client
from protocols import click_logs, show

from skdebias import GradedIPSMF
from skdebias.dask import DaskGradedIPSMF


def compare(task):
    frame = dd.from_pandas(task.X.assign(y=task.y).reset_index(drop=True), npartitions=2)
    remote = task.ndcg(DaskGradedIPSMF(random_state=0).fit(frame, "y").to_local())
    local = task.ndcg(GradedIPSMF(random_state=0).fit(task.X, task.y))
    return {"Dask": remote, "local": local, "share": remote / local}


if __name__ == "__main__":
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None):
        show("NDCG@10", {name: compare(task) for name, task in click_logs().items()})
