"""The merged rows that a fitted model remembers: to filter, explain, and take further events."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._kernels.grouping import mark_rows
from .derived import NOT_STORED, derived
from .events import PROPENSITY, TIME, Log
from .ids import IdMap
from .pairs import sums_by
from .patched import Patched, gathered, whole, with_rows
from .ragged import Ragged
from .splitting import evenly
from .times import latest_time

_SAMPLED_USERS = 200
_ITEMS, _SIGNAL, _GRADES = _OWN_COLUMNS = "items", "signal", "grades"  # the others are extras


class ItemTotals(NamedTuple):
    """Each item's number of rows and of clicks, and its Σ 1/γ, which follows its exposure."""

    rows: np.ndarray
    clicks: np.ndarray
    inverse_grades: np.ndarray

    @classmethod
    def of(cls, rows: Ragged, n_items: int) -> Self:
        """Add up some users' rows."""
        items, grades = rows.columns[_ITEMS], rows.columns[_GRADES]
        counts = sums_by(items, None, n_items)
        if grades.min(initial=1) == 1:
            return cls(counts, counts, counts)
        clicks = counts if grades.all() else sums_by(items[grades > 0], None, n_items)
        return cls(counts, clicks, sums_by(items, inverse_grades(grades), n_items))

    def exchanged(self, old: Ragged, new: Ragged, n_items: int) -> Self:
        """Take out some rows, and put others in."""
        changes = zip(self, self.of(old, n_items), self.of(new, n_items), strict=True)
        return type(self)(
            *(
                (np.pad(total, (0, n_items - len(total))) - lost + gained).clip(0)
                for total, lost, gained in changes
            )
        )


class UserRows(NamedTuple):
    """Some users' numbers in a model, and all their graded rows as a log numbered from 0."""

    users: np.ndarray
    log: Log
    grades: np.ndarray


