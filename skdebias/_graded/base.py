"""The estimator that every recommender derives from."""

from abc import ABCMeta, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.events import Events
from .._fitting import pair_tags
from .._serving.mixins import ServingMixin
from .._serving.snapshot import Snapshot
from .._state import is_fitted, publish, snapshot_of, writing
from .._threads import Workers
from .._weights.grading import GradedLog
from ..metrics import ranking_scorer


class Growth(NamedTuple):
    """A log that has grown, and who has new rows. A blend passes it to its members as X."""

    data: GradedLog
    touched: np.ndarray


class Recommender(ServingMixin, BaseEstimator, metaclass=ABCMeta):
    """Serves, scores and takes new events. A subclass says how to `fit` and how to `_update`."""

    def __sklearn_tags__(self) -> Tags:
        return pair_tags(super().__sklearn_tags__())

    @abstractmethod
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a log. If this fails, the previous model stays as it was.

        Parameters
        ----------
        X : frame, array or sparse matrix
            One row per interaction, or a sparse users × items matrix of the signal.
        y : array-like, default=None
            The signal of each row, at least 0. None counts rows.

        Returns
        -------
        self
        """

    @abstractmethod
    def _update(
        self, snapshot: Snapshot, data: GradedLog, touched: np.ndarray, workers: Workers
    ) -> Snapshot:
        """Follow a snapshot's log as it has grown into `data`; `touched` marks who has new rows."""

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take new events, users and items. If this fails, the previous model stays as it was.

        The rows are merged with the earlier ones by ``aggregate_``, so pass each event once; under
        "mean", a pair's earlier rows count as one. Known ids keep their rows in the factors.
        An unfitted model is fitted.

        Parameters
        ----------
        X, y
            The new rows only, in the form of `fit`'s input.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            if not is_fitted(self):
                return self.fit(X, y)
            snapshot = snapshot_of(self)
            growth = X if isinstance(X, Growth) else self._growth(snapshot, X, y, workers)
            publish(self, self._update(snapshot, *growth, workers))
        return self

    def _growth(self, snapshot: Snapshot, X: Any, y: Any, workers: Workers) -> Growth:
        grading, history = snapshot.grading, snapshot.history
        if len(history.items) == 0:
            raise ValueError(
                "partial_fit needs the rows that to_local(keep_history=False) left out."
            )
        new = grading.read(X, y, history, type(self).__name__, workers)
        user_map = history.user_map.extended(new.user_map.ids, "the user column")
        item_map = history.item_map.extended(new.item_map.ids, "the item column")
        new = new.recoded(user_map, item_map)
        log = Events.stacked([history.log(), new]).merged(grading.aggregate, workers)
        touched = np.bincount(new.users, minlength=len(user_map)) > 0
        return Growth(grading.regraded(log, history), touched)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return NDCG@10 over the whole catalogue, as ``ranking_scorer("ndcg")`` does.

        Held-out clicks reward exposure as well as relevance: see
        :func:`~skdebias.metrics.ranking_scorer` for scores that correct for it.

        Parameters
        ----------
        X, y
            Held-out rows, in the form of `fit`'s input.
        sample_weight : array-like, default=None
            A weight per row; a user counts by the mean of theirs.

        Returns
        -------
        float
        """
        return ranking_scorer("ndcg")(self, X, y, sample_weight=sample_weight)
