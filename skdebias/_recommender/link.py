"""The strictly increasing map from a score to a relevance in (0, 1)."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_ENDS = np.array([-50.0, 50.0])  # beyond any score, after asinh
_SLOPES, _OFFSETS = (0.02, 5.0), (-20.0, 20.0)
_FARTHEST, _LEAST_SCALE = 20, 1e-3  # no fitted score lies more than this many scales from zero
_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Link:
    """A logistic of a rising line in ``asinh((score − center) / scale)``, through some points.

    asinh keeps far scores from saturating. There is a line for each of some shares of relevance,
    evenly spaced from 0 to 1, and any other share has one between them. The defaults are the fixed
    link, close to the identity between 0.2 and 0.8.
    """

    center: float = 0.5
    scale: float = 0.5
    knots: np.ndarray = field(default_factory=_ENDS.copy)
    logits: np.ndarray = field(default_factory=lambda: 2 * _ENDS[None])

    def __call__(self, scores: np.ndarray, share: float = 0.0) -> np.ndarray:
        lower, beyond = divmod(share * (len(self.logits) - 1), 1)
        logits = self.logits[int(lower)]
        if beyond:
            logits = logits + beyond * (self.logits[int(lower) + 1] - logits)
        return expit(np.interp(np.arcsinh((scores - self.center) / self.scale), self.knots, logits))

    def on_scale(self, mean: float, deviation: float) -> Self:
        """Return the same link for scores that have been standardised by these."""
        return replace(self, center=(self.center - mean) / deviation, scale=self.scale / deviation)

    @classmethod
    def fit(cls, scores: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> Self:
        """Minimise the grades' weighted cross-entropy; `scores` has a row for each share."""
        weights = weights / weights.sum()
        center = float(np.mean(scores @ weights))
        deviation = np.sqrt(np.mean((scores - center) ** 2 @ weights))
        scale = float(max(deviation, np.abs(scores).max() / _FARTHEST, _LEAST_SCALE))
        lines = [_line(x, grades, weights) for x in np.arcsinh((scores - center) / scale)]
        return cls(center, scale, logits=np.array(lines))


def _line(x: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the best line's logits at the `_ENDS`."""
    inputs = np.column_stack([np.ones(len(x)), x])
    penalty = _RIDGE * (weights @ weights)  # fades as the sample grows

    def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ terms
        value = weights @ (np.logaddexp(0, logits) - grades * logits) + penalty * terms @ terms
        return value, weights * (expit(logits) - grades) @ inputs + 2 * penalty * terms

    offset, slope = minimize(loss, [0, 0.5], jac=True, bounds=[_OFFSETS, _SLOPES], tol=1e-9).x
    return offset + slope * _ENDS
