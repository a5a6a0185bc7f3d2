"""What `GradedIPSEASE` learns: item weights for clicks, mixed with a relevance head."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import History
from .._data.pairs import sums_by
from .._data.patched import Vectors, whole
from .._rankers.factors import Factors
from .._rankers.item_weights import ItemWeights, SparseMatrix
from .._rankers.protocol import Ranker
from .._rankers.weighted_sum import WeightedSum
from .._serving.link import Link
from .._solvers.ease import Recipe, solve_ease
from .._solvers.evidence import CLICKS, Evidence
from .._solvers.relevance import RelevanceHead
from .._solvers.updates import ItemRows
from .._solvers.variational import BIAS, TASTE
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.trend import relevance_damping
from .._weights.weighers import InversePropensity
from .probes import taught_link

_TIE_PULL = 1e-6  # of popularity, for a user who has clicks
_SKETCH_WIDTH = 32  # random directions, which give a user's deviation to about an eighth
_FAINT = 0.25  # of the deviation that one click typically gives
# A factor model's deviation includes its high scores for the user's own items, which a zero
# diagonal lacks. This multiple makes an aim mean about the same for both.
_FOR_OWN_ITEMS = 1.8


@dataclass(frozen=True)
class ClickWeights:
    """The click head: its recipe, and a ranker of the fitted users with a scale of 1."""

    recipe: Recipe
    weigher: InversePropensity
    ranker: ItemWeights

    @classmethod
    def fit(
        cls, data: GradedLog, recipe: Recipe, weigher: InversePropensity, workers: Workers
    ) -> Self:
        """Solve the weights, and divide each item's by a power of its exposure."""
        log, inputs = data.log, recipe.inputs(data.grades)
        weights, norms = solve_ease(log, inputs, recipe, workers)
        popularity = sums_by(log.items, inputs, log.shape[1]) / log.shape[0]
        if recipe.ips_power:
            counts = sums_by(log.items, None, log.shape[1])
            inverse = weigher.theta(log) ** -recipe.ips_power
            boosts = (sums_by(log.items, inverse / inverse.mean(), len(counts)) + 1) / (counts + 1)
            weights.data *= boosts[weights.indices]
            popularity *= boosts
        popularity = np.append(popularity, popularity.mean()).astype(np.float32)
        ranker = ItemWeights(SparseMatrix.of(weights), norms, popularity, *_users(log, inputs))
        return cls(recipe, weigher, ranker)

    def fold_in(self, log: Log, grades: np.ndarray) -> ItemWeights:
        """Return the ranker of a log's users, which needs no solve."""
        inputs, scales, pulls = _users(log, self.recipe.inputs(grades))
        return replace(self.ranker, inputs=inputs, scales=scales, pulls=pulls)


@dataclass(frozen=True)
class Relevance:
    """The relevance head, what held-out clicks say of it, and the link of its own scores."""

    head: RelevanceHead
    evidence: Evidence
    link: Link

    def factors(self, means: Vectors) -> Factors:
        """Return the ranker of predicted grades, for users with these means."""
        return self.head.factors(means, self.evidence.taste_weight)


@dataclass(frozen=True)
class Mix:
    """What standardises both heads' scores over the items, in a user's own rows' time."""

    share: float
    sketch: np.ndarray  # by item, and last for popularity: its row's mean, then its projections
    faint: float
    item_mean: np.ndarray
    item_covariance: np.ndarray
    damping: np.ndarray

    @classmethod
    def of(
        cls, clicks: ItemWeights, head: RelevanceHead, share: float, damping: np.ndarray
    ) -> Self:
        """Measure both heads over the items that have clicks."""
        rated = np.flatnonzero(clicks.popularity[:-1])
        random = np.random.default_rng(0).standard_normal((len(rated), _SKETCH_WIDTH), np.float32)
        directions = np.zeros((len(clicks.norms), 1 + _SKETCH_WIDTH), dtype=np.float32)
        directions[rated, 0] = 1 / len(rated)
        directions[rated, 1:] = (random - random.mean(axis=0)) / (len(rated) * _SKETCH_WIDTH) ** 0.5
        by_item = clicks.weights.scipy(len(directions)) @ directions
        faint = _FAINT * float(np.median(np.linalg.norm(by_item[rated, 1:], axis=1)))
        sketch = np.vstack([by_item, clicks.popularity[:-1] @ directions])
        items = head.items[rated]
        covariance = np.cov(items.T, bias=True).astype(np.float32)
        return cls(share, sketch, max(faint, 1e-12), items.mean(axis=0), covariance, damping)

    def ranker(self, clicks: ItemWeights, grades: Factors) -> WeightedSum:
        """Mix two rankers of the same users, in the units of the predicted grade."""
        sketches = np.outer(clicks.pulls, self.sketch[-1])
        sketches[:-1] += clicks.inputs.scipy(len(clicks.norms)) @ self.sketch[:-1]
        users = np.vstack([whole(grades.users), grades.average_user])
        spreads = np.sqrt(np.einsum("ij,ij->i", users @ self.item_covariance, users).clip(0))
        deviations = np.hypot(np.linalg.norm(sketches[:, 1:], axis=1), np.float32(self.faint))
        scales = (1 - self.share) * spreads / (_FOR_OWN_ITEMS * deviations)
        offsets = (
            grades.offsets + (1 - self.share) * users @ self.item_mean - scales * sketches[:, 0]
        )
        users *= self.share
        grades = replace(grades, items=whole(grades.items) * self.damping[:-1, None])
        parts = (
            replace(clicks, scales=scales, pulls=scales * clicks.pulls),
            replace(grades, users=users[:-1], average_user=users[-1], offsets=offsets),
        )
        return WeightedSum(parts, (float(self.share < 1), 1.0), len(clicks.norms))


