"""The top-k of rankers that score the whole catalogue for a few queries at a time."""

from collections.abc import Callable

import numpy as np

from .._kernels import topk
from .._threads import SERIAL, Workers, serial_blas
from .protocol import UNKNOWN, Ranked, Ranker, Rules
from .topk import NO_AFFINE, column_names, empty_lists

_BLOCK_SCORES = 1 << 20
_PAIR_COST = 200  # scoring one pair costs about as much as so many items of a whole row
_NOT_PRODUCTS = NO_AFFINE, NO_AFFINE, NO_AFFINE

Fill = Callable[[np.ndarray, np.ndarray], None]
Exact = Callable[[np.ndarray, np.ndarray, Workers], np.ndarray]


def top_of_ranker(
    ranker: Ranker, users: np.ndarray, k: int, rules: Rules, workers: Workers
) -> Ranked:
    """Select by a ranker's `add_scores`; then score and sort by its `scores`."""
    return top_of_blocks(users, ranker.n_items, ranker.add_scores, ranker.scores, k, rules, workers)


def top_of_blocks(
    queries: np.ndarray,
    n_items: int,
    fill: Fill,
    exact: Exact,
    k: int,
    rules: Rules,
    workers: Workers,
) -> Ranked:
    """Select by what ``fill(queries, zeros)`` adds in float32; then score and sort by `exact`."""
    (found, scores), (ranges, skipped, seeds) = empty_lists(len(queries), n_items, k, rules)
    candidates = column_names(n_items, rules.allowed)
    if found.size == 0:
        return Ranked(found, scores)

    def rank(part: slice) -> None:
        own, values = found[part], scores[part]
        fill(queries[part], block := np.zeros((len(own), n_items), dtype=np.float32))
        filters = ranges[part], skipped, seeds[part]
        topk.select(block, candidates, _NOT_PRODUCTS, filters, (values, own))
        if not rules.rough:
            places = (own != UNKNOWN).nonzero()
            values[places] = exact(queries[part][places[0]], own[places], SERIAL)
        topk.sort_heaps(seeds[part], (values, own))

    with serial_blas(len(queries) > 1):
        workers.slices(rank, len(queries), _BLOCK_SCORES // n_items + 1)
    return Ranked(found, scores)


def rough_scores(
    ranker: Ranker, users: np.ndarray, items: np.ndarray, workers: Workers
) -> np.ndarray:
    """Score a long row of items for each user, in float32."""
    if ranker.n_items > _PAIR_COST * items.shape[1]:
        scores = ranker.scores(users.repeat(items.shape[1]), items.ravel(), workers)
        return scores.reshape(items.shape).astype(np.float32)

    def score(part: slice) -> np.ndarray:
        block = np.zeros((len(users[part]), ranker.n_items), dtype=np.float32)
        ranker.add_scores(users[part], block)
        return np.take_along_axis(block, items[part], axis=1)

    with serial_blas():
        parts = workers.slices(score, len(users), _BLOCK_SCORES // ranker.n_items + 1)
    return np.vstack([np.empty((0, items.shape[1]), dtype=np.float32), *parts])
