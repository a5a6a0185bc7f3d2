"""Time: any model, with each item's scores multiplied by  trend^(1 − aim⁴).

An item's trend, from `_weights.trend`, is the share of its clicks that are recent, over the average
share: above 1 it is rising. It says what is on show now, and nothing of what is liked, so it fades
out as the aim nears relevance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.derived import derived
from .._data.events import Log
from .._data.history import History
from .._rankers.protocol import Ranker
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.trend import Clock, Recency
from .protocol import Explained, Model, Wrapper

_FADE_POWER = 4


@dataclass(frozen=True, eq=False)
class Trended(Wrapper):
    """`recency` lets an update find the next trend from its own rows; None until it is needed."""

    trend: np.ndarray  # (n_items,), less any items that were added by their features
    recency: Recency | None = None

    @classmethod
    def of(cls, model: Model, trend: np.ndarray, recency: Recency | None = None) -> Self:
        """Put a model under a trend."""
        return cls(model.under_trend(trend), trend, recency)

    @classmethod
    def of_history(cls, model: Model, clock: Clock, history: History) -> Self:
        """Put a model under the trend of a whole history."""
        recency = Recency.of(clock.half_life, history)
        return cls.of(model, recency.trend(history.totals), recency)

    @property
    def ranker(self) -> Ranker:
        """The inner ranker, times the multipliers."""
        return self._ranker()

    @property
    def item_trend(self) -> np.ndarray:
        return self.trend

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Multiply the new users' scores too."""
        return self.model.fold_in(log, grades, rows, workers).times(self._multipliers())

    def contributions(self, score: Explained) -> np.ndarray:
        """Multiply each row's share."""
        shares, untrended = self.model.contributions(score), self.untrended_contributions(score)
        return untrended + (shares - untrended) * self._multipliers()[score.item]

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Update the model, move the present on to the latest events, and take the trend there."""
        model = self.model.updated(update, workers)
        history, clock = update.history, update.grading.clock
        assert clock is not None
        if not (clock.decays and history.totals.clicks.any()):  # the log no longer has a trend
            return self.of(model, np.ones(len(history.item_map), dtype=np.float32))
        if self.recency is None or update.regraded:
            return self.of_history(model, clock, history)
        recency = self.recency.updated(update.before, update.touched, history)
        return self.of(model, recency.trend(history.totals), recency)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids. The trend stays, unless they had set the present far ahead."""
        model, clock = self.model.restricted(kept), kept.grading.clock
        if clock is not None and kept.before.latest - kept.history.latest > clock.half_life:
            return self.of_history(model, clock, kept.history)
        return type(self)(model, kept.items.rows(self.trend))

    @derived
    def _multipliers(self) -> np.ndarray:
        return _multipliers(self.trend, self.aim, self.model.ranker.n_items)

    @derived
    def _ranker(self) -> Ranker:
        return self.model.ranker.times(self._multipliers())


def trend_power(aim: float) -> float:
    """Return the power of the trend at an aim."""
    return 1 - aim**_FADE_POWER


def relevance_damping(trend: np.ndarray | None, aim: float, n_items: int) -> np.ndarray:
    """Return 1 / max(multiplier, 1) by item, for the relevance head's part of a score.

    A falling trend then lowers that part, but a rising one does not raise it. A new hit has a
    small click score and a large multiplier, so its mean grade would otherwise decide alone.
    """
    if trend is None:
        return np.ones(n_items, dtype=np.float32)
    return 1 / np.maximum(_multipliers(trend, aim, n_items)[:-1], 1)


def _multipliers(trend: np.ndarray, aim: float, n_items: int) -> np.ndarray:
    """Return (n_items + 1,): an item without a trend, and the last, unknown one, get 1."""
    padded = np.pad(trend, (0, n_items + 1 - len(trend)), constant_values=1)
    return padded ** np.float32(trend_power(aim))
