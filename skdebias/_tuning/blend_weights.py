"""How much each member of a blend counts, and how much users' own items do."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from .._data.events import N_EVENTS, TIME
from .._data.features import ITEMS, USERS
from .._data.history import last_times_of
from .._models.aim import CLICKS
from .._models.blend import Blend, Weights
from .._models.repeats import Repeats
from .._models.snapshot import Audience, Snapshot
from .._rankers.dense import rough_scores
from .._rankers.protocol import UNKNOWN
from .._threads import Workers
from .._weights.grading import GradedLog
from .choice import chances_of_being_best, standard_error
from .split import Split

_MOST_ROWS = 1_000_000  # for the trials; a larger log is sampled by user
_CANDIDATES = 40  # from each member's list
_STEPS, _MOST_MIXES = 10, 300
_REPEAT_WEIGHTS = 0.0, 2.0, 5.0, 15.0, 50.0, 150.0, 500.0
_WEIGHT_DEVIATION = 0.4  # of the prior, which is that the members count alike
_LEAST_WITH_FEATURES = 0.01
_STANDARD_ERRORS = 2  # by which order must help, for a model of it to have a say


class BlendWeights(NamedTuple):
    """The members' weights for fitted users and, if they differ, for visits; and any repeats."""

    weights: Weights
    visit_weights: Weights | None = None
    repeats: Repeats | None = None


def measure_blend(
    data: GradedLog,
    fit_trials: Callable[[GradedLog], list[Snapshot]],
    reads_order: list[bool],
    given: Weights | None,
    seed: int,
    workers: Workers,
) -> BlendWeights:
    """Measure the weights, unless they are `given`, and learn any repeats.

    The last stretch of time is held out if it can be. If a member `reads_order`, so are the users'
    last clicks before that. Failing both the split is random, and failing that all count alike.
    Of a large log, only some users take part.
    """
    data = data.of_some_users(_MOST_ROWS)
    has_repeats = N_EVENTS in data.log.extras and data.log.extras[N_EVENTS].max() > 1
    later = Split.by_time(data) if given is None or has_repeats else None
    last = None
    if given is None and any(reads_order):
        last = Split.of_last_clicks(later.train if later else data, seed)
    split = last or later or (Split.at_random(data, seed) if given is None else None)
    equal = (1 / len(reads_order),) * len(reads_order)
    if split is None:
        return BlendWeights(given or equal)
    trials = Blend.of(fit_trials(split.train), equal, None, workers)
    later = later and replace(later, train=split.train)
    if given is not None:
        chosen = BlendWeights(given)
    elif last is None:
        mixes = _mixes(np.ones(len(equal), dtype=bool))
        chosen = BlendWeights(_best(mixes, _member_dcgs(mixes, trials, split, workers)))
    else:
        chosen = _weights_with_order(trials, reads_order, last, later, workers)
    if given is None:
        chosen = BlendWeights(
            _with_say_for_features(chosen.weights, trials),
            chosen.visit_weights and _with_say_for_features(chosen.visit_weights, trials),
        )
    if later is None:
        return chosen
    trials = replace(trials, weights=chosen.weights)
    return chosen._replace(repeats=_best_repeats(trials, later, workers))


def _weights_with_order(
    trials: Blend,
    reads_order: list[bool],
    last: Split,
    later: Split | None,
    workers: Workers,
) -> BlendWeights:
    """Judge visits by the users' last clicks, and fitted users by the later stretch as well.

    A last click that shares its time with earlier ones belongs to a visit that is going on, so it
    says nothing of how to serve a user who comes back.
    """
    pairs = zip(trials.members, reads_order, strict=True)
    useful = np.array([not ordered or _order_helps(own, last, workers) for own, ordered in pairs])
    mixes = _mixes(useful if useful.any() else ~useful)
    by_visit = _member_dcgs(mixes, trials, last, workers)
    before, held = (
        last_times_of(log.indptr(), log.extras[TIME]) for log in (last.train.log, last.test)
    )
    by_user = by_visit[:, (held > before)[last.users]]
    if later is not None:
        by_user = np.hstack([by_user, _member_dcgs(mixes, trials, later, workers)])
    return BlendWeights(_best(mixes, by_user if by_user.size else by_visit), _best(mixes, by_visit))


