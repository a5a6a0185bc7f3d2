"""The scorer's own model of relevance: a baseline for "dr", and the ideal list for NDCG."""

from typing import NamedTuple, Self

import numpy as np

from .._fitting import Run
from .._methods.relevance.fit import fit_relevance
from .._methods.relevance.part import Relevance
from .._rankers.gains import discounted
from .._recommender.link import Link
from .._threads import SERIAL, serial_blas
from .._weights.grading import GradedLog

_SEED = 1
_CALIBRATED_EVERY, _FEWEST_CALIBRATED, _MOST_CALIBRATED = 10, 20, 10_000
_LOW_GRADE = 0.05
_MOST_BINS, _CLICKS_PER_BIN = 40, 40
_SIMULATED_PAIRS, _FEWEST_SIMULATED_USERS = 500_000, 20


class ReferenceModel(NamedTuple):
    """A relevance part, fitted on the training rows under the scorer's grades."""

    part: Relevance
    link: Link

    @classmethod
    def fit(cls, data: GradedLog) -> Self | None:
        """Return None if the clicks are too few or too alike to learn from."""
        clicks = np.flatnonzero(data.grades)
        held = clicks[:: max(_CALIBRATED_EVERY, len(clicks) // _MOST_CALIBRATED)]
        if len(held) < _FEWEST_CALIBRATED or np.ptp(data.grades[held]) == 0:
            return None
        grades, first = data.grades[held].astype(np.float64), data.take(np.setdiff1d(clicks, held))
        with serial_blas():
            part = fit_relevance(first, 0.0, run := Run(SERIAL, _SEED))
            predicted = part.terms(data.log.users[held], data.log.items[held]).predicted()
            link = Link.fit(predicted[None], grades, 1 / np.maximum(grades, _LOW_GRADE))
            return cls(fit_relevance(data, 0.0, run, part), link)

    def relevance(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Predict pairs, given by their rows in the training log."""
        return self.link(self.part.terms(users, items).predicted())


def ideal_dcg(
    reference: ReferenceModel | None,
    train: GradedLog,
    clicks: tuple[np.ndarray, np.ndarray],
    grades: np.ndarray,
    weights: np.ndarray,
    k: int,
) -> float:
    """Estimate the users' mean DCG of their best possible lists, from weighted held-out `clicks`.

    The best predictions fall short of the best items. So each candidate gets the grade of a random
    held-out click with a like prediction, and the best of those grades make the list.
    """
    rng, (n_users, n_items) = np.random.default_rng(_SEED), train.log.shape
    size = min(max(_SIMULATED_PAIRS // n_items, _FEWEST_SIMULATED_USERS), n_users)
    chosen = np.zeros(n_users, dtype=bool)
    chosen[rng.choice(n_users, size, replace=False)] = True
    users, seen, _ = train.log.of_users(chosen)

    own_bins, bins = np.zeros(len(grades), dtype=int), np.zeros(size * n_items, dtype=int)
    if reference is not None:
        predicted = reference.relevance(*clicks)
        n_bins = min(len(grades) // _CLICKS_PER_BIN + 1, _MOST_BINS)
        edges = np.unique(np.sort(predicted)[np.arange(n_bins) * len(grades) // n_bins])[1:]
        candidates = reference.relevance(users.repeat(n_items), np.tile(np.arange(n_items), size))
        own_bins, bins = (edges.searchsorted(values, "right") for values in (predicted, candidates))
    # Bin b's clicks share the stretch from b to b + 1, each by its weight.
    order = np.argsort(own_bins, kind="stable")
    ends = np.cumsum((weights / np.bincount(own_bins, weights)[own_bins])[order])
    drawn = ends.searchsorted(bins + rng.random(len(bins))).clip(max=len(ends) - 1)
    simulated = grades[order][drawn].reshape(size, n_items)
    simulated[seen.users, seen.items] = 0
    return float(discounted(-np.sort(-simulated, axis=1)[:, :k]).mean())
