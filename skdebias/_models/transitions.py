"""A fitted model of order: weights from each item to those that follow it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Events, Log
from .._data.history import History, ItemRows
from .._data.patched import whole, with_sparse_rows
from .._data.ragged import SparseMatrix
from .._rankers.item_weights import ItemWeights
from .._solvers.item_weights.transitions import (
    Scaling,
    Sequences,
    TransitionParameters,
    all_counts,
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
    ) -> Self:
        """Count a log's transitions."""
        boosts = exposure_boosts(data.log, weigher, parameters.ips_power)
        scaling = Scaling.of(data.item_clicks(), boosts, parameters)
        counts = all_counts(sequences_of(data, parameters, workers), parameters, scaling, workers)
        inputs = parameters.inputs(data.log, data.grades, workers)
        return cls.of_counts(data, counts, inputs, parameters, weigher, boosts)

    @classmethod
    def of_counts(
        cls,
        data: GradedLog,
        counts: SparseMatrix,
        inputs: np.ndarray,
        parameters: TransitionParameters,
        weigher: InversePropensity,
        boosts: Any = 1,
    ) -> Self:
        """Scale a log's counts, and serve its users by their `inputs`."""
        log, clicks = data.log, data.item_clicks()
        scaling = Scaling.of(clicks, boosts, parameters)
        ranker = ItemWeights(
            scaling.weights(counts, np.arange(len(clicks))),
            scaling.norms(),
            with_average(boosts * clicks / log.shape[0]),
            **user_fields(log, inputs),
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
        ranker = self.with_touched_users(update, workers)
        model = replace(self, weigher=self.weigher.updated(update), ranker=ranker)
        model = model.with_new_items(update.history)
        if update.regraded:
            model = model.rescaled(update.history)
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

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        return super(Transitions, self.with_new_items(history)).with_new_ids(side, history, design)

    def with_new_items(self, history: History) -> Self:
        """Append the items that only a history has: scaled by their clicks, but with no weights."""
        old, n_old, clicks = self.scaling, self.ranker.n_items, history.totals.clicks
        if len(clicks) == n_old:
            return self
        scaling = Scaling.of(clicks, 1, self.parameters)
        scaling.of_sources[:n_old], scaling.of_targets[:n_old] = old.of_sources, old.of_targets
        ranker = self.ranker.with_items(len(clicks))
        ranker.popularity[n_old:-1] = clicks[n_old:] / len(history.user_map)
        return replace(self, scaling=scaling, ranker=replace(ranker, norms=scaling.norms()))

    def rescaled(self, history: History) -> Self:
        """Scale every item's weights by its present clicks."""
        clicks, items = history.totals.clicks, np.arange(self.ranker.n_items)
        boosts = exposure_boosts(history.log(), self.weigher, self.parameters.ips_power)
        scaling = Scaling.of(clicks, boosts, self.parameters)
        ranker = replace(
            self.ranker,
            weights=scaling.weights(self.scaling.counts(whole(self.ranker.weights), items), items),
            norms=scaling.norms(),
            popularity=with_average(boosts * clicks / len(history.user_map)),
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
