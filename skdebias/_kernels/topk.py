"""Select the best candidates from tiles of scores, so that no full matrix of them is stored.

Each query keeps its best in a heap whose root is the worst. Most scores fail a comparison with the
root, sixteen at a time; only the others are worked out exactly.
"""

import numpy as np

from .jit import helper, kernel
from .scalars import scramble, smaller
from .simd import LANES, load, reaches, splat

SCALE, OFFSET = 0, 1  # the rows of `affine`
_SLACK = 1e-5  # of the root: a float32 score so little below it may yet be above


@helper
def _exact_dot(left: np.ndarray, row: int, right: np.ndarray, column: int) -> float:
    result = 0.0
    for d in range(left.shape[1]):
        result += np.float64(left[row, d]) * right[column, d]
    return result


@kernel
def pair_dots(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Write the dot product of each listed pair of rows, summed in double precision."""
    for n in range(out.size):
        out[n] = _exact_dot(left, np.uint32(rows[n]), right, np.uint32(columns[n]))


@kernel
def tie_keys(seeds: np.ndarray, candidates: np.ndarray, out: np.ndarray) -> None:
    """Write each pair's place among equal scores: its candidate, or a hash for a seed above 0."""
    for n in range(out.size):
        out[n] = scramble(seeds[n], candidates[n]) if seeds[n] > 0 else np.uint32(candidates[n])


@helper
def _beats(score: float, candidate: int, other: float, rival: int, seed: int) -> bool:
    if score != other:
        return score > other
    return scramble(seed, candidate) < scramble(seed, rival) if seed > 0 else candidate < rival


@helper
def _sink(
    score: float, candidate: int, q: int, node: int, size: int, seed: int, heaps: tuple
) -> None:
    """Replace a node among the first `size` places of query q's heap."""
    best, found = heaps
    while 2 * node + 1 < size:
        left, right = 2 * node + 1, smaller(2 * node + 2, size - 1)
        child = left + _beats(best[q, left], found[q, left], best[q, right], found[q, right], seed)
        other, rival = best[q, child], found[q, child]
        if not _beats(score, candidate, other, rival, seed):
            break
        best[q, node], found[q, node], node = other, rival, child
    best[q, node], found[q, node] = score, candidate


@kernel
def select(
    scores: np.ndarray,
    candidates: np.ndarray,
    exact: tuple[np.ndarray, np.ndarray, np.ndarray],
    filters: tuple[np.ndarray, np.ndarray, np.ndarray],
    heaps: tuple[np.ndarray, np.ndarray],
) -> None:
    """Offer a tile of `scores` to each query's heap of (scores, candidates), at first -inf and -1.

    `candidates` names each column, or bars it by -1. `exact` holds the queries and the columns'
    vectors whose dot products the scores are, and each column's scale and offset, which overwrite
    them; the vectors, or the last, may be empty. `filters` are ranges, skip and tie seeds: query q
    skips the sorted ``skip[ranges[q, 0]:ranges[q, 1]]``.
    """
    (queries, vectors, affine), (ranges, skip, seeds), (best, found) = exact, filters, heaps
    n_columns = scores.shape[1]
    for q in range(scores.shape[0]):
        for j in range(affine.shape[1]):
            scores[q, j] = scores[q, j] * affine[SCALE, j] + affine[OFFSET, j]
        bar = best[q, 0] - _SLACK * abs(best[q, 0])
        for first in range(0, n_columns, LANES):
            if first + LANES <= n_columns and not reaches(load(scores, q, first), splat(bar)):
                continue
            for j in range(first, smaller(first + LANES, n_columns)):
                score, candidate = np.float64(scores[q, j]), candidates[j]
                if not score >= bar or candidate < 0:
                    continue
                low, span = ranges[q, 0], ranges[q, 1] - ranges[q, 0]
                while span > 1:
                    low += (span >> 1) * (skip[np.uint64(low + (span >> 1))] <= candidate)
                    span -= span >> 1
                if span > 0 and skip[np.uint64(low)] == candidate:
                    continue
                if vectors.size:
                    score = _exact_dot(queries, np.uint32(q), vectors, np.uint32(j))
                    if affine.size:
                        score = score * affine[SCALE, j] + affine[OFFSET, j]
                if _beats(score, candidate, best[q, 0], found[q, 0], seeds[q]):
                    _sink(score, candidate, q, 0, best.shape[1], seeds[q], heaps)
                    bar = best[q, 0] - _SLACK * abs(best[q, 0])


@kernel
def sort_heaps(seeds: np.ndarray, heaps: tuple[np.ndarray, np.ndarray]) -> None:
    """Sort each query's list, best first. Its scores may have changed since it was a heap."""
    best, found = heaps
    for q in range(best.shape[0]):
        for node in range(best.shape[1] // 2 - 1, -1, -1):
            _sink(best[q, node], found[q, node], q, node, best.shape[1], seeds[q], heaps)
        for size in range(best.shape[1] - 1, 0, -1):
            score, candidate = best[q, size], found[q, size]
            best[q, size], found[q, size] = best[q, 0], found[q, 0]
            _sink(score, candidate, q, 0, size, seeds[q], heaps)
