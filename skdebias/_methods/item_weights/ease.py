"""EASE: regress each item's column of the log on the other items' columns.

Columns are scaled so that the Gram matrix, with its ridge, has a unit diagonal. Items are numbered
by popularity meanwhile, which puts the large entries in a leading block.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._data.checks import check_choice, check_count, check_number
from ..._data.events import Log
from ..._data.limits import check_bytes
from ..._data.pairs import group_pairs, look_up, offsets, sums_by
from ..._kernels import item_weights as kernels
from ..._kernels.simd import LANES, padded_zeros
from ..._threads import Workers

MOST_EXACT_ITEMS, USUAL_NEIGHBORS = 5000, 100
MOST_CLICKS_PER_USER = 10_000  # a user costs the square of theirs, so any more are sampled
_MOST_EXACT_WEIGHTS, _MOST_TRIAL_WEIGHTS = 4_000_000, 500_000  # beyond these, the smallest go
# The sparse route keeps the leading block whole, and this many entries per neighbour of other rows.
_HEAD_ITEMS, _KEPT_PER_NEIGHBOR = 6000, 3
# At a fit's peak. An id's bytes are mostly for the relevance part.
_BYTES_PER_ROW, _BYTES_PER_ID, _BYTES_PER_WEIGHT = 80, 1000, 32
_BYTES_FOR_TRIAL_LISTS = 1 << 24
_ROWS_PER_TASK, _ITEMS_PER_TASK = 100_000, 1024


@dataclass(frozen=True)
class EASEParameters:
    """The estimator's parameters of the same names, of which `alpha` is None until it is chosen."""

    alpha: Any
    n_neighbors: Any
    popularity_ridge: float
    activity_power: float
    grade_power: float
    ips_power: float

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters."""
        alpha, n_neighbors = given["alpha"], given["n_neighbors"]
        check_number(alpha, "alpha", closed=False, also=["auto"])
        if isinstance(n_neighbors, str | None):
            check_choice(n_neighbors, "n_neighbors, if not a number,", ["auto", None])
        else:
            check_count(n_neighbors, "n_neighbors")
        check_number(given["popularity_ridge"], "popularity_ridge")
        for name in (powers := ("activity_power", "grade_power", "ips_power")):
            check_number(given[name], name, 0, 1)
        numbers = (float(given[name]) for name in ("popularity_ridge", *powers))
        return cls(None if alpha == "auto" else float(alpha), n_neighbors, *numbers)

    def inputs(self, grades: np.ndarray) -> np.ndarray:
        """Return the entries of X, in which a row that was not wanted is 0."""
        return ((grades > 0) * grades**self.grade_power).astype(np.float32, copy=False)

    def neighbors(self, n_items: int) -> int | None:
        """Return how many items each is regressed on, or None for all of them."""
        wanted = self.n_neighbors
        if wanted == "auto":
            return None if n_items <= MOST_EXACT_ITEMS else USUAL_NEIGHBORS
        return None if wanted is None or wanted >= n_items - 1 else int(wanted)

    def check_memory(self, log: Log, n_items: int, n_threads: int) -> None:
        """Refuse, before it starts, a fit whose peak is more than this machine can hold."""
        needed = _BYTES_PER_ROW * len(log) + _BYTES_PER_ID * sum(log.shape) + _BYTES_FOR_TRIAL_LISTS
        if (k := self.neighbors(n_items)) is None:
            needed += 12 * n_items**2 + _BYTES_PER_WEIGHT * min(n_items**2, _MOST_EXACT_WEIGHTS)
            task = f"An exact fit of {n_items:,} items"
        else:
            n_kept = min(_KEPT_PER_NEIGHBOR * k, n_items)
            needed += 4 * min(n_items, _HEAD_ITEMS) ** 2 + n_items * (16 * n_kept + 32 * k)
            needed += n_threads * (32 * _ITEMS_PER_TASK * n_kept + 4 * k**2)
            task = f"A fit of {n_items:,} items with {k:,} neighbours each"
        check_bytes(needed, task, "Lower n_neighbors, or drop rare items.")


class _Design(NamedTuple):
    """The scaled X as CSR tuples, and for its columns, their items' rows and former norms."""

    by_user: tuple[np.ndarray, np.ndarray, np.ndarray]
    by_item: tuple[np.ndarray, np.ndarray, np.ndarray]
    items: np.ndarray
    norms: np.ndarray


