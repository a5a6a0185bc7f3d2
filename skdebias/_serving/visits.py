"""Read the rows that come with a request: a `history`, or the bare items of a visit."""

from typing import Any

import numpy as np

from .._data.derived import derived
from .._data.events import FIRST_TIME, N_EVENTS, PROPENSITY, SHOWN, SHOWN_CLICKS, TIME, Events, Log
from .._data.ids import IdMap, read_ids
from .._data.reading import split_argument
from .._data.table import has_no_rows
from .._rankers.protocol import UNKNOWN
from .._recommender.snapshot import Snapshot
from .._threads import Workers
from .._weights.grading import grader_columns
from ..preprocessing import QuantileGrader


def read_history(snapshot: Snapshot, history: Any, owner: str, workers: Workers) -> Log | None:
    """Return all the rows of the users in `recommend`'s history, under the fitted item map."""
    if history is None:
        return None
    X, y = split_argument(history, "history")
    if has_no_rows(X):  # a visitor with no events yet
        return None
    grading = snapshot.grading
    events = grading.read(X, y, snapshot.history, owner, workers, lenient=True)
    events = events.recoded(events.user_map, snapshot.history.item_map)
    events = events.take(events.items != UNKNOWN)  # and the users who have no other rows go too
    users = IdMap.of_sorted(events.user_map.ids[np.unique(events.users)])
    given = events.recoded(users, events.item_map).merged(grading.aggregate, workers)
    stored, _ = snapshot.history.of_users(given.user_map)
    if len(stored) == 0:
        return given
    if not given.counted:  # a y states the pair's whole signal, where a bare event adds to it
        stored = stored.take(~np.isin(stored.keys(), given.keys()))
    return Events.stacked([stored, given]).merged(grading.aggregate)


def read_visit(snapshot: Snapshot, items: Any, name: str) -> tuple[Log, np.ndarray]:
    """Return the known items of a visit, oldest first, as the graded rows of one unknown user.

    If the model was fitted on a y, the visit has none, and each item gets a typical grade.
    """
    history, grading = snapshot.history, snapshot.grading
    rows = history.item_map.find(read_ids(items, name), name)
    rows = rows[rows != UNKNOWN]
    known, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    lasts = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
    extras: dict[str, np.ndarray] = {}
    if grading.clock:
        has_order = not isinstance(items, set | frozenset)
        times = grading.clock.after(history.latest, has_order * np.array([lasts, firsts]))
        extras |= {TIME: times[0], FIRST_TIME: times[1], N_EVENTS: counts.astype(float)}
    if PROPENSITY in grading.layout.positions:
        extras[PROPENSITY] = np.full(len(known), history.typical_propensity())
        extras[SHOWN] = extras[SHOWN_CLICKS] = np.zeros(len(known), dtype=np.float32)
    signal = counts.astype(float) if grading.aggregate == "sum" else np.ones(len(known))
    maps = _nobody(history.user_map), history.item_map
    log = Log(np.zeros(len(known), dtype=np.int32), known, signal, *maps, extras, counted=True)
    if not history.counted or grader_columns(grading.grader):
        return log, np.full(len(log), snapshot.typical_grade(), dtype=np.float32)
    if type(grading.grader) is not QuantileGrader or (signal != 1).any():
        return log, grading.grade(log)
    if len(log) not in (remembered := _grades_by_length(snapshot)):
        remembered[len(log)] = grading.grade(log)[:1]
    return log, remembered[len(log)].repeat(len(log))


@derived
def _grades_by_length(snapshot: Snapshot) -> dict[int, np.ndarray]:
    """Remember the grade in each length of visit without repeats: a grader is slow to ask."""
    return {}


def _nobody(users: IdMap) -> IdMap:
    """Return a map of one id, of the users' type, that a grader of each user will not know."""
    if users.ids.dtype == object:
        return IdMap.of_sorted(np.array(["\0"], dtype=object))
    return IdMap.of_sorted(np.array([np.iinfo(np.int64).min]))
