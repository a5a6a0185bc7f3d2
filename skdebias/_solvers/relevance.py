"""The relevance head: how much a user likes an item, judged by the grades alone."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.events import Log
from .._data.patched import Vectors, gathered, whole, with_vectors
from .._rankers.factors import Factors
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.weighers import confident
from .objective import ITEMS, USERS
from .prior import FittedPrior, FittedPriors, restricted_priors
from .updates import ItemRows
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
    users: Vectors
    item_moments: Vectors
    user_doubt: np.ndarray
    noise: float
    spreads: tuple[np.ndarray, np.ndarray]  # each side's prior covariance
    appeal_prior: AppealPrior
    priors: FittedPriors

    @property
    def items(self) -> np.ndarray:
        """The items' means."""
        return means_of(whole(self.item_moments))

    @property
    def average_item(self) -> np.ndarray:
        """The mean of an item about which nothing is known."""
        return np.eye(WIDTH, dtype=np.float32)[BIAS] * np.float32(self.appeal_prior.intercept)

    def factors(self, means: Vectors, taste_weight: float = 1.0) -> Factors:
        """Return the ranker of predicted grades, for users with these means."""
        means = np.vstack([whole(means), np.zeros((1, WIDTH), dtype=np.float32)])
        users = np.ones_like(means)
        users[:, TASTE] = taste_weight * means[:, TASTE]
        items = np.ascontiguousarray(self.items)
        return Factors(users[:-1], items, users[-1], self.average_item, means[:, BIAS].copy())

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the means of a log's users, whose fitted `rows` are given."""
        return means_of(self.user_moments(self.scale.entries(log, grades), rows))

    def user_moments(self, entries: Entries, rows: np.ndarray) -> np.ndarray:
        """Solve the entries' owners, who are users with these fitted `rows`."""
        moments, others = gathered(self.item_moments, entries.others)
        sums = entries._replace(others=others).sums(len(rows), moments)
        return posterior(sums, _centers(self.priors[USERS], rows), self.spreads[USERS], self.noise)

    def with_item_sums(self, sums: np.ndarray, counts: np.ndarray) -> Self:
        """Solve every item, given its `Entries.sums` and its number of rows."""
        return replace(self, item_moments=self._solved(np.arange(len(sums)), sums, counts))

    def pulls(self, log: Log, grades: np.ndarray) -> np.ndarray:
        """Return each of one user's rows' share of their mean."""
        entries = self.scale.entries(log, grades)
        return entries.pulls(whole(self.item_moments), self.spreads[USERS], self.noise)

    def with_users(self, rows: np.ndarray, means: np.ndarray, n_users: int) -> Self:
        """Replace or add users."""
        return replace(self, users=with_vectors(self.users, rows, means, n_users))

    def with_new_ids(self, side: int, design: Any) -> Self:
        """Append users or items that have only features; that side must have a prior."""
        priors, n_known = list(self.priors), len((self.users, self.item_moments)[side])
        prior = priors[side]
        assert prior is not None
        priors[side], _ = prior.extended(n_known, design)
        head = replace(self, priors=(priors[USERS], priors[ITEMS]))
        if side == ITEMS:
            return head.with_new_items(n_known + design.shape[0])
        rows = np.arange(n_known, n_known + design.shape[0])
        return head.with_users(rows, _centers(priors[USERS], rows), n_known + len(rows))

    def resolved(self, growth: Growth, chosen: ItemRows) -> Self:
        """Solve a grown log's touched users, then the chosen items."""
        (users, log, grades), history = growth.touched, growth.history
        head = self.with_new_items(len(history.item_map))
        head = head.with_users(users, head.fold_in(log, grades, users), len(history.user_map))

        items, (raters, log, grades), own = chosen
        if len(items) == 0:
            return head
        entries = self.scale.entries(log.take(own), grades[own]).transposed()
        entries = entries._replace(owners=chosen.places())
        sums = entries.sums(len(items), moments_of(head.users[raters], self.user_doubt))
        solved = self._solved(items, sums, history.totals.rows[items])
        moments = with_vectors(head.item_moments, items, solved, len(history.item_map))
        return replace(head, item_moments=moments)

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids."""
        users, moments = left.users.rows(self.users), left.items.rows(self.item_moments)
        priors = restricted_priors(self.priors, left)
        return replace(self, users=users, item_moments=moments, priors=priors)

    def _solved(self, items: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        centers = _centers(self.priors[ITEMS], items)
        centers[:, BIAS] += self.appeal_prior(counts)
        return posterior(sums, centers, self.spreads[ITEMS], self.noise)

    def with_new_items(self, n_items: int) -> Self:
        """Append items at their prior."""
        if len(rows := np.arange(len(self.item_moments), n_items)) == 0:
            return self
        centers = _centers(self.priors[ITEMS], rows) + self.average_item
        new = moments_of(centers, self.spreads[ITEMS])
        return replace(self, item_moments=with_vectors(self.item_moments, rows, new, n_items))


def _centers(prior: FittedPrior | None, rows: np.ndarray) -> np.ndarray:
    return np.zeros((len(rows), WIDTH), dtype=np.float32) if prior is None else prior.at(rows)
