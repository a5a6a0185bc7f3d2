"""Exposure changes with time: an item's trend says how many of its clicks are recent."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.derived import NOT_STORED
from .._data.events import FIRST_TIME, TIME, Log
from .._data.history import History, ItemTotals, UserRows, latest_of
from .._data.pairs import sums_by
from .._data.times import ROW_ORDER, read_half_life

# An item's trend is (decayed clicks + RECENT_PRIOR) / (clicks + CLICKS_PRIOR), scaled to mean 1.
RECENT_PRIOR, CLICKS_PRIOR = 0.05, 5.0
_ROWS_PER_OUTLIER, MOST_OUTLIERS, _SCALES_AHEAD = 1000, 20, 3
# "auto" predicts each of some last stretches of the log from all that came before it.
_JUDGED_SHARE, _N_STRETCHES = 0.2, 8
_HALF_LIVES = 2.0 ** np.arange(-12, 0.1, 0.5)  # as shares of the log's duration
_FEWEST_CLICKS, _MOST_CLICKS = 200, 1_000_000
_OUTGROWN = 1.25  # it is chosen again once the log has this many times the rows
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
    """The kind of a log's times, and the half-life in their unit; infinity is no decay.

    A half-life that was "auto" notes the number of rows that it was `chosen_on`. A log is
    `in_baskets` if most of a user's items share their time with the one before: they have no order.
    """

    kind: str
    half_life: float
    chosen_on: int | None = None
    in_baskets: bool = False

    @classmethod
    def of(cls, half_life: Any, kind: str, log: Log) -> Self:
        """Resolve the `half_life` parameter for a log."""
        if isinstance(half_life, str) and half_life == "auto":
            return cls(kind, _best_half_life(log), len(log), _is_in_baskets(log))
        return cls(kind, read_half_life(half_life, kind), None, _is_in_baskets(log))

    @property
    def is_real(self) -> bool:
        """Whether the times come from a column, and not from the order of the rows."""
        return self.kind != ROW_ORDER

    @property
    def decays(self) -> bool:
        """Whether there is a trend."""
        return self.half_life < np.inf

    def after(self, time: float, steps: np.ndarray) -> np.ndarray:
        """Return times just after one: in the order of some steps from 0, if the log had order."""
        steps = 1 + steps * (not self.in_baskets)
        time = time if np.isfinite(time) else 0.0  # the model has kept no rows
        return time + steps * (2 * np.spacing(max(abs(time), 1.0)) if self.is_real else 1.0)

    def following(self, log: Log) -> Self:
        """Choose "auto" again, if the log has outgrown the choice."""
        if self.chosen_on is None or len(log) < _OUTGROWN * self.chosen_on:
            return self
        return self.of("auto", self.kind, log)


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
        return cls(half_life, -np.inf, np.empty(0), nothing).adding(clicks, history)

    def updated(self, before: History, touched: UserRows, history: History) -> Self:
        """Exchange the touched users' earlier clicks for their present ones."""
        old = Clicks.of(before.of_rows(touched.users[touched.users < len(before.rows)]).log)
        decayed = self.decayed - self._sums(old, self.now, len(self.decayed))
        outliers = self.outliers.take(~np.isin(self.outliers.users, touched.users))
        new = Clicks.of(touched.log)
        new = new._replace(users=touched.users[new.users])
        return replace(self, decayed=decayed.clip(0), outliers=outliers).adding(new, history)

    def trend(self, totals: ItemTotals) -> np.ndarray:
        """Return each item's multiplier."""
        recent = self.decayed + sums_by(self.outliers.items, None, len(self.decayed))
        return trend_of(recent, totals)

    def adding(self, new: Clicks, history: History) -> Self:
        """Count further clicks, which `history` includes, and move the present on."""
        clicks = Clicks(*map(np.concatenate, zip(self.outliers, new, strict=True)))
        totals = history.totals
        n_clicks = int(totals.clicks.sum())
        now = max(self.now, present(clicks.times, history.latest, self.half_life, n_clicks))
        decayed = self._sums(clicks, now, len(totals.clicks))
        decayed[: len(self.decayed)] += self.decayed * np.exp2((self.now - now) / self.half_life)
        return replace(self, now=now, decayed=decayed, outliers=clicks.take(clicks.times > now))

    def _sums(self, clicks: Clicks, now: float, n_items: int) -> np.ndarray:
        decay = clicks.decay(now, self.half_life)
        return sums_by(clicks.items, decay * (clicks.times <= now), n_items)


