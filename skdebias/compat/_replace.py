"""Replace whole rows or columns in a snapshot whose ids are row and column numbers."""

from dataclasses import replace

import numpy as np

from .._data.events import Events, Log
from .._data.history import UserRows
from .._data.ids import IdMap
from .._recommender.snapshot import Snapshot
from .._threads import Workers, serial_blas
from .._weights.log_update import LogUpdate


def with_users(snapshot: Snapshot, rows: np.ndarray, log: Log, workers: Workers) -> Snapshot:
    """Give these users, perhaps new, the rows of the log's users."""
    new = UserRows(rows, log, snapshot.grading.grade(log))
    user_map = _numbered(snapshot.history.user_map, rows)
    # The grader has not seen these rows, so the next update starts afresh.
    update = LogUpdate.of_users(snapshot, new, user_map, n_added=snapshot.history.n_rows)
    with serial_blas():
        return snapshot.updated(update, workers)


def with_items(
    snapshot: Snapshot,
    rows: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    workers: Workers,
) -> Snapshot:
    """Give these items, perhaps new, only these entries of (place in `rows`, user, signal)."""
    known, (places, users, signal) = snapshot.history, entries
    new = Events(users, rows[places], signal, known.user_map, _numbered(known.item_map, rows))
    events = Events.stacked([known.log().take(~np.isin(known.items, rows)), new])
    data = snapshot.grading.regraded(events.merged(snapshot.grading.aggregate, workers))
    update = replace(LogUpdate.of_whole(snapshot, data), stale_items=np.sort(rows))
    return snapshot.updated(update, workers)


def _numbered(known: IdMap, rows: np.ndarray) -> IdMap:
    n_ids = int(rows.max(initial=-1)) + 1
    return known if n_ids <= len(known) else IdMap.of_sorted(np.arange(n_ids))
