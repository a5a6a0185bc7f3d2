"""Score and select in one pass, so that no queries × candidates matrix is ever stored.

A candidate scores ``dot(query, vector) * scale + offset``. Each query keeps its best in a heap
whose root is the worst; most candidates fail a comparison with the root while still in a register.
"""

import numpy as np

from .jit import helper, kernel, scramble
from .simd import LANES, fma, load, reaches, splat, store, total

_TILE = 6  # 6 × 16 sums fill the registers of AVX2 and keep AVX-512's pipelines busy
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
def _offer(
    score: float, candidate: int, seed: int, skip: np.ndarray, best: np.ndarray, found: np.ndarray
) -> None:
    """Put a candidate in the heap, unless it is in the sorted `skip` or worse than the root."""
    key = _tie_key(seed, candidate)
    if score == best[0] and key > _tie_key(seed, found[0]):
        return
    low, high = 0, skip.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if skip[middle] < candidate else (low, middle)
    if low < skip.size and skip[low] == candidate:
        return
    node = 0
    while 2 * node + 1 < best.size:
        child = 2 * node + 1
        if child + 1 < best.size and (
            best[child + 1] < best[child]
            or (
                best[child + 1] == best[child]
                and _tie_key(seed, found[child + 1]) > _tie_key(seed, found[child])
            )
        ):
            child += 1
        if best[child] > score or (best[child] == score and _tie_key(seed, found[child]) < key):
            break
        best[node], found[node] = best[child], found[child]
        node = child
    best[node], found[node] = score, candidate


@kernel
def select(
    queries: np.ndarray,
    vectors: np.ndarray,
    affine: np.ndarray,
    allowed: np.ndarray,
    skip_ranges: np.ndarray,
    skip: np.ndarray,
    seeds: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` with each query's best candidates in heap order, leaving -1 where none is.

    `best` must start at -inf and `found` at -1. `affine` holds each vector's scale and offset, or
    has no rows. Query q skips the sorted ``skip[skip_ranges[q, 0]:skip_ranges[q, 1]]``.
    """
    n_queries, width = queries.shape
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
                if affine.size:
                    score = score * affine[j, 0] + affine[j, 1]
                if score >= best[q, 0]:
                    own = skip[skip_ranges[q, 0] : skip_ranges[q, 1]]
                    _offer(score, j, seeds[q], own, best[q], found[q])
        return

    panel = np.empty((width, LANES), np.float32)  # one query per lane
    tile = np.empty((_TILE + 1, LANES), np.float32)  # scores, then each lane's heap root
    last = allowed.size - 1
    for first in range(0, n_queries, LANES):
        n_lanes = min(LANES, n_queries - first)
        for lane in range(LANES):
            tile[_TILE, lane] = -np.inf if lane < n_lanes else np.inf
            for d in range(width):
                panel[d, lane] = queries[first + min(lane, n_lanes - 1), d]
        for n in range(0, allowed.size, _TILE):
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
            store(tile, 0, 0, s0)
            store(tile, 1, 0, s1)
            store(tile, 2, 0, s2)
            store(tile, 3, 0, s3)
            store(tile, 4, 0, s4)
            store(tile, 5, 0, s5)
            for t in range(min(_TILE, allowed.size - n)):
                j, scores = np.uint32(allowed[n + t]), load(tile, t, 0)
                if affine.size:
                    scores = fma(scores, splat(affine[j, 0]), splat(affine[j, 1]))
                if reaches(scores, load(tile, _TILE, 0)):
                    store(tile, t, 0, scores)
                    for lane in range(n_lanes):
                        if tile[t, lane] >= tile[_TILE, lane]:
                            q = first + lane
                            own = skip[skip_ranges[q, 0] : skip_ranges[q, 1]]
                            _offer(tile[t, lane], j, seeds[q], own, best[q], found[q])
                            tile[_TILE, lane] = best[q, 0]
