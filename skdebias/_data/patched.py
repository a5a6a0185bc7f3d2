"""Replace a few rows of a large, immutable table without copying the others.

A table is a 2-d array, a `Ragged` or a `SparseMatrix`. Its new rows gather in a patch beside it,
and the two are joined once the patch is large, so that each row pays a fixed share of that copy.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse

from .derived import derived
from .ragged import Ragged, SparseMatrix

Table = TypeVar("Table", np.ndarray, Ragged, SparseMatrix)
_LARGEST_PATCH = 1 / 16  # of the base


@dataclass(frozen=True, eq=False)
class Patched(Generic[Table]):
    """Row r is row ``places[r]`` of `base` followed by `patch`. It is stored as the whole table."""

    base: Table
    patch: Table
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> Table:
        """Index as the whole table would be, which a list of rows does not need."""
        if isinstance(rows, int | np.integer):
            return self[np.array([rows])][0]  # type: ignore[index]
        if not (isinstance(rows, np.ndarray) and rows.dtype.kind == "i"):
            return self.joined()[rows]
        places = np.where(rows >= 0, self.places[rows], -1)
        patched = places >= len(self.base)
        if not patched.any():
            return self.base[places]
        both = _stacked(self.base[places[~patched]], self.patch[places[patched] - len(self.base)])
        return both[np.argsort(np.argsort(patched, kind="stable"))]

    def __reduce__(self) -> tuple:
        return whole, (self.joined(),)

    @derived
    def joined(self) -> Table:
        """Return the whole table."""
        return _stacked(self.base, self.patch)[self.places]


Vectors = np.ndarray | Patched[np.ndarray]
SparseTable = SparseMatrix | Patched[SparseMatrix]


def whole(table: Table | Patched[Table]) -> Table:
    """Return a table in one piece."""
    return table.joined() if isinstance(table, Patched) else table


def gathered(table: Table | Patched[Table], rows: np.ndarray) -> tuple[Table, np.ndarray]:
    """Return a table in one piece that has at least these rows, and where it has them."""
    if isinstance(table, Patched) and len(rows) < len(table):
        return table[rows], np.arange(len(rows), dtype=rows.dtype)
    return whole(table), rows


def width(vectors: Vectors) -> int:
    """Return the length of each vector."""
    return (vectors.base if isinstance(vectors, Patched) else vectors).shape[1]


def with_rows(
    table: Table | Patched[Table], rows: np.ndarray, values: Table, n_rows: int, fill: Table
) -> Table | Patched[Table]:
    """Replace or add some rows. Any others that make up `n_rows` are the only row of `fill`."""
    if len(rows) == 0 and n_rows == len(table):
        return table
    added = _stacked(fill, values)
    if isinstance(table, Patched):
        base, patch, known = table.base, _stacked(table.patch, added), table.places
    else:
        base, patch, known = table, added, np.arange(len(table), dtype=np.int32)
    first = len(base) + len(patch) - len(added)
    places = np.concatenate([known, np.full(n_rows - len(known), first, dtype=np.int32)])
    places[rows] = first + 1 + np.arange(len(rows))
    result = Patched(base, patch, places)
    return result.joined() if patch.size > _LARGEST_PATCH * base.size else result


def with_vectors(
    vectors: Vectors, rows: np.ndarray, values: np.ndarray, n_rows: int, fill: Any = 0
) -> Vectors:
    """Do as `with_rows` for float32 vectors; `fill` is a vector or a number."""
    filler = np.full((1, width(vectors)), fill, dtype=np.float32)
    return with_rows(vectors, rows, values.astype(np.float32, copy=False), n_rows, filler)


def with_sparse_rows(
    table: SparseTable, rows: np.ndarray, values: SparseMatrix, n_rows: int
) -> SparseTable:
    """Do as `with_rows` for a sparse matrix, whose further rows are empty."""
    return with_rows(table, rows, values, n_rows, SparseMatrix.empty(1))


def with_entries(
    table: SparseTable, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, n_columns: int
) -> SparseTable:
    """Set single entries of a sparse matrix. Of two for the same place, the first counts."""
    firsts = np.unique(rows.astype(np.int64) * n_columns + columns, return_index=True)[1]
    changed, places = np.unique(rows[firsts], return_inverse=True)
    old = table[changed].scipy(n_columns)
    new = sparse.csr_array((values[firsts], (places, columns[firsts])), old.shape, np.float32)
    merged = SparseMatrix.of(old - old.multiply(new != 0) + new)
    return with_sparse_rows(table, changed, merged, len(table))


def _stacked(first: Any, second: Any) -> Any:
    if isinstance(first, np.ndarray):
        return np.vstack([first, second])
    return first.followed_by(second)
