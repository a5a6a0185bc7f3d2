"""From a Dask DataFrame to weighted shards, and all that a model needs but its vectors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._data.events import Events, Log
from .._data.features import NO_FEATURES
from .._data.history import History, ItemTotals
from .._data.ids import IdMap, concatenate_ids, factorize
from .._data.limits import check_memory
from .._data.times import check_half_life
from .._graded.calibration import MOST_HELD, held_clicks
from .._graded.defaults import LogSize, Setting
from .._solvers.objective import Objective
from .._solvers.relevance import RelevanceHead
from .._solvers.relevance_fit import fit_relevance, predictability
from .._state import publish
from .._threads import SERIAL, serial_blas
from .._weights.exposure import Exposure, ItemCounts
from .._weights.grading import (
    GradedLog,
    Grading,
    auto_grader,
    columns_of,
    fit_grader,
    grade,
    merge_rule,
)
from .._weights.propensity import PropensitySnapshot, unfitted_copy
from .._weights.weighers import InversePropensity, item_mass
from .._weights.weighting import Weighting
from . import _shards
from ._cluster import Cluster, add
from ._frames import by_user
from ._trend import fit_trend

_SAMPLE_ROWS = 200_000


class Prepared(NamedTuple):
    """The shards, and what they share."""

    shards: list[Future]
    grading: Grading
    no_users: History  # the items' ids, with no rows
    weigher: InversePropensity
    setting: Setting
    item_mass: np.ndarray
    item_rows: np.ndarray
    n_users: int
    varied: bool  # whether the grades differ
    relevance: RelevanceHead | None  # as far as a sample gives it
    trend: np.ndarray | None


class _Graded(NamedTuple):
    """The graded shards, and a bounded sample of every `stride`-th user, kept on a worker."""

    histories: list[Future]
    grading: Grading
    time_kind: str | None
    sample: Future
    stride: int


def prepare(cluster: Cluster, model: Any, setting: Setting, X: Any, y: Any, seed: int) -> Prepared:
    """Read, grade and weigh on the workers, as the parameters of `model` say."""
    histories, grading, time_kind, sample, stride = _graded(cluster, model, X, y)
    propensity = unfitted_copy(model.propensity)
    summaries = cluster.gather(_shards.summarise, histories, propensity.model, setting.grade_power)
    counts = ItemCounts(*add(*(summary.counts for summary in summaries)))
    totals = ItemTotals(*add(*(summary.totals for summary in summaries)))
    no_users, n_rows = (
        cluster.fetch(cluster.run(_without_users, histories[0])),
        int(totals.rows.sum()),
    )
    trend = None
    if time_kind is not None:
        clock, trend = fit_trend(cluster, histories, sample, totals, model.half_life, time_kind)
        grading = replace(grading, clock=clock)

    levels = Exposure.of_items(propensity.model, counts, None)
    publish(propensity, PropensitySnapshot(grading, no_users.user_map, no_users.item_map, levels))
    weighting = Weighting(model.ips_power, model.zero_weight, grade_power=setting.grade_power)
    weigher = InversePropensity(propensity if model.propensity_col is None else None, weighting)
    shared = cluster.share(weigher), cluster.share(grading.grader)
    weighting, size = cluster.fetch(cluster.run(_weigh_sample, *shared, sample, model.max_weight))
    weigher = replace(weigher, weighting=weighting)
    if n_rows >= _SAMPLE_ROWS:
        squares = sum(summary.target_squares for summary in summaries)
        size = LogSize(n_rows, counts.n_users, len(totals.rows), squares / n_rows, np.inf)

    lowest, highest = np.array([summary.grade_range for summary in summaries]).T
    varied = bool(lowest.min() < highest.max())
    n_held = [varied * -(-MOST_HELD * summary.n_rows // n_rows) for summary in summaries]
    head, predictable = None, 0.0
    if varied:
        sample = cluster.run(
            _stacked, *cluster.each(_shards.sample_but_held, histories, stride, n_held, seed)
        )
        fit = cluster.run(_sample_head, cluster.share(grading), sample, model.zero_weight, seed)
        head, predictable = cluster.fetch(fit)
    setting = setting.sized(size, predictable)
    exposure = np.sum([summary.exposure for summary in summaries], axis=0)
    mass = item_mass(exposure, totals.rows, setting.unobserved_power)
    shared = cluster.share(weigher), cluster.share(setting.terms() | {"item_mass": mass})
    shards = cluster.each(_shards.weighted, histories, *shared, n_held, seed)
    common = grading, no_users, weigher, setting, mass, totals.rows, counts.n_users
    return Prepared(shards, *common, varied, head, trend)


def _graded(cluster: Cluster, model: Any, X: Any, y: Any) -> _Graded:
    frame, layout = by_user(X, y, columns_of(model))
    check_half_life(model.half_life, model.time_col is not None)
    parts = cluster.partitions(frame)
    if y is None and model.time_col is None:  # then merging need not wait for the whole shuffle
        largest, time_kind = 1.0, None
    else:
        signals, kinds = zip(*cluster.gather(_shards.glance, parts), strict=True)
        largest, time_kind = max(signals), next(filter(None, kinds), None)
    rule = merge_rule(model.aggregate, model.grader, largest, y is None, model.time_col is not None)
    logs = cluster.each(_shards.merge, parts, rule)
    del parts
    surveys = cluster.gather(_shards.survey, logs)
    logs = [log for log, survey in zip(logs, surveys, strict=True) if survey]
    if not logs:
        raise ValueError("X has no rows (0 samples); at least one is needed.")
    item_ids, sizes, smallest_signals, largest_signals = zip(*filter(None, surveys), strict=True)
    if max(largest_signals) == 0:
        raise ValueError("y has no positive value: with no click there is nothing to learn from.")
    item_map = IdMap.of_sorted(factorize(concatenate_ids(list(item_ids)), "The item column").ids)
    check_memory(4 * len(item_map), model.n_components)

    items, stride = cluster.share(item_map), sum(sizes) // _SAMPLE_ROWS + 1
    sample = cluster.run(_stacked, *cluster.each(_shards.sample, logs, items, stride))
    grader = auto_grader(model.grader, max(largest_signals))
    grader = cluster.fetch(cluster.run(fit_grader, grader, sample))
    binary = grader is None and model.grader is not None and min(smallest_signals) == 1
    histories = cluster.each(_shards.graded, logs, items, cluster.share(grader))
    return _Graded(histories, Grading(layout, rule, grader, binary), time_kind, sample, stride)


def _stacked(*logs: Log) -> Log:
    users = IdMap.of_sorted(np.sort(concatenate_ids([log.user_map.ids for log in logs])))
    return Events.stacked([log.recoded(users, log.item_map) for log in logs]).merged("max")


def _without_users(history: History) -> History:
    log = history.log().take(np.arange(0))
    nobody = IdMap.of_sorted(log.user_map.ids[:0].copy())
    return History.of(replace(log, user_map=nobody), np.empty(0, dtype=np.float32))


def _weigh_sample(
    weigher: InversePropensity, grader: Any, log: Log, max_weight: float | None
) -> tuple[Weighting, LogSize]:
    grades = grade(grader, log).astype(np.float32)
    theta = weigher.theta_of_log(log, grades, _shards.unknown_users(log))
    weighting = weigher.weighting.fitted(theta, grades, max_weight)
    entries = weighting(theta, grades), weighting.targets(grades)
    return weighting, LogSize.of(Objective.of(log.users, log.items, *entries, log.shape))


def _sample_head(
    grading: Grading, log: Log, zero_weight: float, seed: int
) -> tuple[RelevanceHead | None, float]:
    """Fit a head on a sample, and return it without its users, and the grades' predictability."""
    data = GradedLog(log, grade(grading.grader, log).astype(np.float32), grading)
    with serial_blas():
        fit = fit_relevance(
            data, held_clicks(data.grades, seed), NO_FEATURES, zero_weight, seed, SERIAL
        )
    return None if fit is None else replace(fit.head, users=fit.head.users[:0]), predictability(fit)
