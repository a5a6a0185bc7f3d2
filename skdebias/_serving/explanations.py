"""Take scores apart: over a user's items, for `explain`, and by term, for `score_parts`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.events import Log
from .._data.history import UserRows
from .._data.ids import IdMap, known_rows, read_ids
from .._methods.protocol import Users
from .._rankers.protocol import UNKNOWN
from .._recommender.model import FAINT, Model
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
    n = len(rows.log)
    with serial_blas():
        rankers = model.rankers(user, SERIAL)
        weights = model.weights(rankers, user, aim)[0]
        total = model.total(rankers, weights, aim)
        rest, shares = total.scores(np.array([0]), np.array([item]), SERIAL), np.zeros(n)
        splits = [term.part.split(rows) for term in model.terms]
        counted = [
            (split, own._replace(own=np.full(n, own.own), average=None))
            for split, own in zip(splits, weights, strict=True)
            if split is not None
        ]
        if counted and n:
            by_row = model.total([pair[0] for pair in counted], [p[1] for p in counted], aim)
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
    columns, center, unit = {}, np.zeros(len(users.rows)), np.zeros(len(users.rows))
    with serial_blas():
        rankers = model.rankers(users, workers)
        weights = model.weights(rankers, users, aim)[0]
        total = model.total(rankers, weights, aim).scores(owners, items, workers)
        for term, ranker, weight in zip(model.terms, rankers, weights, strict=True):
            columns[term.name] = scores = ranker.scores(owners, items, workers)
            if term.name != REPEATS_TERM:
                # Rounded, they do not depend on how BLAS adds up a batch of this size.
                means, deviations = np.array(ranker.moments(), dtype=np.float32).astype(float)
                deviations = np.hypot(deviations, FAINT * term.deviation)
                columns[term.name] = (scores - means[owners]) / deviations[owners]
                center, unit = center + weight.own * means, unit + weight.own * deviations
    if clock and snapshot.estimators:  # so that the columns do not depend on what a fit finds
        columns[REPEATS_TERM] = columns.pop(REPEATS_TERM, np.zeros(len(items)))
    if clock:
        trend = np.append(model.trend.values, 1)[items] if model.trend else np.ones(len(items))
        columns["trend"] = trend
    return pd.DataFrame(columns | {"total": (total - center[owners]) / unit[owners]})


def _rows_of(log: Log | None, ids: np.ndarray) -> Log | None:
    """Return one user's rows, under a map of that user alone."""
    log = log and log.recoded(IdMap.of_sorted(ids), log.item_map)
    return log and log.take(log.users != UNKNOWN)
