"""From ranked lists to one value per user, plain or corrected for exposure."""

from typing import NamedTuple

import numpy as np

from .._data.events import PROPENSITY
from .._rankers.gains import (
    DEBIASED,
    ESTIMATED_CAP,
    PLAIN,
    REWEIGHTED,
    Gains,
    held_out_weights,
    others_mean_grades,
)
from .._weights.grading import GradedLog, grade_later
from ._heldout import Options
from ._lists import JudgedLists, find_pairs
from ._reference_model import ReferenceModel, ideal_dcg
from ._warnings import warn_of_overshoot

_OWN_ROLES = {PROPENSITY, "sample_weight"}  # columns that no grader reads
_SHARES = "ndcg", "precision", "recall"  # the metrics that lie in [0, 1]


class Values(NamedTuple):
    """A metric's value and weight for each user who counts.

    `users` numbers them as the held-out log does, and then any others.
    """

    values: np.ndarray
    weights: np.ndarray
    users: np.ndarray

    def mean(self, counts: np.ndarray | None = None) -> float:
        """Return the weighted mean, or NaN if nobody counts; `counts` resamples the users."""
        weights = self.weights if counts is None else self.weights * counts[self.users]
        total = weights.sum()
        return float(weights @ self.values / total) if total > 0 else np.nan


class Truth(NamedTuple):
    """What the scorer's own model says: the relevance at each rank, and the mean ideal DCG."""

    expected: np.ndarray | None
    ideal: float

    @classmethod
    def of(cls, options: Options, lists: JudgedLists, metrics: list[str]) -> "Truth | None":
        """Fit that model on the training rows, if a debiased metric needs it."""
        if options.debias != "dr" and not (options.debias and "ndcg" in metrics):
            return None
        train, held, weights = _training(lists), lists.held, inverse_click_rates(options, lists)
        reference, clicks = ReferenceModel.fit(train), weights > 0
        rows = held.log.recoded(train.log.user_map, train.log.item_map)
        ideal, expected = np.nan, None
        if "ndcg" in metrics:
            pairs = rows.users[clicks], rows.items[clicks]
            ideal = ideal_dcg(
                reference, train, pairs, held.gains[clicks], weights[clicks], options.k
            )
        if options.debias == "dr" and reference is not None:
            known = (train.log if lists.history is None else lists.history).item_map
            items = np.append(train.log.item_map.find(known.ids, "the item column"), -1)[
                lists.items
            ]
            users = train.log.user_map.find(held.log.user_map.ids, "the user column")
            users = users.repeat(items.shape[1]).reshape(items.shape)
            expected = reference.relevance(users.ravel(), items.ravel()).reshape(items.shape)
            expected[(lists.items < 0) & (lists.hits < 0)] = 0
            if options.exclude_seen:  # a training pair in a list has nothing left to earn
                seen = find_pairs(
                    train.log.users, train.log.items, users, items, train.log.shape[1]
                )
                expected[(seen >= 0) & (lists.hits < 0)] = 0
        return cls(expected, ideal)


def _training(lists: JudgedLists) -> GradedLog:
    """Grade the training rows as the scorer does: those of `interactions`, or else the model's."""
    held = lists.held
    assert held.grading is not None
    log, grader = held.training(), held.grading.grader
    if log is None:
        log = (held.whole or held.log) if lists.history is None else lists.history.log()
        usable = grader is not None or log.signal.max(initial=0) <= 1
        if (
            not usable
            or lists.history is None
            or held.log.extras.keys() - log.extras.keys() - _OWN_ROLES
        ):
            return GradedLog(log.take(np.arange(0)), np.empty(0, np.float32), held.grading)
    grades = grade_later(grader, log) if len(log) else log.signal
    return GradedLog(log, grades.astype(np.float32), held.grading)


