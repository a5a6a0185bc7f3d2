"""The best dot products for each query, without ever storing them all."""

import numpy as np

from .._kernels import topk
from .._kernels.simd import LANES, padded_zeros
from .._threads import SERIAL, Workers
from .protocol import NO_RULES, Ranked, Rules, Skip

NO_AFFINE = np.empty((2, 0), dtype=np.float32)
_EVERY = np.empty(0, dtype=np.int32)
_FEW_QUERIES = 3
_BATCH_FLOPS = 1 << 29


def affine_of(scales: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """Pack what each vector's dot products are multiplied by, and what is then added."""
    return np.array(np.broadcast_arrays(scales, offsets), dtype=np.float32)


def top_dot_products(
    queries: np.ndarray,
    vectors: np.ndarray,
    k: int,
    rules: Rules = NO_RULES,
    workers: Workers = SERIAL,
    affine: np.ndarray = NO_AFFINE,
) -> Ranked:
    """Rank the rows of `vectors` for each query; `affine` is from `affine_of`."""
    allowed, skip, tie_seeds = rules
    queries = np.ascontiguousarray(queries, dtype=np.float32)
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    n_queries, n_allowed = len(queries), len(vectors if allowed is None else allowed)
    ranges, skipped = Skip.nothing(n_queries) if skip is None else skip
    seeds = np.zeros(n_queries, np.int64) if tie_seeds is None else tie_seeds.astype(np.int64)
    shape = n_queries, min(int(k), n_allowed)
    found, scores = np.empty(shape, np.int32), np.empty(shape)
    if found.size == 0:
        return Ranked(found, scores)
    if n_queries <= _FEW_QUERIES and 8 * n_allowed > len(vectors):
        # So few queries are bound by memory, where nothing beats BLAS.
        dots = np.empty((n_queries, len(vectors)), dtype=np.float32)
        for n in range(n_queries):
            np.dot(vectors, queries[n], out=dots[n])
        only, filters = _EVERY if allowed is None else allowed, (ranges, skipped, seeds)
        topk.select_scored(queries, vectors, affine, only, filters, (scores, found), dots)
        return Ranked(found, scores)
    rows = np.arange(len(vectors), dtype=np.int32) if allowed is None else allowed

    def rank(part: slice) -> None:
        scratch = padded_zeros(vectors.shape[1], LANES), padded_zeros(topk.TILE + 1, LANES)
        filters, heaps = (ranges[part], skipped, seeds[part]), (scores[part], found[part])
        topk.select(queries[part], vectors, affine, rows, filters, heaps, *scratch)

    batch = _BATCH_FLOPS // (n_allowed * vectors.shape[1])
    workers.slices(rank, n_queries, LANES * min(max(batch // LANES, 1), 256))
    return Ranked(found, scores)
