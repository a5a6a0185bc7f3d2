"""Shrink one side's vectors toward a linear map of their features, in place of zero."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .._algebra import CHUNK, gramian
from .._data.encoding import Encoding
from .._data.features import Features
from .._kernels.simd import padded_zeros
from .._threads import Workers
from .._weights.kept_log import KeptLog

_DIRECT_LIMIT = 1500
_CG_STEPS = 15
_UNSHRINK = 3.0  # shrunken vectors understate how much the features explain together


class Prior:
    """A ridge regression of the vectors on centred features, of which there may be none.

    The side's penalty becomes ``Σ mass·‖v − x·coef − offset‖² + Σ_j ‖coef_j‖² / variance_j``. With
    `intercept` the offset includes the mean vector; without, the centres average to zero.
    None means an intercept only if some feature proves informative.
    """

    def __init__(self, features: Features | None, mass: np.ndarray, intercept: bool | None) -> None:
        design = np.empty((len(mass), 0), np.float32) if features is None else features.design
        self.design, self.mass, self.intercept = design, mass, intercept
        self.encoding = None if features is None else features.encoding
        self.total = float(mass.sum(dtype=np.float64))
        self.means = (design.T @ mass).astype(np.float64) / self.total
        self.coef = np.empty((0, 0))
        self._gram = None
        if design.shape[1] <= _DIRECT_LIMIT:
            if sparse.issparse(design):
                gram = (design.T @ (sparse.diags_array(mass) @ design)).toarray()
            else:
                gram = gramian(design, mass)
            self._gram = gram - self.total * np.outer(self.means, self.means)
            self.squares = np.diag(self._gram).clip(0)
        else:
            self.squares = ((design * design).T @ mass - self.total * self.means**2).clip(0)

    def choose_variances(self, vectors: np.ndarray, workers: Workers) -> None:
        """Give each feature a variance by how far its tie to these vectors exceeds chance.

        The vectors must have been fitted without the prior. Pure noise then gets none.
        """
        moments, mean = self._moments(vectors, workers)
        covariance = gramian(vectors, self.mass, workers) / self.total - np.outer(mean, mean)
        variance, usable = np.trace(covariance), self.squares > 1e-6 * self.total
        self.variances = np.zeros(len(self.squares))
        if variance > 1e-20 and usable.any():
            # By chance alone a feature's strength is 1, with this standard deviation.
            chance = np.sqrt(2 * np.sum(covariance**2)) / variance
            squares = self.squares[usable]
            excess = np.sum(moments[usable] ** 2, axis=1) / (squares * variance) - 1
            together = max(excess.mean() - 2 * chance / np.sqrt(len(excess)), 0)
            alone = np.maximum(excess - chance * np.sqrt(2 * np.log(len(excess)) + 4), 0)
            self.variances[usable] = _UNSHRINK * together / squares.mean() + alone / squares
        if self.intercept is None:
            self.intercept = bool(self.variances.any())
        if self._gram is not None:
            root = np.sqrt(self.variances)
            inner = np.linalg.inv(root[:, None] * self._gram * root + np.eye(len(root)))
            self._solver = root[:, None] * inner * root

    def fit(self, vectors: np.ndarray, workers: Workers) -> float:
        """Set `coef`, `offset` and `cold`, and return by how much they lower the penalty."""
        moments, mean = self._moments(vectors, workers)
        self.coef = self._iterate(moments) if self._gram is None else self._solver @ moments
        self.cold = mean - self.means @ self.coef
        self.offset = self.cold if self.intercept else self.cold - mean
        return float(np.sum(self.coef * moments) + bool(self.intercept) * self.total * mean @ mean)

    def centers(self, workers: Workers, out: np.ndarray | None = None) -> np.ndarray:
        """Return each row's ``x·coef + offset``, padded like the vectors."""
        result = padded_zeros(self.design.shape[0], self.coef.shape[1]) if out is None else out
        coef, offset = self.coef.astype(np.float32), self.offset.astype(np.float32)
        workers.slices(
            lambda rows: np.add(self.design[rows] @ coef, offset, out=result[rows]),
            len(result),
            CHUNK,
        )
        return result

    def _moments(self, vectors: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        """Return the centred features' products with the vectors, and the mean vector."""

        def part(rows: slice) -> np.ndarray:
            chunk, mass = vectors[rows], self.mass[rows]
            weighted = chunk if (mass == 1).all() else chunk * mass[:, None]
            return np.vstack([self.design[rows].T @ weighted, mass @ chunk])

        size = max(CHUNK, 4 * self.design.shape[1])
        sums = np.array(workers.slices(part, len(vectors), size)).sum(axis=0, dtype=np.float64)
        return sums[:-1] - np.outer(self.means, sums[-1]), sums[-1] / self.total

    def _iterate(self, moments: np.ndarray) -> np.ndarray:
        """Solve the regression by conjugate gradients, for too many features to invert."""
        root = np.sqrt(self.variances)[:, None]

        def product(coef: np.ndarray) -> np.ndarray:
            scaled = root * coef.reshape(moments.shape)
            fitted = self.mass[:, None] * (self.design @ scaled - self.means @ scaled)
            return coef + (root * (self.design.T @ fitted)).ravel()

        system = LinearOperator((moments.size,) * 2, product, dtype=float)
        jacobi = sparse.diags_array(
            1 / (1 + self.variances * self.squares).repeat(moments.shape[1])
        )
        solution = cg(system, (root * moments).ravel(), maxiter=_CG_STEPS, M=jacobi)[0]
        return root * solution.reshape(moments.shape)


Priors = tuple[Prior | None, Prior | None]


@dataclass(frozen=True)
class FittedPrior:
    """One side's prior after training: a new id gets ``design·coef + cold``."""

    encoding: Encoding | None
    coef: np.ndarray  # (n_features, n_components)
    cold: np.ndarray  # (n_components,)
    offset: np.ndarray  # (n_components,): the centre of an id without features
    centers: np.ndarray  # (n_ids, n_components): what each id shrinks toward

    @classmethod
    def of(cls, prior: Prior, n_components: int, workers: Workers) -> Self:
        """Freeze a prior, without its padding."""
        coef, cold, offset, centers = (
            np.ascontiguousarray(values[..., :n_components], dtype=np.float32)
            for values in (prior.coef, prior.cold, prior.offset, prior.centers(workers))
        )
        return cls(prior.encoding, coef, cold, offset, centers)

    @classmethod
    def of_zeros(cls, width: int) -> Self:
        """Return the prior of a side that has no features."""
        nothing, zeros = np.empty((0, width), dtype=np.float32), np.zeros(width, dtype=np.float32)
        return cls(None, nothing, zeros, zeros, zeros[None])

    def as_features(self, ids: np.ndarray) -> Features | None:
        """Return the centres, which are a linear map of the features, to stand in for those."""
        if self.encoding is None:
            return None
        return Features(ids, self.at(np.arange(len(ids))), self.encoding)

    def after(self, first: Self) -> Self:
        """Take the real features, where this was fitted on another prior's `as_features`."""
        shift = first.offset @ self.coef
        coef, cold, offset = first.coef @ self.coef, self.cold + shift, self.offset + shift
        return replace(self, coef=coef, cold=cold, offset=offset)

    def shifted(self, shifts: np.ndarray) -> Self:
        """Move each id's centre."""
        return replace(self, centers=self.at(np.arange(len(shifts))) + shifts.astype(np.float32))

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Return the centres of these rows; -1, or a row added since, has no features."""
        listed = (rows >= 0) & (rows < len(self.centers))
        return np.where(listed[:, None], self.centers[np.where(listed, rows, 0)], self.offset)

    def described(self, rows: np.ndarray, design: Any) -> Self:
        """Give some ids these features."""
        centers = self.at(np.arange(max(len(self.centers), rows.max() + 1)))
        centers[rows] = design @ self.coef + self.offset
        return replace(self, centers=centers)

    def expected(self, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of ids that have no rows."""
        return self.at(rows) + (self.cold - self.offset)


FittedPriors = tuple[FittedPrior | None, FittedPrior | None]


def described_priors(
    priors: FittedPriors, side: int, rows: np.ndarray, design: Any
) -> FittedPriors:
    """Give some ids of one side these features."""
    users, items = (
        prior.described(rows, design) if prior and prior.encoding and own == side else prior
        for own, prior in enumerate(priors)
    )
    return users, items


def restricted_priors(priors: FittedPriors, kept: KeptLog) -> FittedPriors:
    """Drop the forgotten ids' centres."""
    users, items = (
        prior and replace(prior, centers=ids.rows(prior.centers))
        for prior, ids in zip(priors, (kept.users, kept.items), strict=True)
    )
    return users, items
