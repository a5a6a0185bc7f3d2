"""A fitted model of order: weights from each item to those that follow it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Events, Log
from .._data.history import ItemRows
from .._data.patched import whole, with_sparse_rows
from .._data.ragged import SparseMatrix
from .._rankers.item_weights import ItemWeights
from .._solvers.item_weights.transitions import (
    Scaling,
    Sequences,
    TransitionParameters,
    count_transitions,
)
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.weighers import InversePropensity
from .item_weights import ItemWeightsModel, exposure_boosts, user_fields, with_average

MEASURED = "memory", "reach", "backward", "popularity_power", "repeat_weight"


@dataclass(frozen=True, eq=False)
class Transitions(ItemWeightsModel):
    """The ranker, and the `scaling` by which an update finds the counts behind its weights."""

    parameters: TransitionParameters
    scaling: Scaling
    takes_trend: bool = False

    @classmethod
    def fit(
        cls,
        data: GradedLog,
        parameters: TransitionParameters,
        weigher: InversePropensity,
        workers: Workers,
        sequences: Sequences | None = None,
    ) -> Self:
        """Count a log's transitions. Several fits can share its `sequences_of`."""
        log, clicks = data.log, data.item_clicks()
        sequences = sequences or sequences_of(data, parameters, workers)
        boosts = exposure_boosts(log, weigher, parameters.ips_power)
        scaling, sources = Scaling.of(clicks, boosts, parameters), sequences.sources
        nothing = SparseMatrix.empty(len(sources))
        rows = scaling.weights(
            count_transitions(sequences, nothing, parameters, scaling, workers), sources
        )
        indptr = rows.indptr[sources.searchsorted(np.arange(len(clicks) + 1))]
        ranker = ItemWeights(
            replace(rows, indptr=indptr),
            scaling.norms(),
            with_average(boosts * clicks / log.shape[0]),
            **user_fields(log, parameters.inputs(log, data.grades, workers)),
        )
        return cls(weigher, ranker, parameters, scaling)

    @property
    def follows_order(self) -> bool:
        return True

    def attributes(self) -> dict[str, Any]:
        chosen = {
            f"{name}_": value for name, value in vars(self.parameters).items() if name in MEASURED
        }
        return chosen | {"aim_": self.aim} | self.weigher.attributes()

    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        return self.parameters.inputs(log, grades, workers)

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Add the new events' transitions to the rows of the items near them.

        Of a user's earlier events, the history has only each item's last. The items' scaling is
        brought up to date only when the whole log is graded again.
        """
        model = replace(
            self,
            weigher=self.weigher.updated(update),
            ranker=self.with_touched_users(update, workers),
        ).with_scaling(update)
        (_, log, grades), scaling, weights = update.touched, model.scaling, model.ranker.weights
        assert update.new is not None
        old, _ = update.before.of_users(update.new.user_map)
        events = Events.stacked([old, update.new])
        sequences = Sequences.of(
            events, log, grades, self.parameters.grade_power, workers, len(old)
        )
        sources = sequences.sources
        earlier = scaling.counts(weights[sources], sources)
        counts = count_transitions(sequences, earlier, self.parameters, scaling, workers)
        weights = with_sparse_rows(weights, sources, scaling.weights(counts, sources), len(weights))
        return replace(model, ranker=replace(model.ranker, weights=weights))

    def with_scaling(self, update: LogUpdate) -> Self:
        """Scale any new items, or all of them if the log was regraded, by their present clicks."""
        old, weights, n_old = self.scaling, self.ranker.weights, self.ranker.n_items
        clicks, n_users = update.history.totals.clicks, len(update.history.user_map)
        popularity = clicks / n_users
        if update.regraded:
            boosts = exposure_boosts(update.history.log(), self.weigher, self.parameters.ips_power)
            scaling, items = Scaling.of(clicks, boosts, self.parameters), np.arange(n_old)
            weights = scaling.weights(old.counts(whole(weights), items), items)
            popularity *= boosts
        else:
            scaling = Scaling.of(clicks, 1, self.parameters)
            scaling.of_sources[:n_old], scaling.of_targets[:n_old] = old.of_sources, old.of_targets
            popularity[:n_old] = self.ranker.popularity[:-1]
        weights = with_sparse_rows(weights, np.arange(0), SparseMatrix.empty(0), len(clicks))
        ranker = replace(
            self.ranker, weights=weights, norms=scaling.norms(), popularity=with_average(popularity)
        )
        return replace(self, scaling=scaling, ranker=ranker)

    def restricted(self, kept: KeptLog) -> Self:
        of_sources, of_targets = map(
            kept.items.rows, (self.scaling.of_sources, self.scaling.of_targets)
        )
        scaling = replace(self.scaling, of_sources=of_sources, of_targets=of_targets)
        return replace(super().restricted(kept), scaling=scaling)


def sequences_of(data: GradedLog, parameters: TransitionParameters, workers: Workers) -> Sequences:
    """Put a log's events in order. If it has kept none, each pair stands at its last time."""
    events = data.log if data.events is None else data.events
    return Sequences.of(events, data.log, data.grades, parameters.grade_power, workers)