def user_values(
    options: Options,
    lists: JudgedLists,
    metrics: list[str],
    rows: np.ndarray | None = None,
    truth: Truth | None = None,
) -> dict[str, Values]:
    """Compute each metric per user; `rows` keeps only some held-out rows as relevant."""
    log = lists.held.log
    counted = lists.judged[log.users] & (True if rows is None else rows)
    weights = np.ones(log.shape[0])
    if "sample_weight" in log.extras:
        sums = np.bincount(log.users, log.extras["sample_weight"], len(weights))
        weights = sums / np.maximum(np.bincount(log.users, minlength=len(weights)), 1)
    if options.debias:
        return _debiased(
            options, lists, metrics, counted, weights, truth, whole_catalogue=rows is None
        )
    gains = Gains.of(lists.hits, log.users, lists.held.gains * counted, options.k)
    keep = gains.n_relevant > 0
    results = {}
    for metric in metrics:
        top, bottom = PLAIN[metric](gains)
        values = top[keep] / np.broadcast_to(bottom, len(top))[keep]
        results[metric] = Values(values, weights[keep], np.flatnonzero(keep))
    return results


def inverse_click_rates(options: Options, lists: JudgedLists) -> np.ndarray:
    """Return the `held_out_weights` of the held-out rows."""
    held, cap = lists.held, options.max_weight
    n_whole = 0 if held.whole is None else int(np.count_nonzero(held.whole.signal))
    n_all = max(int(np.count_nonzero(held.gains)) + lists.n_masked, n_whole)
    if isinstance(cap, str):
        cap = None if PROPENSITY in held.log.extras else ESTIMATED_CAP
    assert held.theta is not None
    return held_out_weights(held.theta, held.gains, lists.n_masked, n_all, cap)


def _debiased(
    options: Options,
    lists: JudgedLists,
    metrics: list[str],
    counted: np.ndarray,
    user_weights: np.ndarray,
    truth: Truth | None,
    whole_catalogue: bool,
) -> dict[str, Values]:
    """Users without a held-out click count too: leaving them out would inflate the estimate."""
    log, grades = lists.held.log, lists.held.gains
    weights = inverse_click_rates(options, lists) * lists.judged[log.users]
    if not weights.any():
        return {metric: Values(np.empty(0), np.empty(0), np.arange(0)) for metric in metrics}
    hits = np.pad(lists.hits, ((0, lists.n_idle_users), (0, 0)), constant_values=-1)
    baselines = np.zeros(len(hits))
    if options.debias == "snips":
        n_users = int(lists.judged.sum()) + lists.n_idle_users
        weights *= max(n_users * len(lists.popularity) - lists.n_masked, 1) / weights.sum()
    elif options.debias == "dr" and whole_catalogue:
        baselines = others_mean_grades(log.users, weights, grades, len(hits))
    weights *= counted

    gains = Gains.of(hits, log.users, weights * grades, options.k)
    corrections = np.append(weights * (grades - baselines[log.users]), 0)
    robust = gains._replace(ranked=baselines[:, None] + corrections[hits])
    if truth is not None and truth.expected is not None and whole_catalogue:
        # Users without a held-out row have no list, and are expected to fare as the others do.
        idle = np.tile(truth.expected[lists.judged].mean(axis=0), (lists.n_idle_users, 1))
        expected = np.vstack([truth.expected, idle])
        robust = gains._replace(
            ranked=expected + gains.ranked - np.append(weights, 0)[hits] * expected
        )
    keep = np.pad(lists.judged, (0, lists.n_idle_users), constant_values=True)
    user_weights = np.pad(user_weights, (0, lists.n_idle_users), "mean")[keep]
    users, results = np.flatnonzero(keep), {}
    for metric in metrics:
        top, bottom = DEBIASED[metric](robust) if metric in DEBIASED else REWEIGHTED[metric](gains)
        if metric == "ndcg" and truth is not None:
            bottom = truth.ideal
        scale = Values(np.broadcast_to(bottom, len(top))[keep], user_weights, users).mean()
        results[metric] = Values(top[keep] / (scale or np.nan), user_weights, users)
        if options.debias != "ips" and metric in _SHARES and whole_catalogue:
            warn_of_overshoot(metric, results[metric].mean())
    return results
