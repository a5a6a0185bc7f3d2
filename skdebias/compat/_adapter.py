"""A skdebias model behind the interface of the `implicit` library, version 0.7."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.linalg
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from .. import _storage
from .._data.checks import check_count
from .._data.events import Events, Log
from .._data.ids import IdMap
from .._data.table import read_signal
from .._fitting import listening
from .._graded.estimator import GradedIPSMF
from .._graded.mixins import FactorizationMixin
from .._rankers.factors import Factors
from .._rankers.neighbors import Directions
from .._rankers.protocol import UNKNOWN, Ranked, Ranker, Rules, Skip
from .._serving.snapshot import Audience, Snapshot
from .._state import copy_with, snapshot_of, turn
from .._threads import Workers, serial_blas
from ._replace import with_items, with_users

Result = tuple[np.ndarray, np.ndarray]
_LOWEST = np.finfo(np.float32).min


class ImplicitAdapter(BaseEstimator):
    """Stand in for ``implicit.als.AlternatingLeastSquares``, with its methods and results.

    Ids are the row and column numbers of the matrix, empty ones included. Lists are int32 arrays
    with float32 scores, padded with id -1 and the lowest float. Scores are dot products or
    cosines, as in `implicit`. Pass the raw signal, not confidence weights: a stored zero means
    "shown and not wanted", and negative values are refused.

    Parameters
    ----------
    estimator : recommender, default=None
        A copy of it is fitted. None is ``GradedIPSMF()``.

    Attributes
    ----------
    estimator_ : recommender
        The fitted copy.

    Examples
    --------
    >>> from scipy.sparse import csr_matrix
    >>> from skdebias import GradedIPSMF
    >>> from skdebias.compat import ImplicitAdapter
    >>> plays = csr_matrix([[3, 5, 0], [4, 0, 0], [0, 0, 2]])
    >>> model = ImplicitAdapter(GradedIPSMF(random_state=0)).fit(plays, show_progress=False)
    >>> model.recommend(1, plays[1], N=3)[0]
    array([ 1,  2, -1], dtype=int32)
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    @property
    def user_factors(self) -> np.ndarray | None:
        """One row per user, or None before `fit`."""
        return self.estimator_.user_factors_ if hasattr(self, "estimator_") else None

    @property
    def item_factors(self) -> np.ndarray | None:
        """One row per item, or None before `fit`."""
        return self.estimator_.item_factors_ if hasattr(self, "estimator_") else None

    def fit(
        self,
        user_items: Any,
        show_progress: bool = True,
        callback: Callable[[int, float, float], Any] | None = None,
    ) -> Self:
        """Fit on a sparse users × items matrix; ``callback(epoch, seconds, loss)`` follows it."""
        model = GradedIPSMF() if self.estimator is None else clone(self.estimator)
        if "verbose" in model.get_params():
            model.set_params(verbose=int(show_progress))
        times = [time.perf_counter()]

        def on_epoch(loss: float) -> None:
            times.append(time.perf_counter())
            if callback is not None:
                callback(len(times) - 2, times[-1] - times[-2], loss)

        with turn(self), listening(on_epoch):
            self.estimator_ = model.fit(_csr(user_items, "user_items"))
        return self

    def recommend(
        self,
        userid: Any,
        user_items: Any,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        recalculate_user: bool = False,
        items: Any = None,
    ) -> Result:
        """Return ids and scores for one user or many; `user_items` has one row for each."""
        snapshot, seen = snapshot_of(self._model()), None
        check_count(N, "N")
        allowed = _allowed(len(snapshot.history.item_map), items, filter_items, "items")
        with self._workers() as workers:
            if recalculate_user:
                audience = _recalculated(snapshot, userid, user_items, workers)
            else:
                rows = _numbers(userid, len(snapshot.history.user_map), "userid")
                audience = snapshot.audience(rows)
            if filter_already_liked_items:
                seen = _liked(_csr(user_items, "user_items", len(audience.users)))
            audience = audience._replace(ranker=_without_offsets(audience.ranker))
            ranked = audience.having_seen(seen).top_k(N, workers, allowed)
        return _result(ranked, userid, N if items is None else min(N, len(items)))

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> Result:
        """Return the ids and cosines of the nearest items; an item is its own first neighbour."""
        snapshot = snapshot_of(self._model())
        queries = self._item_vectors(snapshot, itemid, item_users, recalculate_item)
        known = snapshot.model.ranker.item_directions()
        return self._similar(itemid, queries, known, N, items, filter_items, "items")

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> Result:
        """Return the ids and cosines of the nearest users; a user is their own first neighbour."""
        known = snapshot_of(self._model()).model.ranker.user_directions()
        queries = _pick(known.vectors, userid, "userid")
        return self._similar(userid, queries, known, N, users, filter_users, "users")

    def recalculate_user(self, userid: Any, user_items: Any) -> np.ndarray:
        """Solve vectors from these rows alone, without changing the model."""
        with self._workers() as workers:
            vectors = _solved_users(snapshot_of(self._model()), userid, user_items, workers)
        return vectors if np.ndim(userid) else vectors[0]

    def recalculate_item(self, itemid: Any, item_users: Any) -> np.ndarray:
        """Solve vectors from these rows of the transposed matrix, without changing the model."""
        return self._item_factor(itemid, item_users, recalculate=True)

    def partial_fit_users(self, userids: Any, user_items: Any) -> None:
        """Replace or add users, each by their whole row."""
        self._require_least_squares("partial_fit_users")
        with turn(self), self._workers() as workers:
            snapshot, rows = snapshot_of(self._model()), _numbers(userids, None, "userids")
            log = _strangers(snapshot, _csr(user_items, "user_items", len(rows)))
            self._adopt(with_users(snapshot, rows, log, workers))

    def partial_fit_items(self, itemids: Any, item_users: Any) -> None:
        """Replace or add items, each by its whole row of the transposed matrix."""
        with turn(self):
            self._adopt(self._with_items(snapshot_of(self._model()), itemids, item_users))

    def explain(
        self, userid: int, user_items: Any, itemid: int, user_weights: Any = None, N: int = 10
    ) -> tuple[float, list[tuple[int, float]], Any]:
        """Split a score over the items in row `userid` of the whole matrix `user_items`.

        Returns the score, the `N` largest (item, contribution), and the Cholesky factor of the
        user's system. `user_weights` is accepted, but the factor is cheap enough to recompute.
        """
        self._require_least_squares("explain")
        snapshot, row = snapshot_of(self._model()), _csr(user_items, "user_items")[[userid]]
        log, known = _strangers(snapshot, row), snapshot.history
        item = _numbers(itemid, len(known.item_map), "itemid")[0]
        grades = snapshot.grading.grade(log)
        with self._workers() as workers, serial_blas():
            shares, hessian = snapshot.model.split_score(log, grades, item, workers)
        top = [(int(log.items[n]), float(shares[n])) for n in np.argsort(-shares)[:N]]
        return float(shares.sum()), top, scipy.linalg.cho_factor(hessian)

    def save(self, fileobj_or_path: Any) -> None:
        """Write the model as :func:`skdebias.save` does."""
        _storage.save(self, fileobj_or_path)

    @classmethod
    def load(cls, fileobj_or_path: Any) -> Self:
        """Read a model that `save` wrote."""
        model = _storage.load(fileobj_or_path)
        if not isinstance(model, cls):
            raise ValueError(f"The file holds a {type(model).__name__}; use skdebias.load.")
        return model

    # implicit's approximate-neighbour wrappers call these two by name.
    def _user_factor(self, userid: Any, user_items: Any, recalculate: bool = False) -> np.ndarray:
        if recalculate:
            return self.recalculate_user(userid, user_items)
        return _pick(self._model().user_factors_, userid, "userid")

    def _item_factor(self, itemid: Any, item_users: Any, recalculate: bool = False) -> np.ndarray:
        return self._item_vectors(snapshot_of(self._model()), itemid, item_users, recalculate)

    def _item_vectors(
        self, snapshot: Any, itemid: Any, item_users: Any, recalculate: bool
    ) -> np.ndarray:
        if recalculate:
            snapshot = self._with_items(snapshot, np.atleast_1d(itemid), item_users)
        return _pick(snapshot.model.ranker.items, itemid, "itemid")

    def _model(self) -> Any:
        if not hasattr(self, "estimator_"):
            raise NotFittedError("This ImplicitAdapter is not fitted yet: call fit first.")
        return self.estimator_

    def _workers(self) -> Workers:
        return Workers(self._model().n_jobs)

    def _adopt(self, snapshot: Snapshot) -> None:
        """Replace ``estimator_`` by a copy, so that whoever holds the old one keeps it."""
        self.estimator_ = copy_with(self.estimator_, snapshot)

    def _require_least_squares(self, method: str) -> None:
        if not isinstance(model := self._model(), FactorizationMixin):
            raise NotImplementedError(f"{method} is not supported with {type(model).__name__}.")

    def _with_items(self, snapshot: Snapshot, itemids: Any, item_users: Any) -> Snapshot:
        self._require_least_squares("Solving items")
        rows = _numbers(itemids, None, "itemids")
        matrix = _csr(item_users, "item_users", len(rows))
        entries = _entries(matrix, len(snapshot.history.user_map))
        with self._workers() as workers, serial_blas():
            return with_items(snapshot, rows, entries, workers)

    def _similar(
        self,
        ids: Any,
        queries: np.ndarray,
        known: Directions,
        N: int,
        only: Any,
        never: Any,
        name: str,
    ) -> Result:
        check_count(N, "N")
        rules = Rules(_allowed(len(known.vectors), only, never, name))
        with self._workers() as workers:
            return _result(known.nearest(np.atleast_2d(queries), N, rules, workers), ids, N)


