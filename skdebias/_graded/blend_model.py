"""What `BlendedRecommender` learns: fitted members, and how much each one counts."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import History
from .._rankers.protocol import UNKNOWN, Ranker
from .._rankers.weighted_sum import WeightedSum
from .._serving.aiming import aimed, automatic_aim
from .._serving.link import Link
from .._serving.snapshot import Snapshot
from .._solvers.evidence import CLICKS
from .._state import copy_with
from .._threads import Workers
from .._weights.remainder import Remainder
from .probes import JUDGED_DEPTH, Trial, mean_dcg, probe, taught_link
from .repeats import Repeats

_SCALE_DEPTH, _SCALE_SHARE = 50, 0.2  # of the list, and at most of the catalogue
_CANDIDATES = 60  # from each member's list
_STEPS, _MOST_MIXES = 10, 300
_REPEAT_WEIGHTS = 0.0, 2.0, 5.0, 15.0, 50.0, 150.0, 500.0
_TEMPERATURE = 0.003  # a mix that loses this share of the best DCG counts 1/e as much


@dataclass(frozen=True, eq=False)
class Blend:
    """Each member's scores count by its weight, over how far its top items lie above others.

    `repeats`, if users come back to their own items, adds a last part to the ranker. The unfitted
    `estimators` are those that the members came from.
    """

    members: tuple[Snapshot, ...]
    weights: tuple[float, ...]
    repeats: Repeats | None
    aim: float
    ranker: WeightedSum
    link: Link
    estimators: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls,
        members: list[Snapshot],
        weights: tuple[float, ...],
        repeats: Repeats | None,
        aim: float,
        workers: Workers,
    ) -> Self:
        """Put the members on one scale, and fit a link to their own mean relevance."""
        history, rankers = members[0].history, tuple(member.model.ranker for member in members)
        scaled = (w / _scale(member, workers) for w, member in zip(weights, members, strict=True))
        ranker = WeightedSum(rankers, tuple(scaled), len(history.item_map), int(np.argmax(weights)))

        def teacher(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            own = [m.link(m.model.ranker.scores(users, items, workers)) for m in members]
            return np.average(own, axis=0, weights=weights)

        link = taught_link(ranker, history, teacher, workers)
        if repeats is not None:
            ranker = replace(ranker, weights=(*ranker.weights, 1.0))
        return cls((), weights, repeats, aim, ranker, link).with_members(members)

    @property
    def automatic_aim(self) -> float | None:
        """The value of ``aim="auto"``, or None if no member has a relevance head."""
        aims = [automatic_aim(member.model) for member in self.members]
        return max((aim for aim in aims if aim is not None), default=None)

    def aimed(self, aim: float, history: History, workers: Workers) -> Self:
        """Serve with every member that has a relevance head at another point of the dial."""
        members = aimed_members(list(self.members), aim, workers)
        blend = self.of(members, self.weights, self.repeats, aim, workers)
        return replace(blend, estimators=self.estimators)

    def fitted_estimators(self) -> list[Any]:
        """Return a new estimator around each member."""
        return [copy_with(*pair) for pair in zip(self.estimators, self.members, strict=True)]

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids from every member."""
        return self.with_members([member.restricted(left) for member in self.members])

    def with_members(self, members: list[Snapshot]) -> Self:
        """Take on updated members; their scales and the link stay."""
        rankers, n_items = tuple(m.model.ranker for m in members), len(members[0].history.item_map)
        repeats = self.repeats and self.repeats.up_to(members[0])
        if repeats is not None:
            rankers += (repeats.ranker(members[0].history.log(), self.aim),)
        ranker = replace(self.ranker, parts=rankers, n_items=n_items)
        return replace(self, members=tuple(members), repeats=repeats, ranker=ranker)

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""
        own = {"weights_": np.array(self.weights), "aim_": self.aim}
        return own | {"estimators_": self.fitted_estimators()}

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Fold a log's users into every member."""
        parts = tuple(member.model.fold_in(log, grades, rows, workers) for member in self.members)
        if self.repeats is not None:
            parts += (self.repeats.ranker(log, self.aim),)
        return replace(self.ranker, parts=parts)

    def contributions(self, log: Log, grades: np.ndarray, user: int, item: int) -> np.ndarray:
        """Add up the members' contributions; one that cannot explain adds none."""
        shares = np.zeros(len(log))
        for member, weight in zip(self.members, self.ranker.weights, strict=False):
            if hasattr(member.model, "contributions"):
                shares += weight * member.model.contributions(log, grades, user, item)
        if self.repeats is not None:
            shares += (log.items == item) * self.repeats.ranker(log, self.aim).inputs.values
        return shares


