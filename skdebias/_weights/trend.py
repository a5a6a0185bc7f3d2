"""Exposure changes with time: an item's trend is the share of its clicks that are recent."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._data.events import FIRST_TIME, TIME, Log
from .._data.pairs import sums_by
from .._data.times import read_half_life

# An item's trend is (decayed clicks + RECENT_PRIOR) / (clicks + CLICKS_PRIOR).
RECENT_PRIOR, CLICKS_PRIOR = 0.05, 5.0
_FADE_POWER = 4  # the trend counts in full at the usual aims, and fades only near relevance
_ROWS_PER_STRAY, _MOST_STRAYS = 1000, 20
# "auto" predicts each of some last stretches of the log from all that came before it.
_JUDGED_SHARE, _N_STRETCHES = 0.2, 8
_HALF_LIVES = 2.0 ** np.arange(-12, 0.1, 0.5)  # as shares of the log's duration
_FEWEST_CLICKS, _MOST_CLICKS = 200, 1_000_000
_LEAST_GAIN = 0.01  # in the cosine with the clicks to come, over no decay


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

    def trend(self, log: Log) -> np.ndarray | None:
        """Return each item's multiplier, which is 1 on average over all clicks."""
        if self.half_life == np.inf or not (clicked := log.signal > 0).any():
            return None
        items, times = log.items[clicked], log.extras[TIME][clicked]
        decay = np.exp2(np.minimum(times - present(times), 0) / self.half_life)
        recent, clicks = (sums_by(items, values, log.shape[1]) for values in (decay, None))
        trend = (recent + RECENT_PRIOR) / (clicks + CLICKS_PRIOR)
        trend /= np.average(trend, weights=clicks)
        untried = sums_by(log.items, None, log.shape[1]) == 0  # which is new, and not stale
        return np.where(untried, 1, trend).astype(np.float32)


def present(times: np.ndarray) -> float:
    """Return the latest time but for a few rows, so that a stray timestamp cannot age the rest."""
    n_strays = min(len(times) // _ROWS_PER_STRAY + 1, _MOST_STRAYS, (len(times) - 1) // 2)
    return float(np.partition(times, -1 - n_strays)[-1 - n_strays])


def trend_power(aim: float) -> float:
    """Return the power of the trend at an aim: being on show now says nothing of being liked."""
    return 1 - aim**_FADE_POWER


def multipliers_at(aim: float, trend: np.ndarray, n_items: int) -> np.ndarray:
    """Return each item's multiplier; those added since, and a last unknown one, get 1."""
    return np.pad(trend, (0, n_items + 1 - len(trend)), constant_values=1) ** np.float32(
        trend_power(aim)
    )


def relevance_damping(aim: float, trend: np.ndarray | None, n_items: int) -> np.ndarray:
    """Return what keeps a rising trend from magnifying the relevance head's part of a score.

    A new hit has a small click score and a large multiplier, so its appeal would decide alone.
    """
    if trend is None:
        return np.ones(n_items + 1, dtype=np.float32)
    return 1 / np.maximum(multipliers_at(aim, trend, n_items), 1)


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
