"""Each metric, per user, from the gains of their ranked list."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

ESTIMATED_CAP = 20.0  # for `held_out_weights`, where θ is only an estimate


class Gains(NamedTuple):
    """Per user: the list's gains in order, the best possible ones, and totals over all items."""

    ranked: np.ndarray
    ideal: np.ndarray
    n_relevant: np.ndarray
    total: np.ndarray
    k: int  # the arrays may be narrower, if no list is that long

    @classmethod
    def of(cls, hits: np.ndarray, users: np.ndarray, gains: np.ndarray, k: int) -> Self:
        """Collect held-out gains; `hits` holds each list's held-out rows, or -1."""
        order = np.lexsort((-gains, users))
        places = np.arange(len(users)) - users[order].searchsorted(users[order])
        ideal = np.zeros((len(hits), min(k, places.max(initial=0) + 1)))
        top = places < k
        ideal[users[order[top]], places[top]] = gains[order[top]]
        totals = (np.bincount(users, values, len(hits)) for values in (gains > 0, gains))
        return cls(np.append(gains, 0)[hits], ideal, next(totals), next(totals), k)


def discounted(gains: np.ndarray) -> np.ndarray:
    """Return each row's DCG."""
    return gains @ (1 / np.log2(np.arange(gains.shape[1]) + 2))


def _ranks(gains: Gains) -> np.ndarray:
    return np.arange(1, gains.ranked.shape[1] + 1)


def _precisions(values: np.ndarray) -> np.ndarray:
    """Sum, over the ranks of relevant items, the mean of the values down to there."""
    return ((values > 0) * values.cumsum(axis=1)) @ (1 / np.arange(1, values.shape[1] + 1))


# Each gives a numerator and a denominator per user.
Formula = Callable[[Gains], tuple[np.ndarray, np.ndarray | float]]

PLAIN: dict[str, Formula] = {
    "ndcg": lambda g: (discounted(g.ranked), discounted(g.ideal)),
    "dcg": lambda g: (discounted(g.ranked), 1),
    "recall": lambda g: ((g.ranked > 0).sum(axis=1), g.n_relevant),
    "precision": lambda g: ((g.ranked > 0).sum(axis=1), g.k),
    "map": lambda g: (_precisions(g.ranked > 0), g.n_relevant),
    "mrr": lambda g: (((g.ranked > 0) / _ranks(g)).max(axis=1, initial=0), 1),
    "graded_dcg": lambda g: (g.ranked @ (1 / np.maximum(np.log2(_ranks(g)), 1)), g.total),
    "graded_recall": lambda g: (g.ranked.sum(axis=1), g.total),
    "graded_map": lambda g: (_precisions(g.ranked), g.total),
}

# Only sums of gains have unbiased estimates; a denominator is averaged over users first.
DEBIASED: dict[str, Formula] = {
    "ndcg": PLAIN["ndcg"],
    "dcg": PLAIN["dcg"],
    "recall": PLAIN["graded_recall"],
    "precision": lambda g: (g.ranked.sum(axis=1), g.k),
}

# These depend on which other items are relevant, so hits can be reweighted but not made unbiased.
REWEIGHTED: dict[str, Formula] = {
    "map": lambda g: ((g.ranked * (g.ranked > 0).cumsum(axis=1)) @ (1 / _ranks(g)), g.total),
    "mrr": lambda g: (
        (g.ranked * ((g.ranked > 0).cumsum(axis=1) == 1)) @ (1 / _ranks(g)),
        g.total / np.maximum(g.n_relevant, 1),
    ),
}


def held_out_weights(
    theta: np.ndarray, grades: np.ndarray, n_train: int, n_all: int, cap: float | None
) -> np.ndarray:
    """Return 1 / P(a pair is a held-out click, given that it is no training click); 0 for a zero.

    With shares f of all clicks held out and t in training, that is (1 − t·θγ) / (f·θγ). A weight
    times its grade is at most `cap` times the median of those.
    """
    clicked, weights = grades > 0, np.zeros(len(grades))
    theta, grades = theta[clicked], grades[clicked]
    gains = (1 - n_train / n_all * theta * grades) / (len(grades) / n_all * theta)
    weights[clicked] = (gains if cap is None else gains.clip(max=cap * np.median(gains))) / grades
    return weights


def others_mean_grades(
    users: np.ndarray, weights: np.ndarray, grades: np.ndarray, n_users: int
) -> np.ndarray:
    """Return each user's baseline for a doubly robust estimate; 0 if the grades are all alike.

    It is the weighted mean of the other users' held-out grades, as their own would bias it.
    """
    baselines = np.zeros(n_users)
    if np.ptp(grades[grades > 0]) > 0:
        own = [np.bincount(users, values, n_users) for values in (weights * grades, weights)]
        top, bottom = (sums.sum() - sums for sums in own)
        np.divide(top, bottom, out=baselines, where=bottom > 1e-9 * weights.sum())
    return baselines
