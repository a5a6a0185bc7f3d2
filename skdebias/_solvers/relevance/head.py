"""The fitted relevance head, which predicts a standardised grade as  bᵤ + bᵢ + pᵤ·qᵢ.

`fit` states the model. Further users and items are solved by its E-step, under the learned priors.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._algebra import sum_of_squares
from ..._data.events import Log
from ..._data.features import ITEMS, USERS
from ..._data.history import ItemRows
from ..._data.patched import Vectors, gathered, whole, with_vectors
from ..._rankers.factors import Factors
from ..._weights.grading import GradedLog
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..._weights.weighers import times_confidence
from ..feature_prior import FittedPrior, FittedPriors, restricted_priors
from .posterior import BIAS, FACTORS, WIDTH, Entries, means_of, moments_of, posterior


@dataclass(frozen=True)
class GradeScale:
    """Turns graded rows into entries whose targets have mean 0 and variance 1."""

    mean: float
    deviation: float
    zero_weight: float

    @classmethod
    def of(cls, grades: np.ndarray, zero_weight: float) -> Self:
        """Measure the grades; a zero counts with `zero_weight`."""
        clicks = grades if grades.min(initial=1) > 0 else grades[grades > 0]
        n_clicks = len(clicks)
        zeros = float(zero_weight) * (len(grades) - n_clicks)
        mean = float(grades.sum(dtype=np.float64)) / (n_clicks + zeros)
        squares = sum_of_squares(clicks - mean) + zeros * mean**2
        return cls(mean, (squares / (n_clicks + zeros)) ** 0.5, float(zero_weight))

    def targets(self, grades: np.ndarray) -> np.ndarray:
        """Standardise grades."""
        targets = grades - self.mean
        targets /= self.deviation
        return targets

    def entries(self, log: Log, grades: np.ndarray) -> Entries:
        """Return a merged log's entries, owned by its users."""
        weights = np.ones(len(grades), dtype=np.float32)
        if self.zero_weight != 1:
            weights[grades == 0] = self.zero_weight
        targets = self.targets(grades).astype(np.float32, copy=False)
        return Entries(log.users, log.items, times_confidence(weights, log), targets)


@dataclass(frozen=True)
class ItemBiasPrior:
    """The prior mean of an item's bias: a line in the logarithm of its number of rows."""

    intercept: float
    slope: float
    mean_log_count: float

    def log_popularity(self, counts: np.ndarray) -> np.ndarray:
        """Centre the logarithms. An item without rows is new, not unpopular, and so gets 0."""
        return np.where(counts > 0, np.log(np.maximum(counts, 1)) - self.mean_log_count, 0)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * self.log_popularity(counts)


class GradeTerms(NamedTuple):
    """The three terms of some pairs' predicted grades, each (n_pairs,), on the `GradeScale`."""

    user_bias: np.ndarray  # bᵤ
    item_bias: np.ndarray  # bᵢ
    interaction: np.ndarray  # pᵤ·qᵢ

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray) -> Self:
        """Take the posterior means of each pair's user and item, each (n_pairs, WIDTH)."""
        users, items = users.astype(np.float64), items.astype(np.float64)
        interaction = np.sum(users[:, FACTORS] * items[:, FACTORS], axis=1)
        return cls(users[:, BIAS], items[:, BIAS], interaction)

    def predicted(self, interaction_weight: float = 1.0) -> np.ndarray:
        """Add up the terms."""
        return self.user_bias + self.item_bias + interaction_weight * self.interaction


