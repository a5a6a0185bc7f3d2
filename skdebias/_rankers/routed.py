"""The ranker that serves some users by another one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._threads import Workers
from .dense import top_of_ranker
from .protocol import Ranked, Ranker, Rules, Search


@dataclass(frozen=True)
class Routed:
    """The `special_users` get the scores of `special`, and all others those of `usual`."""

    usual: Ranker
    special: Ranker
    special_users: np.ndarray

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return self.usual.n_items

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the score of each pair."""
        scores = np.empty(len(users))
        for ranker, own in self._routes(users):
            scores[own] = ranker.scores(users[own], items[own], workers)
        return scores

    def add_scores(self, users: np.ndarray, weight: float, out: np.ndarray) -> None:
        """Add a multiple of each user's scores for all items."""
        for ranker, own in self._routes(users):
            ranker.add_scores(users[own], weight, block := out[own])
            out[own] = block

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""
        return top_of_ranker(self, users, k, rules, workers)

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's scores, in both rankers."""
        usual, special = self.usual.times(multipliers), self.special.times(multipliers)
        return replace(self, usual=usual, special=special)

    def item_search(self, trust: np.ndarray) -> Search:
        """Return the usual ranker's search."""
        return self.usual.item_search(trust)

    def _routes(self, users: np.ndarray) -> list[tuple[Ranker, np.ndarray]]:
        is_special = np.isin(users, self.special_users)
        routes = (self.usual, ~is_special), (self.special, is_special)
        return [(ranker, own) for ranker, own in routes if own.any()]
