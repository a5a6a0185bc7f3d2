"""One term of the model's sum: a part, and how much it counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.features import ITEMS, USERS
from .._data.pairs import sums_by
from .._methods.protocol import Part, Users
from .._rankers.protocol import UNKNOWN
from .._threads import Workers

RELEVANCE_TERM, REPEATS_TERM = "relevance", "repeats"
AMPLE_CLICKS = 5  # what they say of an item that has fewer is trusted that much less
_FLOOR_SHARE, LEAST_FLOOR = 0.25, 1e-9  # of a typical user's deviation
TRENDED, UNTRENDED = (0.0, np.inf), (1.0, 1.0)
# A new hit has a small click score and a large trend, so its mean grade would else decide alone.
ONLY_FALLING = 0.0, 1.0


@dataclass(frozen=True, eq=False)
class Term:
    """The weights are toward clicks. Rows that come with a request are of a visit."""

    name: str
    part: Part
    weight: float = 1.0
    visit_weight: float = 1.0
    floor: float = 1.0  # on a user's deviation
    trend_range: tuple[float, float] = TRENDED
    mainstream: float = 0.0  # how much of the average user's scores is in a deviation of anyone's

    @property
    def is_member(self) -> bool:
        """Whether it is one of the estimator's own methods of predicting clicks."""
        return self.name not in (RELEVANCE_TERM, REPEATS_TERM)

    def scaled(self, users: Users, workers: Workers) -> Self:
        """Set a member's `floor` and `mainstream` by some typical users."""
        mean, deviation = np.mean(self.part.ranker(users, workers).moments(), axis=1, dtype=float)
        average = self.part.ranker(Users(np.array([UNKNOWN]), users.history), workers).moments()[0]
        floor = max(_FLOOR_SHARE * deviation, LEAST_FLOOR)
        share = np.clip(mean / average[0], 0, 1) if average[0] > 0 else 0.0
        return replace(self, floor=float(floor), mainstream=float(share * _FLOOR_SHARE / floor))


def click_weights(
    terms: tuple[Term, ...], users: Users, cold_factor: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the terms' weights by user, and any factors on them by item, (n_terms, n_items + 1).

    Where some members use features, the others abstain on ids that they do not know: on a user who
    has no click, and in part on an item that has few. Those that remain take over their weight, and
    an item that has no click gets the `cold_factor` times that.
    """
    weights = np.array([[term.visit_weight if users.visit else term.weight] for term in terms])
    by_user, by_item = weights, None
    if (informed := _informed(terms, USERS) * weights).any():
        rows, log, grades = users.own
        is_cold = (sums_by(log.users, grades, len(rows)) == 0) & (rows >= 0)
        by_user = np.where(is_cold, informed / informed.sum(), weights)
    members = np.array([term.is_member for term in terms])
    if members.sum() > 1 and (informed := _informed(terms, ITEMS) * weights).any():
        known = np.append(np.minimum(users.history.totals.clicks / AMPLE_CLICKS, 1), 1)
        by_item = np.where(members[:, None] & (informed == 0), known, 1).astype(np.float32)
        by_item[members] /= weights[members, 0] @ by_item[members]
        by_item[members] *= known + (1 - known) * cold_factor
    return by_user, by_item


def _informed(terms: tuple[Term, ...], side: int) -> np.ndarray:
    return np.array([[term.part.uses_features(side)] for term in terms])
