"""From a Dask DataFrame to graded shards, and what is known of the whole log."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._data.events import PROPENSITY, TIME, Events, Log
from .._data.history import History, ItemTotals
from .._data.ids import IdMap, concatenate_ids, factorize
from .._data.limits import check_memory
from .._data.times import check_half_life
from .._recommender.held_out import MOST_ROWS
from .._weights.exposure import Exposure, ItemCounts
from .._weights.grading import (
    Grading,
    auto_grader,
    check_any_signal,
    columns_of,
    fit_grader,
    is_binary,
    merge_rule,
)
from .._weights.propensity import unfitted_copy
from .._weights.stored_log import StoredLog
from .._weights.trend import Trend
from . import _shards
from ._cluster import Cluster, add
from ._frames import by_user
from ._trend import fit_trend


class Prepared(NamedTuple):
    """The shards' histories, a bounded `sample` of their users on a worker, and what they share."""

    histories: list[Future]
    sample: Future
    shared: StoredLog  # which has every item, and no user
    totals: ItemTotals
    n_users: int
    trend: Trend | None


def prepare(cluster: Cluster, model: Any, X: Any, y: Any) -> Prepared:
    """Read and grade on the workers, as the estimator `model` says."""
    histories, grading, time_kind, sample = _graded(cluster, model, X, y)
    kind = unfitted_copy(model.propensity).model
    summaries = cluster.gather(_shards.summarise, histories, kind)
    counts = ItemCounts(*add(*(summary.counts for summary in summaries)))
    totals, trend = ItemTotals(*add(*(summary.totals for summary in summaries))), None
    if time_kind is not None:
        timed = histories, sample, totals, counts.n_users
        clock, trend = fit_trend(cluster, *timed, model.half_life, time_kind)
        grading = replace(grading, clock=clock)
    is_known = PROPENSITY in grading.layout.positions
    exposure = None if is_known else Exposure.of_items(kind, counts, None)
    shared = StoredLog(grading, cluster.fetch(cluster.run(_without_users, histories[0])), exposure)
    return Prepared(histories, sample, shared, totals, counts.n_users, trend)


def _graded(
    cluster: Cluster, model: Any, X: Any, y: Any
) -> tuple[list[Future], Grading, str | None, Future]:
    frame, layout = by_user(X, y, columns_of(model))
    check_half_life(model.half_life, timed := TIME in layout.positions)
    parts = cluster.partitions(frame)
    if y is None and not timed:  # then merging need not wait for the whole shuffle
        signal, time_kind = np.ones(1), None
    else:
        signals, kinds = zip(*cluster.gather(_shards.glance, parts), strict=True)
        signal, time_kind = np.concatenate(signals), next(filter(None, kinds), None)
    rule = merge_rule(model.aggregate, model.grader, signal, y is None, timed)
    logs = cluster.each(_shards.merge, parts, rule)
    del parts
    surveys = cluster.gather(_shards.survey, logs)
    logs = [log for log, survey in zip(logs, surveys, strict=True) if survey]
    if not logs:
        raise ValueError("X has no rows (0 samples); at least one is needed.")
    item_ids, sizes, smallest_signals, largest_signals = zip(*filter(None, surveys), strict=True)
    check_any_signal(max(largest_signals))
    item_map = IdMap.of_sorted(factorize(concatenate_ids(list(item_ids)), "The item column").ids)
    check_memory(4 * len(item_map), model.n_components)

    items, stride = cluster.share(item_map), -(-sum(sizes) // MOST_ROWS)
    sample = cluster.run(_stacked, *cluster.each(_shards.sample, logs, items, stride))
    grader = auto_grader(model.grader, max(largest_signals))
    grader = cluster.fetch(cluster.run(fit_grader, grader, sample))
    binary = is_binary(model.grader, grader, min(smallest_signals))
    histories = cluster.each(_shards.graded, logs, items, cluster.share(grader))
    return histories, Grading(layout, rule, grader, binary), time_kind, sample


def _stacked(*logs: Log) -> Log:
    users = IdMap.of_sorted(np.sort(concatenate_ids([log.user_map.ids for log in logs])))
    return Events.stacked([log.recoded(users, log.item_map) for log in logs]).merged("max")


def _without_users(history: History) -> History:
    log = history.log().take(np.arange(0))
    nobody = IdMap.of_sorted(log.user_map.ids[:0].copy())
    return History.of(replace(log, user_map=nobody), np.empty(0, dtype=np.float32))
