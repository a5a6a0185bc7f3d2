"""How much each member of a blend counts, and how much users' own items do."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from .._data.events import N_EVENTS
from .._models.aim import CLICKS
from .._models.blend import Blend, score_scale
from .._models.repeats import Repeats
from .._models.snapshot import Snapshot
from .._rankers.protocol import UNKNOWN
from .._threads import Workers
from .._weights.grading import GradedLog
from .choice import chances_of_being_best
from .split import Split

_CANDIDATES = 60  # from each member's list
_STEPS, _MOST_MIXES = 10, 300
_REPEAT_WEIGHTS = 0.0, 2.0, 5.0, 15.0, 50.0, 150.0, 500.0
_WEIGHT_DEVIATION = 0.4  # of the prior, which is that the members count alike

Weights = tuple[float, ...]


def measure_blend(
    data: GradedLog,
    fit_members: Callable[[GradedLog], list[Snapshot]],
    weights: Weights | None,
    seed: int,
    workers: Workers,
) -> tuple[Weights | None, Repeats | None]:
    """Return the weights, which are measured unless given, and a model of any repeats.

    The split is by time if it can be. A log too small to split leaves the weights as they are.
    """
    has_repeats = N_EVENTS in data.log.extras and data.log.extras[N_EVENTS].max() > 1
    by_time = Split.by_time(data) if weights is None or has_repeats else None
    split = by_time or (Split.at_random(data, seed) if weights is None else None)
    if split is None:
        return weights, None
    members = [member.aimed(CLICKS, workers) for member in fit_members(split.train)]
    weights = weights or _best_weights(members, split, workers)
    return weights, _best_repeats(members, weights, split, workers) if by_time else None


def _best_weights(members: list[Snapshot], split: Split, workers: Workers) -> Weights:
    """Let each mix rank the members' own top items, and average them by their chances."""
    audiences = [split.audience(member.model) for member in members]
    items = np.sort(np.hstack([split.lists(own, _CANDIDATES, workers) for own in audiences]))
    items[:, 1:][items[:, 1:] == items[:, :-1]] = UNKNOWN
    listed = items != UNKNOWN
    scores = np.zeros((*items.shape, len(members)))  # (n_judged, n_candidates, n_members)
    for n, (member, audience) in enumerate(zip(members, audiences, strict=True)):
        pairs = audience.users.repeat(listed.sum(axis=1)), items[listed]
        scores[listed, n] = audience.ranker.scores(*pairs, workers) / score_scale(member, workers)

    def dcg(mix: np.ndarray) -> np.ndarray:
        order = np.argsort(np.where(listed, -scores @ mix, np.inf), axis=1)
        return split.dcg(np.take_along_axis(items, order, axis=1))

    mixes = _mixes(len(members))
    dcgs = np.array(workers.map(dcg, mixes))
    chances = chances_of_being_best(dcgs, (mixes - 1 / len(members)) / _WEIGHT_DEVIATION)
    return tuple((chances @ mixes).tolist())


def _best_repeats(
    members: list[Snapshot], weights: Weights, split: Split, workers: Workers
) -> Repeats | None:
    """Learn how much users' own items count, on a split by time; None if they never recur."""
    if (repeats := Repeats.fit(members[0], split.test)) is None:
        return None
    blend = Blend.of(members, weights, repeats, workers)

    def dcg(weight: float) -> float:
        ranker = replace(blend.ranker, weights=(*blend.ranker.weights[:-1], weight))
        under_trend = members[0].model.with_core(replace(blend, ranker=ranker))
        return split.measure(under_trend, workers, repeats=True).mean()

    return replace(repeats, weight=max(_REPEAT_WEIGHTS, key=dcg))


def _mixes(n_members: int) -> np.ndarray:
    """Return weights that add up to 1: a grid for a few members, and a sample for many."""
    if (_STEPS + 1) ** (n_members - 1) > _MOST_MIXES:
        drawn = np.random.default_rng(0).dirichlet(np.full(n_members, 0.5), _MOST_MIXES)
        return np.vstack([np.eye(n_members), drawn])
    grid = np.array(list(product(range(_STEPS + 1), repeat=n_members)))
    return grid[grid.sum(axis=1) == _STEPS] / _STEPS
