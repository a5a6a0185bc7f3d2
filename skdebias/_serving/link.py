"""The strictly increasing map from a dot product to a relevance in (0, 1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

_LEAST_SLOPE = 0.02
_MOST_SLOPE = 5.0


@dataclass(frozen=True)
class Link:
    """``σ(slope·asinh((s − center)/scale) + offset)``; asinh keeps far scores from saturating.

    The defaults are the fixed link, which is close to the identity between 0.2 and 0.8.
    """

    center: float = 0.5
    scale: float = 0.5
    slope: float = 2.0
    offset: float = 0.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * np.arcsinh((scores - self.center) / self.scale) + self.offset)

    @classmethod
    def fit(cls, scores: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> Self:
        """Minimise the weighted cross-entropy of the grades, by Newton's method."""
        weights = weights / weights.sum()
        center = float(weights @ scores)
        spread = max(np.sqrt(weights @ (scores - center) ** 2), np.abs(scores).max() / 20, 1e-3)
        inputs = np.column_stack([np.arcsinh((scores - center) / spread), np.ones(len(scores))])
        penalty = np.array([0.05, 0.01]) * (weights @ weights)  # fades as the sample grows
        terms = np.zeros(2)
        for _ in range(12):
            fitted = expit(inputs @ terms)
            gradient = inputs.T @ (weights * (fitted - grades)) + penalty * terms
            hessian = inputs.T * (weights * fitted * (1 - fitted)) @ inputs + np.diag(penalty)
            terms -= np.linalg.solve(hessian, gradient).clip(-1, 1)
        slope = float(terms[0].clip(_LEAST_SLOPE, _MOST_SLOPE))
        return cls(center, float(spread), slope, float(terms[1]))
