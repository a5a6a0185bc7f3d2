"""The solver's passes over one shard. Each is a pure function, so a lost result is made again.

Arrays that have travelled no longer start on cache lines, so the passes pad them afresh.
"""

from dataclasses import replace

import numpy as np

from .._algebra import gramian
from .._data.pairs import sums_by
from .._data.patched import whole
from .._kernels.als import add_item_descent
from .._kernels.sgd import accumulate
from .._kernels.simd import padded, padded_zeros, width_hint
from .._solvers.mf.epochs import user_rows
from .._solvers.mf.rows import FixedSide
from .._threads import SERIAL, serial_blas
from ._shards import Shard


def power_step(shard: Shard, items: np.ndarray) -> tuple[np.ndarray]:
    """Multiply by the weighted targets, divide by the users' curvature, and multiply back."""
    objective, held = shard.objective, np.zeros(len(shard.objective), dtype=bool)
    held[objective.held] = True
    values, items = (objective.weights, objective.targets, held), padded(items)
    hint = width_hint(items)
    users, out = (
        padded_zeros(len(objective.user_counts), items.shape[1]),
        padded_zeros(*items.shape),
    )
    accumulate((objective.users, objective.items, *values), 0, len(held), items, users, hint)
    curvature = objective.unobserved * len(items) + objective.user_counts
    users /= np.maximum(curvature, 1).astype(np.float32)[:, None]
    accumulate((objective.items, objective.users, *values), 0, len(held), users, out, hint)
    return (out,)


def solve_users(shard: Shard, items: FixedSide, hold_out: bool, n_steps: int) -> np.ndarray:
    """Solve the users from scratch, so that they need no earlier epoch; the Gramian is diagonal."""
    rows, mass = user_rows(shard.objective, hold_out), shard.objective.user_mass
    users = padded_zeros(len(mass), len(items.gram))
    replace(items, vectors=padded(whole(items.vectors))).improve(
        rows, mass, users, None, n_steps, SERIAL
    )
    return users


def user_moments(users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shard's part of the users' Gramian, and of their sum."""
    ones = np.ones(len(users), dtype=np.float32)
    with serial_blas():
        return gramian(users, ones), (ones @ users).astype(np.float64)


def net_weights(shard: Shard) -> tuple[np.ndarray]:
    """Sum by item what its entries weigh beyond the term over all pairs."""
    objective = shard.objective
    sums = sums_by(objective.items, objective.weights, len(objective.item_mass))
    return (sums - objective.unobserved * objective.item_mass * objective.item_counts,)


def gradient(
    shard: Shard, users: np.ndarray, items: FixedSide, hold_out: bool
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the entries' part of the items' descent direction, their loss, and a user Gramian."""
    return *_item_descent(shard, users, whole(items.vectors), hold_out, True), user_moments(users)[
        0
    ]


def curvature(
    shard: Shard, users: np.ndarray, direction: np.ndarray, hold_out: bool
) -> tuple[np.ndarray]:
    """Return the entries' part of minus the items' Hessian times a direction."""
    return _item_descent(shard, users, direction, hold_out, False)[:1]


def _item_descent(
    shard: Shard, users: np.ndarray, items: np.ndarray, hold_out: bool, with_targets: bool
) -> tuple[np.ndarray, float]:
    objective, out = shard.objective, padded_zeros(*items.shape)
    indptr, *entries = user_rows(objective, hold_out)
    unclicked = np.float32(objective.unobserved) * objective.item_mass
    given = tuple(entries), users, padded(items), unclicked, with_targets
    return out, add_item_descent(indptr, *given, out, width_hint(out))
