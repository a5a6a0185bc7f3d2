"""Measure a log's noise level, by which a ridge can be set for any size of log."""

from typing import NamedTuple, Self

import numpy as np

from ..._algebra import sum_of_squares
from ..._data.pairs import sums_by
from .objective import Objective

SMALL_LOG = 200_000


class LogSize(NamedTuple):
    """What the defaults depend on. Users and items count only if they have rows."""

    n_rows: int
    n_users: int
    n_items: int
    mean_square: float  # of the targets
    top_singular_value: float  # a lower bound, or infinity for a log too large to need one

    @classmethod
    def of(cls, objective: Objective) -> Self:
        """Measure the entries of an objective."""
        mean_square = sum_of_squares(objective.targets) / len(objective)
        top = _top_singular_value(objective) if len(objective) < SMALL_LOG else np.inf
        return cls(len(objective), *objective.active_shape, mean_square, top)

    @property
    def rows_per_user(self) -> float:
        """The mean."""
        return self.n_rows / self.n_users

    @property
    def rows_per_item(self) -> float:
        """The mean."""
        return self.n_rows / self.n_items

    @property
    def density(self) -> float:
        """The share of pairs that have a row."""
        return self.rows_per_user / self.n_items

    @property
    def noise_level(self) -> float:
        """The largest singular value that these targets would have at random places."""
        return (self.rows_per_user**0.5 + self.rows_per_item**0.5) * self.mean_square**0.5

    def ridge(self, factor: float) -> float:
        """Return a multiple of the noise level, but never enough to erase a small log's model.

        The ridge is a threshold on singular values, so such a multiple suits any log.
        """
        return min(factor * self.noise_level, self.top_singular_value / 2)


def _top_singular_value(objective: Objective) -> float:
    """Bound it from below, by a few power steps."""
    values = objective.weights * objective.targets
    shape = len(objective.user_counts), len(objective.item_counts)
    vector = np.ones(shape[0]) / np.sqrt(objective.active_shape[0])
    for _ in range(3):
        across = sums_by(objective.items, values * vector[objective.users], shape[1])
        vector = sums_by(objective.users, values * across[objective.items], shape[0])
        vector /= max(np.linalg.norm(vector), 1e-300)
    return float(np.linalg.norm(across))
