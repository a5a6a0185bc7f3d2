"""The ranker whose scores add up weights from each of a user's items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._kernels import ease
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .dense import top_of_blocks
from .protocol import UNKNOWN, Ranked, Rules, Search, Skip

_PAIRS_PER_TASK = 1 << 12


@dataclass(frozen=True)
class SparseMatrix:
    """CSR arrays with sorted int32 columns and float32 values."""

    indptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Take over a SciPy CSR array."""
        matrix.sort_indices()
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
        )

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the form that kernels take."""
        return self.indptr, self.columns, self.values

    def scipy(self, n_columns: int) -> Any:
        """Return a SciPy array that shares the columns and values."""
        shape = len(self.indptr) - 1, n_columns
        return sparse.csr_array((self.values, self.columns, self.indptr.astype(np.int32)), shape)

    def ranges(self, rows: np.ndarray) -> np.ndarray:
        """Return where each row starts and stops; an unknown one is empty."""
        return Skip.of_rows(self.indptr, self.columns, rows).ranges


@dataclass(frozen=True)
class ItemWeights:
    """A user's score for item i is  scale·(Σⱼ xⱼ·B[j, i]) + popularity_weight·popularity[i].

    Popularity serves users who have no rows, and orders the items that no weight reaches.
    `multipliers` scale each item's scores. A last, extra entry is for unknown ids.
    The similarity of j and i is the standardised coefficient B[j, i]·norms[j]/norms[i].
    """

    weights: SparseMatrix  # B: (n_items, n_items)
    norms: np.ndarray  # (n_items,)
    popularity: np.ndarray  # (n_items + 1,)
    inputs: SparseMatrix  # x: (n_users, n_items)
    scales: np.ndarray  # (n_users + 1,)
    popularity_weights: np.ndarray  # (n_users + 1,)
    multipliers: np.ndarray | None = None  # (n_items + 1,)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return len(self.norms)

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the score of each pair."""
        sums = self._sums(self.inputs, users, items, workers)
        sums = (
            self.scales[users] * sums
            + self.popularity_weights[users].astype(float) * self.popularity[items]
        )
        return sums if self.multipliers is None else sums * self.multipliers[items]

    def add_scores(self, users: np.ndarray, weight: float, out: np.ndarray) -> None:
        """Add a multiple of each user's scores for all items."""
        block = np.outer(weight * self.popularity_weights[users], self.popularity[:-1])
        self._add_rows(self.inputs, users, weight * self.scales[users], block)
        if self.multipliers is not None:
            block *= self.multipliers[:-1]
        out += block

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's scores."""
        return replace(self, multipliers=multipliers)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids. There must be no multipliers."""
        users, items, n_items = kept.users, kept.items, self.n_items
        return type(self)(
            SparseMatrix.of(self.weights.scipy(n_items)[items.mask][:, items.mask]),
            items.rows(self.norms),
            items.rows_and_last(self.popularity),
            SparseMatrix.of(self.inputs.scipy(n_items)[users.mask][:, items.mask]),
            users.rows_and_last(self.scales),
            users.rows_and_last(self.popularity_weights),
        )

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""

        def fill(some: np.ndarray, out: np.ndarray) -> None:
            self.add_scores(some, 1.0, out)

        return top_of_blocks(users, self.n_items, fill, self.scores, k, rules, workers)

    def item_search(self, trust: np.ndarray) -> Search:
        """Return a search for each item's largest standardised coefficients."""
        n_items = self.n_items
        alone = SparseMatrix(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), self.norms)

        def fill(some: np.ndarray, out: np.ndarray) -> None:
            self._add_rows(alone, some, np.ones(len(some), dtype=np.float32), out)
            out *= trust / self.norms

        def exact(sources: np.ndarray, targets: np.ndarray, workers: Workers) -> np.ndarray:
            return self._sums(alone, sources, targets, workers) / self.norms[targets]

        return lambda items, *request: top_of_blocks(items, n_items, fill, exact, *request)

    def _add_rows(
        self, inputs: SparseMatrix, rows: np.ndarray, scales: np.ndarray, out: np.ndarray
    ) -> None:
        ease.add_rows(inputs.ranges(rows), inputs.arrays()[1:], scales, self.weights.arrays(), out)

    def _sums(
        self, inputs: SparseMatrix, rows: np.ndarray, items: np.ndarray, workers: Workers
    ) -> np.ndarray:
        ranges, out = inputs.ranges(np.where(items == UNKNOWN, UNKNOWN, rows)), np.empty(len(rows))
        items, entries = np.array(items, dtype=np.int32), inputs.arrays()[1:]

        def add_up(part: slice) -> None:
            ease.pair_sums(ranges[part], entries, items[part], self.weights.arrays(), out[part])

        workers.slices(add_up, len(out), _PAIRS_PER_TASK)
        return out
