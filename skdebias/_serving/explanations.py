"""Take scores apart: over a user's items, for `explain`, and by term, for `score_parts`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.events import Log
from .._data.history import UserRows
from .._data.ids import IdMap, known_rows, read_ids
from .._methods.protocol import Users
from .._rankers.protocol import UNKNOWN, Weights
from .._recommender.model import Model
from .._recommender.snapshot import Snapshot
from .._recommender.term import REPEATS_TERM
from .._threads import SERIAL, Workers, serial_blas
from .visits import read_history, read_visit


def read_explained(
    snapshot: Snapshot, user: Any, history: Any, owner: str
) -> tuple[Users, UserRows]:
    """Find the user whom `explain` is asked about, and their rows."""
    known, ids = snapshot.history, read_ids([] if user is None else user, "user")
    if user is None and history is not None:
        rows = UserRows(np.array([UNKNOWN]), *read_visit(snapshot, history, "history"))
    elif len(ids) != 1:
        raise ValueError("explain takes one user and one item.")
    elif log := _rows_of(read_history(snapshot, history, owner, SERIAL), ids):
        rows = UserRows(known.user_map.find(ids, "user"), log, snapshot.grading.grade(log))
    else:
        row = known_rows(user, known.user_map, "user")
        return snapshot.users(row), snapshot.with_propensities(known.of_rows(row))
    return snapshot.visitors(rows.log, rows.users, rows.grades), snapshot.with_propensities(rows)


def explanation(
    model: Model, user: Users, rows: UserRows, item: int, aim: float, k: int
) -> pd.DataFrame:
    """List the largest contributions. Where order counts, a rising trend is one of them."""
    items, shares = rows.log.items, contributions(model, user, rows, item, aim)
    reasons = np.where(items == item, "repeat", "history")
    follows_order = any(term.part.follows_order for term in model.terms)
    if follows_order and model.trend is not None:
        untrended = contributions(replace(model, trend=None), user, rows, item, aim)
        if (lift := shares.sum() - untrended.sum()) > 0:
            items, shares = np.append(items, item), np.append(untrended, lift)
            reasons = np.append(reasons, "trend")
    order = np.argsort(-shares, kind="stable")[:k]
    ids, ranks = user.history.item_map.ids[items[order]], np.arange(1, len(order) + 1)
    frame = pd.DataFrame({"item": ids, "rank": ranks, "contribution": shares[order]})
    return frame.assign(reason=reasons[order]) if follows_order else frame


def contributions(model: Model, user: Users, rows: UserRows, item: int, aim: float) -> np.ndarray:
    """Split a user's score over their rows, which share equally what none of them accounts for."""
    n, share = len(rows.log), model.dial.share(aim)
    with serial_blas():
        standards = model.standards(user, SERIAL)
        weights = model.weights(standards, user, share)[0]
        total = model.total(standards.rankers, weights, share)
        rest, shares = total.scores(np.array([0]), np.array([item]), SERIAL), np.zeros(n)
        splits = [term.part.split(rows) for term in model.terms]
        counted = [
            (split, Weights(np.full(n, own.own), None, own.by_item))
            for split, own in zip(splits, weights, strict=True)
            if split is not None
        ]
        if counted and n:
            by_row = model.total([pair[0] for pair in counted], [p[1] for p in counted], share)
            shares = by_row.scores(np.arange(n), np.full(n, item), SERIAL)
    return shares + (rest - shares.sum()) / max(n, 1)


def score_parts(
    snapshot: Snapshot,
    users: Users,
    pairs: tuple[np.ndarray, np.ndarray],
    aim: float,
    workers: Workers,
) -> pd.DataFrame:
    """Return each term's standardised score for some (place among the `users`, item) pairs."""
    model, (owners, items), clock = snapshot.model, pairs, snapshot.grading.clock
    with serial_blas():
        rankers, means, _, scales = standards = model.standards(users, workers)
        weights = model.weights(standards, users, share := model.dial.share(aim))[0]
        total = model.total(rankers, weights, share).scores(owners, items, workers)
    columns = {
        term.name: (ranker.scores(owners, items, workers) - mean[owners]) * scale[owners]
        for term, ranker, mean, scale in zip(model.terms, rankers, means, scales, strict=True)
    }
    if clock and snapshot.estimators:  # so that the columns do not depend on what a fit finds
        columns[REPEATS_TERM] = columns.pop(REPEATS_TERM, np.zeros(len(items)))
    if clock:
        trend = model.trend and np.append(model.trend.values, 1)[items]
        columns["trend"] = np.ones(len(items)) if trend is None else trend
    # The total is centred, and divided by the sum of the standardised columns' weights.
    own = np.array([weight.own for weight in weights])
    unit = (own / scales)[[term.name != REPEATS_TERM for term in model.terms]].sum(axis=0)
    return pd.DataFrame(
        columns | {"total": (total - (own * means).sum(axis=0)[owners]) / unit[owners]}
    )


def _rows_of(log: Log | None, ids: np.ndarray) -> Log | None:
    """Return one user's rows, under a map of that user alone."""
    log = log and log.recoded(IdMap.of_sorted(ids), log.item_map)
    return log and log.take(log.users != UNKNOWN)
