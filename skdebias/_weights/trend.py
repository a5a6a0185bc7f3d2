"""Exposure changes with time: an item's trend says how many of its clicks are recent."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.events import FIRST_TIME, TIME, Log
from .._data.history import History, ItemTotals, UserRows
from .._data.pairs import sums_by
from .._data.times import read_half_life

# An item's trend is (decayed clicks + RECENT_PRIOR) / (clicks + CLICKS_PRIOR), scaled to mean 1.
RECENT_PRIOR, CLICKS_PRIOR = 0.05, 5.0
_ROWS_PER_OUTLIER, MOST_OUTLIERS = 1000, 20
# "auto" predicts each of some last stretches of the log from all that came before it.
_JUDGED_SHARE, _N_STRETCHES = 0.2, 8
_HALF_LIVES = 2.0 ** np.arange(-12, 0.1, 0.5)  # as shares of the log's duration
_FEWEST_CLICKS, _MOST_CLICKS = 200, 1_000_000
_LEAST_GAIN = 0.01  # in the cosine with the clicks to come, over no decay


class Clicks(NamedTuple):
    """Clicked pairs, and when each last occurred."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, log: Log) -> Self:
        """Take a log's rows that have a signal."""
        return cls(log.users, log.items, log.extras[TIME]).take(log.signal > 0)

    def take(self, rows: np.ndarray) -> Self:
        """Keep some clicks."""
        return type(self)(*(values[rows] for values in self))

    def decay(self, now: float, half_life: float) -> np.ndarray:
        """Return how much each click still counts; later ones count in full."""
        return np.exp2(np.minimum(self.times - now, 0) / half_life)


@dataclass(frozen=True)
class Clock:
    """The kind of a log's times, and the half-life in their unit; infinity is no decay."""

    kind: str
    half_life: float

    @classmethod
    def of(cls, half_life: Any, kind: str, log: Log) -> Self:
        """Resolve the `half_life` parameter for a log."""
        automatic = isinstance(half_life, str) and half_life == "auto"
        return cls(kind, _best_half_life(log) if automatic else read_half_life(half_life, kind))


@dataclass(frozen=True)
class Recency:
    """Each item's clicks, decayed to the present. The few that are later still count in full."""

    half_life: float
    now: float
    decayed: np.ndarray
    outliers: Clicks

    @classmethod
    def of(cls, half_life: float, history: History) -> Self:
        """Add up a whole history."""
        clicks = Clicks.of(history.log())
        nothing = clicks.take(np.arange(0))
        return cls(half_life, -np.inf, np.empty(0), nothing).adding(clicks, history.totals)

    def updated(self, before: History, touched: UserRows, totals: ItemTotals) -> Self:
        """Exchange the touched users' earlier clicks for their present ones."""
        old = Clicks.of(before.of_rows(touched.users[touched.users < len(before.rows)]).log)
        decayed = self.decayed - self._sums(old, self.now, len(self.decayed))
        outliers = self.outliers.take(~np.isin(self.outliers.users, touched.users))
        new = Clicks.of(touched.log)
        new = new._replace(users=touched.users[new.users])
        return replace(self, decayed=decayed.clip(0), outliers=outliers).adding(new, totals)

    def trend(self, totals: ItemTotals) -> np.ndarray:
        """Return each item's multiplier."""
        recent = self.decayed + sums_by(self.outliers.items, None, len(self.decayed))
        return trend_of(recent, totals)

    def adding(self, new: Clicks, totals: ItemTotals) -> Self:
        """Count further clicks, which `totals` include, and move the present on."""
        clicks = Clicks(*map(np.concatenate, zip(self.outliers, new, strict=True)))
        now = max(self.now, present(clicks.times, int(totals.clicks.sum())))
        decayed = self._sums(clicks, now, len(totals.clicks))
        decayed[: len(self.decayed)] += self.decayed * np.exp2((self.now - now) / self.half_life)
        return replace(self, now=now, decayed=decayed, outliers=clicks.take(clicks.times > now))

    def _sums(self, clicks: Clicks, now: float, n_items: int) -> np.ndarray:
        decay = clicks.decay(now, self.half_life)
        return sums_by(clicks.items, decay * (clicks.times <= now), n_items)


def trend_of(recent: np.ndarray, totals: ItemTotals) -> np.ndarray:
    """Turn each item's decayed clicks into its multiplier, which averages 1 over all clicks."""
    trend = (recent + RECENT_PRIOR) / (totals.clicks + CLICKS_PRIOR)
    trend /= np.average(trend, weights=totals.clicks)
    return np.where(totals.rows == 0, 1, trend).astype(np.float32)  # new, and not stale


def present(times: np.ndarray, n_times: int | None = None) -> float:
    """Return the latest time but for a few rows, so that a stray timestamp cannot age the rest.

    If these are only the latest of `n_times`, and too few to tell, the result is -inf.
    """
    n_times = len(times) if n_times is None else n_times
    n_outliers = min(n_times // _ROWS_PER_OUTLIER + 1, MOST_OUTLIERS, (n_times - 1) // 2)
    if len(times) <= n_outliers:
        return -np.inf
    return float(np.partition(times, -1 - n_outliers)[-1 - n_outliers])


def _best_half_life(log: Log) -> float:
    """Find the decay under which the items' clicks best foretell their next ones, with no fit.

    Each pair counts once, when it first occurred, so that no later event leaks into the past.
    """
    clicks = np.flatnonzero(log.signal)
    if len(clicks) < _FEWEST_CLICKS:
        return np.inf
    clicks = clicks[:: len(clicks) // _MOST_CLICKS + 1]
    times = log.extras[FIRST_TIME][clicks]
    order = np.argsort(times, kind="stable")
    items, times = log.items[clicks[order]], np.minimum(times[order], present(times))
    cuts = np.quantile(times, np.linspace(1 - _JUDGED_SHARE, 1, _N_STRETCHES + 1)[:-1])
    edges = np.unique([0, *times.searchsorted(cuts), len(times)])
    duration = times[-1] - times[len(times) // 100]
    if len(edges) < 3 or duration == 0:
        return np.inf
    stretches = [slice(*ends) for ends in pairwise(edges)]
    counts = [sums_by(items[stretch], None, log.shape[1]) for stretch in stretches]

    def foresight(half_life: float) -> float:
        recent, total, now, cosines = np.zeros(log.shape[1]), np.zeros(log.shape[1]), times[0], []
        for stretch, own, coming in zip(stretches, counts, counts[1:], strict=False):
            before, now = now, times[stretch.stop - 1]
            decay = np.exp2((times[stretch] - now) / half_life)
            recent *= np.exp2((before - now) / half_life)
            recent += sums_by(items[stretch], decay, log.shape[1])
            total += own
            expected = total * (recent + RECENT_PRIOR) / (total + CLICKS_PRIOR)
            cosines.append(expected @ coming / np.linalg.norm(expected) / np.linalg.norm(coming))
        return float(np.mean(cosines))

    merits = [foresight(half_life) for half_life in duration * _HALF_LIVES]
    if max(merits) < foresight(np.inf) + _LEAST_GAIN:
        return np.inf
    return float(duration * _HALF_LIVES[np.argmax(merits)])
