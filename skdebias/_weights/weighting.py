"""Inverse propensity weights: tempered, clipped and scaled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_SAMPLE = 500_000


def inverse_propensity(theta: np.ndarray, grades: np.ndarray, power: float) -> np.ndarray:
    """Return ``(θγ)^-power`` for clicks: with a power of 1, the weights of Eq. 4."""
    return np.maximum(theta * grades, 1e-30) ** -power


@dataclass(frozen=True)
class Weighting:
    """How a row's propensity and grade become its weight and target; later rows follow it too."""

    power: float
    zero_weight: float
    cap: float = np.inf
    mean: float = 1.0
    grade_power: float = 1.0

    def fitted(self, theta: np.ndarray, grades: np.ndarray, max_weight: float | None) -> Self:
        """Cap the clicks' weights at `max_weight` times their median, then scale to mean 1.

        A large log is represented by evenly spaced rows.
        """
        clicks = slice(None) if grades.all() else np.flatnonzero(grades)
        theta, grades = theta[clicks], grades[clicks]
        some = slice(None, None, len(grades) // _SAMPLE + 1)
        raw = inverse_propensity(theta[some], grades[some], self.power).astype(np.float64)
        cap = np.inf if max_weight is None else float(max_weight * np.median(raw))
        return replace(self, cap=cap, mean=float(np.minimum(raw, cap).mean()))

    def targets(self, grades: np.ndarray) -> np.ndarray:
        """Return what each row's score should be."""
        return grades if self.grade_power == 1 else grades**self.grade_power

    def __call__(self, theta: np.ndarray, grades: np.ndarray) -> np.ndarray:
        weights = inverse_propensity(theta, grades, self.power)
        np.minimum(weights, min(self.cap, 1e35), out=weights)
        weights /= self.mean
        weights[grades == 0] = self.zero_weight
        return weights.astype(np.float32, copy=False)
