"""Measure a log's noise level, by which a ridge can be set for any size of log."""

from typing import NamedTuple, Self

import numpy as np

from ..._data.events import Log
from ..._data.splitting import evenly

_SAMPLE = 50_000


class LogSize(NamedTuple):
    """What the defaults depend on. Users and items count only if they have rows."""

    n_rows: int
    n_users: int
    n_items: int
    mean: float  # of the targets
    mean_square: float

    @classmethod
    def of(cls, log: Log, values: np.ndarray, power: float = 1) -> Self:
        """Measure a log whose targets are this power of some values."""
        targets = values[evenly(len(log), _SAMPLE)].astype(np.float64) ** power
        n_users, n_items = map(np.count_nonzero, (np.diff(log.indptr()), log.item_counts()))
        moments = float(targets.mean()), float(np.mean(targets**2))
        return cls(len(log), int(n_users), int(n_items), *moments)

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

    def ridge(self, noise_levels: float) -> float:
        """Return a multiple of the noise level, but never enough to erase a small log's model.

        The noise level is the largest singular value that the targets would have at random places.
        The ridge is a threshold on singular values, so such a multiple suits any log.
        """
        roots, size = np.sqrt([self.rows_per_user, self.rows_per_item]), self.mean_square**0.5
        least_top_singular_value = max(self.mean * roots.prod(), size * roots.max())
        return float(min(noise_levels * size * roots.sum(), least_top_singular_value / 2))
