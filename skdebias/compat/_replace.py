"""Replace whole rows or columns of a model whose ids are row and column numbers."""

import copy
from dataclasses import replace

import numpy as np

from .._data.history import History
from .._data.ids import IdMap
from .._data.log import Log
from .._graded.weighted import WeightedRecommender, with_rows
from .._threads import Workers, serial_blas


def with_users(model: WeightedRecommender, rows: np.ndarray, log: Log) -> WeightedRecommender:
    """Return a copy in which these users, perhaps new, have the rows of the log's users."""
    result, known = copy.copy(model), model._history
    with Workers(model.n_jobs) as workers:
        vectors = model._fold_in(log, np.full(len(rows), -1), workers)
    user_map, old = _numbered(known.user_map, rows), known.log()
    kept = ~np.isin(old.users, rows)
    joined = Log.stacked([old.take(kept), replace(log, users=rows[log.users], user_map=user_map)])
    grades = np.concatenate([known.grades[kept], model._grade(log)], dtype=np.float32)
    order = np.argsort(joined.users, kind="stable")
    result._history = History.of(joined.take(order), grades[order])
    result.user_factors_ = with_rows(model.user_factors_, len(user_map), model._averages[0])
    result.user_factors_[rows] = vectors
    return result


def with_items(
    model: WeightedRecommender,
    rows: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> WeightedRecommender:
    """Return a copy in which these items have only these (place in `rows`, user, signal)."""
    result, old, (places, users, signal) = copy.copy(model), model._history.log(), entries
    new = Log(users, rows[places], signal, old.user_map, _numbered(old.item_map, rows))
    with Workers(model.n_jobs) as workers, serial_blas():
        log = Log.stacked([old.take(~np.isin(old.items, rows)), new])
        log = log.merged(model.aggregate_, workers)
        chosen = np.isin(np.arange(log.shape[1]), rows)
        result._resolve(model._regraded(log), np.zeros(log.shape[0], bool), chosen, workers)
    return result


def _numbered(known: IdMap, rows: np.ndarray) -> IdMap:
    return IdMap.of_sorted(np.arange(max(len(known), rows.max(initial=-1) + 1)))
