"""Fit the relevance head. The noise and every prior are learned, so nothing is tuned."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data.features import Sides
from .._data.pairs import expand_ranges, offsets, row_offsets, sums_by
from .._kernels.moments import SUMS, add_moments
from .._kernels.simd import padded, padded_zeros
from .._threads import Workers
from .._weights.grading import GradedLog
from .objective import ITEMS, USERS
from .prior import FittedPrior, Prior
from .relevance import AppealPrior, GradeScale, Parts, RelevanceHead
from .variational import (
    BIAS,
    RANK,
    TASTE,
    WIDTH,
    Entries,
    bias_variances,
    expected_error,
    means_of,
    moments_of,
    posterior,
    total_covariance,
)

# Variances are shares of the grades' variance. The first sweeps keep these guesses, as priors
# learned from a random start would switch off every dimension of taste.
_FIRST_NOISE, _FIRST_BIAS_VARIANCE, _FIRST_TASTE_VARIANCE = 0.5, 0.2, 0.1
_GUESSING_SWEEPS, _LEARNING_SWEEPS = 4, 4
_LEAST_NOISE, _LEAST_VARIANCE = 1e-3, 1e-4
_SLOPE_VARIANCE = 0.1
_FEWEST_TO_JUDGE, _LEAST_LEFT = 200, 0.25  # explaining less than this is no proof of taste
_LEAST_DEVIATION = 1e-6  # grades that vary less differ only by rounding
# A large log finds its dimensions on a dense core, and then gets few sweeps of its own.
_CORE_ROWS, _CORE_ITEMS = 400_000, 2000
_MOST_SWEEPS, _ROWS_SWEPT = 5, 10_000_000
# Each block of users returns sums for every item, so blocks must be few and large.
_MOST_BLOCKS, _BLOCK_ROWS, _BLOCK_ROWS_PER_ITEM = 8, 100_000, 40
_IDS_PER_TASK = 2048


class RelevanceFit(NamedTuple):
    """The head, what it predicted for the held-out rows before it saw them, and their targets."""

    head: RelevanceHead
    unseen: Parts
    targets: np.ndarray


def predictability(fit: RelevanceFit | None) -> float:
    """Return the share that taste explains of what the two biases leave of held-out grades."""
    if fit is None or len(fit.targets) < _FEWEST_TO_JUDGE:
        return 0.0
    left = fit.targets - fit.unseen.generosity - fit.unseen.appeal
    return float((left.var() - np.var(left - fit.unseen.taste)) / max(left.var(), _LEAST_LEFT))


def fit_relevance(
    data: GradedLog,
    held: np.ndarray,
    features: Sides,
    zero_weight: float,
    seed: int,
    workers: Workers,
) -> RelevanceFit | None:
    """Fit the head, with the `held` rows left out until the end. Equal grades give None."""
    log, scale = data.log, GradeScale.of(data.grades, zero_weight)
    if scale.deviation < _LEAST_DEVIATION:
        return None
    entries = scale.entries(log, data.grades)
    held_weights, entries.weights[held] = entries.weights[held], 0
    counts = np.diff(log.indptr()), sums_by(log.items, None, log.shape[1])
    fit = _Fit(counts[ITEMS], seed, workers)

    core, core_items = _dense_core(entries, counts)
    fit.explore(core, core_items)
    blocks = _Blocks.of(entries, log.shape)
    for sweep in range(np.clip(_ROWS_SWEPT // len(log), 1, _MOST_SWEEPS)):
        fit.sweep(blocks)
        if sweep == 0:
            fit.use_features(features, counts)
    unseen = Parts.of(fit.users[log.users[held]], means_of(fit.item_moments)[log.items[held]])

    entries.weights[held] = held_weights
    if len(log) < _ROWS_SWEPT / 2:  # otherwise they are too few to move the items
        fit.sweep(blocks)
    return RelevanceFit(fit.finished(blocks, scale), unseen, entries.targets[held])


class _Blocks(NamedTuple):
    """Entries sorted by user, and runs of users that are cut by the data alone."""

    entries: Entries
    indptr: np.ndarray
    runs: list[tuple[int, int]]

    @classmethod
    def of(cls, entries: Entries, shape: tuple[int, int]) -> "_Blocks":
        indptr, n_rows = row_offsets(entries.owners, shape[0]), len(entries.owners)
        size = max(_BLOCK_ROWS, _BLOCK_ROWS_PER_ITEM * shape[1], -(-n_rows // _MOST_BLOCKS))
        edges = np.unique([0, *indptr.searchsorted(np.arange(size, n_rows, size)), shape[0]])
        return cls(entries, indptr, list(pairwise(edges.tolist())))

    def of_users(self, first: int, last: int) -> Entries:
        """Return these users' entries, with the first of them numbered 0."""
        entries = self.entries.take(slice(self.indptr[first], self.indptr[last]))
        return entries._replace(owners=entries.owners - first)


