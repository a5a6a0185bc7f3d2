"""From a Dask DataFrame to weighted shards, and all that a model needs but its vectors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._data.events import Events, Log
from .._data.history import History
from .._data.ids import IdMap, concatenate_ids, factorize
from .._data.limits import check_memory
from .._graded.calibration import MOST_HELD
from .._graded.defaults import LogSize, Setting
from .._solvers.objective import Objective
from .._solvers.relevance import RelevanceHead
from .._state import publish
from .._weights.exposure import Exposure, ItemCounts
from .._weights.grading import (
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
from ._cluster import Cluster
from ._frames import by_user
from ._relevance import sample_head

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
    varied: bool  # whether the clicks' grades differ
    relevance: RelevanceHead | None  # as far as a sample gives it


def prepare(cluster: Cluster, model: Any, setting: Setting, X: Any, y: Any, seed: int) -> Prepared:
    """Read, grade and weigh on the workers, as the parameters of `model` say."""
    frame, layout = by_user(X, y, columns_of(model))
    parts = cluster.partitions(frame)
    largest = 1.0 if y is None else max(cluster.gather(_shards.largest_signal, parts))
    rule = merge_rule(model.aggregate, model.grader, largest, y is None)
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

    # A bounded sample of whole users, kept on a worker, fits the grader and the weights' scale.
    items = cluster.share(item_map)
    stride = sum(sizes) // _SAMPLE_ROWS + 1
    samples = cluster.each(_shards.sample, logs, items, stride)
    sample = cluster.run(_stacked, *samples)
    grader = auto_grader(model.grader, max(largest_signals))
    grader = cluster.fetch(cluster.run(fit_grader, grader, sample))
    binary = grader is None and model.grader is not None and min(smallest_signals) == 1
    grading = Grading(layout, rule, grader, binary)
    histories = cluster.each(_shards.graded, logs, items, cluster.share(grader))
    del logs, samples

    propensity = unfitted_copy(model.propensity)
    summaries = cluster.gather(_shards.summarise, histories, propensity.model, setting.grade_power)
    counts = ItemCounts(*_shards.add(*(summary.counts for summary in summaries)))
    exposure, item_rows, n_rows = _shards.add(*(summary[1:4] for summary in summaries))
    no_users = cluster.fetch(cluster.run(_without_users, histories[0]))
    levels = Exposure.of_items(propensity.model, counts, None)
    publish(propensity, PropensitySnapshot(grading, no_users.user_map, item_map, levels))
    weighting = Weighting(model.ips_power, model.zero_weight, grade_power=setting.grade_power)
    weigher = InversePropensity(propensity if model.propensity_col is None else None, weighting)
    shared = cluster.share(weigher), cluster.share(grader)
    weighting, size = cluster.fetch(cluster.run(_weigh_sample, *shared, sample, model.max_weight))
    weigher = replace(weigher, weighting=weighting)

    if n_rows >= _SAMPLE_ROWS:
        squares = sum(summary.target_squares for summary in summaries)
        size = LogSize(n_rows, counts.n_users, len(item_map), squares / n_rows, np.inf)
    lowest, highest = np.array([summary.grade_range for summary in summaries]).T
    varied = bool(lowest.min() < highest.max())
    n_held = [varied * -(-MOST_HELD * summary.n_rows // n_rows) for summary in summaries]
    samples = cluster.each(_shards.sample_but_held, histories, stride, n_held, seed)
    sample = cluster.run(_stacked, *samples)
    head, predictable = cluster.fetch(
        cluster.run(sample_head, grading, sample, model.zero_weight, seed)
    )
    setting = setting.sized(size, predictable)
    mass = item_mass(exposure, item_rows, setting.unobserved_power)
    shared = cluster.share(weigher), cluster.share(setting.terms() | {"item_mass": mass})
    shards = cluster.each(_shards.weighted, histories, *shared, n_held, seed)
    return Prepared(
        shards, grading, no_users, weigher, setting, mass, item_rows, counts.n_users, varied, head
    )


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
