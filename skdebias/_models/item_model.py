"""A fitted item model: EASE's weights between items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import ItemRows
from .._data.pairs import sums_by
from .._data.ragged import SparseMatrix
from .._rankers.item_weights import ItemWeights
from .._solvers.item_weights.ease import EASEParameters, solve_ease
from .._solvers.item_weights.ease_update import solve_stale_items
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.log_update import LogUpdate
from .._weights.weighers import InversePropensity
from .item_weights import ItemWeightsModel, exposure_boosts, user_fields, with_average


@dataclass(frozen=True, eq=False)
class ItemModel(ItemWeightsModel):
    """The ranker, and what it takes to solve its weights again."""

    parameters: EASEParameters

    @classmethod
    def fit(
        cls,
        data: GradedLog,
        parameters: EASEParameters,
        weigher: InversePropensity,
        workers: Workers,
        is_trial: bool = False,
    ) -> Self:
        """Solve the weights, and divide each item's by a power of its exposure.

        A trial keeps fewer of them, and so is judged faster.
        """
        log, inputs = data.log, parameters.inputs(data.grades)
        weights, norms = solve_ease(log, inputs, parameters, workers, is_trial)
        boosts = exposure_boosts(log, weigher, parameters.ips_power)
        if parameters.ips_power:
            weights.data *= boosts[weights.indices]
        popularity = with_average(boosts * sums_by(log.items, inputs, log.shape[1]) / log.shape[0])
        ranker = ItemWeights(
            SparseMatrix.of(weights), norms, popularity, **user_fields(log, inputs)
        )
        return cls(weigher, ranker, parameters)

    def attributes(self) -> dict[str, Any]:
        return {"alpha_": self.parameters.alpha, "aim_": self.aim} | self.weigher.attributes()

    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        return self.parameters.inputs(grades)

    def stale_items(self, update: LogUpdate) -> ItemRows:
        """Where all the weights are solved again, take every item of the touched users."""
        if update.refreshes_all:
            return ItemRows.of(update.history, np.unique(update.touched.log.items))
        return super().stale_items(update)

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """After a small update, solve only the largest weights from and to the stale items.

        Under an `ips_power`, every weight depends on the propensities, and all are solved again.
        """
        weigher, parameters, history = self.weigher.updated(update), self.parameters, update.history
        if update.refreshes_all or parameters.ips_power:
            return self.fit(update.data(), parameters, weigher, workers)
        ranker = self.with_touched_users(update, workers).with_items(len(history.item_map))
        if len(stale.items):
            ranker = solve_stale_items(ranker, stale, history.sample(), parameters)
        return replace(self, weigher=weigher, ranker=ranker)