@dataclass(frozen=True, eq=False)
class Trend:
    """Each item's share of clicks that are recent, over the average share: above 1 it is rising.

    `recency` lets an update find the next values from its own rows; None until it is needed.
    """

    values: np.ndarray  # (n_items,)
    recency: Recency | None = field(default=None, metadata=NOT_STORED)

    @classmethod
    def of(cls, clock: Clock | None, history: History) -> Self | None:
        """Add up a whole history; None if nothing decays."""
        if not (clock and clock.decays):
            return None
        recency = Recency.of(clock.half_life, history)
        return cls(recency.trend(history.totals), recency)

    def updated(self, before: History, touched: UserRows, history: History) -> Self:
        """Move the present on to the touched users' latest events. There must be a `recency`."""
        assert self.recency is not None
        recency = self.recency.updated(before, touched, history)
        return type(self)(recency.trend(history.totals), recency)

    def padded_to(self, n_items: int) -> Self:
        """Append items that neither rise nor fall."""
        values = np.pad(self.values, (0, n_items - len(self.values)), constant_values=1)
        return replace(self, values=values)


def trend_of(recent: np.ndarray, totals: ItemTotals) -> np.ndarray:
    """Turn each item's decayed clicks into its multiplier, which averages 1 over all clicks."""
    trend = (recent + RECENT_PRIOR) / (totals.clicks + CLICKS_PRIOR)
    trend /= np.average(trend, weights=totals.clicks)
    return np.where(totals.rows == 0, 1, trend).astype(np.float32)  # new, and not stale


def present(times: np.ndarray, latest: float, scale: float, n_times: int | None = None) -> float:
    """Return the last time but for a few rows, or else the users' `latest_time`.

    A few users may be ahead of that by a few times `scale`, such as the half-life, which harms
    nobody. If these times are only the latest of `n_times`, and too few to tell, it is -inf.
    """
    n_times = len(times) if n_times is None else n_times
    n_outliers = min(n_times // _ROWS_PER_OUTLIER + 1, MOST_OUTLIERS, (n_times - 1) // 2)
    if len(times) <= n_outliers:
        return -np.inf
    last = float(np.partition(times, -1 - n_outliers)[-1 - n_outliers])
    return last if last <= latest + _SCALES_AHEAD * scale else latest


def _is_in_baskets(log: Log) -> bool:
    clicks = Clicks.of(log.take(slice(_MOST_CLICKS)))
    n_users = len(np.unique(clicks.users))
    n_visits = len(np.unique(clicks.users + 1j * clicks.times))
    return len(clicks.users) - n_visits > n_visits - n_users


def _best_half_life(log: Log) -> float:
    """Find the decay under which the items' clicks best foretell their next ones, with no fit.

    Each pair counts once, when it first occurred, so that no later event leaks into the past. No
    user counts for more clicks than the median user has, so that a few busy ones cannot decide.
    """
    clicks = np.flatnonzero(log.signal)
    if len(clicks) < _FEWEST_CLICKS:
        return np.inf
    activity = sums_by(log.users[clicks], None, log.shape[0])
    clicks = clicks[:: len(clicks) // _MOST_CLICKS + 1]
    clicks = clicks[np.argsort(log.extras[FIRST_TIME][clicks], kind="stable")]
    items, times = log.items[clicks], log.extras[FIRST_TIME][clicks]
    times = np.minimum(times, present(times, latest_of(log), 0))
    weights = np.minimum(np.median(activity[activity > 0]) / activity[log.users[clicks]], 1)
    shares = np.linspace(1 - _JUDGED_SHARE, 1, _N_STRETCHES + 1)[:-1]
    cuts = times[(weights.cumsum() / weights.sum()).searchsorted(shares)]
    edges = np.unique([0, *times.searchsorted(cuts), len(times)])
    # By the later half of the distinct times, which placeholders such as 1970 do not reach.
    duration = 2 * (times[-1] - np.median(np.unique(times)))
    if len(edges) < 3 or duration == 0:
        return np.inf
    stretches = [slice(*ends) for ends in pairwise(edges)]
    counts = [sums_by(items[stretch], weights[stretch], log.shape[1]) for stretch in stretches]

    def foresight(half_life: float) -> float:
        recent, total, now, cosines = np.zeros(log.shape[1]), np.zeros(log.shape[1]), times[0], []
        for stretch, own, coming in zip(stretches, counts, counts[1:], strict=False):
            before, now = now, times[stretch.stop - 1]
            decay = weights[stretch] * np.exp2((times[stretch] - now) / half_life)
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