@dataclass(frozen=True, eq=False)
class History:
    """A merged log and its grades, with a row for each user.

    `n_added` counts the events taken in since all the rows were last graded together. `totals`,
    the `latest_time` of the users' `last_times`, and the `clickless` users, whose rows are all
    zeros, are kept up to date, so that an update need not add up every row again.
    """

    rows: Ragged | Patched[Ragged]
    user_map: IdMap
    item_map: IdMap
    counted: bool
    n_added: int
    totals: ItemTotals = field(metadata=NOT_STORED)
    # (n_users,), or empty without times; -inf for a user without rows
    last_times: np.ndarray = field(metadata=NOT_STORED)
    latest: float = field(metadata=NOT_STORED)
    clickless: np.ndarray = field(metadata=NOT_STORED)

    @classmethod
    def of(cls, log: Log, grades: np.ndarray) -> Self:
        """Remember a merged log."""
        return cls.restored(_ragged(log, grades), log.user_map, log.item_map, log.counted, 0)

    @classmethod
    def restored(
        cls, rows: Ragged, user_map: IdMap, item_map: IdMap, counted: bool, n_added: int
    ) -> Self:
        """Complete the fields that a file holds."""
        totals = ItemTotals.of(rows, len(item_map))
        clickless = clickless_rows(rows.indptr, rows.columns[_GRADES])
        last_times = last_times_of(rows.indptr, rows.columns.get(TIME))
        summaries = totals, last_times, latest_time(last_times), clickless
        return cls(rows, user_map, item_map, counted, n_added, *summaries)

    @property
    def n_rows(self) -> int:
        """The number of (user, item) pairs."""
        return int(self.totals.rows.sum())

    @property
    def items(self) -> np.ndarray:
        """Every pair's item."""
        return whole(self.rows).columns[_ITEMS]

    @property
    def grades(self) -> np.ndarray:
        """Every pair's grade."""
        return whole(self.rows).columns[_GRADES]

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """Every pair's further values, by role."""
        return _extras(whole(self.rows))

    def log(self) -> Log:
        """Return every row."""
        return self._log(whole(self.rows), self.user_map)

    def of_users(self, user_map: IdMap) -> tuple[Log, np.ndarray]:
        """Return the rows and grades of some users, numbered by their own map."""
        rows = self.rows[self.user_map.find(user_map.ids, "the user column")]
        return self._log(rows, user_map), rows.columns[_GRADES]

    def of_rows(self, users: np.ndarray) -> UserRows:
        """Return the rows of the users with these numbers."""
        rows = self.rows[users]
        return UserRows(
            users, self._log(rows, IdMap.of_strangers(len(users))), rows.columns[_GRADES]
        )

    def pattern(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the ``indptr`` and items of CSR rows, and which are these users'; -1 has none."""
        rows, places = gathered(self.rows, users)
        return rows.indptr, rows.columns[_ITEMS], places

    def has_rows(self, users: np.ndarray) -> np.ndarray:
        """Tell whether each of these users, who may be unknown or new, has any row."""
        rows, places = gathered(self.rows, np.where(users < len(self.rows), users, -1))
        return rows.lengths(places) > 0

    def users_of(self, items: np.ndarray) -> np.ndarray:
        """Return the users who have a row on any of these items, by one pass over item numbers."""
        if len(items) == 0:
            return items
        chosen = np.zeros(len(self.item_map), dtype=bool)
        chosen[items] = True

        def marks(rows: Ragged) -> np.ndarray:
            mark_rows(rows.indptr, rows.columns[_ITEMS], chosen, out := np.zeros(len(rows), bool))
            return out

        if not isinstance(rows := self.rows, Patched):
            return np.flatnonzero(marks(rows))
        return np.flatnonzero(np.append(marks(rows.base), marks(rows.patch))[rows.places])

    def some_users(self, most: int) -> np.ndarray:
        """Return at most this many evenly spaced users among those who have rows."""
        users = np.flatnonzero(np.diff(whole(self.rows).indptr))
        return users[evenly(len(users), most)]

    def sample(self) -> UserRows:
        """Return the rows of some evenly spaced users, without reading the others'."""
        n_users = len(self.user_map)
        return self.of_rows(np.arange(0, n_users, n_users // _SAMPLED_USERS + 1))

    @derived
    def typical_propensity(self) -> float:
        """Return the median of some rows' known propensities."""
        known = self.sample().log.extras[PROPENSITY]
        return float(np.median(known)) if len(known) else 1.0

    @derived
    def typical_signal(self) -> float:
        """Return the median of some clicks' signals."""
        signal = self.sample().log.signal
        return float(np.median(signal[signal > 0])) if signal.any() else 1.0

    def with_users(self, new: UserRows, user_map: IdMap) -> Self:
        """Replace some users' rows. Both maps may extend the present ones."""
        rows, item_map = _ragged(new.log, new.grades), new.log.item_map
        old = self.rows[new.users[new.users < len(self.rows)]]
        clickless = new.users[clickless_rows(rows.indptr, new.grades)]
        if len(last_times := self.last_times):
            n_new = len(user_map) - len(last_times)
            last_times = np.pad(last_times, (0, n_new), constant_values=-np.inf)
            last_times[new.users] = last_times_of(rows.indptr, rows.columns[TIME])
        return replace(
            self,
            clickless=np.union1d(np.setdiff1d(self.clickless, new.users), clickless),
            rows=with_rows(self.rows, new.users, rows, len(user_map), rows[np.array([-1])]),
            user_map=user_map,
            item_map=item_map,
            totals=self.totals.exchanged(old, rows, len(item_map)),
            last_times=last_times,
            latest=latest_time(last_times),
        )

    def extended(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Take on maps that extend the present ones; the new users have no rows."""
        nobody = self.of_rows(np.arange(0))
        log = replace(nobody.log, item_map=item_map)
        return self.with_users(nobody._replace(log=log), user_map)

    def _log(self, rows: Ragged, user_map: IdMap) -> Log:
        users = np.arange(len(rows), dtype=np.int32).repeat(np.diff(rows.indptr))
        items, signal = rows.columns[_ITEMS], rows.columns[_SIGNAL]
        return Log(users, items, signal, user_map, self.item_map, _extras(rows), self.counted)


def inverse_grades(grades: np.ndarray) -> np.ndarray:
    """Return Eq. 6's targets: 1/γ for a click, and 0 for a row that was shown and not wanted."""
    if grades.all():
        return 1 / grades
    return np.divide(1, grades, out=np.zeros_like(grades), where=grades > 0)


def clickless_rows(indptr: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """Return the rows of a CSR layout that have entries, but no click among them."""
    if grades.all():
        return np.arange(0)
    rows = np.flatnonzero(np.diff(indptr))
    return rows[np.maximum.reduceat(grades, indptr[rows]) == 0]


def _ragged(log: Log, grades: np.ndarray) -> Ragged:
    own = {_ITEMS: log.items, _SIGNAL: log.signal, _GRADES: grades.astype(np.float32, copy=False)}
    return Ragged(log.indptr(), own | log.extras)


def _extras(rows: Ragged) -> dict[str, np.ndarray]:
    return {role: values for role, values in rows.columns.items() if role not in _OWN_COLUMNS}


def last_times_of(indptr: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return the latest time in each row of a CSR layout, or -inf; nothing without times."""
    if times is None:
        return np.empty(0)
    last, rows = np.full(len(indptr) - 1, -np.inf), np.flatnonzero(np.diff(indptr))
    last[rows] = np.maximum.reduceat(times, indptr[rows])
    return last


def latest_of(log: Log) -> float:
    """Return the `latest_time` of a log's users."""
    return latest_time(last_times_of(log.indptr(), log.extras[TIME]))


class ItemRows(NamedTuple):
    """Some items, and all the rows of the users who have a row on any of them."""

    items: np.ndarray  # (n_chosen,), sorted
    raters: UserRows
    own_rows: np.ndarray  # the rows of ``raters.log`` that are on these items

    @classmethod
    def of(cls, history: History, items: np.ndarray) -> "ItemRows":
        """Look up the rows."""
        raters = history.of_rows(history.users_of(items))
        return cls(items, raters, np.flatnonzero(np.isin(raters.log.items, items)))

    def places(self) -> np.ndarray:
        """Return the place in `items` of the item of each of `own_rows`."""
        return self.items.searchsorted(self.raters.log.items[self.own_rows]).astype(np.int32)
