"""The ranker whose scores are dot products."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._algebra import pair_scores
from .._data.derived import derived
from .._data.history import History
from .._data.patched import Vectors, gathered, whole, with_values, with_vectors
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .neighbors import Directions
from .protocol import UNKNOWN, Ranked, Rules, Search
from .topk import NO_AFFINE, affine_of, top_dot_products


@dataclass(frozen=True, eq=False)
class Factors:
    """A float32 vector per user and per item, and the two that stand for unknown ids.

    `offsets` shift each user's scores, and so change no order. `multipliers` scale each item's
    dot products, and so change no cosine. The last of each is for an unknown id.
    """

    users: Vectors  # (n_users, n_components)
    items: Vectors  # (n_items, n_components)
    average_user: np.ndarray  # (n_components,)
    average_item: np.ndarray  # (n_components,)
    offsets: np.ndarray | None = None  # (n_users + 1,)
    multipliers: np.ndarray | None = None  # (n_items + 1,)

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, has_rows: np.ndarray) -> Self:
        """Take over a solver's vectors; a user without rows becomes the average user."""
        if not (np.isfinite(users.sum()) and np.isfinite(items.sum())):
            raise ValueError("The fit diverged: lower learning_rate, or raise alpha.")
        average_user, average_item = _mean(users, has_rows), _mean(items, items.any(axis=1))
        users, items = (np.ascontiguousarray(side, dtype=np.float32) for side in (users, items))
        users[~has_rows] = average_user
        return cls(users, items, average_user, average_item)

    @property
    def n_components(self) -> int:
        """The length of each vector."""
        return len(self.average_item)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return len(self.items)

    def user_vectors(self, users: np.ndarray) -> np.ndarray:
        """Return a new array with these users' vectors."""
        return _look_up(self.users, users, self.average_user)

    def item_vectors(self, items: np.ndarray) -> np.ndarray:
        """Return a new array with these items' vectors."""
        return _look_up(self.items, items, self.average_item)

    def for_users(
        self, rows: np.ndarray, solved: np.ndarray, has_rows: np.ndarray, offsets: Any = None
    ) -> Self:
        """Serve other users: by `solved` if they have rows, else as the fitted `rows` are."""
        vectors = self.user_vectors(rows)
        vectors[has_rows] = solved[has_rows]
        if self.offsets is not None:
            offsets = np.append(np.where(has_rows, offsets, self.offsets[rows]), self.offsets[-1])
        return replace(self, users=vectors, offsets=offsets)

    def with_users(
        self, rows: np.ndarray, n_users: int, vectors: np.ndarray, offsets: Any = None
    ) -> Self:
        """Replace or add users; any others that make up `n_users` are the average user."""
        users = with_vectors(self.users, rows, vectors, n_users, self.average_user)
        if self.offsets is None:
            return replace(self, users=users)
        return replace(self, users=users, offsets=with_values(self.offsets, rows, offsets, n_users))

    def without_users(self) -> Self:
        """Keep only the average user."""
        offsets = None if self.offsets is None else self.offsets[-1:]
        return replace(self, users=self.user_vectors(np.arange(0)), offsets=offsets)

    def with_items(self, rows: np.ndarray, n_items: int, vectors: np.ndarray) -> Self:
        """Replace or add items; any others that make up `n_items` are zero."""
        return replace(self, items=with_vectors(self.items, rows, vectors, n_items))

    def padded_to(self, history: History) -> Self:
        """Append average users, and items of zeros, up to a history's numbers of each."""
        no_rows, no_vectors = np.arange(0), np.empty((0, self.n_components))
        with_users = self.with_users(no_rows, len(history.user_map), no_vectors, no_rows)
        return with_users.with_items(no_rows, len(history.item_map), no_vectors)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids. There must be no multipliers."""
        users, items = kept.users.rows(self.users), kept.items.rows(self.items)
        offsets = None if self.offsets is None else kept.users.rows_and_last(self.offsets)
        return replace(self, users=users, items=items, offsets=offsets)

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the dot product of each pair, plus the user's offset."""
        user_vectors, user_rows = _with_fallback(self.users, users, self.average_user)
        item_vectors, item_rows = _with_fallback(self.items, items, self.average_item)
        products = pair_scores(user_vectors, item_vectors, user_rows, item_rows, workers)
        if self.multipliers is not None:
            products *= self.multipliers[items]
        return products if self.offsets is None else products + self.offsets[users]

    def add_scores(self, users: np.ndarray, weight: float, out: np.ndarray) -> None:
        """Add a multiple of each user's dot products with all items."""
        products = (weight * self.user_vectors(users)) @ whole(self.items).T
        out += products if self.multipliers is None else products * self.multipliers[:-1]

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's largest dot products, plus their offset."""
        queries, items = self.user_vectors(users), whole(self.items)
        ranked = top_dot_products(queries, items, k, rules, workers, self._affine())
        if self.offsets is None:
            return ranked
        return Ranked(ranked.found, ranked.scores + self.offsets[users, None])

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's dot products."""
        own = self.multipliers
        return replace(self, multipliers=multipliers if own is None else own * multipliers)

    def scaled_items(self) -> np.ndarray:
        """Return the items' vectors, with the multipliers in them."""
        items = whole(self.items)
        return items if self.multipliers is None else items * self.multipliers[:-1, None]

    @derived
    def item_directions(self) -> Directions:
        """Return the items, ready for a search by cosine."""
        return Directions.of(whole(self.items))

    @derived
    def user_directions(self) -> Directions:
        """Return the users, ready for a search by cosine."""
        return Directions.of(whole(self.users))

    def item_search(self, trust: np.ndarray) -> Search:
        """Return a search for each item's nearest by cosine."""
        return Directions.of(whole(self.items), trust).neighbors

    @derived
    def _affine(self) -> np.ndarray:
        return NO_AFFINE if self.multipliers is None else affine_of(self.multipliers[:-1])


def _mean(vectors: np.ndarray, chosen: Any) -> np.ndarray:
    return (chosen.astype(np.float32) @ vectors / max(chosen.sum(), 1)).astype(np.float32)


def _look_up(vectors: Vectors, rows: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    result = vectors[rows] if len(vectors) else np.empty((len(rows), len(fallback)), np.float32)
    result[rows == UNKNOWN] = fallback
    return result


def _with_fallback(
    vectors: Vectors, rows: np.ndarray, fallback: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return vectors and rows into them, of which none is unknown."""
    if (rows != UNKNOWN).all():
        return gathered(vectors, rows)
    needed, rows = np.unique(rows, return_inverse=True)
    return _look_up(vectors, needed, fallback), rows
