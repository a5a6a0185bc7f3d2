"""What a worker does with one shard: all the rows of some users. Every task is a pure function."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from .._algebra import gramian, pair_scores, project
from .._data.events import Log
from .._data.history import History, inverse_grades
from .._data.ids import IdMap
from .._data.pairs import sums_by
from .._data.ragged import Ragged
from .._data.reading import read_events
from .._graded.calibration import held_clicks
from .._kernels.sgd import accumulate
from .._kernels.simd import padded_zeros, width_hint
from .._rankers.protocol import UNKNOWN
from .._serving.snapshot import Snapshot
from .._solvers.epochs import user_rows
from .._solvers.heads import TwoHeads
from .._solvers.objective import Objective
from .._solvers.rows import FixedSide
from .._threads import serial_blas
from .._weights.exposure import ItemCounts
from .._weights.grading import grade
from .._weights.weighers import InversePropensity, item_exposure

_USER_STEPS = 6


@dataclass(frozen=True)
class Shard:
    """Some users' graded rows under the shared item map, and the objective's entries for them."""

    history: History
    objective: Objective


class Summary(NamedTuple):
    """What the client learns from a graded shard."""

    counts: ItemCounts
    exposure: np.ndarray  # Σ 1/γ by item
    item_rows: np.ndarray
    n_rows: int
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


def largest_signal(frame: pd.DataFrame) -> float:
    """Return the largest y of a partition, which decides the "auto" rule for merging."""
    if "y" not in frame or frame.empty:
        return 0.0
    return float(np.nan_to_num(pd.to_numeric(frame["y"], errors="coerce").max()))


def merge(frame: pd.DataFrame, rule: str) -> Log | None:
    """Validate and merge one partition; an empty one gives None."""
    if frame.empty:
        return None
    roles: dict[str, Any] = {role: role for role in frame if role != "y"}
    return read_events(frame, frame.get("y"), roles)[0].merged(rule)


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
    targets, clicks = inverse_grades(grades), grades[grades > 0]
    return Summary(
        ItemCounts.of(log, targets, model),
        item_exposure(log.items, grades, log.shape[1]),
        sums_by(log.items, None, log.shape[1]),
        len(log),
        (float(clicks.min(initial=1)), float(clicks.max(initial=0))),
        float((grades ** (2 * grade_power)).sum(dtype=np.float64)),
    )


def unknown_users(log: Log) -> np.ndarray:
    """Return a shard's users' rows in the shared model, which knows none of them."""
    return np.full(log.shape[0], UNKNOWN)


def weighted(
    history: History, weigher: InversePropensity, terms: dict[str, Any], n_held: int, seed: int
) -> Shard:
    """Weigh a shard, and choose some clicks to hold out."""
    log = history.log()
    entries = weigher.entries(log, history.grades, unknown_users(log))
    objective = Objective.of(log.users, log.items, *entries, log.shape)
    held = held_clicks(history.grades, seed, n_held)
    return Shard(history, replace(objective, held=held, **terms))


def solve_users(shard: Shard, items: FixedSide, hold_out: bool) -> np.ndarray:
    """Solve the shard's users from scratch, so that a lost result needs no earlier epoch."""
    rows, mass = user_rows(shard.objective, hold_out), shard.objective.user_mass
    with serial_blas():
        return items.solve(rows, mass, n_steps=_USER_STEPS)


def user_moments(users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shard's part of the users' Gramian, and of their sum."""
    ones = np.ones(len(users), dtype=np.float32)
    with serial_blas():
        return gramian(users, ones), (ones @ users).astype(np.float64)


def rebased(users: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Move the shard's users to another basis."""
    with serial_blas():
        return project(users, matrix)


def gradient(
    shard: Shard, users: np.ndarray, items: np.ndarray, hold_out: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the entries' part of the items' descent direction and curvature, and their loss."""
    objective = shard.objective
    rows = user_rows(objective, hold_out)
    scores = pair_scores(users, items, objective.users, objective.items)
    net = _net_weights(objective, rows.weights)
    residuals = rows.weights * rows.targets - net * scores.astype(np.float32)
    return (
        _to_items(objective, residuals, users),
        _to_items(objective, np.maximum(net, 0), users**2),
        objective.entry_loss(slice(None), scores),
    )


def curvature(
    shard: Shard, users: np.ndarray, direction: np.ndarray, hold_out: bool
) -> tuple[np.ndarray]:
    """Return the entries' part of the items' Hessian times a direction."""
    objective = shard.objective
    net = _net_weights(objective, user_rows(objective, hold_out).weights)
    net *= pair_scores(users, direction, objective.users, objective.items)
    return (_to_items(objective, net, users),)


def add(*parts: tuple) -> tuple:
    """Add up tuples of arrays and numbers, place by place."""
    return tuple(sum(values[1:], values[0]) for values in zip(*parts, strict=True))


def held_out(
    shard: Shard, users: np.ndarray, items: np.ndarray, weigher: InversePropensity
) -> tuple[np.ndarray, ...]:
    """Return the held-out clicks' grades, propensities, and user and item vectors."""
    held, log, grades = shard.objective.held, shard.history.log(), shard.history.grades
    theta = weigher.theta_of_log(log, grades, unknown_users(log))[held]
    theta = weigher.without_own_click(theta, log, grades, held)
    return grades[held], theta, users[log.users[held]], items[log.items[held]]


def with_users(
    items_only: Any, history: History, users: np.ndarray, means: np.ndarray | None
) -> Snapshot:
    """Complete the snapshot of the items' side with some users' rows, and both heads' vectors."""
    model, factors = items_only.model, items_only.model.click.ranker
    factors = replace(factors, users=np.ascontiguousarray(users[:, : factors.items.shape[1]]))
    click, nothing = replace(model.click, ranker=factors), np.arange(0)
    if means is not None:
        with serial_blas():
            click = model.with_heads(click, replace(model.relevance, users=means), nothing, nothing)
    return replace(items_only, history=history, model=click)


def snapshot(shard: Shard, users: np.ndarray, items_only: Snapshot) -> Snapshot:
    """Return a snapshot that knows all items and this shard's users."""
    model, log, means = items_only.model, shard.history.log(), None
    if isinstance(model, TwoHeads):
        with serial_blas():
            means = model.relevance.fold_in(log, shard.history.grades, unknown_users(log)).copy()
    return with_users(items_only, shard.history, users, means)


def _net_weights(objective: Objective, weights: np.ndarray) -> np.ndarray:
    """Take from each entry's weight what the term over all pairs already gives it."""
    return weights - np.float32(objective.unobserved) * objective.item_mass[objective.items]


def _to_items(objective: Objective, values: np.ndarray, users: np.ndarray) -> np.ndarray:
    out = padded_zeros(len(objective.item_mass), users.shape[1])
    weights, held = np.ones_like(values), np.zeros(len(values), dtype=bool)
    entries = objective.items, objective.users, weights, values, held
    accumulate(entries, 0, len(values), users, out, width_hint(out))
    return out
