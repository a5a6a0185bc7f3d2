"""How a score is made: the model is a weighted sum of parts, and it alone mixes them.

    score(u, i) = (1 − aim)·clicks(u, i) + aim·size(u)·relevance(u, i)

Each term in those counts as  weight·part(u, i) / deviation,  where the deviation is that of a
typical user's scores over the items.

**Clicks.** The *members* predict them, and their weights add up to 1. The chance of a repeat may
add to them. A user's *size* is the deviation of their own click scores, by which an aim means the
same for light and heavy users.

**Relevance** is a predicted grade. Its weight is over 1, or less if the grades may be noise.
People also like what they, more than others, would click. So it includes a little of the members'
scores less the average user's: the `taste_weight`.

**Trend.** It multiplies each item's scores, within each term's `trend_range`.

The sum orders the lists. It is scaled back to the units of the members' own scores. The `link` maps
it into (0, 1).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from .._data.derived import derived
from .._methods.protocol import Part, Users
from .._rankers.factors import DotProducts, Embedding
from .._rankers.protocol import PartRanker, Ranker, Weights
from .._rankers.sum import Sum
from .._threads import Workers
from .._weights.trend import Trend
from .aim import CLICKS
from .link import Link
from .projection import Projection, joint_items, joint_users
from .term import RELEVANCE_TERM, UNTRENDED, Term, click_weights

FAINT = 0.25  # of a typical deviation: a soft floor, for scores that rest on next to nothing


class Units(NamedTuple):
    """Each user's  offset + score / unit  is on the relevance part's scale of grades."""

    offsets: np.ndarray
    units: np.ndarray


class Mix(NamedTuple):
    """Some users' sum, and what maps it into (0, 1). Without `units` the link takes the sum."""

    ranker: Ranker
    link: Link
    share: float = 0.0  # relevance's, of the weight
    units: Units | None = None

    def as_grades(self, users: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return what the link takes, given some of these users' scores."""
        if self.units is None:
            return scores
        return self.units.offsets[users] + scores / self.units.units[users]

    def linked(self, users: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Map some of these users' scores into (0, 1)."""
        return self.link(self.as_grades(users, scores), self.share)


@dataclass(frozen=True, eq=False)
class Model:
    """The members' terms come first, and any relevance part's is last.

    An estimator that hands out vectors has a `projection`, if it has a relevance part.
    """

    terms: tuple[Term, ...]
    trend: Trend | None = None
    aim: float = CLICKS
    automatic_aim: float = CLICKS
    taste_weight: float = 0.0
    link: Link = field(default_factory=Link)
    projection: Projection | None = None
    cold_factor: float = 1.0  # on an item that only the members with features know

    @property
    def members(self) -> list[Term]:
        """The terms of the estimator's own methods."""
        return [term for term in self.terms if term.is_member]

    @property
    def has_relevance(self) -> bool:
        """Whether there is a relevance part, and so any other aim than clicks."""
        return self.terms[-1].name == RELEVANCE_TERM

    def with_parts(self, change: Callable[[Any], Part]) -> Self:
        """Apply a change to every part."""
        return replace(self, terms=tuple(replace(t, part=change(t.part)) for t in self.terms))

    def mix(self, users: Users, aim: float, workers: Workers) -> Mix:
        """Score some users at an aim."""
        rankers = self.rankers(users, workers)
        weights, units = self.weights(rankers, users, aim)
        weight = aim * self.terms[-1].weight if units else 0.0
        share = weight / (weight + (1 - aim)) if weight else 0.0
        return Mix(self.total(rankers, weights, aim), self.link, share, units)

    def rankers(self, users: Users, workers: Workers) -> list[PartRanker]:
        """Score some users by each part."""
        return [term.part.ranker(users, workers) for term in self.terms]

    def weights(
        self, rankers: list[PartRanker], users: Users, aim: float
    ) -> tuple[list[Weights], Units | None]:
        """Return all that multiplies each term's scores."""
        by_user, by_item = click_weights(self.terms, users, self.trends(), self.cold_factor)
        scaled = [weight / term.deviation for weight, term in zip(by_user, self.terms, strict=True)]
        members = range(len(self.members))
        unit = 1 / sum(scaled[n] for n in members)
        own: list[Any] = [unit * weight for weight in scaled]
        on_average: list[Any] = [None] * len(own)
        if not self.has_relevance:
            return list(map(Weights, own, on_average, by_item)), None

        moments: Any = sum(scaled[n] * np.array(rankers[n].moments()) for n in members)
        # Rounded, they do not depend on how BLAS adds up a batch of this size.
        means, sizes = moments.astype(np.float32).astype(np.float64)
        on_taste, on_grades = aim * own[-1] * self.taste_weight, own[-1] * np.hypot(sizes, FAINT)
        own = [(1 - aim) * weight for weight in own[:-1]] + [aim * on_grades]
        for n in members if aim else ():
            own[n] += on_taste * scaled[n]
            on_average[n] = -on_taste * scaled[n] * self.terms[n].mainstream * sizes
        units = (aim + (1 - aim) / by_user[-1]) * on_grades
        offsets = cast(DotProducts, rankers[-1]).levels - (1 - aim) * unit * means / units
        return list(map(Weights, own, on_average, by_item)), Units(offsets, units)

    def total(self, rankers: Sequence[PartRanker], weights: list[Weights], aim: float) -> Ranker:
        """Add up the terms' rankers, under their weights."""
        if self.projection is not None and aim:
            user_map, item_map = self.projection.maps(aim)
            queries = joint_users(rankers, weights).dot(user_map).dot(item_map.T)
            return DotProducts(queries.astype(np.float32), self.joint_items())
        pairs = list(zip(rankers, weights, strict=True))
        counted = [pair for pair in pairs if np.count_nonzero(pair[1].own)] or pairs[:1]
        terms: list[Ranker] = [ranker.weighted(own) for ranker, own in counted]
        return terms[0] if len(terms) == 1 else Sum(terms)

    @derived
    def trends(self) -> list[np.ndarray | None]:
        """Return each term's multipliers, (n_items + 1,): the last is for an unknown item."""
        if self.trend is None:
            return [None] * len(self.terms)
        values = np.append(self.trend.values, np.float32(1))
        ranges = (term.trend_range for term in self.terms)
        return [None if ends == UNTRENDED else values.clip(*ends) for ends in ranges]

    @derived
    def joint_items(self) -> Embedding:
        """Return the items' side of the `projection`."""
        return joint_items([term.part for term in self.terms], self.trends())
