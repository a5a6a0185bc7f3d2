"""A skdebias model behind the interface of the `implicit` library, version 0.7."""

import time
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import scipy.linalg
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .. import _storage
from .._data.checks import check_count, warn
from .._data.events import Log
from .._data.history import UserRows
from .._data.limits import MOST_IDS
from .._fitting import listening
from .._methods.factors.part import Factors
from .._rankers.neighbors import Directions
from .._rankers.protocol import UNKNOWN, Rules
from .._recommender.snapshot import Snapshot
from .._recommender.vectors import item_vectors, user_vectors
from .._serving.explanations import contributions
from .._serving.mixins import FactorsMixin
from .._state import copy_with, snapshot_of, turn
from .._threads import Workers, serial_blas
from . import _arrays as arrays
from ._arrays import Result
from ._attributes import ImplicitAttributes
from ._replace import with_items, with_users


class ImplicitAdapter(ImplicitAttributes, BaseEstimator):
    """Stand in for ``implicit.als.AlternatingLeastSquares``, with its methods and results.

    Ids are the row and column numbers of the matrix, empty ones included. Lists are int32 arrays
    with float32 scores, padded with id -1 and the lowest float; under ``items=``, the liked ones
    among them come first in that padding. Scores are dot products or cosines, as in `implicit`.
    Pass the raw signal, not confidence weights: a stored zero means "shown and not wanted", and so
    does a negative value.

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

    estimator_: Any

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(
        self,
        user_items: Any,
        show_progress: bool = True,
        callback: Callable[[int, float, float], Any] | None = None,
    ) -> Self:
        """Fit on a sparse users × items matrix; ``callback(epoch, seconds, loss)`` follows it."""
        model, callback = self.unfitted(), callback or self.fit_callback
        if "verbose" in model.get_params():
            model.set_params(verbose=int(show_progress))
        matrix = arrays.without_negatives(arrays.csr(user_items, "user_items"))
        times = [time.perf_counter()]

        def on_epoch(loss: float) -> None:
            times.append(time.perf_counter())
            if callback is not None:
                callback(len(times) - 2, times[-1] - times[-2], loss)

        with turn(self), listening(on_epoch):
            self.estimator_ = model.fit(matrix)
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
        snapshot, seen = self._snapshot(), None
        check_count(N, "N")
        allowed = arrays.allowed(len(snapshot.history.item_map), items, filter_items, "items")
        with self._workers() as workers:
            if recalculate_user:
                audience = snapshot.folded_in(*_strangers(snapshot, userid, user_items), workers)
            else:
                rows = arrays.numbers(userid, len(snapshot.history.user_map), "userid")
                audience = snapshot.audience(rows, workers)
            if filter_already_liked_items:
                matrix = arrays.rows_of(user_items, "user_items", len(audience.users), snapshot)
                seen = arrays.liked(matrix)
            ranked = audience.having_seen(seen).top_k(N, workers, allowed)
        if items is None or allowed is None:
            return arrays.result(ranked, userid, N)
        ranked = ranked if seen is None else arrays.ending_in_skipped(ranked, allowed, seen)
        return arrays.result(ranked, userid, min(N, len(items)))

    def recommend_all(
        self,
        user_items: Any,
        N: int = 10,
        recalculate_user: bool = False,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        users_items_offset: int = 0,
    ) -> np.ndarray:
        """Return the ids alone, for users numbered from the offset. implicit deprecates this."""
        _warn_of_deprecation("recommend_all", "an array of userids")
        userids = users_items_offset + np.arange(arrays.csr(user_items, "user_items").shape[0])
        options = N, filter_already_liked_items, filter_items, recalculate_user
        return self.recommend(userids, user_items, *options)[0]

    def rank_items(
        self, userid: Any, user_items: Any, selected_items: Any, recalculate_user: bool = False
    ) -> Result:
        """Return the best ten of some items, liked or not. implicit deprecates this."""
        _warn_of_deprecation("rank_items", "items=")
        options = {"recalculate_user": recalculate_user, "items": selected_items}
        return self.recommend(userid, user_items, filter_already_liked_items=False, **options)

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
        snapshot = self._with_vectors("similar_items")
        queries = self._item_vectors(snapshot, itemid, item_users, recalculate_item)
        known = snapshot.item_directions()
        return self._similar(itemid, queries, known, N, items, filter_items, "items")

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> Result:
        """Return the ids and cosines of the nearest users; a user is their own first neighbour."""
        known = self._with_vectors("similar_users").user_directions()
        queries = arrays.pick(known.vectors, userid, "userid")
        return self._similar(userid, queries, known, N, users, filter_users, "users")

    def recalculate_user(self, userid: Any, user_items: Any) -> np.ndarray:
        """Solve vectors from these rows alone, without changing the model."""
        snapshot = self._with_vectors("recalculate_user")
        with self._workers() as workers:
            users = snapshot.visitors(*_strangers(snapshot, userid, user_items))
            vectors = user_vectors(snapshot.model, users, workers)
        return vectors[0] if arrays.is_one(userid) else vectors

    def recalculate_item(self, itemid: Any, item_users: Any) -> np.ndarray:
        """Solve vectors from these rows of the transposed matrix, without changing the model."""
        return self._item_factor(itemid, item_users, recalculate=True)

    def partial_fit_users(self, userids: Any, user_items: Any) -> None:
        """Replace or add users, each by their whole row."""
        self._require_least_squares("partial_fit_users")
        with turn(self), self._workers() as workers:
            snapshot, rows = self._snapshot(), arrays.numbers_to_write(userids, "userids")
            log = arrays.strangers(
                snapshot, arrays.rows_of(user_items, "user_items", len(rows), snapshot)
            )
            self._adopt(with_users(snapshot, rows, log, workers))

    def partial_fit_items(self, itemids: Any, item_users: Any) -> None:
        """Replace or add items, each by its whole row of the transposed matrix."""
        with turn(self):
            self._adopt(self._with_items(self._snapshot(), itemids, item_users))

    def explain(
        self, userid: int, user_items: Any, itemid: int, user_weights: Any = None, N: int = 10
    ) -> tuple[float, list[tuple[int, float]], Any]:
        """Split a score over the items in row `userid` of the whole matrix `user_items`.

        Returns the score, the `N` largest (item, contribution), and the Cholesky factor of the
        user's system. `user_weights` is accepted, but the factor is cheap enough to recompute.
        """
        self._require_least_squares("explain")
        snapshot, matrix = self._snapshot(), arrays.csr(user_items, "user_items")
        row = matrix[arrays.numbers(userid, matrix.shape[0], "userid")]
        row = arrays.rows_of(row, "user_items", 1, snapshot)
        log, known = arrays.strangers(snapshot, row), snapshot.history
        item = arrays.numbers(itemid, len(known.item_map), "itemid")[0]
        rows = snapshot.with_propensities(
            UserRows(np.array([UNKNOWN]), log, snapshot.grading.grade(log))
        )
        model, user = snapshot.model, snapshot.visitors(log, rows.users, rows.grades)
        shares = contributions(model, user, rows, item, model.aim)
        hessian = cast(Factors, model.terms[0].part).shares_and_hessian(rows)[1]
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
        return arrays.pick(self._model().user_factors_, userid, "userid")

    def _item_factor(self, itemid: Any, item_users: Any, recalculate: bool = False) -> np.ndarray:
        return self._item_vectors(self._snapshot(), itemid, item_users, recalculate)

    def _item_vectors(
        self, snapshot: Snapshot, itemid: Any, item_users: Any, recalculate: bool
    ) -> np.ndarray:
        if recalculate:
            snapshot = self._with_items(snapshot, itemid, item_users)
        return arrays.pick(item_vectors(snapshot.model), itemid, "itemid")

    def _model(self) -> Any:
        if not hasattr(self, "estimator_"):
            raise NotFittedError("This ImplicitAdapter is not fitted yet: call fit first.")
        return self.estimator_

    def _snapshot(self) -> Snapshot:
        snapshot = snapshot_of(self._model())
        users, items = snapshot.history.user_map.ids, snapshot.history.item_map.ids
        if users[-1] != len(users) - 1 or items[-1] != len(items) - 1:
            raise ValueError(
                "The ids of estimator_ are no longer its row numbers, as after forget. Serve from "
                "estimator_ itself, or empty a row with partial_fit_users instead."
            )
        return snapshot

    def _workers(self) -> Workers:
        return Workers(self._model().n_jobs)

    def _adopt(self, snapshot: Snapshot) -> None:
        """Replace ``estimator_`` by a copy, so that whoever holds the old one keeps it."""
        self.estimator_ = copy_with(self.estimator_, snapshot)

    def _with_vectors(self, method: str) -> Snapshot:
        if not isinstance(model := self._model(), FactorsMixin):
            raise NotImplementedError(
                f"{method} needs vectors, which {type(model).__name__} lacks: see estimator_."
            )
        return self._snapshot()

    def _require_least_squares(self, method: str) -> None:
        if not isinstance(self._with_vectors(method).model.terms[0].part, Factors):
            raise NotImplementedError(
                f"{method} is not supported with {type(self._model()).__name__}."
            )

    def _with_items(self, snapshot: Snapshot, itemids: Any, item_users: Any) -> Snapshot:
        self._require_least_squares("Solving items")
        rows = arrays.numbers_to_write(itemids, "itemids")
        entries = arrays.entries(arrays.rows_of(item_users, "item_users", len(rows), snapshot))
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
        rules = Rules(arrays.allowed(len(known.vectors), only, never, name))
        with self._workers() as workers:
            ranked = known.nearest(np.atleast_2d(queries), N, rules, workers)
        rows = arrays.numbers(ids, MOST_IDS, name)
        return arrays.result(arrays.led_by(ranked, rows, rules.allowed), ids, N)


def _warn_of_deprecation(method: str, argument: str) -> None:
    message = f"{method} is deprecated in implicit: call recommend with {argument}."
    warn(message, DeprecationWarning)


def _strangers(snapshot: Snapshot, userid: Any, user_items: Any) -> tuple[Log, np.ndarray]:
    n_users = 1 if arrays.is_one(userid) else len(userid)
    log = arrays.strangers(snapshot, arrays.rows_of(user_items, "user_items", n_users, snapshot))
    return log, np.full(log.shape[0], UNKNOWN)
