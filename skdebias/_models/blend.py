"""A fitted blend: whole recommenders as members, and how much each one counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import History
from .._rankers.protocol import Ranker
from .._rankers.weighted_sum import WeightedSum
from .._state import copy_with
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .calibrated import distilled_link, top_and_random_items
from .link import Link
from .protocol import Explained, Model
from .repeats import Repeats
from .snapshot import Snapshot

_SCALE_DEPTH, _SCALE_SHARE = 50, 0.2  # of the list, and at most of the catalogue

Weights = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Blend(Model):
    """Scores are  Σ weight·(a member's score) / its scale,  plus the chance of any `repeats`.

    The members' scores are taken without their trend, which then multiplies the sum, but for the
    repeats and any member that takes none. `ranker` has a part for each member, and a last one for
    the repeats. Rows that come with a request are of a visit that is going on, and so may have
    `visit_weights` of their own. The unfitted `estimators` are those that the members came from.
    """

    members: tuple[Snapshot, ...]
    weights: Weights
    repeats: Repeats | None
    ranker: WeightedSum
    estimators: tuple[Any, ...]
    scales: tuple[float, ...]  # each member's `score_scale`
    visit_weights: Weights | None

    @classmethod
    def of(
        cls,
        members: list[Snapshot],
        weights: Weights,
        repeats: Repeats | None,
        workers: Workers,
        estimators: tuple[Any, ...] = (),
        visit_weights: Weights | None = None,
    ) -> Self:
        """Put the members on one scale."""
        scales = tuple(score_scale(member, workers) for member in members)
        scaled = _scaled(weights, scales, repeats)
        no_parts = WeightedSum((), scaled, 0, neighbors_from=int(np.argmax(weights)))
        blend = cls((), weights, repeats, no_parts, estimators, scales, visit_weights)
        return blend.with_members(members)

    def with_members(self, members: list[Snapshot]) -> Self:
        """Take on changed members; their scales stay."""
        blend, history = replace(self, members=tuple(members)), members[0].history
        parts = tuple(member.model.core.ranker for member in members)
        repeats = self.repeats and self.repeats.up_to(members[0])
        if repeats is not None:
            parts += (repeats.ranker(history.log(), blend.aim),)
        return replace(blend, repeats=repeats, ranker=blend.sum_of(parts))

    def sum_of(self, parts: tuple[Ranker, ...]) -> WeightedSum:
        """Put other parts in the place of `ranker`'s."""
        trended = [member.model.takes_trend for member in self.members] + [False]
        untrended = tuple(n for n in range(len(parts)) if not trended[n])
        return replace(self.ranker, parts=parts, n_items=parts[0].n_items, untrended=untrended)

    def attributes(self) -> dict[str, Any]:
        fitted = [copy_with(*pair) for pair in zip(self.estimators, self.members, strict=True)]
        return {
            "weights_": np.array(self.weights),
            "visit_weights_": np.array(self.visit_weights or self.weights),
            "aim_": self.aim,
            "estimators_": fitted,
        }

    @property
    def follows_order(self) -> bool:
        return any(member.model.follows_order for member in self.members)

    @property
    def aim(self) -> float:
        """The highest of the members'."""
        return max(member.model.aim for member in self.members)

    @property
    def automatic_aim(self) -> float | None:
        aims = [member.model.automatic_aim for member in self.members]
        return max((aim for aim in aims if aim is not None), default=None)

    def aimed(self, aim: float | None, history: History, workers: Workers) -> Self:
        """Aim every member that has a relevance head. None leaves each its own aim."""
        if aim is None:
            return self
        members = [member.aimed(aim, workers) for member in self.members]
        return self.of(
            members, self.weights, self.repeats, workers, self.estimators, self.visit_weights
        )

    def fit_link(self, history: History, workers: Workers) -> Link:
        """Follow the members' own mean relevance. The repeats have no part in that."""
        models, n = [member.model for member in self.members], len(self.members)
        ranker = replace(self.ranker, parts=self.ranker.parts[:n], weights=self.ranker.weights[:n])

        def teacher(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            own = [model.link(model.core.ranker.scores(users, items, workers)) for model in models]
            return np.average(own, axis=0, weights=self.weights)

        return distilled_link(ranker, teacher, history, workers)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Update every member; the weights stay."""
        return self.with_members([member.updated(update, workers) for member in self.members])

    def restricted(self, kept: KeptLog) -> Self:
        return self.with_members([member.restricted(kept) for member in self.members])

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        weights = self._part_weights(folded_in=True)
        parts = tuple(
            member.model.core.fold_in(log, grades, rows, workers) if weight else member.model.ranker
            for member, weight in zip(self.members, weights, strict=False)
        )
        if self.repeats is not None:
            parts += (self.repeats.ranker(log, self.aim),)
        return replace(self.sum_of(parts), weights=weights)

    def contributions(self, score: Explained) -> np.ndarray:
        return self._sum_of_shares(score, lambda model: model.contributions(score))

    def untrended_contributions(self, score: Explained) -> np.ndarray:
        return self._sum_of_shares(score, lambda model: model.untrended_contributions(score))

    def _sum_of_shares(self, score: Explained, of: Callable[[Model], np.ndarray]) -> np.ndarray:
        log, shares = score.log, np.zeros(len(score.log))
        for member, weight in zip(self.members, self._part_weights(score.folded_in), strict=False):
            shares += weight * of(member.model.core)
        if self.repeats is not None:
            shares += (log.items == score.item) * self.repeats.scores(log, self.aim)
        return shares

    def _part_weights(self, folded_in: bool) -> Weights:
        if folded_in and self.visit_weights is not None:
            return _scaled(self.visit_weights, self.scales, self.repeats)
        return self.ranker.weights


def _scaled(weights: Weights, scales: tuple[float, ...], repeats: Repeats | None) -> Weights:
    scaled = tuple(weight / scale for weight, scale in zip(weights, scales, strict=True))
    return scaled if repeats is None else (*scaled, 1.0)


def score_scale(member: Snapshot, workers: Workers) -> float:
    """Return how far a member's top items score above random ones."""
    ranker, history = member.model.core.ranker, member.history
    depth = min(_SCALE_DEPTH, int(_SCALE_SHARE * len(history.item_map)) + 1)
    users, top, random = top_and_random_items(ranker, history, depth, workers)
    lead = np.mean(ranker.scores(users, top, workers) - ranker.scores(users, random, workers))
    return float(lead) if lead > 1e-12 else 1.0
