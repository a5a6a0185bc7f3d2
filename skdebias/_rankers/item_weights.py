"""The ranker whose scores add up weights from each of a user's items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.patched import Patched, SparseTable
from .._data.ragged import SparseMatrix
from .._kernels import item_weights as kernels
from .._threads import Workers
from .dense import top_of_ranker
from .protocol import Ranked, Rules, Weights

SKETCH_WIDTH = 33
_PAIRS_PER_TASK = 1 << 12
_NO_PLACES = np.empty(0, dtype=np.int32)
# A factorisation's deviation includes its high scores for the user's own items, which a zero
# diagonal lacks. Counting the deviation this many times makes an aim mean about the same for both.
_FOR_OWN_ITEMS = 1.8


class WeightSums(NamedTuple):
    """A user's score for item i is  multiplier·(Σⱼ xⱼ·B[j, i] + pull·popularity[i]).

    Popularity is the average user's scores. The `sketch` is from `sketch_of`.
    """

    inputs: SparseMatrix  # x: (n_users, n_items)
    pulls: np.ndarray  # (n_users,)
    weights: SparseTable  # B: (n_items, n_items)
    popularity: np.ndarray  # (n_items + 1,): the last is for an unknown item
    sketch: SparseMatrix | None = None
    multipliers: np.ndarray | None = None  # (n_items + 1,)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return len(self.weights)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each user's mean score and deviation, at the cost of their rows alone."""
        assert self.sketch is not None
        sums = np.zeros((len(self.pulls), SKETCH_WIDTH), dtype=np.float32)
        of_popularity = slice(self.sketch.indptr[-2], None)
        sums[:, self.sketch.columns[of_popularity]] = self.sketch.values[of_popularity]
        sums *= self.pulls[:, None]
        add_products(self.inputs, np.arange(len(sums)), self.sketch, sums)
        return sums[:, 0], _FOR_OWN_ITEMS * np.sqrt(np.square(sums[:, 1:], dtype=float).sum(axis=1))

    def weighted(self, weights: Weights) -> "WeightSums":
        """Scale the users' inputs, and remember what scales each item's sums."""
        (own, average, by_item), (indptr, columns, values) = weights, self.inputs.arrays()
        own = np.asarray(own, dtype=np.float32)
        values = values * (own.repeat(np.diff(indptr)) if own.ndim else own)
        inputs, pulls = SparseMatrix(indptr, columns, values), self.pulls * own
        if average is not None:
            pulls += average
        return WeightSums(inputs, pulls, self.weights, self.popularity, multipliers=by_item)

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the score of each pair."""
        inputs, weights = self.inputs.arrays(), _arrays(self.weights)
        order, sums = users.argsort(kind="stable"), np.empty(len(users))

        def add_up(part: slice) -> None:
            pairs = order[part]
            rows, targets = users[pairs].astype(np.int64), items[pairs].astype(np.int32)
            own = np.zeros(len(rows))
            kernels.pair_sums(rows, *inputs, targets, weights, np.empty_like(rows), own)
            sums[pairs] = own

        workers.slices(add_up, len(sums), _PAIRS_PER_TASK)
        sums += self.pulls[users].astype(float) * self.popularity[items]
        return sums if self.multipliers is None else sums * self.multipliers[items]

    def add_scores(self, users: np.ndarray, out: np.ndarray) -> None:
        """Add each user's scores for all items."""
        block = self.pulls[users, None] * self.popularity[:-1]
        add_products(self.inputs, users, self.weights, block)
        if self.multipliers is not None:
            block *= self.multipliers[:-1]
        out += block

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""
        return top_of_ranker(self, users, k, rules, workers)


def sketch_of(weights: SparseMatrix, popularity: np.ndarray) -> SparseMatrix:
    """Shorten each row of B, and last the popularity, to `SKETCH_WIDTH` numbers.

    The first is the row's mean over the items that have clicks. The others are a count sketch
    of the rest, whose length is about the deviation. Both are linear, and so hold for any x·B too.
    B's diagonal is left out: it scores a user's own items, and may dwarf the rest.
    """
    weights = replace(weights, values=weights.values * (weights.columns != weights.entry_rows()))
    rng, clicked = np.random.default_rng(0), popularity[:-1] > 0
    n_items, n_clicked = len(clicked), max(int(clicked.sum()), 1)
    columns, values = np.zeros((n_items, 2), np.int32), np.empty((n_items, 2), np.float32)
    columns[:, 1] = 1 + rng.permutation(n_items) % (SKETCH_WIDTH - 1)
    values[:, 0], values[:, 1] = 1 / n_clicked, rng.choice([-1, 1], n_items) / n_clicked**0.5
    buckets = SparseMatrix(2 * np.arange(n_items + 1), columns.ravel(), values.ravel())
    sums = np.zeros((n_items + 1, SKETCH_WIDTH), dtype=np.float32)
    add_products(weights, np.arange(n_items), buckets, sums[:-1])
    sums[-1] = popularity[:-1] @ buckets.scipy(SKETCH_WIDTH)
    sums[:, 1:] -= np.outer(sums[:, 0], (clicked @ buckets.scipy(SKETCH_WIDTH))[1:])
    return SparseMatrix.of_dense(sums)


def add_products(
    inputs: SparseMatrix, rows: np.ndarray, weights: SparseTable, out: np.ndarray
) -> None:
    """Add some rows of inputs·weights to a dense array."""
    kernels.add_rows(rows.astype(np.int64), *inputs.arrays(), _arrays(weights), out)


def _arrays(table: SparseTable) -> tuple[np.ndarray, ...]:
    """Return B in the form that kernels take."""
    if isinstance(table, Patched):
        return table.places, *table.base.arrays(), *table.patch.arrays()
    return _NO_PLACES, *table.arrays() * 2
