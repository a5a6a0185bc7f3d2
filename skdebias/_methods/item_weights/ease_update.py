"""Bring a few items' EASE weights up to date, from the rows of those items' users alone.

With G the Gram matrix and its ridge, one step of coordinate descent in every item's regression is::

    B[i, j] = (G[i, j] − Σₖ G[i, k]·B[k, j]) / G[i, i]        over k ≠ i

That gives item i's row. Its column is taken to mirror the row: B[j, i] = B[i, j]·G[i, i] / G[j, j],
which is exact where the other items explain i and j equally well.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..._data.history import UserRows
from ..._data.patched import with_entries
from ..._data.ragged import SparseMatrix
from ..._rankers.item_weights import add_products
from ..._weights.log_update import LogUpdate
from .ease import USUAL_NEIGHBORS, EASEParameters
from .part import ItemWeights

_BLOCK_WEIGHTS = 1 << 22
Weighted = TypeVar("Weighted", bound=ItemWeights)


def with_stale_items(part: Weighted, update: LogUpdate, parameters: EASEParameters) -> Weighted:
    """Set the largest weights from and to the stale items. A sample of users scales the ridge."""
    stale, sample = update.stale, update.history.sample()
    items, design = stale.items, _design(stale.raters, parameters)
    columns, typical = design[:, items].T.tocsr(), _design(sample, parameters).data
    ridge = parameters.alpha * np.mean(typical**2 if len(typical) else 1.0)
    norms, popularity = part.norms.copy(), part.popularity.copy()
    norms[items] = np.sqrt((1 + parameters.popularity_ridge) * columns.power(2).sum(axis=1) + ridge)
    inputs = parameters.inputs(stale.raters.grades[stale.own_rows])
    popularity[items] = np.bincount(stale.places(), inputs, len(items)) / len(
        update.history.user_map
    )
    part = replace(part, norms=norms, popularity=popularity)

    blocks = np.array_split(np.arange(len(items)), len(items) * len(norms) // _BLOCK_WEIGHTS + 1)
    rows = (_largest_in_rows(part, items[own], columns[own] @ design) for own in blocks)
    sources, targets, values = map(np.concatenate, zip(*rows, strict=True))
    mirrored = values * (norms[sources] / norms[targets]) ** 2
    entries = np.r_[sources, targets], np.r_[targets, sources], np.r_[values, mirrored]
    return replace(part, weights=with_entries(part.weights, *entries, len(norms)))


def _design(rows: UserRows, parameters: EASEParameters) -> Any:
    """Return X for some users, with each one's row weighted by their activity."""
    log, inputs = rows.log, parameters.inputs(rows.grades)
    activity = np.bincount(log.users, inputs > 0, log.shape[0]).clip(1).astype(np.float32)
    inputs *= activity[log.users] ** (-parameters.activity_power / 2)
    clicks = inputs > 0
    return sparse.csr_array((inputs[clicks], (log.users[clicks], log.items[clicks])), log.shape)


def _largest_in_rows(
    part: ItemWeights, items: np.ndarray, gram: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sources, targets and values of these items' largest weights, given their G."""
    own, norms = (np.arange(len(items)), items), part.norms
    rows = gram.toarray().astype(np.float32)
    rows[own] = 0
    add_products(SparseMatrix.of_dense(-rows), own[0], part.weights, rows)
    rows /= norms[items, None] ** 2
    rows[own] = 0
    k = min(USUAL_NEIGHBORS, len(norms))
    targets = np.argpartition(-abs(rows) / norms, k - 1, axis=1)[:, :k]
    values = np.take_along_axis(rows, targets, axis=1)
    return items.repeat(k)[values.ravel() != 0], targets[values != 0], values[values != 0]
