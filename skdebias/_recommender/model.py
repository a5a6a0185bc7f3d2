"""How a score is made: the model is a weighted sum of parts, and it alone mixes them.

    score(u, i) = Σ over the terms k of  trendₖ(i) · weightₖ · scaleₖ(u) · partₖ(u, i)

**Scale.** Each part is standardised within the user: scaleₖ(u) is 1 over the deviation of its
scores over the items. A soft floor keeps that from blowing up scores that rest on next to nothing.

**Weight.** The *members* predict clicks, and their weights add up to 1. The chance of a repeat may
add to them. An aim gives the relevance part a share s of the weight, and leaves these 1 − s. People
also like what they, more than others, would click. So relevance includes a little of each member's
scores less the average user's: its `taste_weight`.

**Trend.** It multiplies each item's scores, within each term's `trend_range`.

The sum orders the lists. It is divided by the members' total of weight·scale, which keeps it in the
units of their own scores. The `link` maps it into (0, 1).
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
from .aim import CLICKS, Dial
from .link import Link
from .projection import Projection, joint_items, joint_users
from .term import RELEVANCE_TERM, UNTRENDED, Term, click_weights


class Standards(NamedTuple):
    """Each term's ranker of some users. The arrays are (n_terms, n_users)."""

    rankers: list[PartRanker]
    means: np.ndarray
    deviations: np.ndarray
    scales: np.ndarray


class Units(NamedTuple):
    """Each user's  offset + slope·score  is on the relevance part's scale of grades."""

    offsets: np.ndarray
    slopes: np.ndarray


class Mix(NamedTuple):
    """Some users' sum, and what maps it into (0, 1). Without `units` the link takes the sum."""

    ranker: Ranker
    link: Link
    share: float = 0.0
    units: Units | None = None

    def as_grades(self, users: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return what the link takes, given some of these users' scores."""
        if self.units is None:
            return scores
        return self.units.offsets[users] + self.units.slopes[users] * scores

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
    dial: Dial = field(default_factory=Dial)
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
        if len(self.terms) == 1:  # whose scale would change no list
            ranker = self.terms[0].part.ranker(users, workers)
            return Mix(ranker.weighted(Weights(by_item=self.trends()[0])), self.link)
        standards, share = self.standards(users, workers), self.dial.share(aim)
        weights, units = self.weights(standards, users, share)
        return Mix(self.total(standards.rankers, weights, share), self.link, share, units)

    def standards(self, users: Users, workers: Workers) -> Standards:
        """Score some users by each part, and measure those scores."""
        rankers = [term.part.ranker(users, workers) for term in self.terms]
        # Rounded, the moments do not depend on how BLAS adds up a batch of this size.
        moments = np.array([ranker.moments() for ranker in rankers], dtype=np.float32)
        means, deviations = moments.astype(np.float64).swapaxes(0, 1)
        floors = [[term.floor] for term in self.terms]
        return Standards(rankers, means, deviations, 1 / np.hypot(deviations, floors))

    def weights(
        self, standards: Standards, users: Users, share: float
    ) -> tuple[list[Weights], Units | None]:
        """Return trend·weight·scale for each term, at relevance's `share`."""
        rankers, means, deviations, scales = standards
        by_user, abstaining = click_weights(self.terms, users, self.cold_factor)
        members, relevance = slice(len(self.members)), -1  # their places among the terms
        for_clicks = by_user * scales
        divisor = for_clicks[members].sum(axis=0)
        factors, units = (1 - share) * for_clicks / divisor, None
        on_average: list[np.ndarray | None] = [None] * len(factors)
        if self.has_relevance:
            factors[relevance] = share * scales[relevance] / divisor
            slopes = divisor / scales[relevance]
            level = cast(DotProducts, rankers[relevance]).levels + means[relevance]
            units = Units(level - slopes * (factors * means).sum(axis=0), slopes)
        if share and self.taste_weight:
            taste = self.taste_weight * factors[relevance] * for_clicks[members]
            mainstream = [[term.mainstream] for term in self.members]
            factors[members] += taste
            on_average[members] = (-taste * deviations[members] * mainstream).astype(np.float32)
        by_item = self.trends()
        if abstaining is not None:
            by_item = [a if t is None else a * t for a, t in zip(abstaining, by_item, strict=True)]
        return list(map(Weights, factors.astype(np.float32), on_average, by_item)), units

    def total(self, rankers: Sequence[PartRanker], weights: list[Weights], share: float) -> Ranker:
        """Add up the terms' rankers, under their weights."""
        if self.projection is not None and share:
            user_map, item_map = self.projection.maps(share)
            queries = joint_users(rankers, weights) @ user_map @ item_map.T
            return DotProducts(queries.astype(np.float32), self.joint_items())
        pairs = list(zip(rankers, weights, strict=True))
        counted = [pair for pair in pairs if np.any(pair[1].own)] or pairs[:1]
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
