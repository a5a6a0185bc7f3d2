"""A skdebias model behind the interface of the `implicit` library, version 0.7."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.linalg
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from .. import _storage
from .._data.checks import check_count
from .._data.ids import IdMap
from .._data.log import Log
from .._data.table import read_signal
from .._fitting import listening
from .._graded.estimator import GradedIPSMF
from .._graded.weighted import WeightedRecommender
from .._serving.neighbors import by_cosine
from .._serving.ranking import Ranked, Skip, top_k
from .._threads import Workers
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

        with listening(on_epoch):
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
        model, seen = self._model(), None
        check_count(N, "N")
        queries = np.atleast_2d(self._user_factor(userid, user_items, recalculate_user))
        if filter_already_liked_items:
            liked = _csr(user_items, "user_items", len(queries))
            liked = liked if liked.has_sorted_indices else liked.sorted_indices()
            ranges = np.empty((len(queries), 2), dtype=np.int64)
            ranges[:, 0], ranges[:, 1] = liked.indptr[:-1], liked.indptr[1:]
            seen = Skip(ranges, liked.indices.astype(np.int32))
        vectors = model.item_factors_
        allowed = _allowed(len(vectors), items, filter_items, "items")
        with Workers(model.n_jobs) as workers:
            ranked = top_k(queries, vectors, N, allowed=allowed, skip=seen, workers=workers)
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
        queries, vectors = (
            self._item_factor(itemid, item_users, recalculate_item),
            self.item_factors,
        )
        return self._similar(itemid, queries, vectors, N, items, filter_items, "items")

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> Result:
        """Return the ids and cosines of the nearest users; a user is their own first neighbour."""
        queries = self._user_factor(userid, None)
        return self._similar(userid, queries, self.user_factors, N, users, filter_users, "users")

    def recalculate_user(self, userid: Any, user_items: Any) -> np.ndarray:
        """Solve vectors from these rows alone, without changing the model."""
        model = self._model()
        log = _strangers(model, _csr(user_items, "user_items", np.size(userid)))
        with Workers(model.n_jobs) as workers:
            vectors = model._fold_in(log, np.full(log.shape[0], -1), workers)
        return vectors if np.ndim(userid) else vectors[0]

    def recalculate_item(self, itemid: Any, item_users: Any) -> np.ndarray:
        """Solve vectors from these rows of the transposed matrix, without changing the model."""
        vectors = self._with_items(np.atleast_1d(itemid), item_users).item_factors_
        return vectors[np.asarray(itemid)]

    def partial_fit_users(self, userids: Any, user_items: Any) -> None:
        """Replace or add users, each by their whole row."""
        model, rows = self._weighted("partial_fit_users"), _numbers(userids, None, "userids")
        log = _strangers(model, _csr(user_items, "user_items", len(rows)))
        self.estimator_ = with_users(model, rows, log)

    def partial_fit_items(self, itemids: Any, item_users: Any) -> None:
        """Replace or add items, each by its whole row of the transposed matrix."""
        self.estimator_ = self._with_items(itemids, item_users)

    def explain(
        self, userid: int, user_items: Any, itemid: int, user_weights: Any = None, N: int = 10
    ) -> tuple[float, list[tuple[int, float]], Any]:
        """Split a score over the items in row `userid` of the whole matrix `user_items`.

        Returns the score, the `N` largest (item, contribution), and the Cholesky factor of the
        user's system. `user_weights` is accepted, but the factor is cheap enough to recompute.
        """
        model = self._weighted("explain")
        row = _csr(user_items, "user_items")[[userid]]
        log, item = _strangers(model, row), _numbers(itemid, len(model.item_ids_), "itemid")[0]
        grades = model._grade(log)
        shares, hessian = model._contributions(log, grades, item, self.recalculate_user(0, row))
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
        if recalculate:
            return self.recalculate_item(itemid, item_users)
        return _pick(self._model().item_factors_, itemid, "itemid")

    def _model(self) -> Any:
        if not hasattr(self, "estimator_"):
            raise NotFittedError("This ImplicitAdapter is not fitted yet: call fit first.")
        return self.estimator_

    def _weighted(self, method: str) -> WeightedRecommender:
        if not isinstance(model := self._model(), WeightedRecommender):
            raise NotImplementedError(f"{method} is not supported with {type(model).__name__}.")
        return model

    def _with_items(self, itemids: Any, item_users: Any) -> WeightedRecommender:
        model, rows = self._weighted("Solving items"), _numbers(itemids, None, "itemids")
        matrix = _csr(item_users, "item_users", len(rows))
        return with_items(model, rows, _entries(matrix, len(model.user_ids_)))

    def _similar(
        self, ids: Any, queries: np.ndarray, vectors: Any, N: int, only: Any, never: Any, name: str
    ) -> Result:
        allowed = _allowed(len(vectors), only, never, name)
        with Workers(self._model().n_jobs) as workers:
            ranked = by_cosine(np.atleast_2d(queries), vectors, N, allowed=allowed, workers=workers)
        return _result(ranked, ids, N)


def _csr(matrix: Any, name: str, n_rows: int | None = None) -> Any:
    if not sparse.issparse(matrix):
        raise ValueError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}.")
    matrix = (matrix if matrix.ndim == 2 else matrix.reshape(1, -1)).tocsr()
    if n_rows is not None and matrix.shape[0] != n_rows:
        raise ValueError(f"{name} must have 1 row per id: {matrix.shape[0]} for {n_rows} id(s).")
    return matrix


def _numbers(ids: Any, size: int | None, name: str) -> np.ndarray:
    """Read row numbers below `size`; without a size they are to be written, so must be distinct."""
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


def _strangers(model: Any, matrix: Any) -> Log:
    """Read rows as those of users whom the model, and its grader, do not know."""
    ids = IdMap.of_strangers(matrix.shape[0])
    log = Log(*_entries(matrix, len(model.item_ids_)), ids, model._history.item_map)
    return log.merged(model.aggregate_)


def _result(ranked: Ranked, ids: Any, width: int) -> Result:
    found, scores = ranked.found, np.maximum(ranked.scores, _LOWEST, dtype=np.float32)
    if missing := width - found.shape[1]:
        found = np.pad(found, ((0, 0), (0, missing)), constant_values=-1)
        scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=_LOWEST)
    return (found[0], scores[0]) if isinstance(ids, int | np.integer) else (found, scores)
