"""What follows what: weights between items, from how near they lie in the users' sequences.

An event's weight w is its pair's γ^grade_power, over the root of the pair's number of events. With
decay(s, reach) = (1 + s / reach)⁻², and d the steps from an event on j to one on another item i::

    C[j, i] = Σ wⱼ·wᵢ·decay(|d| − 1, reach)·(1 if d > 0 else backward)       for |d| ≤ WINDOW
    B[j, i] = (nⱼ + 10)^−0.6 · C[j, i]^0.7 · (nᵢ + 10)^−popularity_power
    B[j, j] = repeat_weight

n counts each item's clicks, and a row keeps only its largest weights. Events with the same time
count both ways alike. A user's scores are x·B, where xⱼ = γ^grade_power·decay(s, memory) for the
item that they last had s steps ago.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._data.checks import check_number
from ..._data.events import N_EVENTS, Events, Log
from ..._data.pairs import group_pairs, offsets
from ..._data.ragged import SparseMatrix
from ..._data.sequences import Order
from ..._kernels import item_weights as kernels
from ..._threads import Workers

WINDOW, MOST_REMEMBERED, N_KEPT = 20, 100, 200  # in steps, in steps, and per row
MEASURED = "memory", "reach", "backward", "popularity_power", "repeat_weight"
_PRIOR_CLICKS, _SOURCE_POWER, _COUNT_POWER = 10, 0.6, 0.7
_EVENTS_PER_TASK, _SOURCES_PER_TASK = 20_000, 1024


@dataclass(frozen=True)
class TransitionParameters:
    """The estimator's parameters of the same names. None is an "auto" that is not yet chosen."""

    memory: Any
    reach: Any
    backward: Any
    popularity_power: Any
    repeat_weight: Any
    grade_power: float
    ips_power: float

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters."""
        for name in "memory", "reach":
            check_number(given[name], name, closed=False, also=["auto"])
        check_number(given["popularity_power"], "popularity_power", 0, 2, also=["auto"])
        for name in "backward", "repeat_weight":
            check_number(given[name], name, also=["auto"])
        for name in (powers := ("grade_power", "ips_power")):
            check_number(given[name], name, 0, 1)
        measured = {
            name: None if given[name] == "auto" else float(given[name]) for name in MEASURED
        }
        return cls(**measured, **{name: float(given[name]) for name in powers})  # type: ignore[arg-type]

    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        """Return x for each of a log's rows. One that was not wanted is 0, and takes no step."""
        inputs, clicks = np.zeros(len(log), dtype=np.float32), grades > 0
        log = log if clicks.all() else log.take(clicks)
        steps = Order.of(log, workers).steps_back(log.users)
        decays = _decay(steps, self.memory) * (steps < MOST_REMEMBERED)
        inputs[clicks] = grades[clicks] ** self.grade_power * decays
        return inputs

    def by_lag(self) -> np.ndarray:
        """Return a pair of events' factor in C, by half steps from −WINDOW to WINDOW."""
        lags = np.arange(-2 * WINDOW, 2 * WINDOW + 1) / 2
        directions = np.interp(lags, [-1, 1], [self.backward, 1])
        return (directions * _decay((abs(lags) - 1).clip(0), self.reach)).astype(np.float32)


class Sequences(NamedTuple):
    """Clicks in order, as the kernel takes them, and those on each of the `sources`."""

    events: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    sources: np.ndarray  # (n_sources,), sorted
    occurrences: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(
        cls,
        events: Events,
        log: Log,
        grades: np.ndarray,
        grade_power: float,
        workers: Workers,
        n_old: int = 0,
    ) -> Self:
        """Arrange clicks, of which the first `n_old` are counted already. They merge into `log`."""
        weights = (grades > 0) * grades**grade_power / np.sqrt(log.extras[N_EVENTS].clip(1))
        weights = weights.astype(np.float32)[log.find(events.users, events.items)]
        # A window cannot span a large basket, so ties fall at random, and not by id or by row.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        events, weights = events.take(rows), weights[rows]
        order = Order.of(events, workers)
        # A gap between users keeps any window from spanning two.
        places = order.half_steps + (2 * WINDOW + 1) * events.users[order.rows].astype(np.int64)
        arrays = events.items[order.rows], weights[order.rows], places, rows[order.rows] >= n_old
        if n_old:
            near = _near(arrays[-1])
            arrays = tuple(array[near] for array in arrays)
        by_item = group_pairs(arrays[0], np.zeros_like(arrays[0]), (log.shape[1], 1), workers)
        return cls(arrays, by_item.rows, (by_item.starts, by_item.order))


