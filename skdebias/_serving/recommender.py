"""Serving, written once for every user–item model."""

import copy
import warnings
from abc import ABCMeta, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.checks import check_count
from .._data.history import History
from .._data.ids import IdMap, read_ids
from .._data.log import Log, locate_pairs
from .._data.table import Layout
from .._threads import Workers
from .link import Link
from .neighbors import by_cosine, known_rows, skip_self
from .ranking import Skip, pair_scores, top_k


class Queries(NamedTuple):
    """Users ready to be served: their vectors, and the items that they have seen."""

    vectors: np.ndarray
    seen: Skip


class Recommender(BaseEstimator, metaclass=ABCMeta):
    """A fitted model whose scores are an increasing link of dot products."""

    n_jobs: int | None
    user_factors_: np.ndarray
    item_factors_: np.ndarray
    _history: History
    _layout: Layout
    _link: Link
    _averages: np.ndarray  # the vectors of an unknown user and of an unknown item

    @property
    def user_ids_(self) -> np.ndarray:
        """The id of each row of ``user_factors_``."""
        return self._history.user_map.ids

    @property
    def item_ids_(self) -> np.ndarray:
        """The id of each row of ``item_factors_``."""
        return self._history.item_map.ids

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_history")

    def predict(self, X: Any) -> np.ndarray:
        """Predict the relevance of (user, item) pairs.

        An unknown user counts as the average user, and an unknown item as the average item.

        Parameters
        ----------
        X : frame or array
            One row per pair. A frame needs only the two id columns.

        Returns
        -------
        ndarray
            Relevance in [0, 1], equal to the ``score`` that `recommend` gives the same pair.
        """
        model = self._snapshot()
        maps = model._history.user_map, model._history.item_map
        users, items = locate_pairs(X, model._layout, *maps, type(self).__name__)
        vectors = model.user_factors_
        if users.min() < 0:
            needed, users = np.unique(users, return_inverse=True)
            vectors = model._vectors(0, needed)
        with Workers(self.n_jobs) as workers:
            return model._link(model._dots(vectors, users, items, workers))

    def recommend(
        self,
        users: Any,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
        history: Any = None,
    ) -> pd.DataFrame:
        """List each user's best items. Filters apply before the cut to `k`.

        An unknown user without `history` gets the average user's list.

        Parameters
        ----------
        users : id or collection of ids
            Whom to serve.
        k : int, default=10
            The length of each list; it is shorter if fewer items are eligible.
        exclude_seen : bool, default=True
            Leave out the items in the user's own rows, those with a signal of 0 included.
        items : collection of ids, default=None
            Choose among these only. An unknown one counts as the average item, as in `predict`.
        exclude : collection of ids, default=None
            Never choose these.
        history : tuple (X, y), default=None
            Rows in the form of `fit`'s input, from which these users' vectors are solved on the
            spot; the model does not change. A known user keeps their fitted rows, except for the
            pairs given again. Unknown items are ignored.

        Returns
        -------
        DataFrame
            Columns ``user``, ``item``, ``rank`` (from 1) and ``score``.
        """
        model = self._snapshot()
        check_count(k, "k")
        users = read_ids(users, "users")
        with Workers(self.n_jobs) as workers:
            recent = None if history is None else model._read_history(history, workers)
            queries = model._queries(users, recent, workers)
            item_ids, vectors, allowed = model._candidates(items, exclude)
            seen = queries.seen if exclude_seen else None
            ranked = top_k(queries.vectors, vectors, k, allowed=allowed, skip=seen, workers=workers)
        return ranked.frame(("user", "item"), users, item_ids, model._link)

    def similar_items(self, items: Any, k: int = 10) -> pd.DataFrame:
        """List the items whose vectors point the same way as each given item's.

        Parameters
        ----------
        items : id or collection of ids
            Known items.
        k : int, default=10
            The number of neighbours, the item itself left out.

        Returns
        -------
        DataFrame
            Columns ``item``, ``neighbor``, ``rank`` (from 1) and ``score`` (the cosine).
        """
        model = self._snapshot()
        return model._similar("item", items, k, model._history.item_map, model.item_factors_)

    def similar_users(self, users: Any, k: int = 10) -> pd.DataFrame:
        """List the users whose vectors point the same way as each given user's.

        Parameters
        ----------
        users : id or collection of ids
            Known users.
        k : int, default=10
            The number of neighbours, the user themself left out.

        Returns
        -------
        DataFrame
            Columns ``user``, ``neighbor``, ``rank`` (from 1) and ``score`` (the cosine).
        """
        model = self._snapshot()
        return model._similar("user", users, k, model._history.user_map, model.user_factors_)

    @abstractmethod
    def _read_history(self, history: Any, workers: Workers) -> Log | None:
        """Return merged rows, if any, under their own user map and the model's item map."""

    @abstractmethod
    def _fold_in(self, log: Log, rows: np.ndarray, workers: Workers) -> np.ndarray:
        """Return a vector for each user of such a log, given their rows in the model or -1."""

    def _snapshot(self) -> Any:
        """Return a view of the fitted state that a `partial_fit` in another thread cannot alter."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return copy.copy(self)

    def _queries(self, users: np.ndarray, recent: Log | None, workers: Workers) -> Queries:
        known = self._history
        rows = known.user_map.find(users, "users")
        vectors = self._vectors(0, rows)
        if recent is None:
            return Queries(vectors, Skip.of_rows(known.indptr, known.items, rows))
        own = recent.user_map.find(users, "users")
        if len(users) and (own < 0).all() and (rows < 0).any():
            warnings.warn("history has no row of these users, so it changes nothing.", stacklevel=3)
        solved = self._fold_in(recent, known.user_map.find(recent.user_map.ids, "history"), workers)
        vectors[own >= 0] = solved[own[own >= 0]]
        fitted = Skip.of_rows(known.indptr, known.items, np.where(own >= 0, -1, rows))
        return Queries(vectors, fitted.plus(Skip.of_rows(recent.indptr(), recent.items, own)))

    def _vectors(self, side: int, rows: np.ndarray) -> np.ndarray:
        fitted = (self.user_factors_, self.item_factors_)[side]
        if (rows >= 0).all():
            return fitted[rows]
        vectors = np.tile(self._averages[side], (len(rows), 1))
        vectors[rows >= 0] = fitted[rows[rows >= 0]]
        return vectors

    def _dots(
        self, vectors: np.ndarray, rows: np.ndarray, items: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Score rows of user vectors against items, where item -1 is the average one."""
        scores = pair_scores(vectors, self.item_factors_, rows, np.maximum(items, 0), workers)
        if (unknown := items < 0).any():
            scores[unknown] = pair_scores(vectors, self._averages, rows[unknown], -items[unknown])
        return scores

    def _candidates(self, items: Any, exclude: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """Return the ids and vectors to rank, and which of them the two lists allow."""
        known, vectors = self._history.item_map, self.item_factors_
        if items is None and exclude is None:
            return known.ids, vectors, None
        eligible = np.full(len(known), items is None)
        if items is not None:
            items = read_ids(items, "items")
            rows = known.find(items, "items")
            eligible[rows[rows >= 0]] = True
            if len(unknown := np.unique(items[rows < 0])):
                known = known.extended(unknown, "items")
                vectors = np.vstack([vectors, self._vectors(1, np.full(len(unknown), -1))])
                eligible = np.pad(eligible, (0, len(unknown)), constant_values=True)
        if exclude is not None:
            rows = known.find(read_ids(exclude, "exclude"), "exclude")
            eligible[rows[rows >= 0]] = False
        return known.ids, vectors, np.flatnonzero(eligible).astype(np.int32)

    def _similar(
        self, role: str, ids: Any, k: int, known: IdMap, vectors: np.ndarray
    ) -> pd.DataFrame:
        rows = known_rows(ids, known, role)
        with Workers(self.n_jobs) as workers:
            ranked = by_cosine(vectors[rows], vectors, k, skip=skip_self(rows), workers=workers)
        return ranked.frame((role, "neighbor"), known.ids[rows], known.ids)
