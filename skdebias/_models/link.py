"""The strictly increasing map from a score to a relevance in (0, 1)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_SLOPES = 0.02, 5.0
_OFFSETS = -20.0, 20.0
_MOST_KNOTS, _ROWS_PER_KNOT = 6, 400
_FARTHEST, _LEAST_SCALE = 20, 1e-3  # no fitted score lies more than this many scales from zero
_RIDGE = 0.01


@dataclass(frozen=True)
class Link:
    """A logistic of a rising broken line in ``asinh((s − center) / scale)``.

    asinh keeps far scores from saturating. The line starts with ``slopes[0]`` and changes slope
    at each knot. The defaults are the fixed link, close to the identity between 0.2 and 0.8.
    """

    center: float = 0.5
    scale: float = 0.5
    offset: float = 0.0
    slopes: tuple[float, ...] = (2.0,)
    knots: tuple[float, ...] = ()

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        x = np.arcsinh((scores - self.center) / self.scale)
        logits = self.slopes[0] * x + self.offset
        for knot, before, after in zip(self.knots, self.slopes, self.slopes[1:], strict=False):
            logits += (after - before) * np.maximum(x - knot, 0)
        return expit(logits)

    def on_scale(self, mean: float, deviation: float) -> Self:
        """Return the same link for scores that have been standardised by these."""
        return replace(self, center=(self.center - mean) / deviation, scale=self.scale / deviation)

    @classmethod
    def fit(cls, scores: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> Self:
        """Minimise the weighted cross-entropy of the grades."""
        weights = weights / weights.sum()
        center = float(weights @ scores)
        least_scale = max(np.abs(scores).max() / _FARTHEST, _LEAST_SCALE)
        scale = max(np.sqrt(weights @ (scores - center) ** 2), least_scale)
        x = np.arcsinh((scores - center) / scale)
        # Knots follow the clicks, not the weights: the scores that get served are rare among pairs.
        n_knots = min(len(x) // _ROWS_PER_KNOT, _MOST_KNOTS)
        knots = np.quantile(x, np.arange(1, n_knots + 1) / (n_knots + 1))
        hinges = np.column_stack([x, np.maximum(x[:, None] - knots, 0), np.zeros(len(x))])
        inputs = np.column_stack([np.ones(len(x)), -np.diff(hinges)])
        penalty = _RIDGE * (weights @ weights)  # fades as the sample grows

        def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
            logits = inputs @ terms
            value = weights @ (np.logaddexp(0, logits) - grades * logits) + penalty * terms @ terms
            return value, inputs.T @ (weights * (expit(logits) - grades)) + 2 * penalty * terms

        bounds = [_OFFSETS, *[_SLOPES] * (n_knots + 1)]
        start = np.r_[0, np.full(n_knots + 1, 0.5)]
        offset, *slopes = minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x.tolist()
        return cls(center, float(scale), offset, tuple(slopes), tuple(knots.tolist()))
