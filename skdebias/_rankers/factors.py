"""The ranker whose scores are dot products."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._algebra import gramian, pair_scores
from .._data.patched import Vectors, gathered, whole, with_vectors
from .._threads import Workers
from .protocol import UNKNOWN, Ranked, Rules, Weights
from .topk import NO_AFFINE, affine_of, top_dot_products


@dataclass(frozen=True, eq=False)
class Embedding:
    """A float32 vector for each user, or each item, and the one that stands for an unknown id."""

    vectors: Vectors  # (n_ids, width)
    average: np.ndarray  # (width,)

    @classmethod
    def of(cls, vectors: np.ndarray, counted: np.ndarray) -> Self:
        """Take over a solver's vectors, and average the `counted` ones."""
        if not np.isfinite(vectors.sum()):
            raise ValueError("The fit diverged: lower learning_rate, or raise alpha.")
        vectors = np.ascontiguousarray(vectors, dtype=np.float32)
        return cls(vectors, counted.astype(np.float32) @ vectors / max(int(counted.sum()), 1))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Return a new array with these ids' vectors."""
        if len(self) == 0:
            return np.tile(self.average, (len(rows), 1))
        result = self.vectors[rows]
        result[rows == UNKNOWN] = self.average
        return result

    def with_rows(self, rows: np.ndarray, vectors: np.ndarray) -> Self:
        """Replace some vectors."""
        return replace(self, vectors=with_vectors(self.vectors, rows, vectors, len(self)))

    def padded_to(self, n_ids: int, fill: np.ndarray | float) -> Self:
        """Append ids that all have one vector."""
        padded = with_vectors(self.vectors, np.arange(0), self.average[None][:0], n_ids, fill)
        return replace(self, vectors=padded)


@dataclass(frozen=True, eq=False)
class Spread:
    """The mean and the covariance of the items' vectors, which give those of any user's scores."""

    mean: np.ndarray  # (width,)
    covariance: np.ndarray  # (width, width)

    @classmethod
    def of(cls, items: np.ndarray) -> Self:
        """Measure the vectors of the items that have rows."""
        mean = items.mean(axis=0, dtype=np.float64)
        centered = items - mean.astype(np.float32)
        return cls(mean, gramian(centered, np.ones(len(items))) / len(items))


class DotProducts(NamedTuple):
    """Some users' vectors, against all the items'.

    `levels` belong to each user's mean, but order no list, and so are left out of the scores.
    """

    users: np.ndarray  # (n_users, width)
    items: Embedding
    spread: Spread | None = None
    average_user: np.ndarray | None = None
    levels: np.ndarray | float = 0.0
    multipliers: np.ndarray | None = None  # (n_items + 1,)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return len(self.items)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each user's mean score, without their level, and their deviation."""
        users = self.users.astype(np.float64)
        spread = self.spread or Spread.of(whole(self.items.vectors))
        variances = (users.dot(spread.covariance) * users).sum(axis=1)
        return users.dot(spread.mean), np.sqrt(abs(variances))

    def weighted(self, weights: Weights) -> "DotProducts":
        """Scale the users' vectors, and remember what scales each item's products."""
        users = self.users * np.asarray(weights.own, dtype=np.float32)[..., None]
        if weights.average is not None:
            assert self.average_user is not None
            users += weights.average.astype(np.float32)[:, None] * self.average_user
        return DotProducts(users, self.items, multipliers=weights.by_item)

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the dot product of each pair."""
        if (items != UNKNOWN).all():
            vectors, rows = gathered(self.items.vectors, items)
        else:
            needed, rows = np.unique(items, return_inverse=True)
            vectors = self.items[needed]
        products = pair_scores(self.users, vectors, users, rows, workers)
        return products if self.multipliers is None else products * self.multipliers[items]

    def add_scores(self, users: np.ndarray, out: np.ndarray) -> None:
        """Add each user's dot products with all items."""
        products = self.users[users] @ whole(self.items.vectors).T
        if self.multipliers is not None:
            products *= self.multipliers[:-1]
        out += products

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's largest dot products."""
        affine = NO_AFFINE if self.multipliers is None else affine_of(self.multipliers[:-1])
        items = whole(self.items.vectors)
        return top_dot_products(self.users[users], items, k, rules, workers, affine)
