"""The ranker whose scores are dot products."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._algebra import pair_scores
from .._threads import Workers
from .neighbors import by_cosine
from .protocol import UNKNOWN, Ranked, Rules
from .topk import top_dot_products


@dataclass(frozen=True)
class Factors:
    """A float32 vector per user and per item, and the two that stand for unknown ids.

    `offsets` shift each user's scores, and so change no order. `multipliers` scale each item's
    dot products, and so change no cosine. The last of each is for an unknown id.
    """

    users: np.ndarray
    items: np.ndarray
    average_user: np.ndarray
    average_item: np.ndarray
    offsets: np.ndarray | None = None
    multipliers: np.ndarray | None = None

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, has_rows: np.ndarray) -> Self:
        """Take over a solver's vectors; a user without rows becomes the average user."""
        if not (np.isfinite(users.sum()) and np.isfinite(items.sum())):
            raise ValueError("The fit diverged: lower learning_rate, or raise alpha.")
        average_user, average_item = _mean(users, has_rows), _mean(items, items.any(axis=1))
        users, items = (np.ascontiguousarray(side, dtype=np.float32) for side in (users, items))
        users[~has_rows] = average_user
        return cls(users, items, average_user, average_item)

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
        users = with_rows(self.users, n_users, self.average_user)
        users[rows] = vectors
        if self.offsets is None:
            return replace(self, users=users)
        all_offsets = np.pad(self.offsets, (0, n_users - len(self.users)), mode="edge")
        all_offsets[rows] = offsets
        return replace(self, users=users, offsets=all_offsets)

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
        products = (weight * self.user_vectors(users)) @ self.items.T
        out += products if self.multipliers is None else products * self.multipliers[:-1]

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's largest dot products, plus their offset."""
        affine = None
        if self.multipliers is not None:
            affine = np.column_stack([self.multipliers[:-1], np.zeros(len(self.items))])
        ranked = top_dot_products(self.user_vectors(users), self.items, k, rules, workers, affine)
        if self.offsets is None:
            return ranked
        return Ranked(ranked.found, ranked.scores + self.offsets[users, None])

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's dot products."""
        return replace(self, multipliers=multipliers)

    def scaled_items(self) -> np.ndarray:
        """Return the items' vectors, with the multipliers in them."""
        return self.items if self.multipliers is None else self.items * self.multipliers[:-1, None]

    def similar_items(self, items: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each item's largest cosines with other items."""
        return by_cosine(self.items[items], self.items, k, rules, workers)

    def similar_users(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's largest cosines with other users."""
        return by_cosine(self.users[users], self.users, k, rules, workers)


def with_rows(vectors: np.ndarray, n_rows: int, fill: np.ndarray | float) -> np.ndarray:
    """Return a copy that is filled up to this many rows."""
    result = np.empty((n_rows, vectors.shape[1]), dtype=np.float32)
    result[: len(vectors)], result[len(vectors) :] = vectors, fill
    return result


def _mean(vectors: np.ndarray, chosen: Any) -> np.ndarray:
    return (chosen.astype(np.float32) @ vectors / max(chosen.sum(), 1)).astype(np.float32)


def _look_up(vectors: np.ndarray, rows: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    if (known := rows != UNKNOWN).all():
        return vectors[rows]
    result = np.tile(fallback, (len(rows), 1))
    result[known] = vectors[rows[known]]
    return result


def _with_fallback(
    vectors: np.ndarray, rows: np.ndarray, fallback: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return vectors and rows into them, of which none is unknown."""
    if (rows != UNKNOWN).all():
        return vectors, rows
    needed, rows = np.unique(rows, return_inverse=True)
    return _look_up(vectors, needed, fallback), rows
