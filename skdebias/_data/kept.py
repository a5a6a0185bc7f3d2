"""The ids that stay when others are forgotten."""

from typing import Any, NamedTuple

import numpy as np

from .ids import IdMap, read_ids
from .patched import Vectors, whole


class KeptIds(NamedTuple):
    """Marks the users, or the items, that stay. An array may lack the ids that were added last."""

    mask: np.ndarray

    @classmethod
    def without(cls, known: IdMap, ids: Any, name: str) -> "KeptIds":
        """Mark all but these ids; unknown ones are ignored."""
        mask = np.ones(len(known), dtype=bool)
        if ids is not None:
            rows = known.find(read_ids(ids, name), name)
            mask[rows[rows >= 0]] = False
        return cls(mask)

    def rows(self, values: Vectors) -> np.ndarray:
        """Select from an array with a row per id."""
        return whole(values)[self.mask[: len(values)]]

    def rows_and_last(self, values: np.ndarray) -> np.ndarray:
        """Select from an array that has a further row, for an unknown id."""
        return values[np.append(self.mask[: len(values) - 1], True)]

    def ids(self, known: IdMap) -> IdMap:
        """Select from a map."""
        return known.only(self.mask[: len(known)])
