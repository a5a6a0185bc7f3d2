"""The best dot products for each query, without ever storing them all."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._kernels import topk
from .._threads import SERIAL, Workers, serial_blas
from .protocol import NO_RULES, UNKNOWN, Ranked, Rules, Skip

NO_AFFINE = np.empty((2, 0), dtype=np.float32)
_FEW_QUERIES, _MANY_QUERIES = 3, 256
_TILE_QUERIES, _TILE_SCORES = 512, 1 << 17  # a tile stays in the second-level cache
_FEW = 0.01  # rough lists stop at a tile that changes fewer than this share of them
_ROUNDING, _TINY = 1.001, 1e-30  # by which a query's length is overstated


class _Columns(NamedTuple):
    """The vectors to rank, their scales and offsets if any, and the candidate that each one is."""

    vectors: np.ndarray
    affine: np.ndarray
    names: np.ndarray

    def take(self, places: np.ndarray | slice) -> "_Columns":
        affine = self.affine[:, places].copy() if self.affine.size else self.affine
        return _Columns(self.vectors[places], affine, self.names[places])

    def lengths(self) -> np.ndarray:
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors, dtype=np.float64))
        return lengths * abs(self.affine[topk.SCALE]) if self.affine.size else lengths


def affine_of(scales: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """Pack what each vector's dot products are multiplied by, and what is then added."""
    affine = np.empty((2, len(scales)), dtype=np.float32)
    affine[topk.SCALE], affine[topk.OFFSET] = scales, offsets
    return affine


def top_dot_products(
    queries: np.ndarray,
    vectors: np.ndarray,
    k: int,
    rules: Rules = NO_RULES,
    workers: Workers = SERIAL,
    affine: np.ndarray = NO_AFFINE,
) -> Ranked:
    """Rank the rows of `vectors` for each query; `affine` is from `affine_of`."""
    queries = np.ascontiguousarray(queries, dtype=np.float32)
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    (found, scores), (ranges, skipped, seeds) = empty_lists(len(queries), len(vectors), k, rules)
    if found.size == 0:
        return Ranked(found, scores)
    if (candidates := rules.allowed) is not None and 2 * len(candidates) < len(vectors):
        columns = _Columns(vectors, affine, _numbers(len(vectors))).take(candidates)
    else:
        columns = _Columns(vectors, affine, column_names(len(vectors), candidates))

    if len(queries) <= _FEW_QUERIES:  # these are bound by memory, and need no tiles
        (vectors, affine, names), heaps = columns, (scores, found)
        dots = np.empty((len(queries), len(vectors)), dtype=np.float32)
        for n in range(len(queries)):
            np.dot(vectors, queries[n], out=dots[n])
        topk.select(dots, names, (queries, vectors, affine), (ranges, skipped, seeds), heaps)
        topk.sort_heaps(seeds, heaps)
        return Ranked(found, scores)

    # Long vectors first: the heaps soon hold good scores, which the short ones cannot reach.
    reach = np.full(len(columns.names), np.inf)
    if len(queries) >= _MANY_QUERIES:
        reach = columns.lengths()
        order = np.argsort(-reach)
        columns, reach = columns.take(order), reach[order]
    most_offset = affine[topk.OFFSET].max() if affine.size else 0

    def rank(part: slice) -> None:
        own, heaps = queries[part], (scores[part], found[part])
        filters, width = (ranges[part], skipped, seeds[part]), _TILE_SCORES // len(own)
        buffer = np.empty(_TILE_SCORES, dtype=np.float32)
        lengths = np.linalg.norm(own, axis=1) * _ROUNDING + _TINY
        for first in range(0, len(reach), width):
            if (lengths * reach[first] + most_offset < scores[part, 0]).all():
                break
            vectors, affine, names = columns.take(slice(first, first + width))
            dots = buffer[: len(own) * len(names)].reshape(len(own), -1)
            np.matmul(own, vectors.T, out=dots)
            worst = scores[part, 0].copy()
            exact = own, NO_AFFINE if rules.rough else vectors, affine
            topk.select(dots, names, exact, filters, heaps)
            if rules.rough and np.isfinite(reach[0]) and np.mean(scores[part, 0] > worst) < _FEW:
                break
        topk.sort_heaps(seeds[part], heaps)

    with serial_blas():
        workers.slices(rank, len(queries), _TILE_QUERIES)
    return Ranked(found, scores)


def empty_lists(
    n_queries: int, n_candidates: int, k: int, rules: Rules
) -> tuple[Ranked, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return lists of nothing but padding, and the rules as the kernel's filters."""
    allowed, skip, tie_seeds, _ = rules
    ranges, skipped = Skip.nothing(n_queries) if skip is None else skip
    seeds = np.zeros(n_queries, np.int64) if tie_seeds is None else tie_seeds.astype(np.int64)
    shape = n_queries, min(int(k), n_candidates if allowed is None else len(allowed))
    found, scores = np.empty(shape, np.int32), np.empty(shape)
    found.fill(UNKNOWN)
    scores.fill(-np.inf)
    return Ranked(found, scores), (ranges, skipped, seeds)


def column_names(n_columns: int, allowed: np.ndarray | None) -> np.ndarray:
    """Return each column's own number, or -1 if it is not allowed."""
    if allowed is None:
        return _numbers(n_columns)
    names = np.full(n_columns, UNKNOWN, dtype=np.int32)
    names[allowed] = allowed
    return names


@lru_cache(maxsize=4)
def _numbers(n: int) -> np.ndarray:
    return np.arange(n, dtype=np.int32)
