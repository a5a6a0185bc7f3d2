"""The clicks that a fit holds out, to judge its heads and to calibrate their scores.

A link must hold for all pairs, and clicks are a biased sample of them. So each gets the weight
1/(θ·γ^(1 + β)): Eq. 4's, with a further power β for exposure that follows relevance.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._solvers.relevance.fit import RelevanceFit
from ..._solvers.relevance.head import GradeTerms, RelevanceHead
from ..._solvers.relevance.posterior import FACTORS
from ..._weights.grading import GradedLog, click_grades_vary
from ..._weights.weighers import InversePropensity
from ..._weights.weighting import inverse_propensity
from ..link import Link

_SHARE = 0.1
MOST_HELD, _FEWEST_HELD = 10_000, 20
_LOW_GRADE = 0.02
_N_BETAS = 11
_CAP = 50  # times the median weight
# For the relevance head. A grade far below its prediction is more likely noise than a click against
# the odds. And at the top of a list, exposure is near its limit and grows little more.
_LEAST_SHARE_OF_PREDICTED, _MOST_BETA = 1 / 3, 0.5


def held_clicks(grades: np.ndarray, seed: int, most: int = MOST_HELD) -> np.ndarray:
    """Draw the clicks to hold out of the first epochs: a tenth, within limits."""
    size = min(int(_SHARE * len(grades)), most)
    rows = np.sort(np.random.default_rng(seed).choice(len(grades), size, replace=False))
    rows = rows[grades[rows] > 0]
    return rows if len(rows) >= min(_FEWEST_HELD, most) else rows[:0]


class HeldOutClicks(NamedTuple):
    """Some clicks, and the relevance head's prediction for each. All arrays are (n_held,)."""

    users: np.ndarray
    items: np.ndarray
    grades: np.ndarray  # γ
    theta: np.ndarray
    terms: GradeTerms
    estimated: bool  # whether θ is; a known θ already says how exposure follows relevance
    were_held_out: bool  # False if a small log could spare none, so the heads have seen these

    @classmethod
    def of(
        cls, data: GradedLog, weigher: InversePropensity, held: np.ndarray, fit: RelevanceFit
    ) -> Self:
        """Take the `held` rows of a log, or any clicks if there are none."""
        log, rows, head, terms = data.log, held, fit.head, fit.held_terms
        if len(held) == 0:
            rows = np.flatnonzero(data.grades)
            rows = rows[:: len(rows) // MOST_HELD + 1]
            terms = GradeTerms.of(
                head.user_means[log.users[rows]], head.item_means[log.items[rows]]
            )
        clicks, grades = log.take(rows), data.grades[rows].astype(np.float64)
        theta = weigher.without_own_click(weigher.theta(clicks), log, data.grades, rows)
        estimated = weigher.estimator is not None
        return cls(clicks.users, clicks.items, grades, theta, terms, estimated, len(held) > 0)

    @property
    def unseen(self) -> bool:
        """Whether these clicks are a fair test of the heads."""
        return self.were_held_out and click_grades_vary(self.grades)

    def click_weights(
        self, scores: np.ndarray, user_vectors: np.ndarray, item_vectors: np.ndarray
    ) -> np.ndarray:
        """Weigh the clicks for a factorisation's link, given its score and vectors for each."""
        beta = self.estimated * self_selection(scores, self.grades, user_vectors, item_vectors)
        return _weights(self.grades, self.theta, beta)

    def relevance_weights(self, head: RelevanceHead) -> np.ndarray:
        """Weigh the clicks for the link of the relevance head, or of a mix with it."""
        vectors = head.user_means[self.users][:, FACTORS], head.item_means[self.items, FACTORS]
        beta = self.estimated * self_selection(self.terms.interaction, self.grades, *vectors)
        predicted = head.scale.mean + head.scale.deviation * self.terms.predicted()
        credible = np.maximum(self.grades, _LEAST_SHARE_OF_PREDICTED * predicted)
        return _weights(credible, self.theta, min(beta, _MOST_BETA))


def uncalibrated_link(head: RelevanceHead) -> Link:
    """Return the fixed link, for predicted grades. It serves where only zeros make grades vary."""
    return Link().on_scale(head.scale.mean, head.scale.deviation)


def _weights(grades: np.ndarray, theta: np.ndarray, beta: float) -> np.ndarray:
    weights = inverse_propensity(theta, grades, 1)
    weights = np.minimum(weights, _CAP * np.median(weights))
    return weights * np.maximum(grades, _LOW_GRADE) ** -beta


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
