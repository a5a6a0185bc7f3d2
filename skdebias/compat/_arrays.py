"""implicit's arguments and results: row numbers and sparse matrices in, padded arrays out."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.events import Events, Log
from .._data.ids import IdMap, read_ids
from .._data.limits import MOST_IDS, check_bytes, check_matrix_shape
from .._data.table import read_signal
from .._rankers.protocol import UNKNOWN, Ranked, Skip
from .._recommender.snapshot import Snapshot

Result = tuple[np.ndarray, np.ndarray]
_LOWEST = np.finfo(np.float32).min
_BYTES_PER_PLACE = 16


class NumberTypeError(TypeError, IndexError):
    """Something else was given where row or column numbers are needed."""


def is_one(ids: Any) -> bool:
    """Tell one id, which gets 1-d results, from a collection of them."""
    return isinstance(ids, int | float | np.generic | str)


def numbers(ids: Any, size: int, name: str) -> np.ndarray:
    """Read row numbers below `size`."""
    if type(ids) is int and 0 <= ids < size:
        return np.array([ids], dtype=np.int32)  # the common query, without the checks below
    rows = read_ids(ids, name)
    if rows.dtype == object:
        raise NumberTypeError(
            f"{name} must be row or column numbers, not text such as {rows[0]!r}."
        )
    if len(rows) and (rows.min() < 0 or rows.max() >= size):
        raise IndexError(f"Some of {name} are not in the model, whose ids are 0 to {size - 1}.")
    return rows.astype(np.int32)


def numbers_to_write(ids: Any, name: str) -> np.ndarray:
    """Read distinct row numbers, which may be new."""
    rows = numbers(ids, MOST_IDS, name)
    if len(np.unique(rows)) < len(rows):
        raise ValueError(f"{name} lists an id twice.")
    check_matrix_shape((int(rows.max(initial=0)) + 1, 1))
    return rows


def pick(vectors: Any, ids: Any, name: str) -> np.ndarray:
    """Return one id's vector, or a row for each of several."""
    picked = vectors[numbers(ids, len(vectors), name)]
    return picked[0] if is_one(ids) else picked


def allowed(size: int, only: Any, never: Any, name: str) -> np.ndarray | None:
    """Return the sorted candidates, or None for all. `never` may hold a list's padding."""
    if only is None and never is None:
        return None
    rows = np.arange(size) if only is None else numbers(only, size, name)
    barred = read_ids([] if never is None else never, f"filter_{name}")
    barred = numbers(barred[barred != UNKNOWN], size, f"filter_{name}")
    return np.setdiff1d(rows, barred).astype(np.int32)


def csr(matrix: Any, name: str) -> Any:
    """Read any sparse matrix, or one sparse row."""
    if not sparse.issparse(matrix):
        raise ValueError(f"{name} must be a SciPy sparse matrix, not {type(matrix).__name__}.")
    if matrix.ndim == 2 and matrix.format == "csr":
        return matrix
    check_matrix_shape(matrix.shape)
    return (matrix if matrix.ndim == 2 else matrix.reshape(1, -1)).tocsr()


def without_negatives(matrix: Any) -> Any:
    """Store each of implicit's dislikes as a zero: shown, and not wanted."""
    if (matrix.data < 0).any():
        matrix = matrix.copy()
        matrix.data.clip(0, out=matrix.data)
    return matrix


def rows_of(matrix: Any, name: str, n_rows: int | None, snapshot: Snapshot) -> Any:
    """Read "user_items" or "item_users", whose entries must all lie in known columns."""
    matrix, history, layout = csr(matrix, name), snapshot.history, snapshot.grading.layout
    if n_rows is not None and matrix.shape[0] != n_rows:
        raise ValueError(f"{name} must have 1 row per id: {matrix.shape[0]} for {n_rows} id(s).")
    # Each side's size now, and in `fit`.
    users = (len(history.user_map), layout.n_matrix_rows)
    items = (len(history.item_map), layout.n_columns)
    own, other, role = (items, users, "items") if name == "user_items" else (users, items, "users")
    if (width := matrix.shape[1]) not in own:
        finding = f"{name} has {width} columns, but the model has {own[0]} {role}"
        if matrix.indices.max(initial=0) >= own[0]:
            raise IndexError(f"{finding}. Is it transposed? Add new ones by partial_fit_{role}.")
        if width in other:
            raise ValueError(f"{finding}. It seems to be transposed.")
    return matrix


def liked(matrix: Any) -> Skip:
    """Skip each row's entries."""
    matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    ranges = np.empty((matrix.shape[0], 2), dtype=np.int64)
    ranges[:, 0], ranges[:, 1] = matrix.indptr[:-1], matrix.indptr[1:]
    return Skip(ranges, matrix.indices.astype(np.int32))


def entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix's rows, columns and values."""
    coo = matrix.tocoo()
    signal = read_signal(coo.data.clip(0), coo.nnz, "The matrix, read entry by entry,")
    return coo.row.astype(np.int32), coo.col.astype(np.int32), signal


def strangers(snapshot: Snapshot, matrix: Any) -> Log:
    """Read rows as those of users whom the model, and its grader, do not know."""
    users, items = IdMap.of_strangers(matrix.shape[0]), snapshot.history.item_map
    return Events(*entries(matrix), users, items).merged(snapshot.grading.aggregate)


def ending_in_skipped(ranked: Ranked, candidates: np.ndarray, skip: Skip) -> Ranked:
    """Put the skipped candidates in place of the padding, at its score."""
    found = ranked.found.copy()
    for query in np.flatnonzero((found == UNKNOWN).any(axis=1)):
        skipped = np.intersect1d(skip.candidates[slice(*skip.ranges[query])], candidates)
        free = np.flatnonzero(found[query] == UNKNOWN)
        found[query, free] = skipped[::-1][: len(free)]
    return Ranked(found, ranked.scores)


def led_by(ranked: Ranked, queries: np.ndarray, candidates: np.ndarray | None) -> Ranked:
    """Put each query first among its own neighbours, unless it is not one of the candidates.

    Rounding, a tie or a recalculated vector may have put others above it, or left it out.
    """
    found, scores = ranked
    if found.size == 0 or (found[:, 0] == queries).all():
        return ranked
    eligible = True if candidates is None else np.isin(queries, candidates)
    for n in np.flatnonzero(eligible & (found[:, 0] != queries)):
        others = np.flatnonzero(found[n] != queries[n])[: found.shape[1] - 1]
        found[n], scores[n] = np.r_[queries[n], found[n, others]], scores[n, np.r_[0, others]]
    return ranked


def result(ranked: Ranked, ids: Any, width: int) -> Result:
    """Pad lists to a width; one id gets 1-d arrays."""
    found, scores = ranked.found, np.maximum(ranked.scores, _LOWEST, dtype=np.float32)
    if missing := width - found.shape[1]:
        check_bytes(_BYTES_PER_PLACE * len(found) * width, f"N={width:,}", "Ask for fewer.")
        found = np.pad(found, ((0, 0), (0, missing)), constant_values=UNKNOWN)
        scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=_LOWEST)
    return (found[0], scores[0]) if is_one(ids) else (found, scores)
