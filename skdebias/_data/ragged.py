"""Rows of unequal lengths."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._kernels.grouping import copy_ranges
from .pairs import expand_ranges, offsets


@dataclass(frozen=True)
class Ragged:
    """Row r has the entries ``indptr[r]:indptr[r + 1]`` of every column."""

    indptr: np.ndarray
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Copy some rows; a row of -1 is empty."""
        lengths = self.lengths(rows)
        entries = expand_ranges(self.indptr[rows], lengths)
        columns = {name: values[entries] for name, values in self.columns.items()}
        return type(self)(offsets(lengths), columns)

    @property
    def size(self) -> int:
        """The number of entries."""
        return int(self.indptr[-1])

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """Return these rows' numbers of entries."""
        return _lengths(self.indptr, rows)

    def followed_by(self, other: Self) -> Self:
        """Append another's rows."""
        indptr = np.concatenate([self.indptr, other.indptr[1:] + self.size])
        columns = {
            name: np.concatenate([values, other.columns[name]])
            for name, values in self.columns.items()
        }
        return type(self)(indptr, columns)


@dataclass(frozen=True)
class SparseMatrix:
    """CSR arrays with sorted int32 columns and float32 values."""

    indptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Take over a SciPy CSR array."""
        matrix.sort_indices()
        columns = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64), columns, matrix.data)

    @classmethod
    def of_dense(cls, values: np.ndarray) -> Self:
        """Keep the entries of a float32 matrix that are not 0."""
        return cls.of(sparse.csr_array(values))

    @classmethod
    def diagonal(cls, values: np.ndarray) -> Self:
        """Return the square matrix with this float32 diagonal."""
        return cls(np.arange(len(values) + 1), np.arange(len(values), dtype=np.int32), values)

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        """Return rows without entries."""
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Copy some rows; a row of -1 is empty."""
        starts, indptr = self.indptr[rows], offsets(_lengths(self.indptr, rows))
        columns, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
        copy_ranges(starts, indptr, self.columns, columns)
        copy_ranges(starts, indptr, self.values.view(np.int32), values.view(np.int32))
        return type(self)(indptr, columns, values)

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.values)

    def followed_by(self, other: "SparseMatrix") -> Self:
        """Append another's rows."""
        appended = other.indptr[1:] + self.size, other.columns, other.values
        return type(self)(*map(np.concatenate, zip(self.arrays(), appended, strict=True)))

    def entry_rows(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.arange(len(self), dtype=np.int32).repeat(np.diff(self.indptr))

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the form that kernels take."""
        return self.indptr, self.columns, self.values

    def scipy(self, n_columns: int) -> Any:
        """Return a SciPy array that shares the columns and values."""
        arrays = self.values, self.columns, self.indptr.astype(np.int32)
        return sparse.csr_array(arrays, (len(self), n_columns))


def _lengths(indptr: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows >= 0, indptr[rows + 1] - indptr[rows], 0)
