"""Fit the link from scores to relevance on held-out clicks, reweighted to stand for all pairs."""

import numpy as np

from .._algebra import pair_scores
from .._serving.link import Link
from .._solvers.training import Solution
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from .._weights.weighting import inverse_propensity

_SHARE = 0.1
MOST_HELD, _FEWEST_HELD = 10_000, 20
_LOW_GRADE = 0.02
_N_BETAS = 11
_CAP = 50  # times the median weight


def grades_vary(grades: np.ndarray) -> bool:
    """Tell whether the clicks' grades differ, without which there is nothing to calibrate."""
    return bool(np.ptp(grades if grades.all() else grades[grades > 0]) > 0)


def held_clicks(grades: np.ndarray, seed: int, most: int = MOST_HELD) -> np.ndarray:
    """Draw the clicks to hold out of the first epochs: a tenth, within limits."""
    size = min(int(_SHARE * len(grades)), most)
    rows = np.sort(np.random.default_rng(seed).choice(len(grades), size, replace=False))
    rows = rows[grades[rows] > 0]
    return rows if len(rows) >= min(_FEWEST_HELD, most) else rows[:0]


def calibrate(
    data: GradedLog, weigher: InversePropensity, held: np.ndarray, solution: Solution
) -> Link:
    """Fit the link on the scores that the `held` clicks had before training saw them."""
    if not grades_vary(data.grades):
        return Link()
    log, scores = data.log, solution.held_scores
    if len(held) == 0:  # too small a log to spare any
        held = np.flatnonzero(data.grades)
        scores = pair_scores(*solution[:2], log.users[held], log.items[held])
    clicks, grades = log.take(held), data.grades[held].astype(np.float64)
    theta = weigher.without_own_click(weigher.theta(clicks), log, data.grades, held)
    if weigher.estimator is None:  # known propensities already hold any self-selection
        return weighted_link(scores, grades, theta, selection=0)
    vectors = solution.user_vectors[clicks.users], solution.item_vectors[clicks.items]
    return weighted_link(scores, grades, theta, self_selection(scores, grades, *vectors))


def weighted_link(
    scores: np.ndarray, grades: np.ndarray, theta: np.ndarray, selection: float
) -> Link:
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
    betas, middle = np.linspace(0, 1, _N_BETAS), _N_BETAS // 2
    weights = np.maximum(grades, _LOW_GRADE) ** -(1 + betas[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    mean_users, mean_items = weights @ user_vectors, weights @ item_vectors
    gaps = weights @ scores - np.sum(mean_users * mean_items, axis=1)
    personal = scores - user_vectors @ mean_items[middle] - item_vectors @ mean_users[middle]
    variance = weights[middle] ** 2 @ (personal - weights[middle] @ personal) ** 2
    misfit = gaps**2 / (2 * max(variance, 1e-30))
    return float(np.average(betas, weights=np.exp(misfit.min() - misfit)))