@dataclass(frozen=True, eq=False)
class ItemModel:
    """`ranker` serves the heads at `aim`. Without a `mix` it is the click head's own."""

    clicks: ClickWeights
    relevance: Relevance | None
    aim: float
    mix: Mix | None
    ranker: Ranker
    link: Link
    trend: np.ndarray | None = None

    @classmethod
    def of(cls, clicks: ClickWeights, relevance: Relevance | None) -> Self:
        """Join the heads, aimed at clicks and with the fixed link."""
        return cls(clicks, relevance, CLICKS, None, clicks.ranker, Link())

    @property
    def automatic_aim(self) -> float | None:
        """The value of ``aim="auto"``, or None if there is no relevance head."""
        return None if self.relevance is None else self.relevance.evidence.automatic_aim()

    def aimed(self, aim: float, history: History, workers: Workers) -> Self:
        """Serve at another point of the dial, with a link that the relevance head teaches."""
        relevance = self.relevance
        assert relevance is not None
        model = self.mixed(self.clicks, relevance, aim)
        grades = relevance.factors(relevance.head.users)

        def teacher(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            return relevance.link(grades.scores(users, items, workers))

        return replace(model, link=taught_link(model.ranker, history, teacher, workers))

    def refitted(self, growth: Growth, workers: Workers) -> Self:
        """Solve all the weights again, and in the relevance head, what the touched users reach."""
        weigher = self.clicks.weigher.updated(growth)
        clicks = ClickWeights.fit(growth.data(), self.clicks.recipe, weigher, workers)
        if self.relevance is None:
            return replace(self, clicks=clicks, ranker=clicks.ranker)
        items = ItemRows.of(growth.history, np.unique(growth.touched.log.items))
        head = self.relevance.head.resolved(growth, items)
        return self.mixed(clicks, replace(self.relevance, head=head), self.aim)

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids; all other weights stay."""
        clicks, relevance, mix = self.clicks, self.relevance, self.mix
        ranker: Ranker = (weights := clicks.ranker.restricted(left))
        clicks = ClickWeights(clicks.recipe, clicks.weigher.restricted(left), weights)
        relevance = relevance and replace(relevance, head=relevance.head.restricted(left))
        if mix is not None and relevance is not None:
            sketch, damping = map(left.items.rows_and_last, (mix.sketch, mix.damping))
            mix = replace(mix, sketch=sketch, damping=damping)
            ranker = mix.ranker(weights, relevance.factors(relevance.head.users))
        trend = None if self.trend is None else left.items.rows(self.trend)
        return type(self)(clicks, relevance, self.aim, mix, ranker, self.link, trend)

    def with_trend(self, trend: np.ndarray) -> Self:
        """Return the same heads, mixed for serving under this trend."""
        model, relevance = replace(self, trend=trend), self.relevance
        return model if relevance is None else model.mixed(self.clicks, relevance, self.aim)

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""
        ranker = self.clicks.ranker
        own = {"item_weights_": ranker.weights.scipy(len(ranker.norms)), "aim_": self.aim}
        return own | {"alpha_": self.clicks.recipe.alpha} | self.clicks.weigher.attributes()

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Return the ranker of a log's users."""
        clicks, relevance = self.clicks.fold_in(log, grades), self.relevance
        if self.mix is None or relevance is None:
            return clicks
        return self.mix.ranker(clicks, relevance.factors(relevance.head.fold_in(log, grades, rows)))

    def contributions(self, log: Log, grades: np.ndarray, user: int, item: int) -> np.ndarray:
        """Split a score over a user's rows, which share equally what anyone would score."""
        parts: Any = self.ranker.parts if isinstance(self.ranker, WeightedSum) else [self.ranker]
        clicks, n_rows = parts[0], max(len(log), 1)
        weights = clicks.weights.scipy(len(clicks.norms))[log.items][:, [item]].toarray()[:, 0]
        shares = clicks.scales[user] * self.clicks.recipe.inputs(grades) * weights.astype(float)
        shares += clicks.pulls[user] * clicks.popularity[item] / n_rows
        if self.mix is not None and self.relevance is not None:
            head = self.relevance.head
            weight = self.mix.share * self.relevance.evidence.taste_weight
            by_taste = weight * head.pulls(log, grades)[:, TASTE] @ head.items[item, TASTE]
            by_appeal = self.mix.share * head.items[item, BIAS] / n_rows
            shares += self.mix.damping[item] * (by_taste + by_appeal)
        return shares

    def mixed(self, clicks: ClickWeights, relevance: Relevance, aim: float) -> Self:
        """Serve these heads at an aim, under the present link."""
        model = replace(self, clicks=clicks, relevance=relevance, aim=aim)
        if aim == CLICKS:
            return replace(model, mix=None, ranker=clicks.ranker)
        damping = relevance_damping(aim, self.trend, len(relevance.head.items))
        mix = Mix.of(
            clicks.ranker, relevance.head, relevance.evidence.relevance_share(aim), damping
        )
        grades = relevance.factors(relevance.head.users)
        return replace(model, mix=mix, ranker=mix.ranker(clicks.ranker, grades))


def _users(log: Log, inputs: np.ndarray) -> tuple[SparseMatrix, np.ndarray, np.ndarray]:
    """Return a log's users' `ItemWeights.inputs`, `scales` and `pulls`."""
    clicked = np.append(sums_by(log.users, inputs, log.shape[0]) > 0, False)
    pulls = np.where(clicked, np.float32(_TIE_PULL), np.float32(1))
    return SparseMatrix(log.indptr(), log.items, inputs), np.ones_like(pulls), pulls
