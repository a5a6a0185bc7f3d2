"""The objective that both solvers minimise."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ..._data.events import Log
from ..._data.pairs import offsets

_LARGE_LOG = 1_000_000


@dataclass(frozen=True)
class Objective:
    """With s = p·q, and entries sorted by user::

        Σ_entries w·(t − s)² + unobserved·Σ_others c_i·s² + ridge·(Σ ‖p‖² + Σ c_i·‖q‖²)

    c is `item_mass`. Users and items without an entry have no mass, and so no part in it. The
    entries whose numbers are in `held` sit out the first epochs. Under `log_loss`, (t − s)² becomes
    half the cross-entropy of t and σ(4s − 2), whose gradient has the same form.
    """

    users: np.ndarray  # (n_entries,), as are the next three
    items: np.ndarray
    weights: np.ndarray  # w
    targets: np.ndarray  # t
    indptr: np.ndarray  # (n_users + 1,)
    item_counts: np.ndarray  # (n_items,)
    item_mass: np.ndarray  # (n_items,)
    unobserved: float = 0.0
    unobserved_power: float = 0.0  # the power of exposure that gave `item_mass`
    ridge: float = 0.0
    log_loss: bool = False
    held: np.ndarray = field(default_factory=lambda: np.arange(0))

    @classmethod
    def of(cls, log: Log, weights: np.ndarray, targets: np.ndarray) -> Self:
        """Start from the entries' term alone, with equal mass on every item that has an entry."""
        weights, targets = (array.astype(np.float32, copy=False) for array in (weights, targets))
        counts = log.item_counts()
        mass = (counts > 0).astype(np.float32)
        return cls(log.users, log.items, weights, targets, log.indptr(), counts, mass)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def is_large(self) -> bool:
        """Whether epochs take long enough for training to save on them."""
        return len(self) > _LARGE_LOG

    @cached_property
    def user_counts(self) -> np.ndarray:
        """The number of entries of each user."""
        return np.diff(self.indptr)

    @cached_property
    def user_mass(self) -> np.ndarray:
        """1 for each user with an entry, else 0."""
        return (self.user_counts > 0).astype(np.float32)

    @cached_property
    def active_shape(self) -> tuple[int, int]:
        """The numbers of users and items that have an entry."""
        return int(np.count_nonzero(self.user_counts)), int(np.count_nonzero(self.item_counts))

    @cached_property
    def density(self) -> float:
        """The share of active users × active items that has an entry."""
        n_users, n_items = self.active_shape
        return len(self) / n_users / n_items

    def of_active_users(self) -> Self:
        """Drop the users who have no entry."""
        counts = self.user_counts[self.user_counts > 0]
        users = np.arange(len(counts), dtype=np.int32).repeat(counts)
        return replace(self, users=users, indptr=offsets(counts))

    def entry_loss(self, entries: np.ndarray | slice, scores: np.ndarray) -> float:
        """Sum these entries' losses, less their share of the term over all pairs."""
        targets = self.targets[entries]
        if self.log_loss:
            misfit = (np.logaddexp(0, 4 * scores - 2) - targets * (4 * scores - 2)) / 2
        else:
            misfit = (targets - scores) ** 2
        unclicked = self.unobserved * self.item_mass[self.items[entries]]
        return float(np.sum(self.weights[entries] * misfit - unclicked * scores**2))

    def penalty(self, spectrum: np.ndarray) -> float:
        """Return the term over all pairs plus the ridge, given the balanced Gramians' diagonal."""
        return float(self.unobserved * spectrum @ spectrum + 2 * self.ridge * spectrum.sum())


def working_targets(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the targets of the squared loss that touches the log loss from above at `scores`."""
    return (scores + targets - expit(4 * scores - 2)).astype(np.float32)
