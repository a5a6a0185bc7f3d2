"""What the parts that have a vector for each user and item share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.history import UserRows
from .._data.patched import whole
from .._rankers.factors import DotProducts, Embedding, Spread
from .._rankers.neighbors import Directions
from .._rankers.protocol import Search
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .protocol import Part, Users


@dataclass(frozen=True, eq=False)
class VectorPart(Part):
    """Scores are dot products. The `spread` stays that of the fit."""

    users: Embedding
    items: Embedding
    spread: Spread

    @classmethod
    def of_vectors(
        cls, users: np.ndarray, items: np.ndarray, has_rows: np.ndarray, **fields: Any
    ) -> Self:
        """Take over a solver's vectors. A user without rows becomes the average user."""
        of_users, known = Embedding.of(users, has_rows), np.einsum("ij,ij->i", items, items) > 0
        of_items = Embedding.of(items, known)
        whole(of_users.vectors)[~has_rows] = of_users.average
        return cls(of_users, of_items, Spread.of(items[known] if known.any() else items), **fields)

    @abstractmethod
    def fold_in(self, rows: UserRows, workers: Workers) -> np.ndarray:
        """Solve some users' vectors from all their rows."""

    def ranker(self, users: Users, workers: Workers) -> DotProducts:
        vectors = self.users[users.rows]
        if users.visit is not None:
            has_rows = np.diff(users.visit.log.indptr()) > 0
            vectors[has_rows] = self.fold_in(users.visit, workers)[has_rows]
        return DotProducts(vectors, self.items, self.spread, self.users.average)

    def item_search(self, trust: np.ndarray) -> Search:
        """Go by the cosine."""
        return Directions.of(whole(self.items.vectors), trust).neighbors

    def padded_to(self, n_users: int, n_items: int) -> Self:
        users = self.users.padded_to(n_users, self.users.average)
        return replace(self, users=users, items=self.items.padded_to(n_items, 0))

    def restricted(self, kept: KeptLog) -> Self:
        users = replace(self.users, vectors=kept.users.rows(self.users.vectors))
        items = replace(self.items, vectors=kept.items.rows(self.items.vectors))
        return replace(self, users=users, items=items)
