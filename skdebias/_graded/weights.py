"""Inverse propensity weights: tempered, clipped and scaled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_SAMPLE = 200_000


def inverse_propensity(theta: np.ndarray, grades: np.ndarray, power: float) -> np.ndarray:
    """Return ``(θγ)^-power`` for clicks: with a power of 1, the weights of Eq. 4."""
    return np.maximum(theta * grades, 1e-30) ** -power


@dataclass(frozen=True)
class Weighting:
    """How a row's propensity and grade become its weight, fixed at `fit` for later rows too."""

    power: float
    zero_weight: float
    cap: float = np.inf
    mean: float = 1.0

    @classmethod
    def of(
        cls,
        theta: np.ndarray,
        grades: np.ndarray,
        power: float,
        max_weight: float | None,
        zero_weight: float,
    ) -> Self:
        """Cap the clicks' weights at `max_weight` times their median, then scale to mean 1."""
        clicked = slice(None) if grades.all() else grades > 0
        raw = inverse_propensity(theta[clicked], grades[clicked], power)
        weighting = cls(power, zero_weight)
        if max_weight is not None:
            median = np.median(raw[:: len(raw) // _SAMPLE + 1])
            weighting = replace(weighting, cap=float(max_weight * median))
            np.minimum(raw, weighting.cap, out=raw)
        return replace(weighting, mean=float(raw.mean(dtype=np.float64)))

    def __call__(self, theta: np.ndarray, grades: np.ndarray) -> np.ndarray:
        weights = inverse_propensity(theta, grades, self.power)
        np.minimum(weights, self.cap, out=weights)
        weights /= self.mean
        weights[grades == 0] = self.zero_weight
        return weights.astype(np.float32, copy=False)
