"""Choose an item's neighbours by their distance and, on a thin log, by the pair's own rows too.

With few clicks per parameter, a pair that was seldom shown together may lie close by chance. So
neighbours are chosen by their relevance p plus a *bonus*, which is 0 for a pair never shown::

    bonus = 0.15·√(co-clicks / clicks per parameter)

where co-clicks is the mean of the pair's clicks and of those that p predicts for its impressions.
"""

import numpy as np
from scipy import sparse

from ..._data.checks import warn
from ..._data.pairs import places_in_runs
from ..._data.ragged import SparseMatrix
from ..._rankers.neighbors import by_distance
from ..._rankers.protocol import UNKNOWN, Ranked, Rules
from ..._threads import Workers
from .formulas import pair_relevance
from .pooling import Pairs
from .training import AMPLE_CLICKS, Trained, count_parameters

_BONUS, _PAIRS_PER_ITEM = 0.15, 25
_COLLAPSED, _SAMPLED_PAIRS = 0.95, 10_000  # a mean relevance, and over how many pairs


def bonuses_of(pairs: Pairs, trained: Trained) -> SparseMatrix | None:
    """Return the largest bonuses, items × items; None if distances alone will do.

    That takes ample clicks, and vectors that have not collapsed. If they have, this warns.
    """
    (shown, clicks, examination), n_items = pairs.sums.T, len(trained.vectors)
    per_parameter = clicks.sum(dtype=np.float64) / count_parameters(*trained.vectors.shape)
    if (mean := _mean_relevance(pairs, trained)) > _COLLAPSED:
        warn(
            "The vectors have collapsed: pairs that were shown together have a mean relevance of "
            f"{mean:.3f}, as the log cannot tell them apart. similar_items goes by the pairs' own "
            "clicks, but its scores, predict and the vectors say little. Give more pages, with "
            "more varied rankings."
        )
    elif per_parameter >= AMPLE_CLICKS:
        return None
    examined, kept = trained.level * shown * examination, np.arange(len(clicks))
    if len(kept) > (most := _PAIRS_PER_ITEM * n_items):
        sizes = clicks + examined * (clicks.sum() / examined.sum())
        kept = np.flatnonzero(sizes >= np.partition(sizes, -most)[-most])
    left, right = pairs.ends[kept].T
    expected = examined[kept] * pair_relevance(trained.vectors, left, right)
    one_way = sparse.csr_array(((clicks[kept] + expected) / 2, (left, right)), (n_items, n_items))
    both_ways = (one_way + one_way.T).tocsr()
    return SparseMatrix.of((_BONUS * (both_ways / per_parameter).sqrt()).astype(np.float32))


def nearest(
    vectors: np.ndarray,
    bonuses: SparseMatrix | None,
    items: np.ndarray,
    k: int,
    rules: Rules,
    workers: Workers,
) -> Ranked:
    """Choose each item's neighbours, and list them by their relevance beside it."""
    found = by_distance(vectors[items], vectors, k, rules, workers).found
    if bonuses is not None:
        found = _with_bonuses(vectors, bonuses[items], items, found, rules.allowed)
    # Norms and dot products cancel badly for close vectors, so the winners are scored again.
    scores = pair_relevance(vectors, items.repeat(found.shape[1]), found.ravel())
    return Ranked(found, np.where(found >= 0, scores.reshape(found.shape), -np.inf)).best(k)


def _mean_relevance(pairs: Pairs, trained: Trained) -> float:
    some = pairs.ends[:: len(pairs.ends) // _SAMPLED_PAIRS + 1]
    return float(pair_relevance(trained.vectors, *some.T).mean())


def _with_bonuses(
    vectors: np.ndarray,
    own: SparseMatrix,
    items: np.ndarray,
    closest: np.ndarray,
    allowed: np.ndarray | None,
) -> np.ndarray:
    """Choose among each item's `closest` and those that have a bonus; no other can beat them."""
    (queries, places), shape = np.nonzero(closest != UNKNOWN), (len(items), len(vectors))
    eligible = own.columns != items[own.entry_rows()]
    if allowed is not None:
        eligible &= np.isin(own.columns, allowed)
    values = np.r_[np.zeros(len(queries)), own.values[eligible]]
    others = np.r_[closest[queries, places], own.columns[eligible]]
    candidates = sparse.coo_array(
        (values, (np.r_[queries, own.entry_rows()[eligible]], others)), shape
    )
    candidates.sum_duplicates()
    queries, others = candidates.row, candidates.col
    order = np.lexsort(
        (-candidates.data - pair_relevance(vectors, items[queries], others), queries)
    )
    places = places_in_runs(queries)
    chosen, fits = np.full_like(closest, UNKNOWN), places < closest.shape[1]
    chosen[queries[fits], places[fits]] = others[order][fits]
    return chosen
