"""The Gaussian posterior of one side's ids, given the other side's. `fit` states the model.

An id's unknowns are x = (b, p): its bias, and then its `RANK` factors. Its posterior is kept as
the *moments* E[v vᵀ] of v = (1, x): the upper triangle, laid out in one row of `MOMENTS` floats.
The row thus begins with 1 and the posterior mean. An id's update needs only sums of the other
side's moments over its entries.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.moments import MOMENTS, SUMS, WIDTH, add_moments, solve_moments
from ..._kernels.simd import LANES, padded, padded_zeros

RANK = WIDTH - 1
BIAS, FACTORS = 0, slice(1, None)  # the columns of x

_UPPER = np.triu_indices(1 + WIDTH)
_PLACES = np.zeros((1 + WIDTH, 1 + WIDTH), dtype=np.uint8)  # of each entry of v vᵀ in the moments
_PLACES[_UPPER] = _PLACES.T[_UPPER] = np.arange(len(_UPPER[0]))
# The prediction is (1, bᵤ, pᵤ)·(bᵢ, 1, qᵢ): one side's v, times the other's after a swap.
_SWAP = np.r_[1, 0, 2 : 1 + WIDTH]
_SWAPPED_PLACES = _PLACES[np.ix_(_SWAP, _SWAP)]
_IDENTITY = padded(np.eye(WIDTH))


class Entries(NamedTuple):
    """Observed pairs, between the ids being solved (`owners`) and those of the other side."""

    owners: np.ndarray  # (n_entries,), as are the others
    others: np.ndarray
    weights: np.ndarray  # w
    targets: np.ndarray  # t

    def take(self, rows: np.ndarray | slice) -> "Entries":
        """Keep some entries."""
        return Entries(*(array[rows] for array in self))

    def transposed(self) -> "Entries":
        """Return the same entries, for solving the other side."""
        return self._replace(owners=self.others, others=self.owners)

    def sums(self, n_owners: int, moments: np.ndarray) -> np.ndarray:
        """Return each owner's sufficient statistics, given the other side's `moments`.

        Its row of (n_owners, SUMS) holds Σ w·E[v vᵀ], which begins with Σ w, and then Σ w·t·E[v].
        The sums of disjoint sets of entries add up.
        """
        sums = padded_zeros(n_owners, SUMS)
        add_moments(*self, moments, sums)
        return sums

    def contributions(
        self, moments: np.ndarray, prior_covariance: np.ndarray, noise: float
    ) -> np.ndarray:
        """Split the only owner's posterior mean by entry, as (n_entries, WIDTH).

        The prior's mean gives the rest.
        """
        weighted = moments[self.others].astype(np.float64) * self.weights[:, None]
        second = weighted[:, _SWAPPED_PLACES]
        right_sides = self.targets[:, None] * weighted[:, _SWAP[1:]] - second[:, 1:, 0]
        system = second[:, 1:, 1:].sum(axis=0) + noise * np.linalg.inv(prior_covariance)
        return np.linalg.solve(system, right_sides.T).T


def posterior(
    sums: np.ndarray, prior_means: np.ndarray, prior_covariance: np.ndarray, noise: float
) -> np.ndarray:
    """Return each id's moments, (n_ids, MOMENTS), by the E-step of `fit`.

    `sums` are from `Entries.sums`, `prior_means` is (n_ids, WIDTH), and `noise` is σ².
    """
    precision = (noise * np.linalg.inv(prior_covariance)).astype(np.float32)
    moments, work = padded_zeros(len(sums), MOMENTS), padded_zeros(WIDTH, LANES)
    prior = precision, prior_means @ precision
    solve_moments(sums, _SWAPPED_PLACES, *prior, noise, moments, work, _IDENTITY)
    return moments


def expected_error(sums: np.ndarray, moments: np.ndarray) -> float:
    """Return Σ w·E[(t − prediction)²] less Σ w·t², over these ids' entries."""
    products = (sums.T @ moments).astype(np.float64)
    crossed = products[MOMENTS + _SWAP, np.arange(1 + WIDTH)]
    return float(products[_SWAPPED_PLACES, _PLACES].sum() - 2 * crossed.sum())


def means_of(moments: np.ndarray) -> np.ndarray:
    """Return a view of each id's posterior mean, (n_ids, WIDTH)."""
    return moments[:, 1 : 1 + WIDTH]


def moments_of(means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the moments of ids with these means, and one (WIDTH, WIDTH) covariance for all."""
    extended = np.column_stack([np.ones(len(means), dtype=np.float32), means])
    shared = np.pad(covariance, (1, 0))[_UPPER].astype(np.float32)
    return padded(extended.take(_UPPER[0], axis=1) * extended.take(_UPPER[1], axis=1) + shared)


def total_covariance(moments: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Add up the marked ids' posterior covariances, to (WIDTH, WIDTH)."""
    moments = moments if chosen.all() else moments[chosen]
    means, squares = means_of(moments), np.ones(len(moments), dtype=np.float32) @ moments
    return squares[_PLACES[1:, 1:]].astype(np.float64) - means.T @ means


def bias_variances(moments: np.ndarray) -> np.ndarray:
    """Return the posterior variance of each id's bias."""
    return moments[:, _PLACES[1, 1]] - means_of(moments)[:, BIAS].astype(np.float64) ** 2