def _order_helps(trial: Snapshot, split: Split, workers: Workers) -> bool:
    """Tell whether a model finds the last clicks better than from rows in a random order."""
    (log, grades, *_), model = split.train, trial.model
    times = np.random.default_rng(0).permutation(log.extras[TIME])
    shuffled = replace(log, extras=log.extras | {TIME: times})
    ranker = model.fold_in(shuffled, grades, np.arange(log.shape[0]), workers)
    lists = split.lists(split.audience(model)._replace(ranker=ranker), split.depth, workers)
    lead = split.measure(model, workers) - split.dcg(lists)
    return bool(lead.mean() > _STANDARD_ERRORS * standard_error(lead))


def _member_dcgs(mixes: np.ndarray, trials: Blend, split: Split, workers: Workers) -> np.ndarray:
    audiences = [split.audience(member.model) for member in trials.members]
    return _dcgs(mixes / trials.scales, audiences, split, workers)


def _dcgs(
    mixes: np.ndarray, audiences: list[Audience], split: Split, workers: Workers
) -> np.ndarray:
    """Let each mix of some rankers order their own top items; return (n_mixes, n_judged)."""
    items = np.sort(np.hstack([split.lists(own, _CANDIDATES, workers) for own in audiences]))
    items[:, 1:][items[:, 1:] == items[:, :-1]] = UNKNOWN
    gains = split.gains_of(items)
    # Only the users for whom some ranker has found a click can tell the mixes apart.
    found = np.flatnonzero(gains.any(axis=1))
    items, gains = items[found], gains[found]
    by_ranker = [rough_scores(own.ranker, own.users[found], items, workers) for own in audiences]
    scores = np.stack(by_ranker, axis=-1)  # (n_found, n_candidates, n_rankers)
    listed, (rows, columns) = items != UNKNOWN, np.nonzero(gains)

    def dcg(mix: np.ndarray) -> np.ndarray:
        mixed = np.where(listed, scores @ mix.astype(np.float32), -np.inf)
        ranks = np.count_nonzero(mixed[rows] >= mixed[rows, columns, None], axis=1)
        values = gains[rows, columns] * (ranks <= split.depth) / np.log2(ranks + 1)
        return np.bincount(found[rows], values, len(split.users))

    return np.array(workers.map(dcg, mixes))


def _best(mixes: np.ndarray, dcgs: np.ndarray) -> Weights:
    chances = chances_of_being_best(dcgs, (mixes - mixes.mean(axis=0)) / _WEIGHT_DEVIATION)
    return tuple((chances @ mixes).tolist())


def _with_say_for_features(weights: Weights, trials: Blend) -> Weights:
    """Keep some weight for any member that takes features, as it alone can serve new ids."""
    takes = [any(map(trial.model.feature_encoding, (USERS, ITEMS))) for trial in trials.members]
    raised = np.maximum(weights, _LEAST_WITH_FEATURES * np.array(takes))
    return tuple((raised / raised.sum()).tolist())


def _best_repeats(trials: Blend, split: Split, workers: Workers) -> Repeats | None:
    """Learn how much users' own items count, on a split by time; None if they never recur."""
    first = trials.members[0]
    if (repeats := Repeats.fit(first, split.test)) is None:
        return None
    members = split.audience(first.model.with_core(trials)).having_seen(None)  # under the trend
    own_items = members._replace(ranker=repeats.ranker(split.train.log, CLICKS))
    mixes = np.c_[np.ones(len(_REPEAT_WEIGHTS)), _REPEAT_WEIGHTS]
    totals = _dcgs(mixes, [members, own_items], split, workers).sum(axis=1)
    return replace(repeats, weight=_REPEAT_WEIGHTS[totals.argmax()])


def _mixes(used: np.ndarray) -> np.ndarray:
    """Return weights that add up to 1 over the `used` members: a grid for a few, else a sample."""
    n_used = int(used.sum())
    if (_STEPS + 1) ** (n_used - 1) > _MOST_MIXES:
        drawn = np.random.default_rng(0).dirichlet(np.full(n_used, 0.5), _MOST_MIXES)
        mixes = np.vstack([np.eye(n_used), drawn])
    else:
        grid = np.array(list(product(range(_STEPS + 1), repeat=n_used)))
        mixes = grid[grid.sum(axis=1) == _STEPS] / _STEPS
    return mixes @ np.eye(len(used))[used]
