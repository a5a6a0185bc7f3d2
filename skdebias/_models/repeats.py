"""The chance that a user comes back to one of their own items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from .._data.events import FIRST_TIME, N_EVENTS, TIME, Log
from .._data.history import History, latest_of
from .._data.pairs import sums_by
from .._data.ragged import SparseMatrix
from .._rankers.item_weights import ItemWeights
from .._weights.trend import present
from .snapshot import Snapshot
from .trended import trend_power

_FEWEST_REPEATS, _MOST_PAIRS = 20, 200_000
_PRIOR_PAIRS = 5  # by which an id's repeat rate is shrunk
_RECENT = 0.1  # of the horizon: any shorter time is about as recent


@dataclass(frozen=True)
class Repeats:
    """A logistic model of whether a pair recurs within `horizon` of the present.

    `weight` puts that chance on the scale of a blend's scores. The fields from `now` on
    describe the log that it was last brought up to.
    """

    coefficients: np.ndarray  # one for each of the `features`, and then the intercept
    horizon: float
    weight: float
    now: float
    item_repeat_rates: np.ndarray  # (n_items,)
    trend: np.ndarray  # (n_items,)

    @classmethod
    def fit(cls, earlier: Snapshot, later: Log) -> Self | None:
        """Learn which of a snapshot's pairs recur in a later log; None if next to none do."""
        log, later = earlier.history.log(), later.take(later.signal > 0)
        clicks = np.flatnonzero(log.signal)
        clicks = clicks[:: len(clicks) // _MOST_PAIRS + 1]
        recurs = np.isin(log.keys()[clicks], later.keys())
        if min(recurs.sum(), (~recurs).sum()) < _FEWEST_REPEATS:
            return None
        horizon = _present(later, 0) - _present(log, 0)
        if not horizon > 0:
            return None
        model = cls(np.empty(0), horizon, 1.0, 0.0, np.empty(0), np.empty(0)).up_to(earlier)
        regression = LogisticRegression(solver="newton-cholesky")
        regression.fit(model.features(log)[clicks], recurs)
        return replace(model, coefficients=np.append(regression.coef_, regression.intercept_))

    def up_to(self, snapshot: Snapshot) -> Self:
        """Take the present, and the items' repeat rates and trend, from a snapshot."""
        log = snapshot.history.log()
        if (trend := snapshot.model.item_trend) is None:
            trend = np.ones(log.shape[1], np.float32)
        now, rates = _present(log, self.horizon), _repeat_rates(log.items, log, log.shape[1])
        return replace(self, now=now, item_repeat_rates=rates, trend=trend).padded_to(len(rates))

    def is_outdated(self, history: History) -> bool:
        """Tell whether enough time has passed to change the users' chances."""
        return history.latest - self.now > _RECENT * self.horizon

    def padded_to(self, n_items: int) -> Self:
        """Append items of which nothing is known."""
        rates, trend = (
            np.pad(values, (0, n_items - len(values)), constant_values=prior)
            for values, prior in ((self.item_repeat_rates, 1 / _PRIOR_PAIRS), (self.trend, 1))
        )
        return replace(self, item_repeat_rates=rates, trend=trend)

    def features(self, log: Log) -> np.ndarray:
        """Describe each pair: how often and how lately it occurred, and its user and its item."""
        ages = ((self.now - log.extras[role]).clip(0) / self.horizon for role in (TIME, FIRST_TIME))
        columns = [
            log.extras[N_EVENTS].clip(1),
            *(age + _RECENT for age in ages),
            self.trend[log.items],
        ]
        user_repeat_rates = _repeat_rates(log.users, log, log.shape[0])
        columns += [self.item_repeat_rates[log.items], user_repeat_rates[log.users]]
        columns.append(sums_by(log.users, log.signal > 0, log.shape[0]).clip(1)[log.users])
        return np.log(np.column_stack(columns))

    def chances(self, log: Log, aim: float) -> np.ndarray:
        """Return each pair's chance, which fades with the aim as a trend does."""
        chances = expit(self.features(log) @ self.coefficients[:-1] + self.coefficients[-1])
        return trend_power(aim) * chances * (log.signal > 0)

    def ranker(self, log: Log, aim: float) -> ItemWeights:
        """Give the users' own items their `chances`."""
        values, n_items = self.chances(log, aim), len(self.trend)
        ones, none = np.ones(n_items, dtype=np.float32), np.zeros(n_items + 1, dtype=np.float32)
        itself = SparseMatrix(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), ones)
        inputs = SparseMatrix(log.indptr(), log.items, values.astype(np.float32))
        scales = np.ones(log.shape[0] + 1, dtype=np.float32)
        return ItemWeights(itself, ones, none, inputs, scales, 0 * scales)


def _present(log: Log, scale: float) -> float:
    return present(log.extras[TIME], latest_of(log), scale)


def _repeat_rates(codes: np.ndarray, log: Log, size: int) -> np.ndarray:
    """Return each id's share of pairs that have recurred, shrunk toward a fifth."""
    recurred = sums_by(codes, log.extras[N_EVENTS] > 1, size)
    return (recurred + 1) / (sums_by(codes, log.signal > 0, size) + _PRIOR_PAIRS)
