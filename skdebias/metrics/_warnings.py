"""Say when a score does not mean what it seems to."""

from collections.abc import Iterable

import numpy as np

from .._data.checks import warn
from .._data.table import Table
from .._data.times import read_times

_OVERSHOOT = 0.2
_LEAST_EARLIER, _CHANCE = 0.1, 1e-6


def warn_of_overshoot(metric: str, estimate: float) -> None:
    """Warn if the estimate of a share is further out than noise explains."""
    if estimate < -_OVERSHOOT or estimate > 1 + _OVERSHOOT:
        warn(
            f"The debiased {metric} came out far outside [0, 1], at {estimate:.2f}, so it "
            "estimates nothing: the propensities do not fit this log, as where exposure is "
            "personal. Log them, or judge by debias=None."
        )


def warn_of_time_split(held: np.ndarray, others: np.ndarray) -> bool:
    """Warn if more of the `others` precede every held-out time than a random split allows."""
    earlier = float(np.mean(others < held.min()))
    if by_time := earlier > _LEAST_EARLIER and (1 - earlier) ** len(held) < _CHANCE:
        warn(
            "These held-out rows come from a split by time, but debias assumes a random split of "
            "one log: exposure changes with time, so its weights do not hold. Use debias=None "
            "here, or split with PairKFold."
        )
    return by_time


def warn_of_any_time_split(held: Table, whole: Table, id_columns: Iterable[int]) -> None:
    """Do so for the first column, ids aside, by which the whole log seems to have been split."""
    if (held.n_columns, held.names) != (whole.n_columns, whole.names):
        return
    for position in sorted(set(range(held.n_columns)) - set(id_columns)):
        try:
            times = [read_times(table.series(position), "")[0] for table in (held, whole)]
        except ValueError:  # this column holds no times
            continue
        if warn_of_time_split(*times):
            return
