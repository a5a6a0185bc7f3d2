"""A fitted item model: weights between items, which serve any user's rows with no solve."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import ItemRows
from .._data.pairs import sums_by
from .._rankers.item_weights import ItemWeights, SparseMatrix
from .._solvers.item_weights.ease import EASEParameters, solve_ease
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.weighers import InversePropensity
from .protocol import ClickHead

_TIE_BREAK = 1e-6  # the weight of popularity for a user who has clicks


@dataclass(frozen=True, eq=False)
class ItemModel(ClickHead):
    """The ranker, and what it takes to solve its weights again."""

    parameters: EASEParameters
    weigher: InversePropensity
    ranker: ItemWeights

    @classmethod
    def fit(
        cls,
        data: GradedLog,
        parameters: EASEParameters,
        weigher: InversePropensity,
        workers: Workers,
    ) -> Self:
        """Solve the weights, and divide each item's by a power of its exposure."""
        log, inputs = data.log, parameters.inputs(data.grades)
        weights, norms = solve_ease(log, inputs, parameters, workers)
        popularity = sums_by(log.items, inputs, log.shape[1]) / log.shape[0]
        if parameters.ips_power:
            counts = sums_by(log.items, None, log.shape[1])
            inverse = weigher.theta(log) ** -parameters.ips_power
            boosts = (sums_by(log.items, inverse / inverse.mean(), len(counts)) + 1) / (counts + 1)
            weights.data *= boosts[weights.indices]
            popularity *= boosts
        popularity = np.append(popularity, popularity.mean()).astype(np.float32)
        ranker = ItemWeights(SparseMatrix.of(weights), norms, popularity, **_users(log, inputs))
        return cls(parameters, weigher, ranker)

    def attributes(self) -> dict[str, Any]:
        weights = self.ranker.weights.scipy(self.ranker.n_items)
        own = {"item_weights_": weights, "alpha_": self.parameters.alpha, "aim_": self.aim}
        return own | self.weigher.attributes()

    def fold_in(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> ItemWeights:
        """Put a log's users in the place of the fitted ones."""
        return replace(self.ranker, **_users(log, self.parameters.inputs(grades)))

    def stale_items(self, update: LogUpdate) -> ItemRows:
        """Take every item of the touched users."""
        return ItemRows.of(update.history, np.unique(update.touched.log.items))

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Solve all the weights again, as `updated` does."""
        return self.updated(update, workers)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve all the weights again: each depends on all the others."""
        return self.fit(update.data(), self.parameters, self.weigher.updated(update), workers)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids; all other weights stay."""
        weigher, ranker = self.weigher.restricted(kept), self.ranker.restricted(kept)
        return replace(self, weigher=weigher, ranker=ranker)

    def contributions(self, log: Log, grades: np.ndarray, user: int, item: int) -> np.ndarray:
        """Give each row its weight on the item, and an equal share of the item's popularity."""
        ranker = self.ranker
        weights = ranker.weights.scipy(ranker.n_items)[log.items][:, [item]].toarray()[:, 0]
        popularity = ranker.popularity_weights[user] * ranker.popularity[item]
        return self.parameters.inputs(grades) * weights.astype(float) + popularity / max(
            len(log), 1
        )


def _users(log: Log, inputs: np.ndarray) -> dict[str, Any]:
    """Return the fields of `ItemWeights` that describe a log's users."""
    has_clicks = np.append(sums_by(log.users, inputs, log.shape[0]) > 0, False)
    return {
        "inputs": SparseMatrix(log.indptr(), log.items, inputs),
        "scales": np.ones(len(has_clicks), dtype=np.float32),
        "popularity_weights": np.where(has_clicks, np.float32(_TIE_BREAK), np.float32(1)),
    }
