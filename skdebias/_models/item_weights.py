"""What the models that rank by item weights share. They serve any user's rows with no solve."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.events import Log
from .._data.history import History, ItemRows
from .._data.pairs import offsets, sums_by
from .._data.ragged import SparseMatrix
from .._rankers.item_weights import ItemWeights
from .._threads import SERIAL, Workers
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.weighers import InversePropensity
from .protocol import ClickHead, Explained

_TIE_BREAK = 1e-6  # the weight of popularity for a user who has clicks


@dataclass(frozen=True, eq=False)
class ItemWeightsModel(ClickHead):
    """A subclass finds the weights B, and says how a user's rows become their `inputs` x."""

    weigher: InversePropensity
    ranker: ItemWeights

    @abstractmethod
    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the entry of x for each of a log's rows."""

    def fold_in(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> ItemWeights:
        """Put a log's users in the place of the fitted ones."""
        return replace(self.ranker, **user_fields(log, self.inputs(log, grades, workers)))

    def stale_items(self, update: LogUpdate) -> ItemRows:
        """Find the items that are new, or have grown by about a fifth."""
        return ItemRows.of(update.history, update.grown_items())

    def with_touched_users(self, update: LogUpdate, workers: Workers) -> ItemWeights:
        """Return the ranker with the inputs that the update has changed."""
        if update.regraded:
            return self.fold_in(*update.data()[:2], np.arange(0), workers)
        users, log, grades = update.touched
        touched = self.fold_in(log, grades, users, workers)
        return self.ranker.with_users(users, len(update.history.user_map), touched)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        """Append users who are served as unknown ones, or items that have no weights."""
        no_rows = np.arange(0)
        ranker = self.ranker.with_users(
            no_rows, len(history.user_map), self.ranker.of_users(no_rows)
        )
        return replace(self, ranker=ranker.with_items(len(history.item_map)))

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids; all other weights stay."""
        weigher, ranker = self.weigher.restricted(kept), self.ranker.restricted(kept)
        return replace(self, weigher=weigher, ranker=ranker)

    def contributions(self, score: Explained) -> np.ndarray:
        """Give each row its weight on the item, and an equal share of the item's popularity."""
        log, ranker = score.log, self.ranker
        inputs = self.inputs(log, score.grades, SERIAL)
        weights = ranker.weights[log.items].scipy(ranker.n_items)[:, [score.item]].toarray()[:, 0]
        popularity = (_TIE_BREAK if inputs.any() else 1) * ranker.popularity[score.item]
        return inputs * weights.astype(float) + popularity / max(len(log), 1)


def user_fields(log: Log, inputs: np.ndarray) -> dict[str, Any]:
    """Return the fields of `ItemWeights` that describe a log's users."""
    matrix = SparseMatrix(log.indptr(), log.items, inputs)
    if not inputs.all():
        used = inputs > 0
        matrix = SparseMatrix(offsets(used)[matrix.indptr], log.items[used], inputs[used])
    has_clicks = np.append(np.diff(matrix.indptr) > 0, False)
    return {
        "inputs": matrix,
        "scales": np.ones(len(has_clicks), dtype=np.float32),
        "popularity_weights": np.where(has_clicks, np.float32(_TIE_BREAK), np.float32(1)),
    }


def exposure_boosts(log: Log, weigher: InversePropensity, power: float) -> np.ndarray:
    """Return each item's mean θ^−power over that of all rows, shrunk toward 1 by one row."""
    if not power:
        return np.ones(log.shape[1])
    inverse, counts = weigher.theta(log) ** -power, log.item_counts()
    return (sums_by(log.items, inverse / inverse.mean(), len(counts)) + 1) / (counts + 1)


def with_average(popularity: np.ndarray) -> np.ndarray:
    """Append the popularity of an unknown item."""
    return np.append(popularity, popularity.mean()).astype(np.float32)