@dataclass(frozen=True)
class Scaling:
    """Turns counts into weights, and back. Both arrays are (n_items,)."""

    of_sources: np.ndarray
    of_targets: np.ndarray
    repeat_weight: float

    @classmethod
    def of(cls, clicks: np.ndarray, boosts: Any, parameters: TransitionParameters) -> Self:
        """Take each item's number of clicks, and any further factor on its scores."""
        sizes = clicks + _PRIOR_CLICKS
        sides = sizes**-_SOURCE_POWER, boosts * sizes**-parameters.popularity_power
        return cls(
            sides[0].astype(np.float32), sides[1].astype(np.float32), parameters.repeat_weight
        )

    def weights(self, counts: SparseMatrix, sources: np.ndarray) -> SparseMatrix:
        """Return these sources' rows of B, given their rows of C."""
        values = counts.values**_COUNT_POWER * self._factors(counts, sources)
        weights = SparseMatrix(counts.indptr, counts.columns, values).scipy(len(self.of_targets))
        own = np.full(len(sources), self.repeat_weight, dtype=np.float32)
        diagonal = sparse.csr_array((own, sources, np.arange(len(sources) + 1)), weights.shape)
        return SparseMatrix.of(weights + diagonal)

    def counts(self, weights: SparseMatrix, sources: np.ndarray) -> SparseMatrix:
        """Undo `weights`."""
        others = weights.columns != sources[weights.entry_rows()]
        values = (weights.values / self._factors(weights, sources)) ** (1 / _COUNT_POWER)
        return SparseMatrix(
            offsets(others)[weights.indptr], weights.columns[others], values[others]
        )

    def norms(self) -> np.ndarray:
        """Return those under which the similarity of two items weighs their sizes alike."""
        return np.sqrt(self.of_targets / self.of_sources)

    def _factors(self, rows: SparseMatrix, sources: np.ndarray) -> np.ndarray:
        return self.of_sources[sources].repeat(np.diff(rows.indptr)) * self.of_targets[rows.columns]


def all_counts(
    sequences: Sequences, parameters: TransitionParameters, clicks: np.ndarray, workers: Workers
) -> SparseMatrix:
    """Return C, with a row for every item, given each one's number of clicks."""
    sources, items = sequences.sources, np.arange(len(clicks) + 1)
    nothing, scaling = SparseMatrix.empty(len(sources)), Scaling.of(clicks, 1, parameters)
    rows = count_transitions(sequences, nothing, parameters, scaling, workers)
    return replace(rows, indptr=rows.indptr[sources.searchsorted(items)])


def count_transitions(
    sequences: Sequences,
    earlier: SparseMatrix,
    parameters: TransitionParameters,
    scaling: Scaling,
    workers: Workers,
) -> SparseMatrix:
    """Return the row of C for each of the sequences' sources, on top of its `earlier` one."""
    (starts, numbers), n_items = sequences.occurrences, len(scaling.of_targets)
    by_lag, priorities = parameters.by_lag(), scaling.of_targets ** (1 / _COUNT_POWER)
    cuts = starts.searchsorted(np.arange(0, starts[-1], _EVENTS_PER_TASK))
    edges = np.unique([*cuts, *range(0, len(earlier), _SOURCES_PER_TASK), len(earlier)])

    def rows(run: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, shape = slice(run[0], run[1] + 1), (run[1] - run[0], N_KEPT)
        kept = np.full(shape, n_items, dtype=np.int32), np.zeros(shape, dtype=np.float32)
        scratch = kernels.row_scratch(n_items)
        start = earlier.indptr[own], earlier.columns, earlier.values
        given = (starts[own], numbers), sequences.events, by_lag, start, priorities
        kernels.transition_rows(*given, kept, *scratch)
        order = np.argsort(kept[0], axis=1)
        columns, values = (np.take_along_axis(array, order, axis=1) for array in kept)
        filled = columns < n_items
        return filled.sum(axis=1), columns[filled], values[filled]

    parts = zip(*workers.map(rows, list(pairwise(edges)) or [(0, 0)]), strict=True)
    lengths, columns, values = (np.concatenate(arrays) for arrays in parts)
    return SparseMatrix(offsets(lengths), columns, values)


def _decay(steps: np.ndarray, reach: float) -> np.ndarray:
    return (1 + steps / reach) ** -2


def _near(is_new: np.ndarray) -> np.ndarray:
    """Mark the events that are within the window of a new one."""
    n_new, places = offsets(is_new), np.arange(len(is_new))
    return n_new[(places + WINDOW + 1).clip(max=len(is_new))] > n_new[(places - WINDOW).clip(0)]
