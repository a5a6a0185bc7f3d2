"""The baseline that is not personal."""

from typing import Any

import numpy as np

from .._data.log import Log
from .._data.pairs import sums_by
from .._data.table import Column
from .._graded.base import BaseRecommender
from .._serving.link import Link
from .._threads import Workers
from ..preprocessing._grading import GradedLog


class ItemPop(BaseRecommender):
    """Recommend to everybody the items that the most users clicked.

    Parameters
    ----------
    grader, aggregate, user_col, item_col, n_jobs
        As for :class:`~skdebias.GradedIPSMF`. Grades matter only in telling clicks from zeros.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, 1)
        Ones, and each item's clicks over the most clicked item's.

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
        n_jobs: int | None = None,
    ) -> None:
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs

    def _fit(self, data: GradedLog, workers: Workers) -> None:
        n_users, n_items = data.log.shape
        clicks = sums_by(data.log.items, data.grades > 0, n_items)
        self._publish(data, np.ones((n_users, 1)), clicks[:, None] / clicks.max(), Link())

    def _solve_users(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> np.ndarray:
        return np.ones((len(rows), 1))
