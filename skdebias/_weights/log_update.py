"""Take new events into a history: the first step of `partial_fit`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data.checks import warn
from .._data.events import FIRST_TIME, TIME, Events
from .._data.history import History, ItemRows, UserRows
from .._data.ids import NOBODY, IdMap
from .._data.outliers import warn_of_largest_share
from .._data.times import warn_of_stray_times
from .._threads import Workers
from .grading import GradedLog, Grading, follows_users
from .stored_log import StoredLog

# What only the whole log can tell, such as a median, is learned again once it has grown this much.
_REGRADED_GROWTH = 0.01
_REDELIVERED_SHARE = 0.9
_STALE_GROWTH = 1.2  # an item is solved again each time that its rows have grown by this factor


@dataclass(frozen=True, eq=False)
class LogUpdate(StoredLog):
    """A log that has changed from the history `before`, and the ids that are to be solved again.

    If it was `regraded`, anyone's grades may have changed, and a method may take a pass over all
    of it. The `new` events are numbered by the place of their user among the `touched` ones.
    """

    before: History
    touched_users: np.ndarray
    stale_items: np.ndarray
    regraded: bool = False
    new: Events | None = None

    @classmethod
    def of(cls, stored: StoredLog, new: Events, workers: Workers) -> Self:
        """Merge events, read by `Grading.read`, into a log, and grade the result.

        A small update reads only the touched users' rows. The whole log is graded afresh once it
        has grown by `_REGRADED_GROWTH`, or if the grader cannot grade some users alone.
        """
        grading, before = stored.grading, stored.history
        _warn_of_ungraded_signals(grading, new)
        user_map = before.user_map.extended(new.user_map.ids, "the user column")
        item_map = before.item_map.extended(new.item_map.ids, "the item column")
        active = IdMap.of_sorted(new.user_map.ids[np.unique(new.users)])  # a matrix has empty rows
        touched, n_added = user_map.find(active.ids, "the user column"), before.n_added + len(new)
        new = replace(new, counted=before.counted).recoded(active, item_map)

        log = Events.stacked([before.of_users(active)[0], new]).merged(grading.aggregate, workers)
        if n_added < _REGRADED_GROWTH * before.n_rows and follows_users(grading.grader, log):
            data = grading.with_users(log)
            rows = UserRows(touched, data.log, data.grades)
            update = cls.of_users(replace(stored, grading=data.grading), rows, user_map, n_added)
        else:
            events = Events.stacked([before.log(), new.recoded(user_map, item_map)])
            update = cls.of_whole(
                stored, grading.regraded(events.merged(grading.aggregate, workers))
            )
        _warn_of_stray_times(update, new)
        after, sizes = update.history, np.diff(log.indptr())
        warn_of_largest_share("user", active.ids, sizes, "rows", after.n_rows, len(user_map))
        return replace(update, touched_users=touched, stale_items=_grown(before, after), new=new)

    @classmethod
    def of_users(cls, stored: StoredLog, rows: UserRows, user_map: IdMap, n_added: int) -> Self:
        """Replace the rows of some users, who may be new."""
        history = replace(stored.history.with_users(rows, user_map), n_added=n_added)
        exposure = stored.exposure and stored.exposure.updated(rows, history.totals, len(user_map))
        return cls(stored.grading, history, exposure, stored.history, rows.users, NOBODY)

    @classmethod
    def of_whole(cls, stored: StoredLog, data: GradedLog) -> Self:
        """Replace the whole log, and estimate its exposure afresh."""
        exposure = stored.exposure and stored.exposure.refitted(data.log, data.grades)
        return cls(data.grading, data.history(), exposure, stored.history, NOBODY, NOBODY, True)

    @classmethod
    def of_ids(cls, stored: StoredLog, users: np.ndarray, items: np.ndarray) -> Self:
        """Change no row, and only have some ids solved again."""
        return cls(stored.grading, stored.history, stored.exposure, stored.history, users, items)

    @cached_property
    def touched(self) -> UserRows:
        """All the rows of the touched users."""
        return self.with_propensities(self.history.of_rows(self.touched_users))

    @cached_property
    def stale(self) -> ItemRows:
        """All the rows of the stale items' users."""
        rows = ItemRows.of(self.history, self.stale_items)
        return rows._replace(raters=self.with_propensities(rows.raters))


def _grown(before: History, after: History) -> np.ndarray:
    """Return the items whose number of rows has passed another power of `_STALE_GROWTH`."""
    new = after.totals.rows
    old = np.pad(before.totals.rows, (0, len(new) - len(before.item_map)))
    changed = np.flatnonzero(new > old)
    with np.errstate(divide="ignore"):
        powers = np.floor(np.log([old[changed], new[changed]]) / np.log(_STALE_GROWTH))
    return changed[powers[1] > powers[0]]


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
