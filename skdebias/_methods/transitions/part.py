"""Fitted weights from each item to those that follow it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data.events import TIME, Events, Log
from ..._data.ids import NOBODY
from ..._data.pairs import group_pairs, row_offsets
from ..._data.patched import Patched, whole, with_rows, with_sparse_rows
from ..._data.ragged import Ragged, SparseMatrix
from ..._threads import Workers
from ..._weights.grading import GradedLog
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..item_weights.part import ItemWeights, exposure_boosts
from .counts import (
    MEASURED,
    Scaling,
    Sequences,
    TransitionParameters,
    all_counts,
    count_transitions,
)


@dataclass(frozen=True, eq=False)
class Transitions(ItemWeights):
    """The weights, the `scaling` that gives the counts behind them, and each user's `clicks`."""

    kind = "transitions"
    follows_order = True

    parameters: TransitionParameters
    scaling: Scaling
    clicks: Ragged | Patched[Ragged]  # the item and the time of each

    @classmethod
    def of_counts(
        cls, data: GradedLog, clicks: Ragged, counts: SparseMatrix, parameters: TransitionParameters
    ) -> Self:
        """Scale a log's counts."""
        sizes, boosts = data.item_clicks(), exposure_boosts(data.log, parameters.ips_power)
        scaling = Scaling.of(sizes, boosts, parameters)
        weights, popularity = scaling.weights(counts, np.arange(len(sizes))), boosts * sizes
        own = {"parameters": parameters, "scaling": scaling, "clicks": clicks}
        return cls.of_weights(weights, scaling.norms(), popularity / data.log.shape[0], **own)

    @classmethod
    def fit(
        cls, data: GradedLog, clicks: Ragged, parameters: TransitionParameters, workers: Workers
    ) -> Self:
        """Count the transitions among a log's clicks."""
        sequences = sequences_of(data, clicks, parameters, workers)
        counts = all_counts(sequences, parameters, data.item_clicks(), workers)
        return cls.of_counts(data, clicks, counts, parameters)

    def attributes(self) -> dict[str, Any]:
        return {f"{name}_": vars(self.parameters)[name] for name in MEASURED}

    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        return self.parameters.inputs(log, grades, workers)

    def padded_to(self, n_users: int, n_items: int) -> Self:
        new = Scaling.of(np.zeros(n_items), 1, self.parameters)
        n_old, old = len(self.norms), self.scaling
        new.of_sources[:n_old], new.of_targets[:n_old] = old.of_sources, old.of_targets
        part = self.with_clicks(NOBODY, self.clicks[NOBODY], n_users)
        return replace(super().padded_to(n_users, n_items), scaling=new, clicks=part.clicks)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Add the new clicks' transitions to the rows of the items near them.

        A row keeps only its largest counts, so a new one may be dropped before it can grow. All are
        therefore counted afresh whenever the log is regraded.
        """
        if update.new is None:
            return self
        (users, log, grades), parameters, scaling = update.touched, self.parameters, self.scaling
        old, new = _events(self.clicks[users], log), update.new.take(update.new.signal > 0)
        events = Events.stacked([old, replace(new, extras={TIME: new.extras[TIME]})])
        part = self.with_clicks(users, clicks_of(events, workers), len(self.clicks))
        if update.regraded:
            return self.fit(update.data(), whole(part.clicks), parameters, workers)
        sequences = Sequences.of(events, log, grades, parameters.grade_power, workers, len(old))
        sources = sequences.sources
        earlier = scaling.counts(self.weights[sources], sources)
        counts = count_transitions(sequences, earlier, parameters, scaling, workers)
        rows = scaling.weights(counts, sources)
        return replace(part, weights=with_sparse_rows(self.weights, sources, rows, len(self.norms)))

    def with_clicks(self, users: np.ndarray, clicks: Ragged, n_users: int) -> Self:
        """Replace some users' clicks; any others that make up `n_users` have none."""
        none = clicks[np.array([-1])]
        return replace(self, clicks=with_rows(self.clicks, users, clicks, n_users, none))

    def restricted(self, kept: KeptLog) -> Self:
        sources, targets = map(kept.items.rows, (self.scaling.of_sources, self.scaling.of_targets))
        clicks = self.clicks[np.flatnonzero(kept.users.mask)]
        items, times = clicks.columns["items"], clicks.columns[TIME]
        stays, renumbered = kept.items.mask[items], kept.items.mask.cumsum(dtype=np.int32) - 1
        columns = {"items": renumbered[items[stays]], TIME: times[stays]}
        return replace(
            super().restricted(kept),
            scaling=Scaling(sources, targets, self.scaling.repeat_weight),
            clicks=Ragged(np.append(0, stays.cumsum())[clicks.indptr], columns),
        )


def clicks_of(events: Events, workers: Workers) -> Ragged:
    """Return each user's clicks among some events."""
    events = events if events.signal.all() else events.take(events.signal > 0)
    order = group_pairs(events.users, events.items, events.shape, workers).order
    columns = {"items": events.items[order], TIME: events.extras[TIME][order]}
    return Ragged(row_offsets(events.users[order], events.shape[0]), columns)


def sequences_of(
    data: GradedLog, clicks: Ragged, parameters: TransitionParameters, workers: Workers
) -> Sequences:
    """Put all of a log's clicks in order."""
    events = _events(clicks, data.log)
    return Sequences.of(events, data.log, data.grades, parameters.grade_power, workers)


def _events(clicks: Ragged, log: Log) -> Events:
    users = np.arange(len(clicks), dtype=np.int32).repeat(np.diff(clicks.indptr))
    items, times = clicks.columns["items"], {TIME: clicks.columns[TIME]}
    return Events(users, items, np.ones(len(users)), log.user_map, log.item_map, times)
