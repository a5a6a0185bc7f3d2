"""A fitted blend: whole recommenders as members, and how much each one counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.derived import derived
from .._data.encoding import Encoding
from .._data.events import Log
from .._data.features import ITEMS, USERS
from .._data.history import History, UserRows
from .._rankers.dense import rough_scores
from .._rankers.item_weights import ItemWeights
from .._rankers.protocol import Ranker
from .._rankers.routed import Routed
from .._rankers.weighted_sum import WeightedSum
from .._state import copy_with
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .calibrated import distilled_link, top_and_random_items
from .link import Link
from .protocol import Explained, Model
from .repeats import Repeats
from .snapshot import AMPLE_CLICKS, Snapshot

_SCALE_DEPTH, _SCALE_SHARE = 50, 0.2  # of the list, and at most of the catalogue

Weights = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Blend(Model):
    """Scores are  Σ weight·(a member's score) / its scale,  plus the chance of any `repeats`.

    The members' scores are taken without their trend, which then multiplies the sum, but for the
    repeats and any member that takes none. Rows that come with a request are of a visit that is
    going on, and so may have `visit_weights` of their own. Weights that were measured on clicks say
    nothing of relevance, so from the automatic aim up to 1 they give way to `relevance_weights`.

    Where some members use features, the others abstain on ids that they do not know: on a user who
    has no click, and in part on an item that has few. Those that remain take over their weight.
    """

    members: tuple[Snapshot, ...]  # which share one history
    weights: Weights
    repeats: Repeats | None
    estimators: tuple[Any, ...]  # those that the members came from, unfitted
    scales: tuple[float, ...]  # each member's `score_scale`
    visit_weights: Weights | None
    relevance_weights: Weights | None
    repeat_chances: ItemWeights | None  # the ranker of `repeats` for the fitted users

    @classmethod
    def of(
        cls,
        members: list[Snapshot],
        weights: Weights,
        repeats: Repeats | None,
        workers: Workers,
        estimators: tuple[Any, ...] = (),
        visit_weights: Weights | None = None,
        relevance_weights: Weights | None = None,
    ) -> Self:
        """Put the members on one scale."""
        scales = tuple(score_scale(member, workers) for member in members)
        further = visit_weights, relevance_weights
        blend = cls(tuple(members), weights, repeats, estimators, scales, *further, None)
        return blend.with_all_repeats()

    @classmethod
    def restored(cls, **fields: Any) -> Self:
        """Complete the fields that a file holds."""
        return cls(**fields, repeat_chances=None).with_repeat_chances()

    @property
    def ranker(self) -> Ranker:
        """The fitted users' sum."""
        return self._ranker()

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

    def feature_encoding(self, side: int) -> Encoding | None:
        encodings = (member.model.feature_encoding(side) for member in self.members)
        return next(filter(None, encodings), None)

    def uses_features(self, side: int) -> bool:
        return bool(self._informed(side, self._weights()).any())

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
        members = tuple(member.aimed(aim, workers) for member in self.members)
        scales = tuple(score_scale(member, workers) for member in members)
        return replace(self, members=members, scales=scales).with_all_repeats()

    def fit_link(self, history: History, workers: Workers) -> Link:
        """Follow the members' own mean relevance. The repeats have no part in that."""
        models = [member.model for member in self.members]

        def teacher(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            own = [model.link(model.core.ranker.scores(users, items, workers)) for model in models]
            return np.average(own, axis=0, weights=self._weights())

        ranker = replace(self, repeats=None, repeat_chances=None).ranker
        return distilled_link(ranker, teacher, history, workers)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Update every member, and the repeats of the touched users; the weights stay."""
        members = tuple(member.updated(update, workers) for member in self.members)
        blend = replace(self, members=members)
        if update.refreshes_all or (self.repeats and self.repeats.is_outdated(update.history)):
            return blend.with_all_repeats()
        return blend.with_repeats_of(update.touched)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        members = tuple(member.with_new_ids(side, history, design) for member in self.members)
        return replace(self, members=members).with_repeats_of(history.of_rows(np.arange(0)))

    def restricted(self, kept: KeptLog) -> Self:
        members = tuple(member.restricted(kept) for member in self.members)
        return replace(self, members=members).with_all_repeats()

    def with_all_repeats(self) -> Self:
        """Bring the repeats up to the members' present."""
        repeats = self.repeats and self.repeats.up_to(self.members[0])
        return replace(self, repeats=repeats).with_repeat_chances()

    def with_repeat_chances(self) -> Self:
        """Find every user's chances of a repeat."""
        if self.repeats is None:
            return self
        return replace(self, repeat_chances=self.repeats.ranker(self._history.log(), self.aim))

    def with_repeats_of(self, rows: UserRows) -> Self:
        """Find only some users' chances again, and append any new ids."""
        if self.repeats is None or self.repeat_chances is None:
            return self
        repeats, n_users = self.repeats.padded_to(rows.log.shape[1]), len(self._history.user_map)
        own = repeats.ranker(rows.log, self.aim)
        chances = self.repeat_chances.with_users(rows.users, n_users, own)
        chances = replace(chances, weights=own.weights, norms=own.norms, popularity=own.popularity)
        return replace(self, repeats=repeats, repeat_chances=chances)

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        weights, cores = self._weights(for_visits=True), self._cores()
        parts = [
            core.fold_in(log, grades, rows, workers) if weight else core.ranker
            for core, weight in zip(cores, weights, strict=True)
        ]
        repeats = None if self.repeats is None else self.repeats.ranker(log, self.aim)
        return self._sum(parts, weights, repeats)

    def contributions(self, score: Explained) -> np.ndarray:
        return self._sum_of_shares(score, lambda model: model.contributions(score))

    def untrended_contributions(self, score: Explained) -> np.ndarray:
        return self._sum_of_shares(score, lambda model: model.untrended_contributions(score))

    @property
    def _history(self) -> History:
        return self.members[0].history

    def _weights(self, for_visits: bool = False) -> Weights:
        """Return the weights at the members' present aim."""
        weights = (for_visits and self.visit_weights) or self.weights
        if self.relevance_weights is None or (usual := self.automatic_aim) is None:
            return weights
        aim = min(core.aim for core in self._cores() if core.automatic_aim is not None)
        if aim <= usual:
            return weights
        share = (aim - usual) / (1 - usual)
        pairs = zip(weights, self.relevance_weights, strict=True)
        return tuple((1 - share) * own + share * other for own, other in pairs)

    def _cores(self) -> list[Model]:
        return [member.model.core for member in self.members]

    @derived
    def _ranker(self) -> Ranker:
        parts, history = [core.ranker for core in self._cores()], self._history
        usual = self._sum(parts, self._weights(), self.repeat_chances)
        if not (informed := self._informed(USERS, self._weights())).any():
            return usual
        special = self._sum(parts, tuple((informed / informed.sum()).tolist()), None)
        return Routed(usual, special, history.users_without_clicks())

    def _sum(self, parts: list[Ranker], weights: Weights, repeats: Ranker | None) -> WeightedSum:
        """Add up a ranker from each member, and any of the repeats."""
        scaled = [weight / scale for weight, scale in zip(weights, self.scales, strict=True)]
        untrended = [n for n, core in enumerate(self._cores()) if not core.takes_trend]
        informed = self._informed(ITEMS, weights)
        neighbors_from = int(np.argmax(informed if informed.any() else weights))
        if (shares := self._item_shares(weights)) is not None:
            parts = [part.times(own) for part, own in zip(parts, shares, strict=True)]
        if self.repeats and repeats:
            parts, scaled = [*parts, repeats], [*scaled, self.repeats.weight]
            untrended.append(len(parts) - 1)
        n_items = len(self._history.item_map)
        return WeightedSum(tuple(parts), tuple(scaled), n_items, neighbors_from, tuple(untrended))

    def _informed(self, side: int, weights: Weights) -> np.ndarray:
        """Return the weights of the members that use a side's features, and 0 for the others."""
        return np.array([core.uses_features(side) for core in self._cores()]) * weights

    def _item_shares(self, weights: Weights) -> np.ndarray | None:
        """Return the factor on each member's weight, (n_members, n_items + 1); None is all 1."""
        if not (informed := self._informed(ITEMS, weights)).any():
            return None
        known = np.append(np.minimum(self._history.totals.clicks / AMPLE_CLICKS, 1), 1)
        says = np.where(informed[:, None] > 0, 1, known)
        return (says / (weights @ says)).astype(np.float32)

    def _sum_of_shares(self, score: Explained, of: Callable[[Model], np.ndarray]) -> np.ndarray:
        log, weights = score.log, self._weights(for_visits=score.folded_in)
        factors, shares = np.divide(weights, self.scales), np.zeros(len(log))
        if (item_shares := self._item_shares(weights)) is not None:
            factors *= item_shares[:, score.item]
        for core, factor in zip(self._cores(), factors, strict=True):
            shares += factor * of(core)
        if self.repeats is not None:
            chances = self.repeats.chances(log, self.aim)
            shares += (log.items == score.item) * self.repeats.weight * chances
        return shares


def weights_for_relevance(members: list[Snapshot]) -> Weights | None:
    """Share the weight among the members whose `relevance_uses_clicks`; None if there are none.

    The others have only the grades to tell users apart by, and a thin log has too few.
    """
    used = np.array([member.model.relevance_uses_clicks for member in members])
    return tuple((used / used.sum()).tolist()) if used.any() else None


def score_scale(member: Snapshot, workers: Workers) -> float:
    """Return how far a member's top items score above random ones."""
    ranker, history = member.model.core.ranker, member.history
    depth = min(_SCALE_DEPTH, int(_SCALE_SHARE * len(history.item_map)) + 1)
    users, top, random = top_and_random_items(ranker, history, depth, workers)
    items = np.hstack([top.reshape(-1, depth), random.reshape(-1, depth)])
    scores = rough_scores(ranker, users[::depth], items, workers).astype(np.float64)
    lead = np.mean(scores[:, :depth] - scores[:, depth:])
    return float(lead) if lead > 1e-12 else 1.0
