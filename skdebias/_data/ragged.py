"""Rows of unequal lengths."""

from dataclasses import dataclass
from typing import Self

import numpy as np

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
        return np.where(rows >= 0, self.indptr[rows + 1] - self.indptr[rows], 0)

    def followed_by(self, other: Self) -> Self:
        """Append another's rows."""
        indptr = np.concatenate([self.indptr, other.indptr[1:] + self.size])
        columns = {
            name: np.concatenate([values, other.columns[name]])
            for name, values in self.columns.items()
        }
        return type(self)(indptr, columns)
