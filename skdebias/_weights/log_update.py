"""Take new events into a history: the first step of `partial_fit`."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.events import TIME, Events
from .._data.history import History, UserRows
from .._data.ids import IdMap
from .._data.times import warn_of_gap
from .._threads import Workers
from .grading import GradedLog, Grading, follows_users

# What only the whole log can tell, such as a median, is learned again once it has grown this much.
_REGRADED_GROWTH = 0.01
_USERS_FOR_TIMES = 200


class LogUpdate(NamedTuple):
    """A history `before` and after new events, and all the rows of the users whom they `touched`.

    If the log was `regraded`, the grades of the other users may have changed too.
    """

    grading: Grading
    before: History
    history: History
    touched: UserRows
    regraded: bool

    @classmethod
    def of(cls, grading: Grading, history: History, new: Events, workers: Workers) -> "LogUpdate":
        """Merge events, read by `Grading.read`, into a history, and grade the result.

        A small update reads only its own users' rows. The whole log is graded afresh once it has
        grown by `_REGRADED_GROWTH`, or if the grader cannot grade some users alone.
        """
        _warn_of_conflicts(grading, history, new)
        user_map = history.user_map.extended(new.user_map.ids, "the user column")
        item_map = history.item_map.extended(new.item_map.ids, "the item column")
        active = IdMap.of_sorted(new.user_map.ids[np.unique(new.users)])  # a matrix has empty rows
        touched, n_added = user_map.find(active.ids, "the user column"), history.n_added + len(new)
        new = replace(new, counted=history.counted)

        if n_added < _REGRADED_GROWTH * history.n_rows:
            parts = history.of_users(active)[0], new.recoded(active, item_map)
            log = Events.stacked(parts).merged(grading.aggregate)
            if follows_users(grading.grader, log):
                data = grading.with_users(log)
                rows = UserRows(touched, data.log, data.grades)
                after = replace(history.with_users(rows, user_map), n_added=n_added)
                return cls(data.grading, history, after, rows, regraded=False)

        parts = history.log(), new.recoded(user_map, item_map)
        log = Events.stacked(parts).merged(grading.aggregate, workers)
        return cls.of_whole(grading.regraded(log), history, touched)

    @classmethod
    def of_whole(cls, data: GradedLog, before: History, touched: np.ndarray) -> "LogUpdate":
        """Describe a log that has been graded afresh."""
        history = History.of(data.log, data.grades)
        return cls(data.grading, before, history, history.of_rows(touched), regraded=True)

    def data(self) -> GradedLog:
        """Return the whole log."""
        return GradedLog(self.history.log(), self.history.grades, self.grading)


def _warn_of_conflicts(grading: Grading, history: History, new: Events) -> None:
    if grading.binary and new.signal.max() > 1:
        warnings.warn(
            f"The model was fitted on bare clicks, so a y of up to {new.signal.max():g} counts as "
            "one click. To grade such signals, refit with them, or with a grader such as "
            "QuantileGrader().",
            stacklevel=4,
        )
    if grading.clock and (times := new.extras[TIME]).max() > history.latest:
        n_users = len(history.user_map)
        some = history.of_rows(np.arange(0, n_users, n_users // _USERS_FOR_TIMES + 1)).log
        warn_of_gap(np.r_[some.extras[TIME], history.latest, times], grading.clock.kind)
