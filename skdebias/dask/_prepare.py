"""From a Dask DataFrame to weighted shards, and all that a model needs but its vectors."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from distributed import Future

from .._data.events import PROPENSITY, TIME, Events, Log
from .._data.history import History, ItemTotals
from .._data.ids import IdMap, concatenate_ids, factorize
from .._data.limits import check_memory
from .._data.times import check_half_life
from .._models.two_heads.held_out import MOST_HELD, held_clicks
from .._models.two_heads.projected import ProjectedHeads
from .._solvers.mf.log_size import LogSize
from .._solvers.mf.objective import Objective
from .._solvers.mf.stopping import HOLD_OUT_EPOCHS
from .._solvers.relevance.fit import RelevanceFit, fit_relevance
from .._state import publish
from .._threads import SERIAL, serial_blas
from .._training.mf import MFParameters, MFTrainer, WeightedLog
from .._tuning.mf_defaults import MFDefaults, with_priors
from .._tuning.split import MOST_SEARCHED_ROWS
from .._weights.exposure import Exposure, ItemCounts
from .._weights.grading import (
    GradedLog,
    Grading,
    auto_grader,
    check_any_signal,
    columns_of,
    fit_grader,
    grade,
    is_binary,
    merge_rule,
)
from .._weights.propensity import PropensityEstimator, PropensitySnapshot, fit_nested, unfitted_copy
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
    parameters: MFParameters
    item_mass: np.ndarray  # (n_items,)
    item_rows: np.ndarray  # (n_items,)
    n_users: int
    varied: bool  # whether the grades differ
    relevance: RelevanceFit | None  # as far as a sample gives it
    measured_aim: float | None
    trend: np.ndarray | None


class _Graded(NamedTuple):
    """The graded shards, and a bounded sample of every `stride`-th user, kept on a worker."""

    histories: list[Future]
    grading: Grading
    time_kind: str | None
    sample: Future
    stride: int


def prepare(
    cluster: Cluster, model: Any, parameters: MFParameters, X: Any, y: Any, seed: int
) -> Prepared:
    """Read, grade and weigh on the workers, as the estimator `model` says."""
    histories, grading, time_kind, sample, stride = _graded(cluster, model, X, y)
    propensity, power = unfitted_copy(model.propensity), parameters.grade_power
    summaries = cluster.gather(_shards.summarise, histories, propensity.model, power)
    counts = ItemCounts(*add(*(summary.counts for summary in summaries)))
    totals = ItemTotals(*add(*(summary.totals for summary in summaries)))
    sizes = [int(summary.totals.rows.sum()) for summary in summaries]
    no_users, n_rows = cluster.fetch(cluster.run(_without_users, histories[0])), sum(sizes)
    trend = None
    if time_kind is not None:
        timed = histories, sample, totals, counts.n_users
        clock, trend = fit_trend(cluster, *timed, model.half_life, time_kind)
        grading = replace(grading, clock=clock)

    levels = Exposure.of_items(propensity.model, counts, None)
    publish(propensity, PropensitySnapshot(grading, no_users.user_map, no_users.item_map, levels))
    estimator = None if PROPENSITY in grading.layout.positions else propensity
    weigher = InversePropensity(estimator, parameters.weighting())
    shared = cluster.share(weigher), cluster.share(grading.grader)
    weighting, size = cluster.fetch(cluster.run(_weigh_sample, *shared, sample, model.max_weight))
    weigher = replace(weigher, weighting=weighting)
    if n_rows >= _SAMPLE_ROWS:
        squares = sum(summary.target_squares for summary in summaries)
        size = LogSize(n_rows, counts.n_users, len(totals.rows), squares / n_rows, np.inf)

    varied = bool(np.ptp([summary.grade_range for summary in summaries]) > 0)
    n_held, relevance = [varied * -(-MOST_HELD * own // n_rows) for own in sizes], None
    if varied:
        parts = cluster.each(_shards.sample_but_held, histories, stride, n_held, seed)
        given = cluster.share(grading), cluster.run(_stacked, *parts), model.zero_weight, seed
        relevance = cluster.fetch(cluster.run(_sample_relevance, *given))
    measured_aim = None
    if n_rows <= MOST_SEARCHED_ROWS and (parameters.alpha is None or parameters.aim is None):
        whole = cluster.run(_stacked, *cluster.each(History.log, histories))
        settings = cluster.share(grading), cluster.share((model.propensity, parameters)), seed
        parameters, measured_aim = cluster.fetch(cluster.run(_searched, whole, *settings))
    parameters = with_priors(parameters, size)
    mass = item_mass(totals.inverse_grades, totals.rows, parameters.unobserved_power)
    objective = map(cluster.share, (weigher, parameters, mass))
    shards = cluster.each(_shards.weighted, histories, *objective, n_held, seed)
    common = grading, no_users, weigher, parameters, mass, totals.rows, counts.n_users
    return Prepared(shards, *common, varied, relevance, measured_aim, trend)


def _graded(cluster: Cluster, model: Any, X: Any, y: Any) -> _Graded:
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

    items, stride = cluster.share(item_map), sum(sizes) // _SAMPLE_ROWS + 1
    sample = cluster.run(_stacked, *cluster.each(_shards.sample, logs, items, stride))
    grader = auto_grader(model.grader, max(largest_signals))
    grader = cluster.fetch(cluster.run(fit_grader, grader, sample))
    binary = is_binary(model.grader, grader, min(smallest_signals))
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
    return weighting, LogSize.of(Objective.of(log, *entries))


def _sample_relevance(
    grading: Grading, log: Log, zero_weight: float, seed: int
) -> RelevanceFit | None:
    """Fit a relevance head on a sample, and return it without its users."""
    data = GradedLog(log, grade(grading.grader, log).astype(np.float32), grading)
    with serial_blas():
        held = held_clicks(data.grades, seed)
        fit = fit_relevance(data, held, zero_weight, seed, SERIAL)
    return fit and fit._replace(head=replace(fit.head, user_means=fit.head.user_means[:0]))


def _searched(
    log: Log, grading: Grading, given: tuple[PropensityEstimator | None, MFParameters], seed: int
) -> tuple[MFParameters, float | None]:
    """Resolve the parameters and the automatic aim as a local fit does, on one worker."""
    data = GradedLog(log, grade(grading.grader, log).astype(np.float32), grading)
    with serial_blas():
        propensity = fit_nested(given[0], data, seed)
        defaults = MFDefaults(data, propensity, seed, SERIAL)
        weighted = WeightedLog.of(data, propensity, given[1], SERIAL)
        parameters = defaults.resolved(given[1], LogSize.of(weighted.objective))
        trainer = MFTrainer(data, parameters, seed, SERIAL)
        if trainer.relevance is None:
            return parameters, None
        heads = trainer.fit(weighted, parameters.for_trial(1, HOLD_OUT_EPOCHS))[0]
        return parameters, defaults.measured_aim(cast(ProjectedHeads, heads), parameters)
