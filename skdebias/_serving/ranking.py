"""The one top-k, behind every list of recommendations or neighbours and every scorer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.pairs import expand_ranges, row_offsets
from .._kernels import topk
from .._kernels.simd import LANES, padded_zeros
from .._threads import SERIAL, Workers

_NO_AFFINE = np.empty((0, 2), dtype=np.float32)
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
        self, columns: tuple[str, str], query_ids: np.ndarray, candidate_ids: np.ndarray
    ) -> pd.DataFrame:
        """Lay the lists out as rows of query, candidate, ``rank`` and ``score``."""
        queries, places = np.nonzero(self.found >= 0)
        data = {
            columns[0]: query_ids[queries],
            columns[1]: candidate_ids[self.found[queries, places]],
            "rank": places + 1,
            "score": self.scores[queries, places],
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
    queries, vectors = (np.ascontiguousarray(a, dtype=np.float32) for a in (queries, vectors))
    allowed = np.arange(len(vectors), dtype=np.int32) if allowed is None else allowed
    ranges, skipped = Skip.nothing(len(queries)) if skip is None else skip
    seeds = np.zeros(len(queries), np.int64) if tie_seeds is None else tie_seeds.astype(np.int64)
    terms = _NO_AFFINE if affine is None else affine.astype(np.float32)
    k = min(int(k), len(allowed))
    result = Ranked(np.full((len(queries), k), -1, np.int32), np.empty((len(queries), k)))

    def rank(part: slice) -> None:
        found = result.found[part]
        best = np.full(found.shape, -np.inf, dtype=np.float32)
        scratch = padded_zeros(vectors.shape[1], LANES), padded_zeros(topk.TILE + 1, LANES)
        filters = ranges[part], skipped, seeds[part]
        topk.select(queries[part], vectors, terms, allowed, filters, (best, found), *scratch)
        # Scoring the winners again makes a pair's score the same in any batch, and in `predict`.
        owners, winners = np.arange(part.start, part.stop).repeat(k), np.maximum(found, 0).ravel()
        scores = pair_scores(queries, vectors, owners, winners)
        if affine is not None:
            scores = scores * affine[winners, 0] + affine[winners, 1]
        scores = np.where(found >= 0, scores.reshape(found.shape), -np.inf)
        keys = found if tie_seeds is None else tie_keys(seeds[owners], winners).reshape(found.shape)
        order = np.arange(len(found))[:, None], np.lexsort((keys, -scores))
        found[:], result.scores[part] = found[order], scores[order]

    if k > 0:
        batch = _BATCH_FLOPS // (len(allowed) * vectors.shape[1])
        workers.slices(rank, len(queries), 16 * min(max(batch // 16, 1), 256))
    return result
