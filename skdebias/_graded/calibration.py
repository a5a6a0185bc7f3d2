"""The held-out clicks that calibrate scores, reweighted to stand for all pairs."""

from typing import NamedTuple

import numpy as np

from .._algebra import pair_scores
from .._data.events import Log
from .._serving.link import Link
from .._solvers.evidence import Evidence
from .._solvers.heads import Sample
from .._solvers.relevance import Parts, RelevanceHead
from .._solvers.relevance_fit import RelevanceFit
from .._solvers.training import Solution
from .._solvers.variational import TASTE
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from .._weights.weighting import inverse_propensity

_SHARE = 0.1
MOST_HELD, _FEWEST_HELD = 10_000, 20
_LOW_GRADE = 0.02
_N_BETAS = 11
_CAP = 50  # times the median weight
# For the relevance head's link. A grade far below its prediction is more likely noise than a click
# against the odds; and at the top of a list, exposure is near its limit and grows little more.
_LEAST_OF_EXPECTED, _MOST_SELECTION = 1 / 3, 0.5


def grades_vary(grades: np.ndarray) -> bool:
    """Tell whether the clicks' grades differ, without which there is nothing to calibrate."""
    return bool(np.ptp(grades if grades.all() else grades[grades > 0]) > 0)


def held_clicks(grades: np.ndarray, seed: int, most: int = MOST_HELD) -> np.ndarray:
    """Draw the clicks to hold out of the first epochs: a tenth, within limits."""
    size = min(int(_SHARE * len(grades)), most)
    rows = np.sort(np.random.default_rng(seed).choice(len(grades), size, replace=False))
    rows = rows[grades[rows] > 0]
    return rows if len(rows) >= min(_FEWEST_HELD, most) else rows[:0]


class JudgedClicks(NamedTuple):
    """The clicks by which heads are judged, and what the relevance head makes of them."""

    clicks: Log
    grades: np.ndarray
    theta: np.ndarray
    estimated: bool  # known propensities already hold any self-selection
    parts: Parts
    weights: np.ndarray
    unseen: bool

    @classmethod
    def of(
        cls,
        clicks: Log,
        grades: np.ndarray,
        theta: np.ndarray,
        parts: Parts,
        head: RelevanceHead,
        estimated: bool,
        unseen: bool,
    ) -> "JudgedClicks":
        """Weigh the clicks to stand for all pairs."""
        tastes = head.users[clicks.users, TASTE], head.items[clicks.items, TASTE]
        selection = min(estimated * self_selection(parts.taste, grades, *tastes), _MOST_SELECTION)
        expected = head.scale.mean + head.scale.deviation * sum(parts)
        credible = np.maximum(grades, _LEAST_OF_EXPECTED * expected)
        weights = calibration_weights(credible, theta, selection)
        return cls(clicks, grades, theta, estimated, parts, weights, unseen and grades_vary(grades))

    @classmethod
    def of_fit(
        cls, data: GradedLog, weigher: InversePropensity, held: np.ndarray, fit: RelevanceFit
    ) -> "JudgedClicks":
        """Take the `held` clicks, or any clicks if none could be spared."""
        log, rows, head, parts = data.log, held, fit.head, fit.unseen
        if len(held) == 0:
            rows = np.flatnonzero(data.grades)
            rows = rows[:: len(rows) // MOST_HELD + 1]
            parts = Parts.of(head.users[log.users[rows]], head.items[log.items[rows]])
        clicks, grades = log.take(rows), data.grades[rows].astype(np.float64)
        theta = weigher.without_own_click(weigher.theta(clicks), log, data.grades, rows)
        estimated = weigher.estimator is not None
        return cls.of(clicks, grades, theta, parts, head, estimated, len(held) > 0)

    def sample(self, scores: np.ndarray, users: np.ndarray, items: np.ndarray) -> Sample:
        """Add a factorisation's score and two vectors for each click."""
        selection = self.estimated * self_selection(scores, self.grades, users, items)
        weights = calibration_weights(self.grades, self.theta, selection), self.weights
        return Sample(self.clicks, self.grades, weights, scores, self.parts, self.unseen)


def sample_of(
    data: GradedLog,
    weigher: InversePropensity,
    held: np.ndarray,
    solution: Solution,
    relevance: RelevanceFit,
) -> Sample:
    """Describe the `held` clicks as both heads of a factorisation saw them."""
    judged, scores = JudgedClicks.of_fit(data, weigher, held, relevance), solution.held_scores
    users, items = judged.clicks.users, judged.clicks.items
    if len(held) == 0:
        scores = pair_scores(*solution[:2], users, items)
    return judged.sample(scores, solution.user_vectors[users], solution.item_vectors[items])


def judge_relevance(
    data: GradedLog, weigher: InversePropensity, held: np.ndarray, relevance: RelevanceFit
) -> tuple[Evidence, Link]:
    """Judge a relevance head alone on the `held` clicks, and calibrate its scores."""
    judged, scale = JudgedClicks.of_fit(data, weigher, held, relevance), relevance.head.scale
    parts, targets = judged.parts, (judged.grades - scale.mean) / scale.deviation
    evidence = Evidence.of(parts, np.zeros(len(targets)), targets, judged.unseen)
    if not grades_vary(judged.grades):
        return evidence, Link().on_scale(scale.mean, scale.deviation)
    scores = parts.generosity + parts.appeal + evidence.taste_weight * parts.taste
    return evidence, Link.fit(scores, judged.grades, judged.weights)


def calibration_weights(grades: np.ndarray, theta: np.ndarray, selection: float) -> np.ndarray:
    """Return 1/(θ·γ^(1 + selection)), clipped."""
    weights = inverse_propensity(theta, grades, 1)
    weights = np.minimum(weights, _CAP * np.median(weights))
    return weights * np.maximum(grades, _LOW_GRADE) ** -selection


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
