"""From ranked lists to one value per user, plain or corrected for exposure."""

from typing import NamedTuple

import numpy as np

from ._formulas import DEBIASED, PLAIN, REWEIGHTED, Gains
from ._heldout import Options
from ._lists import Lists

_ESTIMATED_CAP = 20.0


class Values(NamedTuple):
    """A metric's value and weight for each user who counts."""

    values: np.ndarray
    weights: np.ndarray

    def mean(self) -> float:
        """Return the weighted mean, or NaN if nobody counts."""
        total = self.weights.sum()
        return float(self.weights @ self.values / total) if total > 0 else np.nan


def user_values(
    options: Options, lists: Lists, metrics: list[str], rows: np.ndarray | None = None
) -> dict[str, Values]:
    """Compute each metric per user; `rows` keeps only some held-out rows as relevant."""
    log = lists.held.log
    counted = lists.judged[log.users] & (True if rows is None else rows)
    weights = np.ones(log.shape[0])
    if "sample_weight" in log.extras:
        sums = np.bincount(log.users, log.extras["sample_weight"], len(weights))
        weights = sums / np.maximum(np.bincount(log.users, minlength=len(weights)), 1)
    if options.debias:
        return _debiased(options, lists, metrics, counted, weights, whole_catalogue=rows is None)
    gains = Gains.of(lists.hits, log.users, lists.held.gains * counted, options.k)
    keep = gains.n_relevant > 0
    results = {}
    for metric in metrics:
        top, bottom = PLAIN[metric](gains)
        results[metric] = Values(top[keep] / np.broadcast_to(bottom, len(top))[keep], weights[keep])
    return results


def inverse_click_rates(options: Options, lists: Lists) -> np.ndarray:
    """Return 1 / P(a pair is a held-out click, given that it is no training click).

    With shares f of all clicks held out and t in training, that is (1 − t·θγ) / (f·θγ).
    """
    held = lists.held
    clicked = held.gains > 0
    n_held, n_train = np.count_nonzero(clicked), lists.n_masked
    n_all = max(n_held + n_train, 0 if held.whole is None else np.count_nonzero(held.whole.signal))
    assert held.theta is not None
    theta, grades = held.theta[clicked], held.gains[clicked]
    gains = (1 - n_train / n_all * theta * grades) / (n_held / n_all * theta)
    cap = options.max_weight
    if isinstance(cap, str):
        cap = _ESTIMATED_CAP if options.propensity_col is None else None
    weights = np.zeros(len(clicked))
    weights[clicked] = (
        gains if cap is None else np.minimum(gains, cap * np.median(gains))
    ) / grades
    return weights


def _debiased(
    options: Options,
    lists: Lists,
    metrics: list[str],
    counted: np.ndarray,
    user_weights: np.ndarray,
    whole_catalogue: bool,
) -> dict[str, Values]:
    """Users without a held-out click count too: leaving them out would inflate the estimate."""
    log, grades = lists.held.log, lists.held.gains
    weights = inverse_click_rates(options, lists) * lists.judged[log.users]
    if not weights.any():
        return {metric: Values(np.empty(0), np.empty(0)) for metric in metrics}
    hits = np.pad(lists.hits, ((0, lists.n_idle_users), (0, 0)), constant_values=-1)
    baselines = np.zeros(len(hits))
    if options.debias == "snips":
        n_users = int(lists.judged.sum()) + lists.n_idle_users
        weights *= max(n_users * len(lists.popularity) - lists.n_masked, 1) / weights.sum()
    elif options.debias == "dr" and whole_catalogue and np.ptp(grades[grades > 0]) > 0:
        # Each user's baseline is the others' mean grade: their own clicks would bias it.
        own = [np.bincount(log.users, values, len(hits)) for values in (weights * grades, weights)]
        top, bottom = (sums.sum() - sums for sums in own)
        np.divide(top, bottom, out=baselines, where=bottom > 1e-9 * weights.sum())
    weights *= counted

    gains = Gains.of(hits, log.users, weights * grades, options.k)
    corrections = np.append(weights * (grades - baselines[log.users]), 0)
    robust = gains._replace(ranked=baselines[:, None] + corrections[hits])
    keep = np.pad(lists.judged, (0, lists.n_idle_users), constant_values=True)
    user_weights = np.pad(user_weights, (0, lists.n_idle_users), "mean")[keep]
    results = {}
    for metric in metrics:
        top, bottom = DEBIASED[metric](robust) if metric in DEBIASED else REWEIGHTED[metric](gains)
        scale = Values(np.broadcast_to(bottom, len(top))[keep], user_weights).mean()
        results[metric] = Values(top[keep] / (scale or np.nan), user_weights)
    return results
