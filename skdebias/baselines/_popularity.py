"""The baseline that is not personal."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import History
from .._data.table import Column
from .._estimators.base import Recommender
from .._models.protocol import Model
from .._models.snapshot import Snapshot
from .._rankers.factors import Factors
from .._serving.mixins import FactorsMixin, TimeMixin
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.trend import CLICKS_PRIOR


@dataclass(frozen=True, eq=False)
class Popularity(Model):
    """Factors of one column: 1 for every user, and each item's share of the most clicks."""

    ranker: Factors

    @classmethod
    def of(cls, data: GradedLog) -> Self:
        """Count each item's clicks."""
        n_users, clicks = data.log.shape[0], data.item_clicks()
        if (clock := data.grading.clock) and clock.decays:
            clicks += CLICKS_PRIOR  # times the trend, that leaves the decayed clicks
        return cls(
            Factors.of(np.ones((n_users, 1)), clicks[:, None] / clicks.max(), data.has_rows())
        )

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Treat new users like all others."""
        return replace(self.ranker, users=np.ones((len(rows), 1), dtype=np.float32))

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Count again."""
        return self.of(update.data())

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        """Append ids; an item has no clicks."""
        return replace(self, ranker=self.ranker.padded_to(history))

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids."""
        return replace(self, ranker=self.ranker.restricted(kept))


class ItemPop(TimeMixin, FactorsMixin, Recommender):
    """Recommend to everybody the items that the most users clicked.

    Parameters
    ----------
    grader, aggregate, user_col, item_col, n_jobs
        As for :class:`~skdebias.GradedIPSMF`. Grades matter only in telling clicks from zeros.
    time_col, half_life
        As for :class:`~skdebias.GradedIPSMF`. Each user's latest click then counts by its decay.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, 1)
        Ones, and each item's clicks over the most clicked item's; with decay, up to a constant.
    half_life_ : Timedelta, float or None
        As for :class:`~skdebias.GradedIPSMF`.

    Examples
    --------
    >>> from skdebias.baselines import ItemPop
    >>> model = ItemPop().fit([["ann", "hit"], ["bo", "hit"], ["bo", "gem"]])
    >>> model.recommend("cy")["item"].tolist()
    ['hit', 'gem']
    """

    _keeps_settings = False

    def __init__(
        self,
        *,
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = "auto",
        half_life: Any = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.half_life = half_life
        self.n_jobs = n_jobs

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        return Snapshot.of(data, Popularity.of(data), workers)
