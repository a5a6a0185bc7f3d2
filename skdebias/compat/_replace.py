"""Replace whole rows or columns in a snapshot whose ids are row and column numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.events import Events, Log
from .._data.history import History
from .._data.ids import IdMap
from .._serving.snapshot import Snapshot
from .._threads import Workers, serial_blas


def with_users(snapshot: Any, rows: np.ndarray, log: Log, workers: Workers) -> Snapshot:
    """Give these users, perhaps new, the rows of the log's users."""
    known = snapshot.history
    new_grades = snapshot.grading.grade(log, known)
    user_map, old = _numbered(known.user_map, rows), known.log()
    kept = ~np.isin(old.users, rows)
    joined = Log.stacked([old.take(kept), replace(log, users=rows[log.users], user_map=user_map)])
    grades = np.concatenate([known.grades[kept], new_grades], dtype="f4")
    order = np.argsort(joined.users, kind="stable")
    with serial_blas():
        model = snapshot.model.with_users(rows, len(user_map), log, new_grades, workers)
    return replace(snapshot, history=History.of(joined.take(order), grades[order]), model=model)


def with_items(
    snapshot: Any,
    rows: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    workers: Workers,
) -> Snapshot:
    """Give these items, perhaps new, only these entries of (place in `rows`, user, signal)."""
    known, (places, users, signal) = snapshot.history, entries
    new = Events(users, rows[places], signal, known.user_map, _numbered(known.item_map, rows))
    events = Events.stacked([known.log().take(~np.isin(known.items, rows)), new])
    data = snapshot.grading.regraded(events.merged(snapshot.grading.aggregate, workers), known)
    nobody, chosen = np.zeros(new.shape[0], dtype=bool), np.isin(np.arange(new.shape[1]), rows)
    return snapshot.updated(data, snapshot.model.resolved(known, data, nobody, chosen, workers))


def _numbered(known: IdMap, rows: np.ndarray) -> IdMap:
    return IdMap.of_sorted(np.arange(max(len(known), rows.max(initial=-1) + 1)))
