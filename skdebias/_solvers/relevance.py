"""The relevance head: how much a user likes an item, judged by the grades alone."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.events import Log
from .._data.pairs import sums_by
from .._rankers.factors import Factors, with_rows
from .._weights.weighers import confident
from .objective import ITEMS, USERS
from .prior import FittedPrior
from .variational import BIAS, TASTE, WIDTH, Entries, means_of, moments_of, posterior


@dataclass(frozen=True)
class GradeScale:
    """Turns graded rows into entries whose targets have mean 0 and variance 1."""

    mean: float
    deviation: float
    zero_weight: float

    @classmethod
    def of(cls, grades: np.ndarray, zero_weight: float) -> Self:
        """Measure the grades; a zero counts with `zero_weight`."""
        n_clicks = int(np.count_nonzero(grades))
        zeros = float(zero_weight) * (len(grades) - n_clicks)
        mean = float(grades.sum(dtype=np.float64)) / (n_clicks + zeros)
        spread = (grades if n_clicks == len(grades) else grades[grades > 0]) - mean
        squares = float(spread @ spread) + zeros * mean**2
        return cls(mean, (squares / (n_clicks + zeros)) ** 0.5, float(zero_weight))

    def entries(self, log: Log, grades: np.ndarray) -> Entries:
        """Return a merged log's entries, owned by its users."""
        weights = np.where(grades > 0, np.float32(1), np.float32(self.zero_weight))
        targets = ((grades - self.mean) / self.deviation).astype(np.float32, copy=False)
        return Entries(log.users, log.items, confident(weights, log), targets)


@dataclass(frozen=True)
class AppealPrior:
    """The prior mean of an item's bias: a line in the logarithm of its number of rows."""

    intercept: float
    slope: float
    typical: float  # the mean logarithm

    def log_popularity(self, counts: np.ndarray) -> np.ndarray:
        """Centre the logarithms. An item without rows is new, not unpopular, and so typical."""
        return np.where(counts > 0, np.log(np.maximum(counts, 1)) - self.typical, 0)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * self.log_popularity(counts)


class Parts(NamedTuple):
    """The three terms of some pairs' predicted grades, on the `GradeScale`."""

    generosity: np.ndarray  # the user's bias
    appeal: np.ndarray  # the item's bias
    taste: np.ndarray

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray) -> Self:
        """Take each pair's two means."""
        users, items = users.astype(np.float64), items.astype(np.float64)
        return cls(users[:, BIAS], items[:, BIAS], np.sum(users[:, TASTE] * items[:, TASTE], 1))


@dataclass(frozen=True)
class RelevanceHead:
    """The beliefs about every id, and the learned priors under which further ones are solved.

    Users keep only their means; `user_doubt` is their average covariance.
    """

    scale: GradeScale
    users: np.ndarray
    item_moments: np.ndarray
    user_doubt: np.ndarray
    noise: float
    spreads: tuple[np.ndarray, np.ndarray]  # each side's prior covariance
    appeal_prior: AppealPrior
    priors: tuple[FittedPrior | None, FittedPrior | None]

    @property
    def items(self) -> np.ndarray:
        """The items' means."""
        return means_of(self.item_moments)

    @property
    def average_item(self) -> np.ndarray:
        """The mean of an item about which nothing is known."""
        return np.eye(WIDTH, dtype=np.float32)[BIAS] * np.float32(self.appeal_prior.intercept)

    def factors(self, means: np.ndarray, taste_weight: float = 1.0) -> Factors:
        """Return the ranker of predicted grades, for users with these means."""
        means = np.vstack([means, np.zeros((1, WIDTH), dtype=np.float32)])
        users = np.ones_like(means)
        users[:, TASTE] = taste_weight * means[:, TASTE]
        items = np.ascontiguousarray(self.items)
        return Factors(users[:-1], items, users[-1], self.average_item, means[:, BIAS].copy())

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the means of a log's users, whose fitted `rows` are given."""
        return means_of(self.user_moments(self.scale.entries(log, grades), rows))

    def user_moments(self, entries: Entries, rows: np.ndarray) -> np.ndarray:
        """Solve the entries' owners, who are users with these fitted `rows`."""
        sums, centers = (
            entries.sums(len(rows), self.item_moments),
            _centers(self.priors[USERS], rows),
        )
        return posterior(sums, centers, self.spreads[USERS], self.noise)

    def with_item_sums(self, sums: np.ndarray, counts: np.ndarray) -> Self:
        """Solve every item, given its `Entries.sums` and its number of rows."""
        return replace(self, item_moments=self._solved(np.arange(len(sums)), sums, counts))

    def pulls(self, log: Log, grades: np.ndarray) -> np.ndarray:
        """Return each of one user's rows' share of their mean."""
        entries = self.scale.entries(log, grades)
        return entries.pulls(self.item_moments, self.spreads[USERS], self.noise)

    def with_users(self, rows: np.ndarray, means: np.ndarray, n_users: int) -> Self:
        """Replace or add users."""
        users = with_rows(self.users, n_users, 0)
        users[rows] = means
        return replace(self, users=users)

    def with_new_ids(self, side: int, design: Any) -> Self:
        """Append users or items that have only features; that side must have a prior."""
        priors, n_known = list(self.priors), len((self.users, self.item_moments)[side])
        prior = priors[side]
        assert prior is not None
        priors[side], _ = prior.extended(n_known, design)
        head = replace(self, priors=(priors[USERS], priors[ITEMS]))
        if side == ITEMS:
            return replace(
                head, item_moments=self._item_moments(n_known + design.shape[0], priors[ITEMS])
            )
        rows = np.arange(n_known, n_known + design.shape[0])
        return head.with_users(rows, _centers(priors[USERS], rows), n_known + len(rows))

    def resolved(self, log: Log, grades: np.ndarray, users: np.ndarray, items: np.ndarray) -> Self:
        """Solve the marked users, then the marked items, on a grown log."""
        rows, own, places = log.of_users(users)
        head = replace(self, item_moments=self._item_moments(log.shape[1], self.priors[ITEMS]))
        head = head.with_users(rows, head.fold_in(own, grades[places], rows), log.shape[0])

        chosen, places = np.flatnonzero(items), np.flatnonzero(items[log.items])
        entries = self.scale.entries(log.take(places), grades[places])
        raters, others = np.unique(entries.owners, return_inverse=True)
        owners = chosen.searchsorted(entries.others).astype(np.int32)
        entries = entries._replace(owners=owners, others=others.astype(np.int32))
        sums = entries.sums(len(chosen), moments_of(head.users[raters], self.user_doubt))
        head.item_moments[chosen] = self._solved(chosen, sums, sums_by(owners, None, len(chosen)))
        return head

    def _solved(self, items: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        centers = _centers(self.priors[ITEMS], items)
        centers[:, BIAS] += self.appeal_prior(counts)
        return posterior(sums, centers, self.spreads[ITEMS], self.noise)

    def _item_moments(self, n_items: int, prior: FittedPrior | None) -> np.ndarray:
        """Copy the items' moments, and append further items at their prior."""
        centers = _centers(prior, np.arange(len(self.item_moments), n_items))
        new = moments_of(centers + self.average_item, self.spreads[ITEMS])
        return np.vstack([self.item_moments, new])


def _centers(prior: FittedPrior | None, rows: np.ndarray) -> np.ndarray:
    return np.zeros((len(rows), WIDTH), dtype=np.float32) if prior is None else prior.at(rows)
