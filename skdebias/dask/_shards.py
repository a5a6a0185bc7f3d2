"""What a worker does with one shard: all the rows of some users. Every task is a pure function."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from .._data.checks import check_probabilities
from .._data.events import TIME, Log
from .._data.history import History, ItemTotals, inverse_grades
from .._data.ids import IdMap
from .._data.ragged import Ragged
from .._data.reading import read_events
from .._data.times import read_times
from .._models.factorization import factor_model
from .._models.snapshot import Snapshot
from .._models.two_heads.held_out import held_clicks
from .._rankers.protocol import UNKNOWN
from .._solvers.mf.objective import Objective
from .._threads import serial_blas
from .._training.mf import MFParameters
from .._weights.exposure import ItemCounts
from .._weights.grading import grade
from .._weights.weighers import InversePropensity

_GLANCED_ROWS = 1000


@dataclass(frozen=True)
class Shard:
    """Some users' graded rows under the shared item map, and the objective's entries for them."""

    history: History
    objective: Objective


class Summary(NamedTuple):
    """What the client learns from a graded shard."""

    counts: ItemCounts
    totals: ItemTotals
    grade_range: tuple[float, float]
    target_squares: float


@sizeof.register(Shard)
@sizeof.register(History)
@sizeof.register(Objective)
@sizeof.register(Log)
@sizeof.register(Ragged)
def _size(value: Any) -> int:
    """Let workers weigh these when they spill to disk."""
    return sum(sizeof(field) for field in vars(value).values())


def glance(frame: pd.DataFrame) -> tuple[np.ndarray, str | None]:
    """Return what decides the rule for merging: some y with the largest, and the kind of times."""
    if frame.empty:
        return np.zeros(1), None
    y = pd.to_numeric(frame.get("y", pd.Series([1.0])), errors="coerce").fillna(0).to_numpy(float)
    kind = read_times(frame[TIME].iloc[:1], "The time column")[1] if TIME in frame else None
    return np.append(y[:_GLANCED_ROWS], y.max()), kind


def merge(frame: pd.DataFrame, rule: str) -> Log | None:
    """Validate and merge one partition; an empty one gives None."""
    if frame.empty:
        return None
    roles: dict[str, Any] = {role: role for role in frame if role != "y"}
    events = read_events(frame, frame.get("y"), roles)[0]
    if "propensity" in roles:
        check_probabilities(events.extras["propensity"], "Column 'propensity'")
    return events.merged(rule)


def survey(log: Log | None) -> tuple[np.ndarray, int, float, float] | None:
    """Return a merged partition's item ids, number of rows, and smallest and largest signal."""
    if log is None:
        return None
    return log.item_map.ids, len(log), float(log.signal.min()), float(log.signal.max())


def sample(log: Log, item_map: IdMap, stride: int) -> Log:
    """Return all the rows of every `stride`-th user."""
    users = IdMap.of_sorted(log.user_map.ids[::stride])
    return log.take(log.users % stride == 0).recoded(users, item_map)


def sample_but_held(history: History, stride: int, n_held: int, seed: int) -> Log:
    """Return a `sample` without the clicks that `weighted` will hold out."""
    kept = np.ones(len(history.items), dtype=bool)
    kept[held_clicks(history.grades, seed, n_held)] = False
    return sample(history.log().take(kept), history.item_map, stride)


def graded(log: Log, item_map: IdMap, grader: Any) -> History:
    """Grade a merged partition, and number its items as all shards do."""
    log = log.recoded(log.user_map, item_map)
    return History.of(log.compact(), grade(grader, log).astype(np.float32))


def summarise(history: History, model: str, grade_power: float) -> Summary:
    """Count what the propensities and the default settings depend on."""
    log, grades = history.log(), history.grades
    targets = inverse_grades(grades)
    return Summary(
        ItemCounts.of(log, targets, model),
        history.totals,
        (float(grades.min()), float(grades.max())),
        float((grades ** (2 * grade_power)).sum(dtype=np.float64)),
    )


def unknown_users(log: Log) -> np.ndarray:
    """Return a shard's users' rows in the shared model, which knows none of them."""
    return np.full(log.shape[0], UNKNOWN)


def weighted(
    history: History,
    weigher: InversePropensity,
    parameters: MFParameters,
    item_mass: np.ndarray,
    n_held: int,
    seed: int,
) -> Shard:
    """Weigh a shard, and choose some clicks to hold out."""
    log = history.log()
    entries = weigher.entries(log, history.grades, unknown_users(log))
    objective = Objective.of(log, *entries)
    held = held_clicks(history.grades, seed, n_held)
    return Shard(history, parameters.penalised(objective, item_mass, held))


def held_out(
    shard: Shard, users: np.ndarray, items: np.ndarray, weigher: InversePropensity
) -> tuple[np.ndarray, ...]:
    """Return the held-out clicks' grades, propensities, and user and item vectors."""
    held, log, grades = shard.objective.held, shard.history.log(), shard.history.grades
    theta = weigher.theta_of_log(log, grades, unknown_users(log))[held]
    theta = weigher.without_own_click(theta, log, grades, held)
    return grades[held], theta, users[log.users[held]], items[log.items[held]]


def with_users(items_only: Snapshot, history: History, *by_head: np.ndarray) -> Snapshot:
    """Complete the snapshot of the items' side with some users' rows, and their vectors."""
    with serial_blas():
        model = factor_model(items_only.model).with_user_vectors(*by_head)
    return replace(items_only.with_core(model), history=history)


def snapshot(shard: Shard, items_only: Snapshot, *by_head: np.ndarray) -> Snapshot:
    """Return a snapshot that knows all items and this shard's users."""
    return with_users(items_only, shard.history, *by_head)
