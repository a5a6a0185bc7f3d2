"""What every user–item estimator shares beyond serving: reading, growing and scoring."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._data.history import History
from .._data.log import PAIR, Log, read_like, split_argument
from .._data.table import Column
from .._fitting import pair_tags, staged
from .._serving.link import Link
from .._serving.recommender import Recommender
from .._threads import Workers, serial_blas
from ..metrics import ranking_scorer
from ..preprocessing._grading import GradedLog, fit_grader, grade, grade_later, read_graded


class BaseRecommender(Recommender):
    """A recommender that learns from a graded log. Subclasses supply `_fit` and `_solve_users`."""

    grader: Any
    aggregate: str
    user_col: Column
    item_col: Column

    def __sklearn_tags__(self) -> Tags:
        return pair_tags(super().__sklearn_tags__())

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
        with self._changing() as (draft, workers):
            draft._fit(read_graded(self, X, y, workers), workers)
        return self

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
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        if len(self._history.items) == 0:
            raise ValueError(
                "partial_fit needs the rows that to_local(keep_history=False) left out."
            )
        with self._changing() as (draft, workers):
            new = self._read_rows(X, y, workers)
            user_map = self._history.user_map.extended(new.user_map.ids, "the user column")
            item_map = self._history.item_map.extended(new.item_map.ids, "the item column")
            new = new.recoded(user_map, item_map)
            log = Log.stacked([self._history.log(), new]).merged(self.aggregate_, workers)
            draft._update(self._regraded(log), new.users, workers)
        return self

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

    @abstractmethod
    def _fit(self, data: GradedLog, workers: Workers) -> None:
        """Fit this draft, ending with `_publish`."""

    @abstractmethod
    def _solve_users(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Return the best vector for each user of a log, with `rows` as in `_fold_in`."""

    def _update(self, data: GradedLog, touched: np.ndarray, workers: Workers) -> None:
        """Bring this draft up to date with a grown log, in which these users have new rows."""
        self._fit(data, workers)

    @contextmanager
    def _changing(self) -> Iterator[tuple[Self, Workers]]:
        with staged(self) as draft, Workers(self.n_jobs) as workers, serial_blas():
            yield draft, workers

    def _publish(
        self, data: GradedLog, user_vectors: np.ndarray, item_vectors: np.ndarray, link: Link
    ) -> None:
        """Store what serving needs. Users without rows become the average user."""
        if not (np.isfinite(user_vectors.sum()) and np.isfinite(item_vectors.sum())):
            raise ValueError("The fit diverged: lower learning_rate, or raise alpha.")
        self._remember(data)
        self._link = link
        active = np.diff(self._history.indptr) > 0, item_vectors.any(axis=1)
        self._averages = np.array(
            [
                mask.astype(np.float32) @ vectors / max(mask.sum(), 1)
                for mask, vectors in zip(active, (user_vectors, item_vectors), strict=True)
            ],
            dtype=np.float32,
        )
        self.user_factors_ = np.ascontiguousarray(user_vectors, dtype=np.float32)
        self.item_factors_ = np.ascontiguousarray(item_vectors, dtype=np.float32)
        self.user_factors_[~active[0]] = self._averages[0]

    def _remember(self, data: GradedLog) -> None:
        self._history, self._layout = History.of(data.log, data.grades), data.layout
        self.aggregate_, self.grader_ = data.aggregate, data.grader
        self._layout.describe(self)

    def _regraded(self, log: Log) -> GradedLog:
        """Grade a grown log afresh, as new events shift the scale of counts."""
        grader = self.grader_
        if grader is None and self._knows_only_clicks():
            grader = "auto"  # bare clicks may grow into counts, but true grades may not
        grader = fit_grader(grader, log)
        grades = grade(grader, log).astype(np.float32)
        return GradedLog(log.compact(), grades, self._layout, self.aggregate_, grader)

    def _read_rows(self, X: Any, y: Any, workers: Workers) -> Log:
        roles = [*PAIR, *self._history.extras]
        log = read_like(X, y, self._layout, roles, type(self).__name__, workers)
        if (
            log.counted
            and not self._history.counted
            and self._history.signal.min() != self._history.signal.max()
        ):
            warnings.warn(
                "The model was fitted on a signal y, but these rows come without one, so each "
                "counts as 1. Pass their y too.",
                stacklevel=4,
            )
        return log

    def _grade(self, log: Log) -> np.ndarray:
        """Grade later rows. To a model that has known only bare clicks, any signal is a click."""
        if self.grader_ is None and log.signal.max(initial=0) > 1 and self._knows_only_clicks():
            return np.minimum(log.signal, 1)
        return grade_later(self.grader_, log) if len(log) else log.signal

    def _knows_only_clicks(self) -> bool:
        return self.grader is not None and bool((self._history.grades == 1).all())

    def _read_history(self, history: Any, workers: Workers) -> Log | None:
        X, y = split_argument(history, "history")
        if not sparse.issparse(X) and len(X) == 0:  # a visitor with no events yet
            return None
        given = self._read_rows(X, y, workers)
        given = given.recoded(given.user_map, self._history.item_map)
        given = given.take(given.items >= 0).merged(self.aggregate_, workers)
        stored, _ = self._history.of_users(given.user_map)
        if len(stored) == 0:
            return given
        stored = stored.take(~np.isin(stored.keys(), given.keys()))
        return Log.stacked([stored, given]).merged("max")

    def _fold_in(self, log: Log, rows: np.ndarray, workers: Workers) -> np.ndarray:
        vectors = self._vectors(0, rows)
        if len(log):
            with serial_blas():
                solved = self._solve_users(log, self._grade(log), rows, workers)
            active = np.diff(log.indptr()) > 0
            vectors[active] = solved[active]
        return vectors
