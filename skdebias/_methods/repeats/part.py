"""The chance that a user comes back to one of their own items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ..._data.derived import derived
from ..._data.events import FIRST_TIME, N_EVENTS, TIME, Log
from ..._data.history import UserRows, latest_of
from ..._data.pairs import sums_by
from ..._data.ragged import SparseMatrix
from ..._data.splitting import evenly
from ..._rankers.item_weights import WeightSums
from ..._threads import Workers
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..._weights.stored_log import StoredLog
from ..._weights.trend import Trend, present
from ..protocol import Part, Users

_FEWEST_REPEATS, _MOST_PAIRS = 20, 200_000
_PRIOR_PAIRS = 5  # by which an id's repeat rate is shrunk
_RECENT = 0.1  # of the horizon: any shorter time is about as recent


@dataclass(frozen=True, eq=False)
class Repeats(Part):
    """A logistic model of whether a pair recurs within `horizon` of the present.

    The fields from `now` on describe the log that it was last brought `up_to`.
    """

    kind = "repeats"

    coefficients: np.ndarray  # one for each of the `features`, and then the intercept
    horizon: float
    now: float
    item_repeat_rates: np.ndarray  # (n_items,)
    trend: np.ndarray  # (n_items,)

    @classmethod
    def fit(cls, earlier: StoredLog, later: Log) -> Self | None:
        """Learn which pairs recur among some later clicks; None if next to none do."""
        log = earlier.history.log()
        clicks = np.flatnonzero(log.signal)
        clicks = clicks[evenly(len(clicks), _MOST_PAIRS)]
        recurs = later.find(log.users[clicks], log.items[clicks]) >= 0
        if min(recurs.sum(), (~recurs).sum()) < _FEWEST_REPEATS:
            return None
        if not (horizon := _present(later, 0) - _present(log, 0)) > 0:
            return None
        part = cls(np.empty(0), horizon, 0.0, np.empty(0), np.empty(0)).up_to(earlier)
        regression = LogisticRegression(solver="newton-cholesky")
        regression.fit(part.features(log)[clicks], recurs)
        return replace(part, coefficients=np.append(regression.coef_, regression.intercept_))

    def up_to(self, stored: StoredLog) -> Self:
        """Take the present, and the items' repeat rates and trend, from a whole log."""
        log, trend = stored.history.log(), Trend.of(stored.grading.clock, stored.history)
        now, rates = _present(log, self.horizon), _repeat_rates(log.items, log, log.shape[1])
        values = np.ones(len(rates), np.float32) if trend is None else trend.values
        return replace(self, now=now, item_repeat_rates=rates, trend=values)

    def ranker(self, users: Users, workers: Workers) -> WeightSums:
        """Give the users' own items their chances, which are on a scale of their own."""
        return self._of_inputs(users.own.log.indptr(), users.own.log)

    def split(self, rows: UserRows) -> WeightSums:
        return self._of_inputs(np.arange(len(rows.log) + 1), rows.log)

    def padded_to(self, n_users: int, n_items: int) -> Self:
        if n_items == len(self.trend):
            return self
        rates, trend = (
            np.pad(values, (0, n_items - len(values)), constant_values=prior)
            for values, prior in ((self.item_repeat_rates, 1 / _PRIOR_PAIRS), (self.trend, 1))
        )
        return replace(self, item_repeat_rates=rates, trend=trend)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Read the log again, once enough time has passed to change the chances."""
        is_outdated = update.history.latest - self.now > _RECENT * self.horizon
        return self.up_to(update) if update.regraded or is_outdated else self

    def restricted(self, kept: KeptLog) -> Self:
        return self.up_to(kept)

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

    def _of_inputs(self, indptr: np.ndarray, log: Log) -> WeightSums:
        logits = (self.features(log) * self.coefficients[:-1]).sum(axis=1) + self.coefficients[-1]
        chances = (expit(logits) * (log.signal > 0)).astype(np.float32)
        inputs = SparseMatrix(indptr, log.items, chances)
        no_pulls = np.zeros(len(indptr) - 1, np.float32)
        return WeightSums(inputs, no_pulls, *self._identity())

    @derived
    def _identity(self) -> tuple[SparseMatrix, np.ndarray]:
        """Return the weights from each item to itself, with no popularity."""
        ones = np.ones(len(self.trend), dtype=np.float32)
        return SparseMatrix.diagonal(ones), np.zeros(len(ones) + 1, dtype=np.float32)


def _present(log: Log, scale: float) -> float:
    return present(log.extras[TIME], latest_of(log), scale)


def _repeat_rates(codes: np.ndarray, log: Log, size: int) -> np.ndarray:
    """Return each id's share of pairs that have recurred, shrunk toward a fifth."""
    recurred = sums_by(codes, log.extras[N_EVENTS] > 1, size)
    return (recurred + 1) / (sums_by(codes, log.signal > 0, size) + _PRIOR_PAIRS)
