"""Fit the link from scores to relevance on held-out clicks, reweighted to stand for all pairs."""

import numpy as np

from .._serving.link import Link
from .weights import inverse_propensity

_SHARE = 0.1
MOST_HELD, _FEWEST_HELD = 10_000, 20
_LOW_GRADE = 0.02
_CAP = 50  # times the median weight


def held_clicks(grades: np.ndarray, seed: int, most: int = MOST_HELD) -> np.ndarray:
    """Draw the clicks to hold out of the first epochs: a tenth, within limits."""
    size = min(int(_SHARE * len(grades)), most)
    rows = np.sort(np.random.default_rng(seed).choice(len(grades), size, replace=False))
    rows = rows[grades[rows] > 0]
    return rows if len(rows) >= min(_FEWEST_HELD, most) else rows[:0]


def calibrate(scores: np.ndarray, grades: np.ndarray, theta: np.ndarray, selection: float) -> Link:
    """Fit the link with weights 1/(θ·γ^(1 + selection))."""
    weights = inverse_propensity(theta, grades, 1)
    weights = np.minimum(weights, _CAP * np.median(weights))
    return Link.fit(scores, grades, weights * np.maximum(grades, _LOW_GRADE) ** -selection)


def self_selection(
    scores: np.ndarray, grades: np.ndarray, user_vectors: np.ndarray, item_vectors: np.ndarray
) -> float:
    """Estimate the power β of relevance with which exposure grows, from held-out clicks.

    People are shown, or seek out, what they like, which user and item levels of θ cannot express.
    Under weights γ^-(1+β) with the right β, clicks pair users and items at random: their mean
    score is that of the mean user for the mean item. β is averaged over [0, 1] by that fit.
    """
    betas = np.linspace(0, 1, 11)
    weights = np.maximum(grades, _LOW_GRADE) ** -(1 + betas[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    mean_users, mean_items = weights @ user_vectors, weights @ item_vectors
    gaps = weights @ scores - np.sum(mean_users * mean_items, axis=1)
    personal = scores - user_vectors @ mean_items[5] - item_vectors @ mean_users[5]
    variance = weights[5] ** 2 @ (personal - weights[5] @ personal) ** 2
    misfit = gaps**2 / (2 * max(variance, 1e-30))
    return float(np.average(betas, weights=np.exp(misfit.min() - misfit)))
