"""Take new events into a history: the first step of `partial_fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.checks import warn
from .._data.events import FIRST_TIME, TIME, Events
from .._data.history import History, UserRows
from .._data.ids import IdMap
from .._data.outliers import warn_of_largest_share
from .._data.times import warn_of_stray_times
from .._threads import Workers
from .grading import GradedLog, Grading, follows_users

# What only the whole log can tell, such as a median, is learned again once it has grown this much.
_REGRADED_GROWTH = 0.01
_FEW_ROWS = 10_000  # up to which a pass over the log costs little
_REDELIVERED_SHARE = 0.9
STALE_GROWTH = 1.2  # an item is solved again once it has this many times the rows


class LogUpdate(NamedTuple):
    """A history `before` and after new events, and all the rows of the users whom they `touched`.

    If the log was `regraded`, the grades of the other users may have changed too. The `new` events
    are numbered as the touched users' rows are.
    """

    grading: Grading
    before: History
    history: History
    touched: UserRows
    regraded: bool
    new: Events | None = None

    @classmethod
    def of(cls, grading: Grading, history: History, new: Events, workers: Workers) -> "LogUpdate":
        """Merge events, read by `Grading.read`, into a history, and grade the result."""
        _warn_of_ungraded_signals(grading, new)
        update = cls._merged(grading, history, new, workers)
        _warn_of_stray_times(update, new)
        (users, log, _), after = update.touched, update.history
        ids, sizes = after.user_map.ids[users], np.diff(log.indptr())
        warn_of_largest_share("user", ids, sizes, "rows", after.n_rows, len(after.user_map))
        return update

    @classmethod
    def _merged(
        cls, grading: Grading, history: History, new: Events, workers: Workers
    ) -> "LogUpdate":
        """Read only the touched users' rows, if the update is small.

        The whole log is graded afresh once it has grown by `_REGRADED_GROWTH`, or if the grader
        cannot grade some users alone.
        """
        user_map = history.user_map.extended(new.user_map.ids, "the user column")
        item_map = history.item_map.extended(new.item_map.ids, "the item column")
        active = IdMap.of_sorted(new.user_map.ids[np.unique(new.users)])  # a matrix has empty rows
        touched, n_added = user_map.find(active.ids, "the user column"), history.n_added + len(new)
        new = replace(new, counted=history.counted).recoded(active, item_map)

        if n_added < _REGRADED_GROWTH * history.n_rows:
            parts = history.of_users(active)[0], new
            log = Events.stacked(parts).merged(grading.aggregate)
            if follows_users(grading.grader, log):
                data = grading.with_users(log)
                rows = UserRows(touched, data.log, data.grades)
                after = replace(history.with_users(rows, user_map), n_added=n_added)
                return cls(data.grading, history, after, rows, regraded=False, new=new)

        parts = history.log(), new.recoded(user_map, item_map)
        log = Events.stacked(parts).merged(grading.aggregate, workers)
        return cls.of_whole(grading.regraded(log), history, touched)._replace(new=new)

    @classmethod
    def of_whole(cls, data: GradedLog, before: History, touched: np.ndarray) -> "LogUpdate":
        """Describe a log that has been graded afresh."""
        history = History.of(data.log, data.grades)
        return cls(data.grading, before, history, history.of_rows(touched), regraded=True)

    @property
    def refreshes_all(self) -> bool:
        """Whether to renew what takes a pass over the log, such as all of the item weights."""
        return self.regraded or self.history.n_rows <= _FEW_ROWS

    def grown_items(self) -> np.ndarray:
        """Return the items whose number of rows has passed another power of `STALE_GROWTH`."""
        before, after = self.before.totals.rows, self.history.totals.rows
        before = np.pad(before, (0, len(after) - len(before)))
        changed = np.flatnonzero(after > before)
        with np.errstate(divide="ignore"):
            powers = np.floor(np.log([before[changed], after[changed]]) / np.log(STALE_GROWTH))
        return changed[powers[1] > powers[0]]

    def data(self) -> GradedLog:
        """Return the whole log."""
        return GradedLog(self.history.log(), self.history.grades, self.grading)


def without_redelivered(grading: Grading, history: History, new: Events) -> Events:
    """Drop the events that a timed log has taken before.

    A history keeps only each pair's first and last time, so single events cannot be told from late
    ones. A batch can: nearly all of its events from before the present fit into pairs that are
    there, and some have those very times.
    """
    if not (grading.clock and grading.clock.is_real):
        return new
    times = new.extras[TIME]
    if not (is_past := times <= history.last_times.max()).any():
        return new
    stored, _ = history.of_users(new.user_map)
    rows = stored.find(
        new.users, history.item_map.renumber(new.items, new.item_map, "the item column")
    )
    first, last, signal = (
        np.append(values, np.nan)[rows]
        for values in (stored.extras[FIRST_TIME], stored.extras[TIME], stored.signal)
    )
    is_click = new.signal > 0
    fits = np.where(is_click, (first <= times) & (times <= last), (rows >= 0) & is_past)
    if grading.aggregate in ("sum", "max"):
        fits &= new.signal <= signal
    is_proof = fits & ((times == first) | (times == last)) & (is_click == (signal > 0))
    is_redelivery = is_proof.any() and fits[is_past].mean() >= _REDELIVERED_SHARE
    return new.take(~fits) if is_redelivery else new


def _warn_of_ungraded_signals(grading: Grading, new: Events) -> None:
    if grading.binary and new.signal.max() > 1:
        warn(
            f"The model was fitted on bare clicks, so a y of up to {new.signal.max():g} counts as "
            "one click. To grade such signals, refit with them, or with a grader such as "
            "QuantileGrader()."
        )


def _warn_of_stray_times(update: LogUpdate, new: Events) -> None:
    clock = update.grading.clock
    if clock and clock.is_real and (times := new.extras[TIME]).max() > update.before.latest:
        earlier = np.append(update.before.sample().log.extras[TIME], update.before.latest)
        warn_of_stray_times(times, earlier, update.history.latest, clock.kind)
