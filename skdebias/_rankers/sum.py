"""The ranker whose scores are the sum of other rankers'."""

from typing import NamedTuple

import numpy as np

from .._threads import Workers
from .dense import top_of_ranker
from .protocol import Ranked, Ranker, Rules


class Sum(NamedTuple):
    """All the `terms` number users and items alike."""

    terms: list[Ranker]

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return self.terms[0].n_items

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the score of each pair."""
        return sum((term.scores(users, items, workers) for term in self.terms), np.zeros(1))

    def add_scores(self, users: np.ndarray, out: np.ndarray) -> None:
        """Add each user's scores for all items."""
        for term in self.terms:
            term.add_scores(users, out)

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""
        return top_of_ranker(self, users, k, rules, workers)
