"""Answer `explain`: split one score over a user's items, and say what kind of reason each is."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.events import Log
from .._data.ids import IdMap, known_rows, read_ids
from .._models.protocol import Explained
from .._models.snapshot import Snapshot
from .._rankers.protocol import UNKNOWN
from .._threads import SERIAL
from .visits import read_history, read_visit


def read_explained(snapshot: Snapshot, user: Any, item: Any, history: Any, owner: str) -> Explained:
    """Find the rows and the item that `explain` is asked about."""
    known = snapshot.history
    items = known_rows(item, known.item_map, "item")
    if user is None and history is not None and len(items) == 1:
        return Explained(*read_visit(snapshot, history, "history"), UNKNOWN, items[0], True)
    ids = read_ids(user, "user")
    if len(ids) != 1 or len(items) != 1:
        raise ValueError("explain takes one user and one item.")
    recent = read_history(snapshot, history, owner, SERIAL)
    if recent is not None and (log := _rows_of(recent, ids)):
        row = known.user_map.find(ids, "user")[0]
        return Explained(log, snapshot.grading.grade(log), row, items[0], folded_in=True)
    row = known_rows(user, known.user_map, "user")[0]
    return Explained(*known.of_users(IdMap.of_sorted(ids)), row, items[0])


def explanation(snapshot: Snapshot, score: Explained, k: int) -> pd.DataFrame:
    """List the largest contributions. For a model of order, a rising trend is one of them."""
    model, items = snapshot.model, score.log.items
    shares, reasons = model.contributions(score), np.where(items == score.item, "repeat", "history")
    if model.follows_order and model.item_trend is not None:
        untrended = model.core.contributions(score)
        if (lift := shares.sum() - untrended.sum()) > 0:
            items, shares = np.append(items, score.item), np.append(untrended, lift)
            reasons = np.append(reasons, "trend")
    order = np.argsort(-shares, kind="stable")[:k]
    ids, ranks = snapshot.history.item_map.ids[items[order]], np.arange(1, len(order) + 1)
    frame = pd.DataFrame({"item": ids, "rank": ranks, "contribution": shares[order]})
    return frame.assign(reason=reasons[order]) if model.follows_order else frame


def _rows_of(log: Log, ids: np.ndarray) -> Log:
    """Return one user's rows, under a map of that user alone."""
    log = log.recoded(IdMap.of_sorted(ids), log.item_map)
    return log.take(log.users != UNKNOWN)