@dataclass(frozen=True)
class RelevanceHead:
    """Every id's posterior, and the learned priors. Users are many, so they share a covariance."""

    scale: GradeScale
    user_means: Vectors  # (n_users, WIDTH)
    item_moments: Vectors  # (n_items, MOMENTS)
    user_covariance: np.ndarray  # (WIDTH, WIDTH): the users' mean posterior covariance
    noise: float  # σ²
    prior_covariances: tuple[np.ndarray, np.ndarray]  # (WIDTH, WIDTH) for each side
    item_bias_prior: ItemBiasPrior
    feature_priors: FittedPriors

    @property
    def item_means(self) -> np.ndarray:
        """The items' posterior means, (n_items, WIDTH)."""
        return means_of(whole(self.item_moments))

    @property
    def average_item(self) -> np.ndarray:
        """The mean of an item about which nothing is known, (WIDTH,)."""
        return np.eye(WIDTH, dtype=np.float32)[BIAS] * np.float32(self.item_bias_prior.intercept)

    def ranker(self, interaction_weight: float = 1.0) -> Factors:
        """Return the ranker of the fitted users' predicted grades."""
        means = with_unknown_user(self.user_means)
        users, items = item_coefficients(means, interaction_weight), self.item_means.copy()
        return Factors(users[:-1], items, users[-1], self.average_item, means[:, BIAS].copy())

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the posterior means of a log's users, whose fitted `rows` are given."""
        return means_of(self.solve_users(self.scale.entries(log, grades), rows))

    def solve_users(self, entries: Entries, rows: np.ndarray) -> np.ndarray:
        """Return the moments of the entries' owners, who are users with these fitted `rows`."""
        moments, others = gathered(self.item_moments, entries.others)
        sums = entries._replace(others=others).sums(len(rows), moments)
        prior_means = _from_features(self.feature_priors[USERS], rows)
        return posterior(sums, prior_means, self.prior_covariances[USERS], self.noise)

    def solve_items(self, items: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the moments of some items, given their `Entries.sums` and numbers of rows."""
        prior_means = _from_features(self.feature_priors[ITEMS], items)
        prior_means[:, BIAS] += self.item_bias_prior(counts)
        return posterior(sums, prior_means, self.prior_covariances[ITEMS], self.noise)

    def contributions(self, log: Log, grades: np.ndarray) -> np.ndarray:
        """Split one user's factors pᵤ over their rows, as (n_rows, RANK)."""
        entries, prior_covariance = self.scale.entries(log, grades), self.prior_covariances[USERS]
        shares = entries.contributions(whole(self.item_moments), prior_covariance, self.noise)
        return shares[:, FACTORS]

    def solved_again(self, update: LogUpdate, stale: ItemRows) -> Self:
        """Solve an update's touched users, and then the `stale` items. The priors stay."""
        (users, log, grades), history = update.touched, update.history
        head = self.with_new_items(len(history.item_map))
        head = head.with_users(users, head.fold_in(log, grades, users), len(history.user_map))

        items, (raters, log, grades), own = stale
        if len(items) == 0:
            return head
        entries = self.scale.entries(log.take(own), grades[own]).transposed()
        entries = entries._replace(owners=stale.places())
        sums = entries.sums(len(items), moments_of(head.user_means[raters], self.user_covariance))
        solved = self.solve_items(items, sums, history.totals.rows[items])
        moments = with_vectors(head.item_moments, items, solved, len(history.item_map))
        return replace(head, item_moments=moments)

    def refitted(self, data: GradedLog) -> Self:
        """Solve the users, the items and the users again from other rows. The priors stay."""
        log, entries = data.log, self.scale.entries(data.log, data.grades)
        users, items = (np.arange(size) for size in log.shape)
        sums = entries.transposed().sums(len(items), self.solve_users(entries, users))
        counts = np.bincount(log.items, minlength=len(items))
        head = replace(self, item_moments=self.solve_items(items, sums, counts))
        return replace(head, user_means=means_of(head.solve_users(entries, users)))

    def with_users(self, rows: np.ndarray, means: np.ndarray, n_users: int) -> Self:
        """Replace or add users."""
        return replace(self, user_means=with_vectors(self.user_means, rows, means, n_users))

    def with_new_ids(self, side: int, design: Any) -> Self:
        """Append users or items that have only features."""
        priors, n_known = list(self.feature_priors), len((self.user_means, self.item_moments)[side])
        if (prior := priors[side]) is not None:
            priors[side], _ = prior.extended(n_known, design)
        head = replace(self, feature_priors=(priors[USERS], priors[ITEMS]))
        if side == ITEMS:
            return head.with_new_items(n_known + design.shape[0])
        rows = np.arange(n_known, n_known + design.shape[0])
        return head.with_users(rows, _from_features(priors[USERS], rows), n_known + len(rows))

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids."""
        return replace(
            self,
            user_means=kept.users.rows(self.user_means),
            item_moments=kept.items.rows(self.item_moments),
            feature_priors=restricted_priors(self.feature_priors, kept),
        )

    def with_new_items(self, n_items: int) -> Self:
        """Append items, whose posterior is still their prior."""
        if len(rows := np.arange(len(self.item_moments), n_items)) == 0:
            return self
        prior_means = _from_features(self.feature_priors[ITEMS], rows) + self.average_item
        new = moments_of(prior_means, self.prior_covariances[ITEMS])
        return replace(self, item_moments=with_vectors(self.item_moments, rows, new, n_items))


def with_unknown_user(means: Vectors) -> np.ndarray:
    """Append the mean of a user about whom nothing is known."""
    return np.vstack([whole(means), np.zeros((1, WIDTH), dtype=np.float32)])


def item_coefficients(user_means: np.ndarray, interaction_weight: float) -> np.ndarray:
    """Return each user's (1, weight·pᵤ). Times an item's (bᵢ, qᵢ), it is the grade less bᵤ."""
    coefficients = np.ones_like(user_means)
    coefficients[:, FACTORS] = interaction_weight * user_means[:, FACTORS]
    return coefficients


def _from_features(prior: FittedPrior | None, rows: np.ndarray) -> np.ndarray:
    """Return the part of these ids' prior means that their features give, (n_ids, WIDTH)."""
    return np.zeros((len(rows), WIDTH), dtype=np.float32) if prior is None else prior.at(rows)
