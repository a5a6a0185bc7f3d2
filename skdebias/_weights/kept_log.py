"""What is left of a history once some users and items are forgotten."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.history import History
from .._data.ids import IdMap, read_ids
from .._data.patched import Vectors, whole
from .grading import Grading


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


class KeptLog(NamedTuple):
    """Who and what stays, their rows, and a grading that has been learned from those alone."""

    users: KeptIds
    items: KeptIds
    before: History
    history: History
    grading: Grading

    @classmethod
    def of(cls, grading: Grading, history: History, users: KeptIds, items: KeptIds) -> "KeptLog":
        """Drop the rows of all other users and items."""
        log = history.log()
        log = log.take(users.mask[log.users] & items.mask[log.items])
        if not log.signal.any():
            raise ValueError("No click would be left after forgetting these ids: drop the model.")
        user_rows, item_rows = (np.cumsum(side.mask, dtype=np.int32) - 1 for side in (users, items))
        log = replace(log, users=user_rows[log.users], items=item_rows[log.items])
        data = grading.regraded(log.extended(users.ids(log.user_map), items.ids(log.item_map)))
        # Unlike the grades, the propensities are not estimated afresh.
        remaining = replace(History.of(data.log, data.grades), n_added=history.n_added)
        return cls(users, items, history, remaining, data.grading)