def _recalculated(snapshot: Snapshot, userid: Any, user_items: Any, workers: Workers) -> Audience:
    log = _strangers(snapshot, _csr(user_items, "user_items", np.size(userid)))
    return snapshot.folded_in(log, np.full(log.shape[0], UNKNOWN), workers)


def _solved_users(snapshot: Snapshot, userid: Any, user_items: Any, workers: Workers) -> np.ndarray:
    audience: Any = _recalculated(snapshot, userid, user_items, workers)
    return audience.ranker.user_vectors(audience.users)


def _without_offsets(ranker: Ranker) -> Ranker:
    has_offsets = isinstance(ranker, Factors) and ranker.offsets is not None
    return replace(ranker, offsets=None) if has_offsets else ranker  # type: ignore[type-var]


def _liked(matrix: Any) -> Skip:
    matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    ranges = np.empty((matrix.shape[0], 2), dtype=np.int64)
    ranges[:, 0], ranges[:, 1] = matrix.indptr[:-1], matrix.indptr[1:]
    return Skip(ranges, matrix.indices.astype(np.int32))


def _csr(matrix: Any, name: str, n_rows: int | None = None) -> Any:
    if not sparse.issparse(matrix):
        raise ValueError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}.")
    matrix = (matrix if matrix.ndim == 2 else matrix.reshape(1, -1)).tocsr()
    if n_rows is not None and matrix.shape[0] != n_rows:
        raise ValueError(f"{name} must have 1 row per id: {matrix.shape[0]} for {n_rows} id(s).")
    return matrix


