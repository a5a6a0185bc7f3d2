"""The strictly increasing map from a score to a relevance in (0, 1)."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_FAR = 50.0  # beyond any score, after asinh
_SLOPES, _OFFSETS = (0.02, 5.0), (-20.0, 20.0)
_MOST_KNOTS, _ROWS_PER_KNOT, _N_BINS = 6, 400, 200
_FARTHEST, _LEAST_SCALE = 20, 1e-3  # no fitted score lies more than this many scales from zero
_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Link:
    """A logistic of a rising broken line in ``asinh((score − center) / scale)``.

    asinh keeps far scores from saturating. There is a line for each of some aims,
    evenly spaced from 0 to 1, and any other aim has one between them. The defaults are the fixed
    link, close to the identity between 0.2 and 0.8.
    """

    center: float = 0.5
    scale: float = 0.5
    knots: np.ndarray = field(default_factory=lambda: np.array([-_FAR, _FAR]))
    logits: np.ndarray = field(default_factory=lambda: np.array([[-2 * _FAR, 2 * _FAR]]))

    def __call__(self, scores: np.ndarray, aim: float = 0.0) -> np.ndarray:
        lower, beyond = divmod(aim * (len(self.logits) - 1), 1)
        logits = self.logits[int(lower)]
        if beyond:
            logits = logits + beyond * (self.logits[int(lower) + 1] - logits)
        return expit(np.interp(np.arcsinh((scores - self.center) / self.scale), self.knots, logits))

    def on_scale(self, mean: float, deviation: float) -> Self:
        """Return the same link for scores that have been standardised by these."""
        return replace(self, center=(self.center - mean) / deviation, scale=self.scale / deviation)

    @classmethod
    def fit(cls, scores: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> Self:
        """Minimise the grades' weighted cross-entropy; `scores` has a row for each aim."""
        weights = weights / weights.sum()
        center = float(np.mean(scores @ weights))
        deviation = np.sqrt(np.mean((scores - center) ** 2 @ weights))
        scale = float(max(deviation, np.abs(scores).max() / _FARTHEST, _LEAST_SCALE))
        x = np.arcsinh((scores - center) / scale)
        # Knots follow the clicks, not the weights: the scores that get served are rare among pairs.
        n_knots = min(len(grades) // _ROWS_PER_KNOT, _MOST_KNOTS)
        knots = np.r_[-_FAR, np.unique(np.quantile(x, np.linspace(0, 1, n_knots + 2)[1:-1])), _FAR]
        return cls(
            center, scale, knots, np.array([_line(own, grades, weights, knots) for own in x])
        )


def _line(x: np.ndarray, grades: np.ndarray, weights: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the best logit at each knot. Rows are pooled in narrow bins, for speed."""
    bins = np.digitize(x, np.linspace(x.min(), x.max(), _N_BINS))
    totals, positives, sums = (np.bincount(bins, weights * own) for own in (1, grades, x))
    penalty = _RIDGE * (weights @ weights)  # fades as the sample grows

    def design(at: np.ndarray) -> np.ndarray:
        rises = at[:, None].clip(knots[:-1], knots[1:]) - np.clip(0, knots[:-1], knots[1:])
        return np.column_stack([np.ones(len(at)), rises])

    inputs = design(sums / totals.clip(1e-300))

    def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ terms
        value = totals @ np.logaddexp(0, logits) - positives @ logits + penalty * terms @ terms
        return value, inputs.T @ (totals * expit(logits) - positives) + 2 * penalty * terms

    bounds = [_OFFSETS, *[_SLOPES] * (len(knots) - 1)]
    start = np.r_[0, np.full(len(knots) - 1, 0.5)]
    return design(knots) @ minimize(loss, start, jac=True, bounds=bounds, tol=1e-9).x
