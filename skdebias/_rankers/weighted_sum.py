"""The ranker whose scores are a weighted sum of other rankers'."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._threads import Workers
from .dense import top_of_ranker
from .protocol import Ranked, Ranker, Rules, Search


@dataclass(frozen=True)
class WeightedSum:
    """All `parts` number users and items alike. `neighbors_from` gives the similar items.

    The parts numbered in `untrended` have a sense of time of their own, so `times` leaves them be.
    """

    parts: tuple[Ranker, ...]
    weights: tuple[float, ...]
    n_items: int
    neighbors_from: int = 0
    untrended: tuple[int, ...] = ()

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the score of each pair."""
        total = np.zeros(len(users))
        for part, weight in self._terms():
            total += weight * part.scores(users, items, workers)
        return total

    def add_scores(self, users: np.ndarray, weight: float, out: np.ndarray) -> None:
        """Add a multiple of each user's scores for all items."""
        for part, own_weight in self._terms():
            part.add_scores(users, weight * own_weight, out)

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""
        return top_of_ranker(self, users, k, rules, workers)

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's scores, part by part."""
        parts = enumerate(self.parts)
        scaled = (part if n in self.untrended else part.times(multipliers) for n, part in parts)
        return replace(self, parts=tuple(scaled))

    def item_search(self, trust: np.ndarray) -> Search:
        """Return one part's search: similarities of different kinds do not add up."""
        return self.parts[self.neighbors_from].item_search(trust)

    def _terms(self) -> list[tuple[Ranker, float]]:
        return [
            (part, weight) for part, weight in zip(self.parts, self.weights, strict=True) if weight
        ]
