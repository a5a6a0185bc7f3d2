"""Percentile ranks within groups, remembered so that later values can be ranked too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.pairs import offsets
from .._kernels.grouping import rank_in_groups


@dataclass(frozen=True)
class Percentiles:
    """Each group's positive values, sorted."""

    indptr: np.ndarray
    table: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray, n_groups: int) -> Self:
        """Sort positive values within their groups."""
        # Positive floats order like their bits, so one integer sort does both keys.
        keys = groups.astype(np.int64)
        keys <<= 32
        keys |= _single(values).view(np.int32)
        keys.sort()
        indptr = offsets(np.bincount(groups, minlength=n_groups))
        return cls(indptr, keys.astype(np.int32).view(np.float32))

    def thinned(self, size: int = 4096) -> Self:
        """Keep at most `size` evenly spaced values of each group."""
        parts = [
            part[((np.arange(size) + 0.5) * len(part) / size).astype(int)]
            if len(part) > size
            else part
            for part in np.split(self.table, self.indptr[1:-1])
        ]
        return type(self)(offsets([len(part) for part in parts]), np.concatenate(parts))

    def rank(self, groups: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return percentiles in [0, 1], as pandas' ``rank(pct=True)``; no group may be empty."""
        out = np.empty(len(values))
        rank_in_groups(self.indptr, self.table, groups.astype(np.int32), _single(values), out)
        return out


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # infinity still sorts last
        return values.astype(np.float32)