class _Totals(NamedTuple):
    """What solving a run of users leaves for the rest of a sweep."""

    item_sums: np.ndarray
    covariance: np.ndarray
    square: float  # Σ w·t²


class _Fit:
    """The state between sweeps. A sweep solves users, then items, then what they share."""

    def __init__(self, item_counts: np.ndarray, seed: int, workers: Workers) -> None:
        self.item_counts, self.workers, self.noise = item_counts, workers, _FIRST_NOISE
        per_dimension = (_FIRST_TASTE_VARIANCE / RANK) ** 0.5
        self.spreads = [np.diag([_FIRST_BIAS_VARIANCE] + [per_dimension] * RANK)] * 2
        self.appeal_prior = AppealPrior(0, 0, float(np.log(item_counts[item_counts > 0]).mean()))
        self.priors: list[Prior | None] = [None, None]
        self.rng = np.random.default_rng(seed)

    def explore(self, entries: Entries, items: np.ndarray) -> None:
        """Sweep from a random start over entries of these items; the others get their prior."""
        all_counts, self.item_counts = self.item_counts, self.item_counts[items]
        start = np.zeros((len(items), WIDTH), dtype=np.float32)
        deviation = self.spreads[ITEMS][-1, -1] ** 0.5
        start[:, TASTE] = self.rng.normal(0, deviation, (len(items), RANK))
        self.item_moments = moments_of(start, np.zeros((WIDTH, WIDTH)))
        blocks = _Blocks.of(entries, (entries.owners.max(initial=0) + 1, len(items)))
        for sweep in range(_GUESSING_SWEEPS + _LEARNING_SWEEPS):
            self.sweep(blocks, learn=sweep >= _GUESSING_SWEEPS)
        explored, self.item_counts = self.item_moments, all_counts
        self.item_moments = moments_of(self._centers(ITEMS, len(all_counts)), self.spreads[ITEMS])
        self.item_moments[items] = explored

    def sweep(self, blocks: _Blocks, learn: bool = True) -> None:
        """Solve both sides; without `learn`, the noise and the priors' covariances stay."""
        active = np.diff(blocks.indptr) > 0
        user_centers = self._centers(USERS, len(active))
        totals = self._solve_users(blocks, user_centers, len(self.item_counts))
        item_centers = self._centers(ITEMS, len(self.item_counts))
        error, weights = self._solve_items([part.item_sums for part in totals], item_centers)

        rated, moments = weights > 0, self.item_moments
        item_shifts = (means_of(moments) - item_centers)[rated]
        self._learn_appeal_prior(item_shifts[:, BIAS], bias_variances(moments)[rated], rated)
        if learn and rated.any():
            error += sum(part.square for part in totals)
            self.noise = max(float(error) / np.count_nonzero(blocks.entries.weights), _LEAST_NOISE)
            self.spreads = [
                _spread((self.users - user_centers)[active], self.user_doubt),
                _spread(item_shifts, total_covariance(moments, rated) / len(item_shifts)),
            ]
            self._fit_priors()

    def use_features(self, features: Sides, counts: tuple[np.ndarray, np.ndarray]) -> None:
        """From now on, centre each side's prior on a linear map of its features."""
        for side, (given, count) in enumerate(zip(features, counts, strict=True)):
            if given is not None:
                self.priors[side] = prior = Prior(given, (count > 0).astype(np.float32), False)
                prior.choose_variances(self._to_explain(side), self.workers)
        self._fit_priors()

    def finished(self, blocks: _Blocks, scale: GradeScale) -> RelevanceHead:
        """Solve the users once more, so that they agree with fold-in, and freeze the state."""
        self._solve_users(blocks, self._centers(USERS, len(self.users)), n_items=0)
        users, items = (
            None if prior is None else FittedPrior.of(prior, WIDTH, self.workers)
            for prior in self.priors
        )
        beliefs = self.users, self.item_moments, self.user_doubt
        spreads = self.spreads[USERS], self.spreads[ITEMS]
        return RelevanceHead(
            scale, *beliefs, self.noise, spreads, self.appeal_prior, (users, items)
        )

    def _solve_users(self, blocks: _Blocks, centers: np.ndarray, n_items: int) -> list[_Totals]:
        """Set the users' means and doubt; `n_items` is 0 if the items' sums are not wanted."""
        self.users, active = np.empty_like(centers), np.diff(blocks.indptr) > 0

        def solve(run: tuple[int, int]) -> _Totals:
            item_sums, covariance, square = padded_zeros(n_items, SUMS), np.zeros((WIDTH,) * 2), 0.0
            for first in range(*run, _IDS_PER_TASK):  # few enough to stay in cache
                users = slice(first, min(first + _IDS_PER_TASK, run[1]))
                entries = blocks.of_users(first, users.stop)
                sums = entries.sums(users.stop - first, self.item_moments)
                moments = posterior(sums, centers[users], self.spreads[USERS], self.noise)
                self.users[users] = means_of(moments)
                covariance += total_covariance(moments, active[users])
                if n_items:
                    add_moments(*entries.transposed(), moments, item_sums)
                    square += float(entries.weights * entries.targets @ entries.targets)
            return _Totals(item_sums, covariance, square)

        totals = self.workers.map(solve, blocks.runs)
        self.user_doubt = np.sum([part.covariance for part in totals], axis=0) / max(
            active.sum(), 1
        )
        return totals

    def _solve_items(
        self, parts: list[np.ndarray], centers: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Set the items' moments, and return their `expected_error` and each one's total weight."""

        def solve(items: slice) -> float:
            sums = parts[0][items]
            for part in parts[1:]:
                sums += part[items]
            moments = posterior(sums, centers[items], self.spreads[ITEMS], self.noise)
            self.item_moments[items] = moments
            return expected_error(sums, moments)

        return sum(self.workers.slices(solve, len(centers), _IDS_PER_TASK)), parts[0][:, 0]

    def _centers(self, side: int, n_ids: int) -> np.ndarray:
        centers = np.zeros((n_ids, WIDTH), dtype=np.float32)
        if (prior := self.priors[side]) is not None:
            centers += prior.centers(self.workers)[:, :WIDTH]
        if side == ITEMS:
            centers[:, BIAS] += self.appeal_prior(self.item_counts)
        return centers

    def _to_explain(self, side: int) -> np.ndarray:
        means = padded(self.users if side == USERS else means_of(self.item_moments))
        if side == ITEMS:
            means[:, BIAS] -= self.appeal_prior(self.item_counts)
        return means

    def _fit_priors(self) -> None:
        for side, prior in enumerate(self.priors):
            if prior is not None:
                prior.fit(self._to_explain(side), self.workers)

    def _learn_appeal_prior(
        self, shifts: np.ndarray, variances: np.ndarray, rated: np.ndarray
    ) -> None:
        """Take a Newton step, in which an item counts by how much of its bias the data decide."""
        line, spread = self.appeal_prior, self.spreads[ITEMS][BIAS, BIAS]
        design = np.stack([np.ones(len(shifts)), line.log_popularity(self.item_counts[rated])])
        decided = np.clip(1 - variances / spread, 0, 1)
        ridge, present = spread / _SLOPE_VARIANCE, np.array([line.intercept, line.slope])
        hessian = design * decided @ design.T + ridge * np.eye(2)
        intercept, slope = present + np.linalg.solve(hessian, design @ shifts - ridge * present)
        self.appeal_prior = replace(line, intercept=float(intercept), slope=float(slope))


def _spread(shifts: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Return the prior covariance that best explains beliefs this far from their centres."""
    shifts = shifts.astype(np.float64)
    return shifts.T @ shifts / len(shifts) + doubt + _LEAST_VARIANCE * np.eye(WIDTH)


def _dense_core(
    entries: Entries, counts: tuple[np.ndarray, np.ndarray]
) -> tuple[Entries, np.ndarray]:
    """Return the entries of some active users on the most rated items, renumbered, and the items.

    A small log is its own core.
    """
    user_counts, item_counts = counts
    if len(entries.owners) <= 2 * _CORE_ROWS:
        return entries, np.arange(len(item_counts))
    items = np.sort(np.argsort(-item_counts, kind="stable")[:_CORE_ITEMS])
    places = np.full(len(item_counts), -1, dtype=np.int32)
    places[items] = np.arange(len(items))
    users = np.flatnonzero(user_counts >= np.median(user_counts[user_counts > 0]))
    n_rows = user_counts[users].sum() * item_counts[items].sum() / len(entries.owners)
    users = users[:: max(int(n_rows // _CORE_ROWS), 1)]
    core = entries.take(expand_ranges(offsets(user_counts)[users], user_counts[users]))
    owners = np.arange(len(users), dtype=np.int32).repeat(user_counts[users])
    core = core._replace(owners=owners, others=places[core.others])
    return core.take(core.others >= 0), items
