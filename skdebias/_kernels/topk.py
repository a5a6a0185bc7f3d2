"""Score and select in one pass, so that no queries × candidates matrix is ever stored.

A candidate scores ``dot(query, vector) * scale + offset``. Each query keeps its best in a heap
whose root is the worst; most candidates fail a comparison with the root while still in a register.
"""

import numpy as np

from .jit import bare_kernel, helper, kernel, scramble
from .simd import LANES, fma, load, reaches, splat, store

SCALE, OFFSET = 0, 1  # the rows of `affine`
TILE = 6  # 6 × 16 sums fill the registers of AVX2 and keep AVX-512's pipelines busy


@helper
def _exact_dot(left: np.ndarray, row: int, right: np.ndarray, column: int) -> float:
    result = 0.0
    for d in range(left.shape[1]):
        result += np.float64(left[np.uint32(row), d]) * right[np.uint32(column), d]
    return result


@bare_kernel
def pair_dots(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Write the dot product of each listed pair of rows, summed in double precision."""
    for n in range(out.size):
        out[n] = _exact_dot(left, rows[n], right, columns[n])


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
def _sink(score: float, candidate: int, q: int, size: int, seed: int, heaps: tuple) -> None:
    """Replace the root among the first `size` places of query q's heap."""
    best, found = heaps
    node = 0
    while 2 * node + 1 < size:
        left, right = 2 * node + 1, min(2 * node + 2, size - 1)
        child = left + _beats(best[q, left], found[q, left], best[q, right], found[q, right], seed)
        if not _beats(score, candidate, best[q, child], found[q, child], seed):
            break
        best[q, node], found[q, node] = best[q, child], found[q, child]
        node = child
    best[q, node], found[q, node] = score, candidate


@helper
def _offer(score: float, candidate: int, q: int, filters: tuple, heaps: tuple) -> None:
    """Put a candidate in query q's heap, unless it is skipped or no better than the root."""
    (ranges, skip, seeds), (best, found) = filters, heaps
    if not _beats(score, candidate, best[q, 0], found[q, 0], seeds[q]):
        return
    low, span = ranges[q, 0], ranges[q, 1] - ranges[q, 0]
    if span > 0:
        while span > 1:
            half = span >> 1
            low += half * (skip[np.uint64(low + half)] <= candidate)
            span -= half
        if skip[np.uint64(low)] == candidate:
            return
    _sink(score, candidate, q, best.shape[1], seeds[q], heaps)


@helper
def _finish(
    queries: np.ndarray, vectors: np.ndarray, affine: np.ndarray, seeds: np.ndarray, heaps: tuple
) -> None:
    """Sort each heap, best first, by scores that are the same in any batch and in `pair_dots`."""
    best, found = heaps
    for q in range(best.shape[0]):
        for size in range(best.shape[1] - 1, 0, -1):
            score, candidate = best[q, size], found[q, size]
            best[q, size], found[q, size] = best[q, 0], found[q, 0]
            _sink(score, candidate, q, size, seeds[q], heaps)
        for place in range(best.shape[1]):
            item = found[q, place]
            if item < 0:
                break
            exact, slot = _exact_dot(queries, q, vectors, item), place
            if affine.size:
                exact = exact * affine[SCALE, item] + affine[OFFSET, item]
            while slot > 0 and _beats(exact, item, best[q, slot - 1], found[q, slot - 1], seeds[q]):
                best[q, slot], found[q, slot] = best[q, slot - 1], found[q, slot - 1]
                slot -= 1
            best[q, slot], found[q, slot] = exact, item


@helper
def _select_among(dots: np.ndarray, allowed: np.ndarray, filters: tuple, heaps: tuple) -> None:
    best, n_allowed = heaps[0], allowed.size or dots.shape[1]
    plain = not allowed.size
    for q in range(dots.shape[0]):
        best[q], heaps[1][q] = -np.inf, -1
        for first in range(0, n_allowed, LANES):
            size = min(LANES, n_allowed - first)
            if plain and size == LANES and not reaches(load(dots, q, first), splat(best[q, 0])):
                continue
            for n in range(first, first + size):
                j = np.uint32(allowed[n] if allowed.size else n)
                if dots[q, j] >= best[q, 0]:
                    _offer(np.float64(dots[q, j]), np.int32(j), q, filters, heaps)


@bare_kernel
def select_from_rows(
    scores: np.ndarray,
    allowed: np.ndarray,
    filters: tuple[np.ndarray, np.ndarray, np.ndarray],
    heaps: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill `heaps` with the best of each row of scores, unsorted; an empty `allowed` allows all."""
    _select_among(scores, allowed, filters, heaps)


@bare_kernel
def select_scored(
    queries: np.ndarray,
    vectors: np.ndarray,
    affine: np.ndarray,
    allowed: np.ndarray,
    filters: tuple[np.ndarray, np.ndarray, np.ndarray],
    heaps: tuple[np.ndarray, np.ndarray],
    dots: np.ndarray,
) -> None:
    """Do as `select`, for queries so few that their `dots` with all vectors are at hand.

    Here an empty `allowed` allows every vector. The `dots` are overwritten.
    """
    for q in range(dots.shape[0]):
        for j in range(affine.shape[1]):
            dots[q, j] = dots[q, j] * affine[SCALE, j] + affine[OFFSET, j]
    _select_among(dots, allowed, filters, heaps)
    _finish(queries, vectors, affine, filters[2], heaps)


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
    """Fill `heaps` with each query's (scores, candidates), best first, then -inf and -1.

    `affine` has a column for each vector, or none at all. `filters` are ranges, skip and
    tie seeds: query q skips the sorted ``skip[ranges[q, 0]:ranges[q, 1]]``. `panel` (width ×
    LANES) takes one query per lane; `tile` (TILE + 1 × LANES) their scores, then their roots.
    """
    (n_queries, width), best = queries.shape, heaps[0]
    heaps[0][:], heaps[1][:] = -np.inf, -1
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
            if not affine.size and not (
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
                if affine.size:
                    scores = fma(scores, splat(affine[SCALE, j]), splat(affine[OFFSET, j]))
                if reaches(scores, load(tile, TILE, 0)):
                    store(tile, t, 0, scores)
                    for lane in range(n_lanes):
                        if tile[t, lane] >= tile[TILE, lane]:
                            q = first + lane
                            _offer(np.float64(tile[t, lane]), np.int32(j), q, filters, heaps)
                            tile[TILE, lane] = best[q, 0]
    _finish(queries, vectors, affine, filters[2], heaps)
