"""The fitted relevance part, which predicts a standardised grade as  bᵤ + bᵢ + pᵤ·qᵢ.

`fit` states the model. Further users and items are solved by its E-step, under the learned priors.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.derived import derived
from ..._data.features import ITEMS, USERS
from ..._data.history import UserRows
from ..._data.ids import NOBODY
from ..._data.patched import Vectors, gathered, whole, with_vectors
from ..._rankers.factors import DotProducts, Embedding
from ..._threads import Workers
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..feature_prior import FittedPrior, FittedPriors, described_priors, restricted_priors
from ..protocol import Part, Users
from .posterior import BIAS, FACTORS, WIDTH, Entries, means_of, moments_of, posterior
from .scale import GradeScale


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

    def predicted(self) -> np.ndarray:
        """Add up the terms."""
        return self.user_bias + self.item_bias + self.interaction


@dataclass(frozen=True, eq=False)
class Relevance(Part):
    """Every id's posterior, and the learned priors. Users are many, so they share a covariance."""

    kind = "relevance"

    scale: GradeScale
    users: Embedding  # their means, (n_users, WIDTH); an unknown one's is 0
    item_moments: Vectors  # (n_items, MOMENTS)
    user_covariance: np.ndarray  # (WIDTH, WIDTH): the users' mean posterior covariance
    noise: float  # σ²
    prior_covariances: tuple[np.ndarray, np.ndarray]  # (WIDTH, WIDTH) for each side
    item_bias_prior: ItemBiasPrior
    feature_priors: FittedPriors
    interaction_weight: float = 1.0  # how far pᵤ·qᵢ is trusted

    @derived
    def items(self) -> Embedding:
        """Return the items' posterior means, (n_items, WIDTH)."""
        unknown = np.eye(WIDTH, dtype=np.float32)[BIAS] * np.float32(self.item_bias_prior.intercept)
        return Embedding(means_of(whole(self.item_moments)).copy(), unknown)

    def has_evidence(self) -> np.ndarray:
        """Tell for each item whether rows or features have moved it from the prior."""
        return ~np.isclose(whole(self.items().vectors), self.items().average, atol=1e-6).all(axis=1)

    def ranker(self, users: Users, workers: Workers) -> DotProducts:
        """Give each user (1, weight·pᵤ), for the items' (bᵢ, qᵢ); bᵤ is their level."""
        means = (
            self.users[users.rows] if users.visit is None else self.fold_in(users.visit, workers)
        )
        vectors = self.interaction_weight * means
        vectors[:, BIAS] = 1
        return DotProducts(vectors, self.items(), levels=means[:, BIAS])

    def split(self, rows: UserRows) -> DotProducts:
        entries = self.scale.entries(rows.log, rows.grades)
        prior_covariance = self.prior_covariances[USERS]
        shares = entries.contributions(whole(self.item_moments), prior_covariance, self.noise)
        shares[:, BIAS] = 0
        return DotProducts(
            np.ascontiguousarray(self.interaction_weight * shares, np.float32), self.items()
        )

    def terms(self, users: np.ndarray, items: np.ndarray) -> GradeTerms:
        """Predict some pairs."""
        return GradeTerms.of(self.users[users], self.items()[items])

    def fold_in(self, rows: UserRows, workers: Workers) -> np.ndarray:
        """Return the posterior means of some users, from all their rows."""
        return means_of(self.solve_users(self.scale.entries(rows.log, rows.grades), rows.users))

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

    def padded_to(self, n_users: int, n_items: int) -> Self:
        moments = self.item_moments
        if len(moments) < n_items:
            moments = with_vectors(
                moments, NOBODY, moments[NOBODY], n_items, self.prior_moments(np.array([-1]))
            )
        return replace(self, users=self.users.padded_to(n_users, 0), item_moments=moments)

    def described(self, side: int, rows: np.ndarray, design: Any) -> Self:
        part = replace(
            self, feature_priors=described_priors(self.feature_priors, side, rows, design)
        )
        if side == ITEMS:
            return part.with_items(rows, part.prior_moments(rows))
        means = _from_features(part.feature_priors[USERS], rows)
        return replace(part, users=self.users.with_rows(rows, means))

    def after(self, first: FittedPriors) -> Self:
        """Take the real features, where this was fitted on some priors' `as_features`."""
        users, items = (
            prior.after(own) if prior and own and own.encoding else prior
            for prior, own in zip(self.feature_priors, first, strict=True)
        )
        return replace(self, feature_priors=(users, items))

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve the touched users, and then the stale items. The priors stay."""
        users = self.users.with_rows(update.touched_users, self.fold_in(update.touched, workers))
        if self.scale.n_shown and update.regraded:  # a few such rows say much of any item
            update = replace(update, stale_items=np.flatnonzero(update.history.totals.rows))
        if len(update.stale_items) == 0:
            return replace(self, users=users)
        items, (raters, log, grades), own = update.stale
        entries = self.scale.entries(log.take(own), grades[own]).transposed()
        entries = entries._replace(owners=update.stale.places())
        sums = entries.sums(len(items), moments_of(users[raters], self.user_covariance))
        solved = self.solve_items(items, sums, update.history.totals.rows[items])
        return replace(self, users=users).with_items(items, solved)

    def restricted(self, kept: KeptLog) -> Self:
        return replace(
            self,
            users=replace(self.users, vectors=kept.users.rows(self.users.vectors)),
            item_moments=kept.items.rows(self.item_moments),
            feature_priors=restricted_priors(self.feature_priors, kept),
        )

    def with_items(self, items: np.ndarray, moments: np.ndarray) -> Self:
        """Replace some items' moments."""
        table = self.item_moments
        return replace(self, item_moments=with_vectors(table, items, moments, len(table)))

    def prior_moments(self, items: np.ndarray) -> np.ndarray:
        """Return the moments of items that have no rows."""
        means = _from_features(self.feature_priors[ITEMS], items)
        means[:, BIAS] += self.item_bias_prior.intercept
        return moments_of(means, self.prior_covariances[ITEMS])


def _from_features(prior: FittedPrior | None, rows: np.ndarray) -> np.ndarray:
    """Return the part of these ids' prior means that their features give, (n_ids, WIDTH)."""
    return np.zeros((len(rows), WIDTH), dtype=np.float32) if prior is None else prior.at(rows)
