"""The half-life from a sample, and each item's trend from every shard."""

from typing import Any

import numpy as np
from distributed import Future

from .._data.events import TIME, Log
from .._data.history import History, ItemTotals
from .._data.pairs import sums_by
from .._data.times import warn_of_gap
from .._weights.trend import MOST_OUTLIERS, Clicks, Clock, present, trend_of
from ._cluster import Cluster


def fit_trend(
    cluster: Cluster,
    histories: list[Future],
    sample: Future,
    totals: ItemTotals,
    half_life: Any,
    kind: str,
) -> tuple[Clock, np.ndarray | None]:
    """Resolve `half_life`, and return the trend under it; None if nothing decays."""
    clock, some_times = cluster.fetch(cluster.run(_clock, sample, half_life, kind))
    latest = np.concatenate(cluster.gather(_latest_clicks, histories))
    warn_of_gap(np.union1d(some_times, latest), kind)
    if clock.half_life == np.inf:
        return clock, None
    now = present(latest, int(totals.clicks.sum()))
    return clock, trend_of(
        cluster.total(_recent_clicks, histories, clock.half_life, now)[0], totals
    )


def _clock(sample: Log, half_life: Any, kind: str) -> tuple[Clock, np.ndarray]:
    return Clock.of(half_life, kind, sample), sample.extras[TIME]


def _latest_clicks(history: History) -> np.ndarray:
    return np.sort(Clicks.of(history.log()).times)[-1 - MOST_OUTLIERS :].copy()


def _recent_clicks(history: History, half_life: float, now: float) -> tuple[np.ndarray]:
    clicks = Clicks.of(history.log())
    return (sums_by(clicks.items, clicks.decay(now, half_life), len(history.item_map)),)
