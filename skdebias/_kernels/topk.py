"""Score and select in one pass, so that no queries × candidates matrix is ever stored.

A candidate scores ``dot(query, vector) * scale + offset``. Each query keeps its best in a heap
whose root is the worst; most candidates fail a comparison with the root while still in a register.
"""

import numpy as np

from .jit import bare_kernel, helper, kernel, scramble
from .simd import LANES, fma, load, reaches, splat, store, total

TILE = 6  # 6 × 16 sums fill the registers of AVX2 and keep AVX-512's pipelines busy
_FEW_QUERIES = 3


@kernel
def pair_dots(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Write the dot product of each listed pair of rows, summed in double precision."""
    for n in range(out.size):
        row, column, result = np.uint32(rows[n]), np.uint32(columns[n]), 0.0
        for d in range(left.shape[1]):
            result += np.float64(left[row, d]) * right[column, d]
        out[n] = result


@kernel
def tie_keys(seeds: np.ndarray, candidates: np.ndarray, out: np.ndarray) -> None:
    """Write each pair's place among equal scores: its candidate, or a hash for a seed above 0."""
    for n in range(out.size):
        out[n] = _tie_key(seeds[n], candidates[n])


@helper
def _tie_key(seed: int, candidate: int) -> np.int64:
    return np.int64(scramble(seed, candidate)) if seed > 0 else np.int64(candidate)


@helper
def _beats(score: float, candidate: int, other: float, rival: int, seed: int) -> bool:
    if score != other:
        return score > other
    return _tie_key(seed, candidate) < _tie_key(seed, rival)


@helper
def _offer(score: float, candidate: int, q: int, filters: tuple, heaps: tuple) -> None:
    """Put a candidate in query q's heap, unless it is skipped or no better than the root."""
    (ranges, skip, seeds), (best, found) = filters, heaps
    seed, size = seeds[q], best.shape[1]
    if not _beats(score, candidate, best[q, 0], found[q, 0], seed):
        return
    low, span = ranges[q, 0], ranges[q, 1] - ranges[q, 0]
    if span > 0:
        while span > 1:
            half = span >> 1
            low += half * (skip[np.uint64(low + half)] <= candidate)
            span -= half
        if skip[np.uint64(low)] == candidate:
            return
    node = 0
    while 2 * node + 1 < size:
        left, right = 2 * node + 1, min(2 * node + 2, size - 1)
        child = left + _beats(best[q, left], found[q, left], best[q, right], found[q, right], seed)
        if not _beats(score, candidate, best[q, child], found[q, child], seed):
            break
        best[q, node], found[q, node] = best[q, child], found[q, child]
        node = child
    best[q, node], found[q, node] = score, candidate


@bare_kernel
def select(
    queries: np.ndarray,
    vectors: np.ndarray,
    affine: np.ndarray,
    allowed: np.ndarray,
    filters: tuple[np.ndarray, np.ndarray, np.ndarray],
    heaps: tuple[np.ndarray, np.ndarray],
    panel: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Fill each query's heap of (scores, candidates), which start at -inf and -1.

    `affine` holds each vector's scale and offset, or has no rows. `filters` are ranges, skip and
    tie seeds: query q skips the sorted ``skip[ranges[q, 0]:ranges[q, 1]]``. `panel` (width ×
    LANES) takes one query per lane; `tile` (TILE + 1 × LANES) their scores, then their roots.
    """
    (n_queries, width), best = queries.shape, heaps[0]
    whole = width - width % LANES
    if n_queries <= _FEW_QUERIES:
        for q in range(n_queries):
            for n in range(allowed.size):
                j, sums = np.uint32(allowed[n]), splat(0)
                for d in range(0, whole, LANES):
                    sums = fma(load(queries, q, d), load(vectors, j, d), sums)
                score = total(sums)
                for d in range(whole, width):
                    score += queries[q, d] * vectors[j, d]
                if affine.shape[0]:
                    score = score * affine[j, 0] + affine[j, 1]
                if score >= best[q, 0]:
                    _offer(score, j, q, filters, heaps)
        return

    last = allowed.size - 1
    for first in range(0, n_queries, LANES):
        n_lanes = min(LANES, n_queries - first)
        for lane in range(LANES):
            tile[TILE, lane] = -np.inf if lane < n_lanes else np.inf
            for d in range(width):
                panel[d, lane] = queries[first + min(lane, n_lanes - 1), d]
        for n in range(0, allowed.size, TILE):
            j0, j1 = np.uint32(allowed[n]), np.uint32(allowed[min(n + 1, last)])
            j2, j3 = np.uint32(allowed[min(n + 2, last)]), np.uint32(allowed[min(n + 3, last)])
            j4, j5 = np.uint32(allowed[min(n + 4, last)]), np.uint32(allowed[min(n + 5, last)])
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
            for d in range(width):
                lanes = load(panel, d, 0)
                s0 = fma(lanes, splat(vectors[j0, d]), s0)
                s1 = fma(lanes, splat(vectors[j1, d]), s1)
                s2 = fma(lanes, splat(vectors[j2, d]), s2)
                s3 = fma(lanes, splat(vectors[j3, d]), s3)
                s4 = fma(lanes, splat(vectors[j4, d]), s4)
                s5 = fma(lanes, splat(vectors[j5, d]), s5)
            roots = load(tile, TILE, 0)
            if not affine.shape[0] and not (
                reaches(s0, roots)
                | reaches(s1, roots)
                | reaches(s2, roots)
                | reaches(s3, roots)
                | reaches(s4, roots)
                | reaches(s5, roots)
            ):
                continue
            store(tile, 0, 0, s0)
            store(tile, 1, 0, s1)
            store(tile, 2, 0, s2)
            store(tile, 3, 0, s3)
            store(tile, 4, 0, s4)
            store(tile, 5, 0, s5)
            for t in range(min(TILE, allowed.size - n)):
                j, scores = np.uint32(allowed[n + t]), load(tile, t, 0)
                if affine.shape[0]:
                    scores = fma(scores, splat(affine[j, 0]), splat(affine[j, 1]))
                if reaches(scores, load(tile, TILE, 0)):
                    store(tile, t, 0, scores)
                    for lane in range(n_lanes):
                        if tile[t, lane] >= tile[TILE, lane]:
                            q = first + lane
                            _offer(tile[t, lane], j, q, filters, heaps)
                            tile[TILE, lane] = best[q, 0]
