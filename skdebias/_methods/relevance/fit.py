"""Fit the relevance part by variational EM. Nothing in it is tuned.

**The model.** A row's standardised grade t is::

    t = bᵤ + bᵢ + pᵤ·qᵢ + ε                    ε ~ N(0, σ²/w)
    xᵤ = (bᵤ, pᵤ) ~ N(mᵤ, Λ_users)             xᵢ = (bᵢ, qᵢ) ~ N(mᵢ, Λ_items)

b is a bias, and p and q have `RANK` = 8 factors, whatever `n_components` is. A prior mean m is a
linear map of the id's side features, or 0 without any. That of an item's bias also has a line in
its log popularity and, where rows were shown, a linear map of its direction in a model of clicks.
Only observed rows count. The weight w is 1 for a click and `zero_weight` for a
zero, times the confidence of a pair in an impression log; propensities have no part in it.

**E-step.** Each id has a Gaussian posterior N(μ, S) of its own. With z = (1, qᵢ), and sums over
the user's rows, a user's is (and an item's likewise, with the sides exchanged)::

    Sᵤ = (Λ⁻¹ + Σ w·E[z zᵀ] / σ²)⁻¹
    μᵤ = Sᵤ·(Λ⁻¹·mᵤ + Σ w·E[(t − bᵢ)·z] / σ²)

**M-step.** The prior means are regressed on the posterior means, and::

    σ² = Σ w·E[(t − prediction)²] / n_rows
    Λ  = the mean of  S + (μ − m)(μ − m)ᵀ  over a side's ids

Λ thus shrinks to nothing along any factor that the data do not support.

A *sweep* is the E-step of all users, then that of all items, and then the M-step.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from ..._data.features import ITEMS, USERS, Sides
from ..._data.patched import whole
from ..._fitting import Run
from ..._kernels.moments import SUMS, add_moments
from ..._kernels.simd import padded, padded_zeros
from ..._rankers.factors import Embedding
from ..._weights.grading import GradedLog
from ..._weights.shown import n_shown_clicks
from ..feature_prior import FittedPrior, Prior
from .part import ItemBiasPrior, Relevance
from .posterior import (
    BIAS,
    FACTORS,
    RANK,
    WIDTH,
    Entries,
    bias_variances,
    expected_error,
    means_of,
    moments_of,
    posterior,
    total_covariance,
)
from .scale import GradeScale, share_of_shown

# Where σ² and Λ start, as shares of the grades' variance.
_FIRST_NOISE, _FIRST_BIAS_VARIANCE, _FIRST_INTERACTION_VARIANCE = 0.5, 0.2, 0.1
# The first sweeps keep those values: a Λ learned from random factors would switch them all off.
_SWEEPS_WITH_FIRST_PRIORS, _SWEEPS, _SWEEPS_WITH_FEATURES = 4, 16, 4
_LEAST_NOISE, _LEAST_VARIANCE = 1e-3, 1e-4
# Prior variances in the biases' prior mean. The slope's grows by its own square, so that a weak
# tie to popularity is dropped, and a clear one is kept whole.
_INTERCEPT_VARIANCE, _SLOPE_VARIANCE, _DIRECTION_VARIANCE = 0.1, 0.0002, 0.05
# Each block of users returns sums for every item, so blocks must be few and large.
_MOST_BLOCKS, _BLOCK_ROWS, _BLOCK_ROWS_PER_ITEM = 8, 100_000, 40
_IDS_PER_TASK = 2048


def fit_relevance(
    data: GradedLog,
    zero_weight: float,
    run: Run,
    start: Relevance | None = None,
    item_vectors: np.ndarray | None = None,
) -> Relevance:
    """Fit the part from random factors, or go on from a `start` that has had some of the rows.

    Where rows were shown, any `item_vectors` from a model of clicks enter the biases' prior.
    """
    log, scale = data.log, GradeScale.of(data, zero_weight)
    trust = 1.0 if start is None else start.interaction_weight
    if scale.n_shown:
        start = None  # whose prior rests on other vectors
    elif start is not None:
        scale = start.scale
    entries, counts = scale.entries(log, data.grades), log.item_counts()
    strength = 1.0
    if scale.n_shown:
        strength = _strength(n_shown_clicks(log) / scale.n_shown, share_of_shown(log, entries))
        log, entries = log.take(entries.weights > 0), entries.take(entries.weights > 0)
    blocks = _Blocks.of(entries, log.indptr(), log.shape[1])
    em = _VariationalEM(counts, _directions(item_vectors, len(counts)), strength, run, start)
    for sweep in range(_SWEEPS if start is None else 1):
        em.sweep(blocks, learn_variances=start is not None or sweep >= _SWEEPS_WITH_FIRST_PRIORS)
    if any(data.features):
        em.use_features(data.features, (np.diff(log.indptr()), log.item_counts()))
        for _ in range(_SWEEPS_WITH_FEATURES):
            em.sweep(blocks)
    return replace(em.part(blocks, scale), interaction_weight=trust)


def _strength(click_rate: float, shown_share: float) -> float:
    """Return how strong the effects in a log with shown rows are likely to be, where grades' are 1.

    Whether one showing is clicked is mostly chance. At a click rate p, effects of a given size on
    the log odds explain a share of the variance that is in proportion to p·(1 − p).
    """
    return max(shown_share * click_rate * (1 - click_rate) + 1 - shown_share, _LEAST_VARIANCE)


def _directions(vectors: np.ndarray | None, n_items: int) -> np.ndarray:
    """Return the items' unit vectors less their mean, or no columns. One of zeros stays so."""
    if vectors is None:
        return np.empty((n_items, 0))
    directions, known = normalize(vectors), np.linalg.norm(vectors, axis=1) > 0
    return (directions - directions.sum(axis=0) / max(known.sum(), 1)) * known[:, None]


