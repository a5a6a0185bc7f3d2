"""The ranker whose scores add up weights from each of a user's items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.patched import Patched, SparseTable, whole, with_sparse_rows, with_values
from .._data.ragged import SparseMatrix
from .._kernels import item_weights as kernels
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .dense import top_of_blocks, top_of_ranker
from .protocol import UNKNOWN, Ranked, Rules, Search, Skip

_PAIRS_PER_TASK = 1 << 12
_NO_PLACES = np.empty(0, dtype=np.int32)


@dataclass(frozen=True)
class ItemWeights:
    """A user's score for item i is  scale·(Σⱼ xⱼ·B[j, i]) + popularity_weight·popularity[i].

    Popularity serves users who have no rows, and orders the items that no weight reaches.
    `multipliers` scale each item's scores. A last, extra entry is for unknown ids.
    The similarity of j and i is the standardised coefficient B[j, i]·norms[j]/norms[i].
    """

    weights: SparseTable  # B: (n_items, n_items)
    norms: np.ndarray  # (n_items,)
    popularity: np.ndarray  # (n_items + 1,)
    inputs: SparseTable  # x: (n_users, n_items)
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
        block = out if self.multipliers is None else np.zeros_like(out)
        block += np.outer(weight * self.popularity_weights[users], self.popularity[:-1])
        self._add_rows(self.inputs, users, weight * self.scales[users], block)
        if self.multipliers is not None:
            block *= self.multipliers[:-1]
            out += block

    def times(self, multipliers: np.ndarray) -> Self:
        """Scale each item's scores."""
        own = self.multipliers
        return replace(self, multipliers=multipliers if own is None else own * multipliers)

    def of_users(self, users: np.ndarray) -> Self:
        """Keep some users, and the unknown one."""
        own = np.append(users, UNKNOWN)
        by_user = {"scales": self.scales[own], "popularity_weights": self.popularity_weights[own]}
        return replace(self, inputs=self.inputs[users], **by_user)

    def with_users(self, users: np.ndarray, n_users: int, other: "ItemWeights") -> Self:
        """Replace or add users by those of another ranker. Any further ones are as unknown."""
        return replace(
            self,
            inputs=with_sparse_rows(self.inputs, users, whole(other.inputs), n_users),
            scales=with_values(self.scales, users, other.scales[:-1], n_users),
            popularity_weights=with_values(
                self.popularity_weights, users, other.popularity_weights[:-1], n_users
            ),
        )

    def with_items(self, n_items: int) -> Self:
        """Append items that have no weights and no popularity. There must be no multipliers."""
        if (n_new := n_items - self.n_items) == 0:
            return self
        return replace(
            self,
            weights=with_sparse_rows(self.weights, np.arange(0), SparseMatrix.empty(0), n_items),
            norms=np.pad(self.norms, (0, n_new), constant_values=1),
            popularity=np.insert(self.popularity, [self.n_items] * n_new, 0),
        )

    def products(self, inputs: SparseMatrix) -> np.ndarray:
        """Return inputs·B, as a dense array."""
        out = np.zeros((len(inputs), self.n_items), dtype=np.float32)
        self._add_rows(inputs, np.arange(len(out)), np.ones(len(out), dtype=np.float32), out)
        return out

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids. There must be no multipliers."""
        users, items, n_items = kept.users, kept.items, self.n_items
        return type(self)(
            SparseMatrix.of(whole(self.weights).scipy(n_items)[items.mask][:, items.mask]),
            items.rows(self.norms),
            items.rows_and_last(self.popularity),
            SparseMatrix.of(whole(self.inputs).scipy(n_items)[users.mask][:, items.mask]),
            users.rows_and_last(self.scales),
            users.rows_and_last(self.popularity_weights),
        )

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items."""
        return top_of_ranker(self, users, k, rules, workers)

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
        self, inputs: SparseTable, rows: np.ndarray, scales: np.ndarray, out: np.ndarray
    ) -> None:
        ranges, entries, weights = self._operands(inputs, rows)
        kernels.add_rows(ranges, entries, scales, weights, out)

    def _sums(
        self, inputs: SparseTable, rows: np.ndarray, items: np.ndarray, workers: Workers
    ) -> np.ndarray:
        ranges, entries, weights = self._operands(inputs, np.where(items == UNKNOWN, UNKNOWN, rows))
        items, out = np.array(items, dtype=np.int32), np.empty(len(rows))

        def add_up(part: slice) -> None:
            kernels.pair_sums(ranges[part], entries, items[part], weights, out[part])

        workers.slices(add_up, len(out), _PAIRS_PER_TASK)
        return out

    def _operands(self, inputs: SparseTable, rows: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """Return where some rows lie among the entries of x, those entries, and B."""
        if isinstance(inputs, Patched):  # put only the rows that are needed together
            needed, rows = np.unique(rows, return_inverse=True)
            inputs = inputs[needed]
        if isinstance(table := self.weights, Patched):
            weights = table.places, table.base.arrays(), table.patch.arrays()
        else:
            weights = _NO_PLACES, table.arrays(), table.arrays()
        ranges = Skip.of_rows(inputs.indptr, inputs.columns, rows).ranges
        return ranges, (inputs.columns, inputs.values), weights
