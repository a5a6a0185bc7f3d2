"""Percentile ranks within groups, remembered so that later values can be ranked too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.pairs import offsets
from .._data.patched import Patched, gathered, whole, with_rows
from .._data.ragged import Ragged
from .._kernels.grouping import rank_in_groups

_VALUES = "values"


@dataclass(frozen=True)
class Percentiles:
    """Each group's positive values, sorted."""

    groups: Ragged | Patched[Ragged]

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray, n_groups: int) -> Self:
        """Sort positive values within their groups."""
        # Positive floats order like their bits, so one integer sort does both keys.
        keys = groups.astype(np.int64)
        keys <<= 32
        keys |= _single(values).view(np.int32)
        keys.sort()
        indptr = offsets(np.bincount(groups, minlength=n_groups))
        return cls(Ragged(indptr, {_VALUES: keys.astype(np.int32).view(np.float32)}))

    def thinned(self, size: int = 4096) -> Self:
        """Keep at most `size` evenly spaced values of each group."""
        groups = whole(self.groups)
        parts = [
            part[((np.arange(size) + 0.5) * len(part) / size).astype(int)]
            if len(part) > size
            else part
            for part in np.split(groups.columns[_VALUES], groups.indptr[1:-1])
        ]
        indptr = offsets([len(part) for part in parts])
        return type(self)(Ragged(indptr, {_VALUES: np.concatenate(parts)}))

    def with_groups(self, numbers: np.ndarray, other: Self, n_groups: int) -> Self:
        """Replace or add the groups with these numbers by another's."""
        new = whole(other.groups)
        return type(self)(with_rows(self.groups, numbers, new, n_groups, new[np.array([-1])]))

    def pooled(self, size: int) -> Self:
        """Put all values into one group, of at most `size`."""
        values = np.sort(whole(self.groups).columns[_VALUES])
        return type(self)(Ragged(offsets([len(values)]), {_VALUES: values})).thinned(size)

    def sizes(self, numbers: np.ndarray) -> np.ndarray:
        """Return each of these groups' number of values; -1 has none."""
        groups, places = gathered(self.groups, numbers)
        return groups.lengths(places)

    def rank(
        self, codes: np.ndarray, values: np.ndarray, numbers: np.ndarray | None = None
    ) -> np.ndarray:
        """Return percentiles in [0, 1], as pandas' ``rank(pct=True)``; no group may be empty.

        Each value's group is its code, or if `numbers` are given, ``numbers[code]``.
        """
        if numbers is None:
            groups = whole(self.groups)
        else:
            groups, places = gathered(self.groups, numbers)
            codes = places[codes]
        out, table = np.empty(len(values)), groups.columns[_VALUES]
        rank_in_groups(groups.indptr, table, codes.astype(np.int32), _single(values), out)
        return out


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # infinity still sorts last
        return values.astype(np.float32)
