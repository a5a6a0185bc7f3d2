"""The solvers' passes over one shard. Each is a pure function, so a lost result is made again.

Arrays that have travelled no longer start on cache lines, so the passes pad them afresh.
"""

from dataclasses import replace

import numpy as np

from .._algebra import gramian
from .._data.pairs import sums_by
from .._data.patched import whole
from .._kernels.als import add_item_descent
from .._kernels.simd import padded, padded_zeros, width_hint
from .._methods.factors.rows import FixedSide
from .._methods.relevance.part import Relevance
from .._rankers.protocol import UNKNOWN
from .._threads import SERIAL, serial_blas
from ._shards import Shard

_USER_STEPS = 3  # of conjugate gradients


def solve_users(shard: Shard, items: FixedSide) -> np.ndarray:
    """Solve the users from scratch, so that they need no earlier epoch; the Gramian is diagonal."""
    mass = np.ones(len(shard.history.user_map), dtype=np.float32)
    users, fixed = padded_zeros(len(mass), len(items.gram)), padded(whole(items.vectors))
    replace(items, vectors=fixed).improve(shard.entries, mass, users, None, _USER_STEPS, SERIAL)
    return users


def item_weights(shard: Shard) -> tuple[np.ndarray]:
    """Sum the entries' weights by item."""
    return (sums_by(shard.entries.columns, shard.entries.weights, len(shard.history.item_map)),)


def gradient(
    shard: Shard, users: np.ndarray, items: FixedSide
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the entries' part of the items' descent direction, their loss, and a user Gramian."""
    with serial_blas():
        gram = gramian(users, np.ones(len(users)))
    return *_item_descent(shard, users, items, whole(items.vectors), with_targets=True), gram


def curvature(
    shard: Shard, users: np.ndarray, items: FixedSide, direction: np.ndarray
) -> tuple[np.ndarray]:
    """Return the entries' part of minus the items' Hessian times a direction."""
    return _item_descent(shard, users, items, direction, with_targets=False)[:1]


def relevance_sums(shard: Shard, part: Relevance) -> tuple[np.ndarray]:
    """Solve the users in the relevance part, and return what the items' E-step needs of them."""
    history = shard.history
    entries = part.scale.entries(history.log(), history.grades)
    with serial_blas():
        moments = part.solve_users(entries, np.full(len(history.user_map), UNKNOWN))
    return (entries.transposed().sums(len(part.item_moments), moments),)


def _item_descent(
    shard: Shard, users: np.ndarray, items: FixedSide, vectors: np.ndarray, with_targets: bool
) -> tuple[np.ndarray, float]:
    (indptr, *entries), out = shard.entries, padded_zeros(*vectors.shape)
    given = tuple(entries), users, padded(vectors), np.float32(items.unobserved) * items.mass
    return out, add_item_descent(indptr, *given, with_targets, out, width_hint(out))
