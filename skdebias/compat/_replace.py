"""Replace whole rows or columns in a snapshot whose ids are row and column numbers."""

from dataclasses import replace

import numpy as np

from .._data.events import Events, Log
from .._data.history import ItemRows, UserRows
from .._data.ids import IdMap
from .._models.factorization import factor_model
from .._models.snapshot import Snapshot
from .._threads import Workers, serial_blas
from .._weights.log_update import LogUpdate


def with_users(snapshot: Snapshot, rows: np.ndarray, log: Log, workers: Workers) -> Snapshot:
    """Give these users, perhaps new, the rows of the log's users."""
    new = UserRows(rows, log, snapshot.grading.grade(log))
    user_map = _numbered(snapshot.history.user_map, rows)
    with serial_blas():
        model = factor_model(snapshot.model).with_users(new, len(user_map), workers)
    history = snapshot.history.with_users(new, user_map)
    # The grader and the propensities have not seen these rows, so the next update starts afresh.
    return replace(snapshot.with_core(model), history=replace(history, n_added=history.n_rows))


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
    update = LogUpdate.of_whole(data, known, np.arange(0))
    items = ItemRows.of(update.history, np.sort(rows))
    model = factor_model(snapshot.model).solved_again(update, items, workers)
    return replace(snapshot.with_core(model), grading=update.grading, history=update.history)


def _numbered(known: IdMap, rows: np.ndarray) -> IdMap:
    n_ids = int(rows.max(initial=-1)) + 1
    return known if n_ids <= len(known) else IdMap.of_sorted(np.arange(n_ids))