def solve_ease(
    log: Log, inputs: np.ndarray, parameters: EASEParameters, workers: Workers, is_trial: bool
) -> tuple[Any, np.ndarray]:
    """Return B, a sparse items × items matrix, and the norm of each item's column."""
    design = _design(log, inputs, parameters, workers)
    k = parameters.neighbors(len(design.items))
    if k is None:
        most = _MOST_TRIAL_WEIGHTS if is_trial else _MOST_EXACT_WEIGHTS
        sources, targets, values = _exact(design, most, workers)
    else:
        sources, targets, values = _by_neighbors(design, k, workers)
    values *= design.norms[targets] / design.norms[sources]
    n_items, norms = log.shape[1], np.ones(log.shape[1], dtype=np.float32)
    norms[design.items] = design.norms
    places = design.items[sources], design.items[targets]
    return sparse.csr_array((values, places), (n_items, n_items)), norms


def _design(log: Log, inputs: np.ndarray, parameters: EASEParameters, workers: Workers) -> _Design:
    clicks, inputs = _counted_clicks(log, inputs)
    counts, indptr = clicks.item_counts(), clicks.indptr()
    items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
    parameters.check_memory(log, len(items), workers.count)
    ranks = np.zeros(log.shape[1], dtype=np.int32)
    ranks[items] = np.arange(len(items))
    columns = look_up(ranks, clicks.items, workers)

    activity = np.diff(indptr)
    root_weights = np.maximum(activity, 1).astype(np.float32) ** (-parameters.activity_power / 2)
    values = root_weights.repeat(activity)
    values *= inputs
    squares = sums_by(columns, values**2, len(items))
    # The ridge counts in rows of average size, so that one alpha suits any scale of grades.
    ridge = parameters.alpha * squares.sum() / len(values)
    norms = np.sqrt((1 + parameters.popularity_ridge) * squares + ridge).astype(np.float32)
    workers.fill(values, lambda part: values[part] / norms.take(columns[part]))
    groups = group_pairs(columns, clicks.users, (len(items), log.shape[0]), workers)
    item_starts = offsets(counts[items].astype(np.int64))
    by_item = item_starts, groups.columns, look_up(values, groups.order, workers)
    return _Design((indptr, columns, values), by_item, items, norms)


def _counted_clicks(log: Log, inputs: np.ndarray) -> tuple[Log, np.ndarray]:
    """Leave out the zeros, and sample the clicks of any user who has too many."""
    if not inputs.all():
        log, inputs = log.take(inputs > 0), inputs[inputs > 0]
    if (activity := np.diff(log.indptr())).max() > MOST_CLICKS_PER_USER:
        draws = np.random.default_rng(0).random(len(log))
        kept = draws * activity[log.users] < MOST_CLICKS_PER_USER
        log, inputs = log.take(kept), inputs[kept]
    return log, inputs


