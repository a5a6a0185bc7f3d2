"""One term of the model's sum: a part, and how much it counts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.features import ITEMS, USERS
from .._data.pairs import sums_by
from .._methods.protocol import Part, Users
from .._rankers.protocol import UNKNOWN
from .._threads import Workers

RELEVANCE_TERM, REPEATS_TERM = "relevance", "repeats"
AMPLE_CLICKS = 5  # what they say of an item that has fewer is trusted that much less
_LEAST_DEVIATION = 1e-9
TRENDED, UNTRENDED = (0.0, np.inf), (1.0, 1.0)
# For relevance: a dead item must not come back by its grades, nor a new hit rise by them alone.
ONLY_FALLING = 0.0, 1.0


@dataclass(frozen=True, eq=False)
class Term:
    """Rows that come with a request are of a visit."""

    name: str
    part: Part
    weight: float = 1.0
    visit_weight: float = 1.0
    deviation: float = 1.0  # of a typical user's scores over the items
    trend_range: tuple[float, float] = TRENDED
    mainstream: float = 0.0  # how much of the average user's scores is in a typical user's

    @property
    def is_member(self) -> bool:
        """Whether it is one of the estimator's own methods of predicting clicks."""
        return self.name not in (RELEVANCE_TERM, REPEATS_TERM)

    def scaled(self, users: Users, workers: Workers) -> Self:
        """Set a member's `deviation` and `mainstream` by some typical users."""
        mean, deviation = np.mean(self.part.ranker(users, workers).moments(), axis=1, dtype=float)
        average = self.part.ranker(Users(np.array([UNKNOWN]), users.history), workers).moments()[0]
        share = np.clip(mean / average[0], 0, 1) if average[0] > 0 else 0.0
        return replace(
            self, deviation=float(max(deviation, _LEAST_DEVIATION)), mainstream=float(share)
        )


def click_weights(
    terms: tuple[Term, ...], users: Users, trends: list[np.ndarray | None], cold_factor: float
) -> tuple[list[Any], list[np.ndarray | None]]:
    """Return each term's weight, which may be by user, and any factors on it by item.

    Where some members use features, the others abstain on ids that they do not know: on a user who
    has no click, and in part on an item that has few. Those that remain take over their weight, and
    an item that has no click gets the `cold_factor` times that.
    """
    weights = [term.visit_weight if users.visit else term.weight for term in terms]
    by_user, by_item, members = weights, list(trends), [term for term in terms if term.is_member]
    if len(members) == 1:
        return by_user, by_item
    if any(informed := _informed(members, weights, USERS)):
        rows, log, grades = users.own
        is_cold = (sums_by(log.users, grades, len(rows)) == 0) & (rows >= 0)
        shares = np.c_[informed] / sum(informed)
        by_user = [
            *np.where(is_cold, shares, np.c_[weights[: len(members)]]),
            *weights[len(members) :],
        ]
    if any(informed := _informed(members, weights, ITEMS)):
        known = np.append(np.minimum(users.history.totals.clicks / AMPLE_CLICKS, 1), 1)
        says = np.where(np.c_[informed] > 0, 1, known)
        says *= (known + (1 - known) * cold_factor) / (weights[: len(members)] @ says)
        for n, (own, trend) in enumerate(zip(says.astype(np.float32), trends, strict=False)):
            by_item[n] = own if trend is None else own * trend
    return by_user, by_item


def _informed(terms: list[Term], weights: list[float], side: int) -> list[float]:
    return [weights[n] * term.part.uses_features(side) for n, term in enumerate(terms)]
