"""The half-life from a sample, and each item's trend from every shard."""

from dataclasses import replace
from typing import Any

import numpy as np
from distributed import Future

from .._data.events import TIME, Log
from .._data.history import History, ItemTotals
from .._data.pairs import sums_by
from .._data.times import latest_time, n_compared_users, warn_of_stray_times
from .._weights.trend import MOST_OUTLIERS, Clicks, Clock, Trend, present, trend_of
from ._cluster import Cluster


def fit_trend(
    cluster: Cluster,
    histories: list[Future],
    sample: Future,
    totals: ItemTotals,
    n_users: int,
    half_life: Any,
    kind: str,
) -> tuple[Clock, Trend | None]:
    """Resolve `half_life`, and return the trend under it; None if nothing decays."""
    clock, some_times = cluster.fetch(cluster.run(_clock, sample, half_life, kind))
    parts = cluster.gather(_latest_times, histories, n_compared_users(n_users))
    by_user, last_clicks = map(np.concatenate, zip(*parts, strict=True))
    latest, n_clicks = latest_time(by_user, n_users), int(totals.clicks.sum())
    warn_of_stray_times(np.union1d(some_times, by_user), np.empty(0), latest, kind)
    if clock.chosen_on is not None:  # the sample has stood for the whole log
        clock = replace(clock, chosen_on=int(totals.rows.sum()))
    if not clock.decays:
        return clock, None
    now = present(last_clicks, latest, clock.half_life, n_clicks)
    recent = cluster.total(_recent_clicks, histories, clock.half_life, now)[0]
    return clock, Trend(trend_of(recent, totals))


def _clock(sample: Log, half_life: Any, kind: str) -> tuple[Clock, np.ndarray]:
    return Clock.of(half_life, kind, sample), sample.extras[TIME]


def _latest_times(history: History, n_users: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the last times of the latest users, and the times of the latest clicks."""
    clicks = np.sort(Clicks.of(history.log()).times)
    return np.sort(history.last_times)[-n_users:].copy(), clicks[-1 - MOST_OUTLIERS :].copy()


def _recent_clicks(history: History, half_life: float, now: float) -> tuple[np.ndarray]:
    clicks = Clicks.of(history.log())
    return (sums_by(clicks.items, clicks.decay(now, half_life), len(history.item_map)),)
