"""The baseline that is not personal."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.history import UserRows
from .._data.table import Column
from .._estimators.base import Recommender
from .._fitting import Run
from .._methods.protocol import Method
from .._methods.vectors import VectorPart
from .._recommender.pipeline import Member, Recipe
from .._serving.mixins import FactorsMixin, TimeMixin
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.log_update import LogUpdate
from .._weights.trend import CLICKS_PRIOR


@dataclass(frozen=True, eq=False)
class Popularity(VectorPart):
    """Vectors of one number: 1 for every user, and each item's share of the most clicks."""

    kind = "popularity"

    @classmethod
    def of(cls, data: GradedLog) -> Self:
        """Count each item's clicks."""
        n_users, clicks = data.log.shape[0], data.item_clicks()
        if (clock := data.grading.clock) and clock.decays:
            clicks = clicks + CLICKS_PRIOR  # times the trend, that leaves the decayed clicks
        return cls.of_vectors(
            np.ones((n_users, 1)), clicks[:, None] / clicks.max(), data.has_rows()
        )

    def fold_in(self, rows: UserRows, workers: Workers) -> np.ndarray:
        return np.ones((len(rows.users), 1), dtype=np.float32)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Count again."""
        return self.of(update.data())


class _Counting(Method):
    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> Popularity:
        return Popularity.of(data)


class ItemPop(TimeMixin, FactorsMixin, Recommender):
    """Recommend to everybody the items that the most users clicked.

    Parameters
    ----------
    grader, aggregate, user_col, item_col, n_jobs, verbose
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

    __skdebias_name__ = "popularity"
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
        verbose: int = 0,
    ) -> None:
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        return Recipe([Member(self.__skdebias_name__, _Counting(run))])
