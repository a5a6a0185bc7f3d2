"""The merged rows that a fitted model remembers: to filter, explain, and take further events."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .events import Log
from .ids import IdMap
from .pairs import expand_ranges


@dataclass(frozen=True)
class History:
    """A merged log and its grades as CSR, users by row."""

    indptr: np.ndarray
    items: np.ndarray
    signal: np.ndarray
    grades: np.ndarray
    user_map: IdMap
    item_map: IdMap
    extras: dict[str, np.ndarray]
    counted: bool

    @classmethod
    def of(cls, log: Log, grades: np.ndarray) -> Self:
        """Remember a merged log."""
        maps = log.user_map, log.item_map
        return cls(log.indptr(), log.items, log.signal, grades, *maps, log.extras, log.counted)

    def log(self) -> Log:
        """Return every row."""
        users = np.arange(len(self.user_map), dtype=np.int32).repeat(np.diff(self.indptr))
        maps = self.user_map, self.item_map
        return Log(users, self.items, self.signal, *maps, self.extras, self.counted)

    def of_users(self, user_map: IdMap) -> tuple[Log, np.ndarray]:
        """Return the rows and grades of some users, numbered by their own map."""
        rows = self.user_map.find(user_map.ids, "the user column")
        lengths = np.where(rows >= 0, self.indptr[rows + 1] - self.indptr[rows], 0)
        entries = expand_ranges(self.indptr[rows], lengths)
        users = np.arange(len(rows), dtype=np.int32).repeat(lengths)
        extras = {role: values[entries] for role, values in self.extras.items()}
        log = Log(users, self.items[entries], self.signal[entries], user_map, self.item_map, extras)
        return log, self.grades[entries]

    def some_users(self, most: int) -> np.ndarray:
        """Return at most this many evenly spaced users among those who have rows."""
        users = np.flatnonzero(np.diff(self.indptr))
        return users[:: len(users) // most + 1]

    def extended(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Take on maps that extend the present ones; the new users have no rows."""
        indptr = np.pad(self.indptr, (0, len(user_map) - len(self.user_map)), mode="edge")
        return replace(self, indptr=indptr, user_map=user_map, item_map=item_map)
