"""Estimate examination by position from rows that are alike but for their position.

Rows of one stratum (a pair, say) share a relevance, so clicks ~ impressions × examination ×
relevance. Given a stratum's clicks, the positions they fall on no longer depend on its relevance.
That conditional likelihood is maximised under a Gaussian prior on the log examination, whose
variances are chosen by marginal likelihood, so that it smooths only as far as the data allow.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..._data.pairs import group_pairs
from ..._threads import Workers

_VARIANCES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0]) ** 2
_SEARCHES = 5
_MAX_STEPS = 40


class Strata(NamedTuple):
    """Impressions by stratum and position, and the clicks' sums by stratum and by position.

    `rows` lists the rows of each stratum in turn, and `sizes` how many they are.
    """

    impressions: sparse.csr_array
    by_stratum: np.ndarray
    by_position: np.ndarray
    rows: np.ndarray = np.arange(0)
    sizes: np.ndarray = np.arange(0)

    @classmethod
    def of(
        cls,
        keys: tuple[np.ndarray, np.ndarray],
        positions: np.ndarray,
        n_positions: int,
        impressions: np.ndarray,
        clicks: np.ndarray,
        workers: Workers,
    ) -> "Strata":
        """Group rows by two int32 keys; strata with no click or one row say nothing, and go."""
        shape = (int(keys[0].max(initial=0)) + 1, int(keys[1].max(initial=0)) + 1)
        groups = group_pairs(*keys, shape, workers)
        totals, sizes = groups.reduce(clicks, "sum", workers), groups.counts()
        useful = (totals > 0) & (sizes > 1)
        rows = groups.order[useful.repeat(sizes)]
        edges = np.concatenate([[0], sizes[useful].cumsum()])
        by_position = np.bincount(positions[rows], clicks[rows], n_positions)
        matrix = sparse.csr_array(
            (impressions[rows], positions[rows], edges), shape=(len(edges) - 1, n_positions)
        )
        matrix.sum_duplicates()
        return cls(matrix, totals[useful], by_position, rows, sizes[useful])

    def slopes(self, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the information matrix at a log examination curve."""
        examination = np.exp(curve)
        exposure = self.impressions @ examination
        expected = examination * (self.impressions.T @ (self.by_stratum / exposure))
        weighted = sparse.diags_array(self.by_stratum / exposure**2) @ self.impressions
        shared = (self.impressions.T @ weighted).toarray() * np.outer(examination, examination)
        return self.by_position - expected, np.diag(expected) - shared

    def errors(self, curve: np.ndarray) -> np.ndarray:
        """Return each log ratio's standard error without the prior; it is huge if unidentified."""
        information = self.slopes(curve)[1]
        reference = information.diagonal().argmax()
        others = np.flatnonzero(np.arange(len(curve)) != reference)
        values, axes = np.linalg.eigh(information[np.ix_(others, others)])
        errors = np.zeros(len(curve))
        errors[others] = np.sqrt(axes**2 @ (1 / np.maximum(values, 1e-6)))
        return errors


def click_rate_curve(impressions: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Return the smoothed log click rate by position, with its maximum at 0."""
    whole = Strata(sparse.csr_array(impressions[None]), clicks.sum(keepdims=True), clicks)
    return _posterior_mode(whole, np.zeros(len(clicks)), _depths(len(clicks)))


def examination_curve(strata: Strata, click_rate: np.ndarray) -> np.ndarray:
    """Return the log examination, which stays at the log click rate where strata are silent."""
    return _posterior_mode(strata, click_rate, click_rate)


def _depths(n_positions: int) -> np.ndarray:
    return np.log(np.arange(1, n_positions + 1))


def _posterior_mode(strata: Strata, centre: np.ndarray, trend: np.ndarray) -> np.ndarray:
    """Run Newton's method; the prior adds a multiple of `trend`, a smooth curve and noise."""
    depths = _depths(len(centre))
    smooth = np.exp(-0.5 * np.square(np.subtract.outer(depths, depths) / 2))
    parts = np.stack([np.outer(trend, trend), smooth, np.eye(len(centre))])
    variances, curve = np.full(len(parts), _VARIANCES[3]), centre
    for step in range(_MAX_STEPS):
        gradient, information = strata.slopes(curve)
        evidence = gradient + information @ (curve - centre)
        for part in range(len(parts) if step < _SEARCHES else 0):
            trials = np.where(np.arange(len(parts)) == part, _VARIANCES[:, None], variances)
            fits = [_solve(np.tensordot(v, parts, 1), information, evidence)[1] for v in trials]
            variances = trials[np.argmax(np.round(fits, 6))]
        move = centre + _solve(np.tensordot(variances, parts, 1), information, evidence)[0] - curve
        curve = curve + move / max(np.abs(move).max(), 1)
        if np.ptp(move) < 1e-4 and step >= _SEARCHES - 1:
            break
    return curve - curve.max()


def _solve(
    prior: np.ndarray, information: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a Gaussian posterior's mean, and the log marginal likelihood up to a constant."""
    factors = linalg.lu_factor(np.eye(len(prior)) + information @ prior, check_finite=False)
    mean = prior @ linalg.lu_solve(factors, evidence, check_finite=False)
    return mean, 0.5 * (evidence @ mean - np.log(np.abs(factors[0].diagonal())).sum())
