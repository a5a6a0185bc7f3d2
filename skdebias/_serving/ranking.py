"""The one top-k, behind every list of recommendations or neighbours and every scorer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.pairs import expand_ranges, row_offsets
from .._kernels import topk
from .._kernels.simd import LANES, padded_zeros
from .._threads import SERIAL, Workers

_NO_AFFINE = np.empty((0, 2))
_EVERY = np.empty(0, dtype=np.int32)
_FEW_QUERIES = 3
_BATCH_FLOPS = 1 << 29


class Skip(NamedTuple):
    """Query q never gets the sorted int32 ``candidates[ranges[q, 0]:ranges[q, 1]]``."""

    ranges: np.ndarray
    candidates: np.ndarray

    @classmethod
    def of_rows(cls, indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> "Skip":
        """Skip these rows of a CSR pattern; a row of -1 skips nothing."""
        ranges = np.empty((len(rows), 2), dtype=np.int64)
        ranges[:, 0], ranges[:, 1] = indptr[np.maximum(rows, 0)], indptr[rows + 1]
        return cls(ranges, indices)

    @classmethod
    def nothing(cls, n_queries: int) -> "Skip":
        """Skip no candidate."""
        return cls(np.zeros((n_queries, 2), dtype=np.int64), np.empty(0, dtype=np.int32))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every skipped (query, candidate), as int32 and sorted."""
        lengths = self.ranges[:, 1] - self.ranges[:, 0]
        queries = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        return queries, self.candidates[expand_ranges(self.ranges[:, 0], lengths)]

    @classmethod
    def of_pairs(cls, queries: np.ndarray, candidates: np.ndarray, n_queries: int) -> "Skip":
        """Skip these sorted pairs."""
        return cls.of_rows(row_offsets(queries, n_queries), candidates, np.arange(n_queries))

    def plus(self, other: "Skip") -> "Skip":
        """Skip what either skips, for the same queries."""
        queries, candidates = map(np.concatenate, zip(self.pairs(), other.pairs(), strict=True))
        order = np.lexsort((candidates, queries))
        return self.of_pairs(queries[order], candidates[order], len(self.ranges))


class Ranked(NamedTuple):
    """Each query's candidates, best first and padded with -1, and their float64 scores."""

    found: np.ndarray
    scores: np.ndarray

    def frame(
        self,
        columns: tuple[str, str],
        query_ids: np.ndarray,
        candidate_ids: np.ndarray,
        link: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> pd.DataFrame:
        """Lay the lists out as rows of query, candidate, ``rank`` and ``score``."""
        queries, places = np.nonzero(self.found >= 0)
        data = {
            columns[0]: query_ids[queries],
            columns[1]: candidate_ids[self.found[queries, places]],
            "rank": places + 1,
            "score": link(self.scores[queries, places]),
        }
        return pd.DataFrame(data, copy=False)


def pair_scores(
    left: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    workers: Workers = SERIAL,
) -> np.ndarray:
    """Return ``left[rows[n]] @ right[columns[n]]`` for every n; all rows must exist."""
    rows, columns = (np.ascontiguousarray(side, dtype=np.int32) for side in (rows, columns))
    out = np.empty(len(rows))
    workers.slices(lambda s: topk.pair_dots(left, right, rows[s], columns[s], out[s]), len(out))
    return out


def tie_keys(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the keys that order equal scores, as `top_k` does."""
    keys = np.empty(len(candidates), dtype=np.int64)
    topk.tie_keys(seeds.astype(np.int64), candidates.astype(np.int32), keys)
    return keys


def top_k(
    queries: np.ndarray,
    vectors: np.ndarray,
    k: int,
    *,
    allowed: np.ndarray | None = None,
    skip: Skip | None = None,
    affine: np.ndarray | None = None,
    tie_seeds: np.ndarray | None = None,
    workers: Workers = SERIAL,
) -> Ranked:
    """Rank the `allowed` rows of `vectors` (int32, distinct) by dot product with each query.

    `affine` gives each vector a scale and an offset for its scores. Equal scores go to the lower
    row, or, given a positive seed per query, in a random order of that query's own.
    """
    queries = np.ascontiguousarray(queries, dtype=np.float32)
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    n_queries, n_allowed = len(queries), len(vectors if allowed is None else allowed)
    ranges, skipped = Skip.nothing(n_queries) if skip is None else skip
    seeds = np.zeros(n_queries, np.int64) if tie_seeds is None else tie_seeds.astype(np.int64)
    terms = _NO_AFFINE if affine is None else affine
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
        topk.select_scored(queries, vectors, terms, only, filters, (scores, found), dots)
        return Ranked(found, scores)
    rows = np.arange(len(vectors), dtype=np.int32) if allowed is None else allowed

    def rank(part: slice) -> None:
        scratch = padded_zeros(vectors.shape[1], LANES), padded_zeros(topk.TILE + 1, LANES)
        filters, heaps = (ranges[part], skipped, seeds[part]), (scores[part], found[part])
        topk.select(queries[part], vectors, terms, rows, filters, heaps, *scratch)

    batch = _BATCH_FLOPS // (n_allowed * vectors.shape[1])
    workers.slices(rank, n_queries, LANES * min(max(batch // LANES, 1), 256))
    return Ranked(found, scores)