class _Blocks(NamedTuple):
    """Entries sorted by user, and the (first, last + 1) users of each thread's task."""

    entries: Entries
    indptr: np.ndarray  # (n_users + 1,)
    bounds: list[tuple[int, int]]

    @classmethod
    def of(cls, entries: Entries, indptr: np.ndarray, n_items: int) -> "_Blocks":
        n_users, n_rows = len(indptr) - 1, len(entries.owners)
        size = max(_BLOCK_ROWS, _BLOCK_ROWS_PER_ITEM * n_items, -(-n_rows // _MOST_BLOCKS))
        edges = np.unique([0, *indptr.searchsorted(np.arange(size, n_rows, size)), n_users])
        return cls(entries, indptr, list(pairwise(edges.tolist())))

    def of_users(self, users: slice) -> Entries:
        """Return these users' entries, with the first of them numbered 0."""
        entries = self.entries.take(slice(self.indptr[users.start], self.indptr[users.stop]))
        return entries._replace(owners=entries.owners - users.start)


class _BlockSums(NamedTuple):
    """What the E-step of a block of users leaves for the rest of the sweep."""

    item_sums: np.ndarray  # (n_items, SUMS), as from `Entries.sums`
    covariance: np.ndarray  # (WIDTH, WIDTH): Σ Sᵤ
    squared_targets: float  # Σ w·t²


class _VariationalEM:
    """The posteriors and the priors between sweeps, under the names that `Relevance` has."""

    def __init__(
        self,
        item_counts: np.ndarray,
        directions: np.ndarray,
        strength: float,
        run: Run,
        start: Relevance | None,
    ) -> None:
        self.item_counts, self.workers = item_counts, run.workers
        self.directions, self.along_directions = directions, np.zeros(directions.shape[1])
        self.strength = strength
        self.feature_priors: list[Prior | None] = [None, None]
        mean_log_count = float(np.log(item_counts[item_counts > 0]).mean())
        if start is not None:
            self.noise, self.prior_covariances = start.noise, list(start.prior_covariances)
            self.item_bias_prior = replace(start.item_bias_prior, mean_log_count=mean_log_count)
            self.item_moments = padded(whole(start.item_moments))
            return
        # The variance of pᵤ·qᵢ is RANK times the square of one factor's.
        variance = (strength * _FIRST_INTERACTION_VARIANCE / RANK) ** 0.5
        self.prior_covariances = [
            np.diag([strength * _FIRST_BIAS_VARIANCE] + [variance] * RANK)
        ] * 2
        self.noise = 1 - strength * (1 - _FIRST_NOISE)
        self.item_bias_prior = ItemBiasPrior(0, 0, mean_log_count)
        means = np.zeros((len(item_counts), WIDTH), dtype=np.float32)
        means[:, FACTORS] = np.random.default_rng(run.seed).normal(
            0, variance**0.5, (len(means), RANK)
        )
        self.item_moments = moments_of(means, np.zeros((WIDTH, WIDTH)))

    def sweep(self, blocks: _Blocks, learn_variances: bool = True) -> None:
        """Run both E-steps and the M-step; without `learn_variances`, σ² and Λ stay."""
        active = np.diff(blocks.indptr) > 0
        user_priors = self._prior_means(USERS, len(active))
        sums = self._solve_users(blocks, user_priors, sum_for_items=True)
        item_priors = self._prior_means(ITEMS, len(self.item_counts))
        error, rated = self._solve_items([block.item_sums for block in sums], item_priors)

        item_residuals = (means_of(self.item_moments) - item_priors)[rated]  # μ − m
        self._fit_item_bias_prior(item_residuals[:, BIAS], rated)
        if learn_variances and rated.any():
            error += sum(block.squared_targets for block in sums)
            self.noise = max(float(error) / np.count_nonzero(blocks.entries.weights), _LEAST_NOISE)
            item_covariance = total_covariance(self.item_moments, rated) / len(item_residuals)
            self.prior_covariances = [
                _prior_covariance((self.user_means - user_priors)[active], self.user_covariance),
                _prior_covariance(item_residuals, item_covariance),
            ]
            self._fit_feature_priors()

    def use_features(self, features: Sides, counts: tuple[np.ndarray, np.ndarray]) -> None:
        """From now on, let features set the prior means.

        Which features matter is judged on the present posteriors, which owe nothing to them.
        """
        for side, (given, count) in enumerate(zip(features, counts, strict=True)):
            if given is not None:
                prior = Prior(given, (count > 0).astype(np.float32), intercept=False)
                prior.choose_variances(self._regression_targets(side), self.workers)
                self.feature_priors[side] = prior
        self._fit_feature_priors()

    def part(self, blocks: _Blocks, scale: GradeScale) -> Relevance:
        """Solve the users once more, so that they agree with fold-in, and freeze the state."""
        user_priors = self._prior_means(USERS, len(self.user_means))
        self._solve_users(blocks, user_priors, sum_for_items=False)
        users, items = (
            None if prior is None else FittedPrior.of(prior, WIDTH, self.workers)
            for prior in self.feature_priors
        )
        if self.directions.size:
            shifts = np.outer(self.directions @ self.along_directions, np.eye(WIDTH)[BIAS])
            items = (items or FittedPrior.of_zeros(WIDTH)).shifted(shifts)
        return Relevance(
            scale,
            Embedding(self.user_means, np.zeros(WIDTH, dtype=np.float32)),
            self.item_moments,
            self.user_covariance,
            self.noise,
            (self.prior_covariances[USERS], self.prior_covariances[ITEMS]),
            self.item_bias_prior,
            (users, items),
        )

    def _solve_users(
        self, blocks: _Blocks, prior_means: np.ndarray, sum_for_items: bool
    ) -> list[_BlockSums]:
        """Run the users' E-step. Their covariances go into the sums at once, and are not kept."""
        self.user_means, active = np.empty_like(prior_means), np.diff(blocks.indptr) > 0
        prior_covariance = self.prior_covariances[USERS]

        def solve(bounds: tuple[int, int]) -> _BlockSums:
            item_sums = padded_zeros(len(self.item_counts) if sum_for_items else 0, SUMS)
            covariance, squared_targets = np.zeros((WIDTH, WIDTH)), 0.0
            for first in range(*bounds, _IDS_PER_TASK):  # few enough to stay in cache
                users = slice(first, min(first + _IDS_PER_TASK, bounds[1]))
                entries = blocks.of_users(users)
                sums = entries.sums(users.stop - first, self.item_moments)
                moments = posterior(sums, prior_means[users], prior_covariance, self.noise)
                self.user_means[users] = means_of(moments)
                covariance += total_covariance(moments, active[users])
                if sum_for_items:
                    add_moments(*entries.transposed(), moments, item_sums)
                    squared_targets += float(entries.weights * entries.targets @ entries.targets)
            return _BlockSums(item_sums, covariance, squared_targets)

        results = self.workers.map(solve, blocks.bounds)
        total = np.sum([block.covariance for block in results], axis=0)
        self.user_covariance = total / max(active.sum(), 1)
        return results

    def _solve_items(
        self, sums_by_block: list[np.ndarray], prior_means: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Run the items' E-step. Return their `expected_error`, and mark those with any weight."""
        totals, prior_covariance = sums_by_block[0], self.prior_covariances[ITEMS]

        def solve(items: slice) -> float:
            for sums in sums_by_block[1:]:
                totals[items] += sums[items]
            moments = posterior(totals[items], prior_means[items], prior_covariance, self.noise)
            self.item_moments[items] = moments
            return expected_error(totals[items], moments)

        error = sum(self.workers.slices(solve, len(prior_means), _IDS_PER_TASK))
        return error, totals[:, 0] > 0

    def _prior_means(self, side: int, n_ids: int) -> np.ndarray:
        """Return m, (n_ids, WIDTH)."""
        means = np.zeros((n_ids, WIDTH), dtype=np.float32)
        if (prior := self.feature_priors[side]) is not None:
            means += prior.centers(self.workers)[:, :WIDTH]
        if side == ITEMS:
            means[:, BIAS] += self._bias_prior_means()
        return means

    def _bias_prior_means(self) -> np.ndarray:
        return self.item_bias_prior(self.item_counts) + self.directions @ self.along_directions

    def _regression_targets(self, side: int) -> np.ndarray:
        """Return what features are to explain: μ, less what popularity explains of it."""
        means = padded(self.user_means if side == USERS else means_of(self.item_moments))
        if side == ITEMS:
            means[:, BIAS] -= self._bias_prior_means()
        return means

    def _fit_feature_priors(self) -> None:
        for side, prior in enumerate(self.feature_priors):
            if prior is not None:
                prior.fit(self._regression_targets(side), self.workers)

    def _fit_item_bias_prior(self, residuals: np.ndarray, rated: np.ndarray) -> None:
        """Move the biases' prior mean by a Newton step, given the `rated` items' bᵢ − m.

        An item's curvature is its reliability, 1 − S/Λ: a bias that is all prior says nothing.
        """
        line, prior_variance = self.item_bias_prior, self.prior_covariances[ITEMS][BIAS, BIAS]
        popularity = line.log_popularity(self.item_counts[rated])
        design = np.vstack([np.ones(len(residuals)), popularity, self.directions[rated].T])
        reliability = np.clip(1 - bias_variances(self.item_moments)[rated] / prior_variance, 0, 1)
        ridge = np.full(len(design), prior_variance / (self.strength * _DIRECTION_VARIANCE))
        ridge[:2] = prior_variance / np.array(
            [_INTERCEPT_VARIANCE, line.slope**2 + _SLOPE_VARIANCE]
        )
        present = np.r_[line.intercept, line.slope, self.along_directions]
        hessian = design * reliability @ design.T + np.diag(ridge)
        moved = present + np.linalg.solve(hessian, design @ residuals - ridge * present)
        (intercept, slope), self.along_directions = moved[:2], moved[2:]
        self.item_bias_prior = replace(line, intercept=float(intercept), slope=float(slope))


def _prior_covariance(residuals: np.ndarray, posterior_covariance: np.ndarray) -> np.ndarray:
    """Return the M-step's Λ, given each id's μ − m and their mean S."""
    residuals = residuals.astype(np.float64)
    scatter = residuals.T @ residuals / len(residuals)
    return scatter + posterior_covariance + _LEAST_VARIANCE * np.eye(WIDTH)
