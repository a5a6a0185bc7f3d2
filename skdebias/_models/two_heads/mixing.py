"""The mix of two heads' scores, which this package's docstring states, as one dot product.

A user's click scores are their *click vector* times each item's. An item's *joint vector* is its
click vector followed by its (bᵢ, qᵢ) from the relevance head. Any mix of the two scores is then a
user's coefficients on the joint vector. Its mean and its variance over the items follow from the
joint vectors' mean and covariance, so no score has to be computed.

In the shapes, d is the length of a click vector, and j = d + WIDTH that of a joint one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._solvers.relevance.head import item_coefficients
from ..._solvers.relevance.posterior import BIAS, WIDTH
from .evidence import Evidence

_FLOOR_SHARE, _LEAST_FLOOR = 0.25, 1e-12


class UserTerms(NamedTuple):
    """The terms of the mix, for some users."""

    click: np.ndarray  # (n_users, d): the coefficients that give z, but for its mean
    grade: np.ndarray  # (n_users, j): the coefficients that give g, but for bᵤ
    click_scale: np.ndarray  # (n_users,): `click` over the click vector
    deviation: np.ndarray  # (n_users,): σ
    level: np.ndarray  # (n_users,)

    def mixed(self, share: float) -> np.ndarray:
        """Return the mix's coefficients, (n_users, j). An offset must bring its mean to `level`."""
        mixed = share * self.grade
        mixed[:, : self.click.shape[1]] += (1 - share) * self.deviation[:, None] * self.click
        return mixed

    def click_multiplier(self, share: float, evidence: Evidence) -> np.ndarray:
        """Return how much the mix rises with the click head's own score, (n_users,)."""
        return ((1 - share) * self.deviation + share * evidence.click_weight) * self.click_scale


@dataclass(frozen=True)
class Standardizer:
    """The statistics, over the items that have rows, that standardise any user's scores."""

    item_mean: np.ndarray  # (j,)
    item_covariance: np.ndarray  # (j, j)
    deviation_floor: float  # see `deviation_floor`
    mean_user: np.ndarray  # (d,): the users' mean standardised click vector

    def standardised(self, click_vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return click vectors scaled to a deviation of 1, their personal parts, and the scales.

        The first two are (n_users, d). The personal part is what is left without `mean_user`.
        """
        deviations = score_deviations(click_vectors, self.item_covariance)
        scales = 1 / np.hypot(deviations, np.float32(self.deviation_floor))
        scaled = click_vectors * scales[:, None]
        return scaled, scaled - np.outer(deviations * scales, self.mean_user), scales

    def user_terms(
        self, click_vectors: np.ndarray, means: np.ndarray, evidence: Evidence
    ) -> UserTerms:
        """Describe users, given their click vectors and their means in the relevance head."""
        click, personal, scales = self.standardised(click_vectors)
        on_relevance = item_coefficients(means, evidence.interaction_weight)
        grade = np.hstack([evidence.click_weight * personal, on_relevance])
        level = means[:, BIAS] + on_relevance @ self.item_mean[-WIDTH:]
        return UserTerms(click, grade, scales, score_deviations(grade, self.item_covariance), level)


def score_deviations(coefficients: np.ndarray, item_covariance: np.ndarray) -> np.ndarray:
    """Return each score's deviation over the items, given (n, d) or (n, j) coefficients."""
    covariance = item_covariance[: coefficients.shape[1], : coefficients.shape[1]]
    return np.sqrt(np.einsum("ij,ij->i", coefficients @ covariance, coefficients).clip(0))


def deviation_floor(typical: np.ndarray) -> float:
    """Return a soft floor on the deviation of a user's click scores, given some typical ones.

    Without it, standardising would blow up a vector that rests on next to nothing.
    """
    return max(_FLOOR_SHARE * float(np.median(typical)), _LEAST_FLOOR)
