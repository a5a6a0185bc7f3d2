"""The baseline that is not personal."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.table import Column
from .._graded.base import Recommender
from .._rankers.factors import Factors
from .._serving.mixins import FactorsMixin, TimeMixin
from .._serving.snapshot import Snapshot
from .._state import publish, writing
from .._threads import Workers
from .._weights.grading import GradedLog, read_graded
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.trend import CLICKS_PRIOR


@dataclass(frozen=True)
class Popularity:
    """Factors of one column: 1 for every user, and each item's share of the most clicks."""

    ranker: Factors

    @classmethod
    def of(cls, data: GradedLog) -> Self:
        """Count each item's clicks."""
        n_users, clicks = data.log.shape[0], data.item_clicks()
        if (clock := data.grading.clock) and clock.half_life < np.inf:
            clicks += CLICKS_PRIOR  # times the trend, that leaves the decayed clicks
        return cls(
            Factors.of(np.ones((n_users, 1)), clicks[:, None] / clicks.max(), data.has_rows())
        )

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Treat new users like all others."""
        return replace(self.ranker, users=np.ones((len(rows), 1), dtype=np.float32))

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids."""
        return replace(self, ranker=self.ranker.restricted(left))

    def attributes(self) -> dict[str, Any]:
        """Return nothing."""
        return {}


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

    def __init__(
        self,
        *,
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = None,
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the users who clicked each item.

        Parameters
        ----------
        X, y
            As for :meth:`skdebias.GradedIPSMF.fit`.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            data = read_graded(self, X, y, workers)
            publish(self, Snapshot.of(data, Popularity.of(data)))
        return self

    def _update(self, snapshot: Snapshot, growth: Growth, workers: Workers) -> Snapshot:
        return snapshot.updated(growth, Popularity.of(growth.data()))