def _gram(design: _Design, n_head: int, n_kept: int, workers: Workers) -> tuple[np.ndarray, Any]:
    """Return the Gram matrix's leading block, and each row's largest entries as a CSR tuple."""
    starts, n_items = design.by_item[0], len(design.items)
    head = np.empty((n_head, n_head), dtype=np.float32)
    cuts = starts.searchsorted(np.arange(0, starts[-1], _ROWS_PER_TASK))
    edges = np.unique([*cuts, *range(0, n_items, _ITEMS_PER_TASK), n_items])

    def rows(run: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = run[1] - run[0], n_kept
        kept = np.empty(shape, dtype=np.int32), np.zeros(shape, dtype=np.float32)
        scratch = kernels.gram_scratch(n_items, n_kept)
        kernels.gram_rows(run[0], design.by_item, design.by_user, head, kept, *scratch)
        filled = kept[1] > 0
        return filled.sum(axis=1), kept[0][filled], kept[1][filled]

    parts = zip(*workers.map(rows, pairwise(edges)), strict=True)
    lengths, columns, values = (np.concatenate(arrays) for arrays in parts)
    return head, (offsets(lengths), columns, values)


def _exact(
    design: _Design, most: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With P the inverse of the Gram matrix, the coefficients are −P / diag(P).

    About the `most` largest are returned, as sources, targets and values.
    """
    gram = _gram(design, len(design.items), 0, workers)[0].T
    np.fill_diagonal(gram, 1)
    factor, failed = lapack.spotrf(gram, overwrite_a=True)
    if failed:
        raise ValueError("Some items have the same users, and alpha is too small to part them.")
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T  # its lower triangle, and else zeros
    diagonal = inverse.diagonal().copy()
    np.fill_diagonal(inverse, 0)
    least = np.float32(0)
    if inverse.size > most:
        some = slice(None, None, 1 + inverse.size // most // 2)
        sample = np.abs(inverse[some] + inverse[:, some].T) / diagonal
        least = np.quantile(sample, 1 - most / inverse.size)
    # Each entry of the triangle gives two coefficients, one either way.
    limit = least * diagonal.min()
    rows, columns = np.divmod(np.flatnonzero((inverse > limit) | (inverse < -limit)), len(inverse))
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    sources, targets = np.r_[rows, columns], np.r_[columns, rows]
    values = -np.tile(inverse[rows, columns], 2) / diagonal[targets]
    kept = abs(values) > least
    return sources[kept], targets[kept], values[kept]


def _by_neighbors(
    design: _Design, k: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress each item on the k with which it has the largest cosines."""
    n_items = len(design.items)
    n_kept = min(_KEPT_PER_NEIGHBOR * k, n_items)
    head, tail = _gram(design, min(n_items, _HEAD_ITEMS), n_kept, workers)

    nearest = workers.slices(lambda rows: _nearest(tail, rows, n_kept, k), n_items, _ITEMS_PER_TASK)
    neighbors, values = (np.concatenate(arrays) for arrays in zip(*nearest, strict=True))
    # Items that share their first neighbour share many, whose cosines are then still in cache.
    order = np.argsort(neighbors[:, 0], kind="stable")

    def regress(part: slice) -> None:
        targets, side = order[part], -(-k // LANES) * LANES
        own, matches = values[targets], np.empty(k + 1, dtype=np.int64)
        scratch = np.full(n_items, -1, np.int32), padded_zeros(side, side), padded_zeros(4, side)
        kernels.regress_on_neighbors(neighbors[targets], own, head, tail, *scratch, matches)
        values[targets] = own

    workers.slices(regress, n_items, _ITEMS_PER_TASK)
    targets = np.argsort(design.items)  # in the items' own order, B's rows need no sorting
    neighbors, values = neighbors[targets], values[targets]
    filled = neighbors >= 0
    return neighbors[filled], targets.repeat(filled.sum(axis=1)), values[filled]


def _nearest(tail: Any, rows: slice, width: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values of some rows' k largest entries: ascending, then -1."""
    starts = tail[0][rows.start : rows.stop + 1]
    filled, entries = np.arange(width) < np.diff(starts)[:, None], slice(starts[0], starts[-1])
    columns, values = np.full(filled.shape, -1, np.int32), np.zeros(filled.shape, np.float32)
    columns[filled], values[filled] = tail[1][entries], tail[2][entries]
    order = np.argpartition(-values, k - 1, axis=1)[:, :k]
    as_unsigned = np.take_along_axis(columns, order, axis=1).view(np.uint32)  # so -1 sorts last
    order = np.take_along_axis(order, np.argsort(as_unsigned, axis=1), axis=1)
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(values, order, axis=1)
