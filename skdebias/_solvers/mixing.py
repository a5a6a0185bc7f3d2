"""Mix two heads' scores, each standardised within the user, into one dot product.

An item's *joint* vector is its click vector followed by its relevance mean. A user's scores have
the variance that the items' covariance gives their coefficients on it, so none need be computed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._algebra import CHUNK, balancing, gramian
from .._threads import SERIAL, Workers
from .evidence import Evidence
from .variational import BIAS, TASTE, WIDTH

MOST_SAMPLED = 20_000
# Of the median user's deviation: a vector that rests on next to nothing is not blown up.
_FAINT = 0.25
_TINY = 1e-12


class Profiles(NamedTuple):
    """Some users' coefficients on the joint item vector, and what else the mix needs of them."""

    clicks: np.ndarray  # gives the standardised click score
    relevance: np.ndarray  # gives the predicted grade, but for the user's own bias
    click_scale: np.ndarray  # what the click vector was multiplied by
    deviation: np.ndarray  # of the predicted grade over the items
    level: np.ndarray  # its mean over the items

    def mixed(self, share: float) -> np.ndarray:
        """Return the coefficients of the mix, in the units of the predicted grade."""
        mixed = share * self.relevance
        mixed[:, : self.clicks.shape[1]] += (1 - share) * self.deviation[:, None] * self.clicks
        return mixed


@dataclass(frozen=True)
class Standards:
    """The statistics that standardise, as the fit left them."""

    item_mean: np.ndarray
    item_covariance: np.ndarray
    faint: float
    popularity: np.ndarray  # the users' mean standardised click vector

    @classmethod
    def of(cls, click_users: np.ndarray, joint_items: np.ndarray, workers: Workers) -> Self:
        """Measure a sample of users, and the items that have rows."""
        mean = joint_items.mean(axis=0, dtype=np.float64).astype(np.float32)
        covariance = gramian(joint_items - mean, np.ones(len(joint_items)), workers)
        draft = cls(mean, (covariance / len(joint_items)).astype(np.float32), 0, mean[:-WIDTH])
        deviations = draft.deviations(click_users)
        draft = replace(draft, faint=max(_FAINT * float(np.median(deviations)), _TINY))
        scales = 1 / np.hypot(deviations, draft.faint)
        return replace(draft, popularity=scales @ click_users / len(click_users))

    def deviations(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the standard deviation over the items of scores on the leading joint columns."""
        covariance = self.item_covariance[: coefficients.shape[1], : coefficients.shape[1]]
        return np.sqrt(np.einsum("ij,ij->i", coefficients @ covariance, coefficients).clip(0))

    def standardised(self, click_users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return users' standardised click vectors, their personal parts, and their scales."""
        deviations = self.deviations(click_users)
        scales = 1 / np.hypot(deviations, np.float32(self.faint))
        clicks = click_users * scales[:, None]
        return clicks, clicks - np.outer(deviations * scales, self.popularity), scales

    def profiles(self, click_users: np.ndarray, means: np.ndarray, evidence: Evidence) -> Profiles:
        """Describe users, given their click vectors and their relevance means."""
        clicks, personal, scales = self.standardised(click_users)
        by_grades = np.ones_like(means)
        by_grades[:, TASTE] = evidence.taste_weight * means[:, TASTE]
        relevance = np.hstack([evidence.click_weight * personal, by_grades])
        level = means[:, BIAS] + by_grades @ self.item_mean[-WIDTH:]
        return Profiles(clicks, relevance, scales, self.deviations(relevance), level)


@dataclass(frozen=True)
class Projection:
    """The maps from joint columns to served ones, which keep most of the mix's variance."""

    user_map: np.ndarray
    item_map: np.ndarray

    @classmethod
    def of(cls, mixed: np.ndarray, standards: Standards, n_components: int) -> Self:
        """Find the leading directions for a sample of users' coefficients."""
        user_gram = gramian(mixed, np.ones(len(mixed))) / len(mixed)
        maps = balancing(user_gram, standards.item_covariance.astype(np.float64))[:2]
        return cls(*(np.ascontiguousarray(m[:, :n_components], dtype=np.float32) for m in maps))

    def users(
        self, profiles: Profiles, share: float, standards: Standards
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return served vectors, and the offsets that put their scores at each user's level."""
        vectors = profiles.mixed(share) @ self.user_map
        return vectors, profiles.level - vectors @ (standards.item_mean @ self.item_map)

    def items(self, clicks: np.ndarray, means: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """Return served vectors, given items' click vectors and relevance means."""
        vectors = np.empty_like(clicks)

        def project(rows: slice) -> None:
            np.matmul(np.hstack([clicks[rows], means[rows]]), self.item_map, out=vectors[rows])

        workers.slices(project, len(vectors), CHUNK)
        return vectors
