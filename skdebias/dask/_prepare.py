"""From a Dask DataFrame to weighted shards, and a model that lacks only its vectors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future
from sklearn.base import clone

from .._data.checks import check_memory
from .._data.history import History
from .._data.ids import IdMap, concatenate_ids, factorize
from .._data.log import Log
from .._graded.calibration import MOST_HELD
from .._graded.debiased import item_mass
from .._graded.defaults import LogSize, Setting, automatic, grade_trust
from .._graded.estimator import GradedIPSMF
from .._graded.weights import Weighting
from .._propensity import ItemCounts, PropensityEstimator
from .._solvers.objective import Objective
from ..preprocessing._grading import (
    GradedLog,
    auto_grader,
    fit_grader,
    grade,
    grader_columns,
    merge_rule,
)
from . import _shards
from ._cluster import Cluster
from ._frames import by_user

_SAMPLE_ROWS = 200_000


class Prepared(NamedTuple):
    """The shards, and the objective's terms that they share."""

    shards: list[Future]
    terms: dict[str, Any]
    item_rows: np.ndarray
    n_users: int
    varied: bool  # whether the clicks' grades differ


def prepare(cluster: Cluster, model: GradedIPSMF, X: Any, y: Any, seed: int) -> Prepared:
    """Merge, grade and weigh on the workers; what is fitted on the way is set on `model`."""
    columns = {"user": model.user_col, "item": model.item_col, "propensity": model.propensity_col}
    frame, model._layout = by_user(X, y, columns | grader_columns(model.grader))
    model._layout.describe(model)
    parts = cluster.partitions(frame)
    largest = 1.0 if y is None else max(cluster.gather(_shards.largest_signal, parts))
    model.aggregate_ = merge_rule(model.aggregate, model.grader, largest, y is None)
    logs = cluster.each(_shards.merge, parts, model.aggregate_)
    del parts
    surveys = cluster.gather(_shards.survey, logs)
    logs = [log for log, survey in zip(logs, surveys, strict=True) if survey]
    if not logs:
        raise ValueError("X has no rows (0 samples); at least one is needed.")
    item_ids, sizes, largest_signals = zip(*filter(None, surveys), strict=True)
    if max(largest_signals) == 0:
        raise ValueError("y has no positive value: with no click there is nothing to learn from.")
    item_map = IdMap.of_sorted(factorize(concatenate_ids(list(item_ids)), "The item column").ids)
    check_memory(4 * len(item_map), model.n_components)

    # A bounded sample of whole users, kept on a worker, fits the grader and the weights' scale.
    items = cluster.share(item_map)
    samples = cluster.each(_shards.sample, logs, items, sum(sizes) // _SAMPLE_ROWS + 1)
    sample = cluster.run(_stacked, *samples)
    grader = auto_grader(model.grader, max(largest_signals))
    model.grader_ = cluster.run(fit_grader, grader, sample).result()
    histories = cluster.each(_shards.graded, logs, items, cluster.share(model.grader_))
    del logs, samples

    propensity = clone(model.propensity or PropensityEstimator())
    summaries = cluster.gather(_shards.summarise, histories, propensity.model)
    counts = ItemCounts(*_shards.add(*(summary.counts for summary in summaries)))
    exposure, item_rows, n_rows = _shards.add(*(summary[1:4] for summary in summaries))
    model._history = cluster.run(_without_users, histories[0]).result()
    model.propensity_ = None
    if model.propensity_col is None:
        nobody = model._history.log(), model._history.grades
        propensity._describe(GradedLog(*nobody, model._layout, model.aggregate_, model.grader_))
        propensity._fit_items(counts, None)
        model.propensity_ = propensity
    model._weighting, trust = cluster.run(_weigh_sample, cluster.share(model), sample).result()

    squares = sum(summary.grade_squares for summary in summaries)
    size = LogSize(n_rows, counts.n_users, len(item_map), squares / n_rows, np.inf)
    if n_rows < _SAMPLE_ROWS:
        size = cluster.run(_measure, cluster.share(model), sample).result()
    setting = automatic(size, trust).updated(
        {name: getattr(model, name) for name in Setting._fields}
    )
    model._use(setting)
    mass = item_mass(exposure, item_rows, setting.unobserved_power)
    terms = {"unobserved": setting.unobserved_weight, "ridge": setting.alpha, "item_mass": mass}
    lowest, highest = np.array([summary.grade_range for summary in summaries]).T
    varied = bool(lowest.min() < highest.max())
    n_held = [varied * -(-MOST_HELD * summary.n_rows // n_rows) for summary in summaries]
    shared = cluster.share(model), cluster.share(terms)
    shards = cluster.each(_shards.weighted, histories, *shared, n_held, seed)
    return Prepared(shards, terms, item_rows, counts.n_users, varied)


def _stacked(*logs: Log) -> Log:
    users = IdMap.of_sorted(np.sort(concatenate_ids([log.user_map.ids for log in logs])))
    return Log.stacked([log.recoded(users, log.item_map) for log in logs]).merged("max")


def _without_users(history: History) -> History:
    log = history.log().take(np.arange(0))
    nobody = IdMap.of_sorted(log.user_map.ids[:0].copy())
    return History.of(replace(log, user_map=nobody), np.empty(0, dtype=np.float32))


def _weigh_sample(model: GradedIPSMF, log: Log) -> tuple[Weighting, float]:
    grades = grade(model.grader_, log).astype(np.float32)
    weighting = Weighting(model.ips_power, model.zero_weight)
    weighting = weighting.fitted(model._theta_of(log, grades), grades, model.max_weight)
    return weighting, grade_trust(Objective.of(log.users, log.items, grades, grades, log.shape))


def _measure(model: GradedIPSMF, log: Log) -> LogSize:
    entries = model._weigh(log, grade(model.grader_, log))
    return LogSize.of(Objective.of(log.users, log.items, *entries, log.shape))
