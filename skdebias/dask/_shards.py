"""What a worker does with one shard: all the rows of some users. Every task is a pure function."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from .._data.checks import check_probabilities
from .._data.events import TIME, Log
from .._data.history import History, ItemTotals, UserRows, inverse_grades
from .._data.ids import IdMap
from .._data.ragged import Ragged
from .._data.reading import read_events
from .._data.times import read_times
from .._methods.factors.objective import SparseRows
from .._rankers.factors import Embedding
from .._rankers.protocol import UNKNOWN
from .._recommender.model import Model
from .._recommender.snapshot import Snapshot
from .._threads import SERIAL, serial_blas
from .._weights.exposure import ItemCounts
from .._weights.grading import grade
from .._weights.shown import with_shown_marked
from .._weights.stored_log import StoredLog
from .._weights.weighting import Weighting

_GLANCED_ROWS = 1000


@dataclass(frozen=True)
class Shard:
    """Some users' graded rows under the shared item map, and the objective's entries for them."""

    history: History
    entries: SparseRows


class Summary(NamedTuple):
    """What the client learns from a graded shard."""

    counts: ItemCounts
    totals: ItemTotals


@sizeof.register(Shard)
@sizeof.register(History)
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
    return with_shown_marked(events).merged(rule)


def survey(log: Log | None) -> tuple[np.ndarray, int, float, float] | None:
    """Return a merged partition's item ids, number of rows, and smallest and largest signal."""
    if log is None:
        return None
    return log.item_map.ids, len(log), float(log.signal.min()), float(log.signal.max())


def sample(log: Log, item_map: IdMap, stride: int) -> Log:
    """Return all the rows of every `stride`-th user."""
    users = IdMap.of_sorted(log.user_map.ids[::stride])
    return log.take(log.users % stride == 0).recoded(users, item_map)


def graded(log: Log, item_map: IdMap, grader: Any) -> History:
    """Grade a merged partition, and number its items as all shards do."""
    log = log.recoded(log.user_map, item_map)
    return History.of(log.compact(), grade(grader, log).astype(np.float32))


def summarise(history: History, model: str) -> Summary:
    """Count what the propensities and the default settings depend on."""
    counts = ItemCounts.of(history.log(), inverse_grades(history.grades), model)
    return Summary(counts, history.totals)


def rows_of(history: History, shared: StoredLog) -> UserRows:
    """Return a shard's rows with their propensities. What the shards share knows no user."""
    unknown = np.full(len(history.user_map), UNKNOWN)
    return shared.with_propensities(UserRows(unknown, history.log(), history.grades))


def weighted(history: History, shared: StoredLog, weighting: Weighting) -> Shard:
    """Weigh a shard."""
    _, log, grades = rows_of(history, shared)
    return Shard(history, SparseRows(log.indptr(), log.items, *weighting.entries(log, grades)))


def with_own_users(part: Any, vectors: np.ndarray) -> Any:
    """Give a part the vectors of other users."""
    return replace(part, users=Embedding(np.ascontiguousarray(vectors), part.users.average))


def with_users(model: Model, vectors: list[np.ndarray]) -> Model:
    """Do so for each of a model's parts."""
    by_part = iter(vectors)
    return model.with_parts(lambda part: with_own_users(part, next(by_part)))


def snapshot(shard: Shard, items_only: Snapshot) -> Snapshot:
    """Return a snapshot that knows all items and this shard's users."""
    rows, parts = rows_of(shard.history, items_only), cast(Any, items_only.model.terms)
    with serial_blas():
        vectors = [term.part.fold_in(rows, SERIAL) for term in parts]
    return replace(items_only, history=shard.history, model=with_users(items_only.model, vectors))
