"""`GradedIPSEASE`'s automatic ridge."""

from dataclasses import replace

import numpy as np

from .._models.item_model import ItemModel
from .._solvers.item_weights.ease import EASEParameters
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from .split import Split

# The first guess is this plus the rows per user, and these multiples of it are measured.
_LEAST_GUESS, _MULTIPLES = 15, (1, 1 / 3, 3)
_MOST_ROWS, _MOST_EXACT_ITEMS = 2_000_000, 2000


def best_alpha(
    parameters: EASEParameters,
    data: GradedLog,
    weigher: InversePropensity,
    seed: int,
    workers: Workers,
) -> float:
    """Return the ridge that finds most held-out clicks."""
    guess = _LEAST_GUESS + len(data.log) / int(data.has_rows().sum())
    if len(data.log) > _MOST_ROWS:
        return guess
    counts = data.item_clicks()
    n_neighbors = parameters.neighbors(int(np.count_nonzero(counts)))
    if n_neighbors is None:  # the popular items decide, and invert far faster
        popular = np.argsort(-counts, kind="stable")[:_MOST_EXACT_ITEMS]
        data = data.take(np.isin(data.log.items, popular))
    if (split := Split.at_random(data, seed)) is None:
        return guess

    def dcg(alpha: float) -> float:
        candidate = replace(parameters, alpha=alpha, n_neighbors=n_neighbors, ips_power=0)
        return split.measure(
            ItemModel.fit(split.train, candidate, weigher, workers), workers
        ).mean()

    return max((guess * multiple for multiple in _MULTIPLES), key=dcg)
