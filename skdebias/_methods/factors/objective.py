"""The objective that both solvers minimise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ..._data.events import Log
from ..._data.pairs import group_pairs, look_up, row_offsets
from ..._data.splitting import evenly
from ..._threads import Workers

_SAMPLE = 20_000


class SparseRows(NamedTuple):
    """Entries as CSR, with int32 columns and float32 values."""

    indptr: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    targets: np.ndarray

    @classmethod
    def grouped(
        cls,
        pairs: tuple[np.ndarray, np.ndarray],
        shape: tuple[int, int],
        *values: np.ndarray,
        workers: Workers,
    ) -> Self:
        """Sort distinct pairs, with their weights and targets, by row."""
        groups = group_pairs(*pairs, shape, workers)
        weights, targets = (look_up(own, groups.order, workers) for own in values)
        return cls(row_offsets(groups.rows, shape[0]), groups.columns, weights, targets)


@dataclass(frozen=True)
class Objective:
    """With s = p·q, and entries sorted by user::

        Σ_entries w·(t − s)² + unobserved·Σ_others c_i·s² + ridge·(Σ ‖p‖² + Σ c_i·‖q‖²)

    c is `item_mass`. Users and items without an entry have no mass, and so no part in it. Under
    `log_loss`, (t − s)² becomes half the cross-entropy of t and σ(4s − 2), whose gradient has the
    same form.
    """

    users: np.ndarray  # (n_entries,): the row of each entry of `by_user`
    by_user: SparseRows
    by_item: SparseRows
    item_mass: np.ndarray  # (n_items,)
    unobserved: float = 0.0
    ridge: float = 0.0
    log_loss: bool = False

    @classmethod
    def of(cls, log: Log, weights: np.ndarray, targets: np.ndarray, workers: Workers) -> Self:
        """Start from the entries' term alone, with equal mass on every item that has an entry."""
        by_user = SparseRows(log.indptr(), log.items, weights, targets)
        pairs, shape = (log.items, log.users), (log.shape[1], log.shape[0])
        by_item = SparseRows.grouped(pairs, shape, weights, targets, workers=workers)
        return cls(log.users, by_user, by_item, (np.diff(by_item.indptr) > 0).astype(np.float32))

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def user_counts(self) -> np.ndarray:
        """The number of entries of each user."""
        return np.diff(self.by_user.indptr)

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of entries of each item."""
        return np.diff(self.by_item.indptr)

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

    def entry_loss(self, entries: np.ndarray | slice, scores: np.ndarray) -> float:
        """Sum these entries' losses, less their share of the term over all pairs."""
        items, weights, targets = (values[entries] for values in self.by_user[1:])
        if self.log_loss:
            misfit = (np.logaddexp(0, 4 * scores - 2) - targets * (4 * scores - 2)) / 2
        else:
            misfit = (targets - scores) ** 2
        unclicked = self.unobserved * self.item_mass[items]
        return float(np.sum(weights * misfit - unclicked * scores**2))

    def sample(self) -> np.ndarray:
        """Return the entries by which the loss is estimated: evenly spaced ones, or all."""
        return evenly(len(self), _SAMPLE)

    def loss_at_zero(self) -> float:
        """Return the loss per entry of scores that are all 0."""
        return self.entry_loss(some := self.sample(), np.zeros(len(some))) / len(some)

    def penalty(self, spectrum: np.ndarray) -> float:
        """Return the term over all pairs plus the ridge, given the balanced Gramians' diagonal."""
        return float(self.unobserved * spectrum @ spectrum + 2 * self.ridge * spectrum.sum())


def item_mass(exposure: np.ndarray, counts: np.ndarray, power: float) -> np.ndarray:
    """Return c: a power of each item's Σ 1/γ, of mean 1 over the items with rows, else 0."""
    mass = (exposure + 1) ** power * (counts > 0)
    return (mass / mass[counts > 0].mean()).astype(np.float32)


def working_targets(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the targets of the squared loss that touches the log loss from above at `scores`."""
    return (scores + targets - expit(4 * scores - 2)).astype(np.float32)