def _numbers(ids: Any, size: int | None, name: str) -> np.ndarray:
    """Read row numbers below `size`; without a size they are to be written, so must be distinct."""
    if size is not None and isinstance(ids, int | np.integer) and 0 <= ids < size:
        return np.array([ids], dtype=np.int32)  # the common query, without the checks below
    rows = np.atleast_1d(np.asarray(list(ids) if isinstance(ids, set | frozenset) else ids))
    if len(rows) and rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must be row or column numbers, not {rows.dtype}.")
    if len(rows) and (rows.min() < 0 or rows.max() >= (2**31 if size is None else size)):
        raise IndexError(f"Some of {name} are not in the model, whose ids are below {size}.")
    if size is None and len(np.unique(rows)) < len(rows):
        raise ValueError(f"{name} lists an id twice.")
    return rows.astype(np.int32)


def _pick(vectors: np.ndarray, ids: Any, name: str) -> np.ndarray:
    if isinstance(ids, int | np.integer) and 0 <= ids < len(vectors):
        return vectors[ids]
    return vectors[_numbers(ids, len(vectors), name)]


def _allowed(size: int, only: Any, never: Any, name: str) -> np.ndarray | None:
    if only is None and never is None:
        return None
    allowed = np.arange(size) if only is None else _numbers(only, size, name)
    return np.setdiff1d(allowed, [] if never is None else list(never)).astype(np.int32)


def _entries(matrix: Any, n_columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix's rows, columns and values, without the columns unknown to the model."""
    entries = matrix.tocoo()
    known = entries.col < n_columns
    signal = read_signal(entries.data, entries.nnz, "The matrix, read entry by entry,")
    return entries.row[known].astype(np.int32), entries.col[known].astype(np.int32), signal[known]


def _strangers(snapshot: Snapshot, matrix: Any) -> Log:
    """Read rows as those of users whom the model, and its grader, do not know."""
    users, items = IdMap.of_strangers(matrix.shape[0]), snapshot.history.item_map
    return Events(*_entries(matrix, len(items)), users, items).merged(snapshot.grading.aggregate)


def _result(ranked: Ranked, ids: Any, width: int) -> Result:
    found, scores = ranked.found, np.maximum(ranked.scores, _LOWEST, dtype=np.float32)
    if missing := width - found.shape[1]:
        found = np.pad(found, ((0, 0), (0, missing)), constant_values=-1)
        scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=_LOWEST)
    return (found[0], scores[0]) if isinstance(ids, int | np.integer) else (found, scores)
