"""What the parts that rank by item weights share. They serve any user's rows with no solve."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._data.events import PROPENSITY, Log
from ..._data.history import UserRows
from ..._data.ids import NOBODY
from ..._data.pairs import offsets, sums_by
from ..._data.patched import SparseTable, whole, with_sparse_rows
from ..._data.ragged import SparseMatrix
from ..._rankers.dense import top_of_blocks
from ..._rankers.item_weights import WeightSums, sketch_of
from ..._rankers.protocol import Search, Weights
from ..._threads import SERIAL, Workers
from ..._weights.kept_log import KeptLog
from ..protocol import Part, Users

_TIE_BREAK = np.float32(1e-6)  # the pull of popularity on a user who has clicks
_SOURCES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class ItemWeights(Part):
    """A user's scores are x·B. A subclass finds B, and says how their rows become the `inputs` x.

    Popularity serves users who have no clicks, and orders the items that no weight reaches. The
    similarity of j and i is the standardised coefficient B[j, i]·norms[j]/norms[i].
    """

    weights: SparseTable  # B: (n_items, n_items)
    norms: np.ndarray  # (n_items,), all above 0
    popularity: np.ndarray  # (n_items + 1,): the last is for an unknown item
    sketch: SparseMatrix  # as B was when all of it was last solved

    @classmethod
    def of_weights(
        cls, weights: SparseMatrix, norms: np.ndarray, popularity: np.ndarray, **fields: Any
    ) -> Self:
        """Take each item's weights, norm and popularity."""
        popularity = np.append(popularity, popularity.mean()).astype(np.float32)
        return cls(weights, norms, popularity, sketch_of(weights, popularity), **fields)

    @abstractmethod
    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the float32 entry of x for each of a log's rows."""

    def ranker(self, users: Users, workers: Workers) -> WeightSums:
        _, log, grades = users.own
        inputs = SparseMatrix(log.indptr(), log.items, values := self.inputs(log, grades, workers))
        if not values.all():
            used = values > 0
            inputs = SparseMatrix(offsets(used)[inputs.indptr], log.items[used], values[used])
        pulls = np.where(inputs.indptr[1:] > inputs.indptr[:-1], _TIE_BREAK, np.float32(1))
        return WeightSums(inputs, pulls, self.weights, self.popularity, self.sketch)

    def split(self, rows: UserRows) -> WeightSums:
        _, log, grades = rows
        inputs = SparseMatrix(np.arange(len(log) + 1), log.items, self.inputs(log, grades, SERIAL))
        return WeightSums(inputs, np.zeros(len(log), np.float32), self.weights, self.popularity)

    def item_search(self, trust: np.ndarray) -> Search:
        """Go by the standardised coefficients."""
        alone, no_pulls = SparseMatrix.diagonal(self.norms), np.zeros_like(self.norms)
        sums = WeightSums(alone, no_pulls, self.weights, self.popularity)
        rough, exact = (
            sums.weighted(Weights(by_item=np.append(factor / self.norms, 0)))
            for factor in (trust, 1)
        )
        scorers = len(self.norms), rough.add_scores, exact.scores
        return lambda items, *request: top_of_blocks(items, *scorers, *request)

    def padded_to(self, n_users: int, n_items: int) -> Self:
        """Append items that have no weights and no popularity."""
        if not (places := [len(self.norms)] * (n_items - len(self.norms))):
            return self
        starts = self.sketch.indptr
        return replace(
            self,
            weights=with_sparse_rows(self.weights, NOBODY, SparseMatrix.empty(0), n_items),
            norms=np.insert(self.norms, places, 1),
            popularity=np.insert(self.popularity, places, 0),
            sketch=replace(self.sketch, indptr=np.insert(starts, places, starts[-2])),
        )

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten items, and the links that only the forgotten users had made."""
        items, n_items = kept.items, len(self.norms)
        weights = whole(self.weights).scipy(n_items)[items.mask][:, items.mask]
        return replace(
            self,
            weights=SparseMatrix.of(weights - _unsupported(weights, kept)),
            norms=items.rows(self.norms),
            popularity=items.rows_and_last(self.popularity),
            sketch=self.sketch[items.rows_and_last(np.arange(n_items + 1))],
        )


def exposure_boosts(log: Log, power: float) -> np.ndarray:
    """Return each item's mean θ^−power over that of all rows, shrunk toward 1 by one row."""
    if not power:
        return np.ones(log.shape[1])
    inverse, counts = log.extras[PROPENSITY] ** -power, log.item_counts()
    return (sums_by(log.items, inverse / inverse.mean(), len(counts)) + 1) / (counts + 1)


def _unsupported(weights: Any, kept: KeptLog) -> Any:
    """Return the positive weights between two items that a forgotten user had, and nobody else."""
    gone = _clicks(kept.before.of_rows(np.flatnonzero(~kept.users.mask)).log)[:, kept.items.mask]
    gone, remaining = gone.tocsc(), _clicks(kept.history.log()).tocsc()
    theirs = np.flatnonzero(np.diff(gone.indptr))
    gone, remaining, found = gone[:, theirs], remaining[:, theirs], sparse.csr_array(weights.shape)
    for block in np.array_split(np.arange(len(theirs)), len(theirs) // _SOURCES_AT_ONCE + 1):
        alone = (gone[:, block].T @ gone) > (remaining[:, block].T @ remaining)
        rows, columns = (weights[theirs[block]][:, theirs] > 0).multiply(alone).nonzero()
        pairs = theirs[block[rows]], theirs[columns]
        found = found + sparse.csr_array((np.ones(len(rows)), pairs), weights.shape)
    return weights.multiply(found).astype(np.float32)


def _clicks(log: Log) -> Any:
    clicks = log.take(log.signal > 0)
    return sparse.csr_array((np.ones(len(clicks), bool), (clicks.users, clicks.items)), log.shape)