def aimed_members(members: list[Snapshot], aim: float, workers: Workers) -> list[Snapshot]:
    """Aim the members that have a relevance head, and leave the others."""
    return [m if automatic_aim(m.model) is None else aimed(m, aim, workers) for m in members]


def best_weights(members: list[Snapshot], trial: Trial, workers: Workers) -> tuple[float, ...]:
    """Judge mixes of members that were fitted on a trial's rows, and average the best ones."""
    rankers = [member.ranker for member in members]
    items = np.sort(np.hstack([trial.lists(ranker, _CANDIDATES, workers) for ranker in rankers]))
    items[:, 1:][items[:, 1:] == items[:, :-1]] = UNKNOWN
    listed, gains = items != UNKNOWN, trial.gains(items)
    pairs = trial.users.repeat(listed.sum(axis=1)), items[listed]
    scores = np.zeros((*items.shape, len(members)))
    for n, member in enumerate(members):
        scores[listed, n] = rankers[n].scores(*pairs, workers) / _scale(member, workers)

    def dcg(mix: np.ndarray) -> float:
        order = np.argsort(np.where(listed, -scores @ mix, np.inf), axis=1)[:, :JUDGED_DEPTH]
        return mean_dcg(np.take_along_axis(gains, order, axis=1))

    mixes = _mixes(len(members))
    dcgs = np.array(workers.map(dcg, mixes))
    merits = np.exp((dcgs - dcgs.max()) / max(_TEMPERATURE * dcgs.max(), 1e-12))
    return tuple(np.average(mixes, axis=0, weights=merits).tolist())


def best_repeats(
    members: list[Snapshot], weights: tuple[float, ...], trial: Trial, workers: Workers
) -> Repeats | None:
    """Learn how much users' own items count, on a trial by time; None if they never recur."""
    if (repeats := Repeats.fit(members[0], trial.test.log)) is None:
        return None
    blend = Blend.of(members, weights, repeats, CLICKS, workers)

    def dcg(weight: float) -> float:
        ranker = replace(blend.ranker, weights=(*blend.ranker.weights[:-1], weight))
        served = replace(members[0], model=replace(blend, ranker=ranker)).ranker
        return mean_dcg(trial.gains(trial.lists(served, JUDGED_DEPTH, workers, repeats=True)))

    return replace(repeats, weight=max(_REPEAT_WEIGHTS, key=dcg))


def _mixes(n_members: int) -> np.ndarray:
    """Return weights that add up to 1: a grid for a few members, and a sample for many."""
    if (_STEPS + 1) ** (n_members - 1) > _MOST_MIXES:
        drawn = np.random.default_rng(0).dirichlet(np.full(n_members, 0.5), _MOST_MIXES)
        return np.vstack([np.eye(n_members), drawn])
    grid = np.array(list(product(range(_STEPS + 1), repeat=n_members)))
    return grid[grid.sum(axis=1) == _STEPS] / _STEPS


def _scale(member: Snapshot, workers: Workers) -> float:
    ranker, history = member.model.ranker, member.history
    depth = min(_SCALE_DEPTH, int(_SCALE_SHARE * len(history.item_map)) + 1)
    users, best, anything = probe(ranker, history, depth, workers)
    lead = np.mean(ranker.scores(users, best, workers) - ranker.scores(users, anything, workers))
    return float(lead) if lead > 1e-12 else 1.0
