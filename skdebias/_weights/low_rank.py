"""Eq. 6 over all pairs, without building them: it is a least-squares fit to a sparse matrix."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import non_negative_factorization
from sklearn.exceptions import ConvergenceWarning

from .._algebra import pair_scores
from .._data.events import Log

_HELD_SHARE = 0.15
_MOST_WEIGHT = 0.9  # the rank-one rest keeps every propensity above zero
_NMF_EPOCHS, _NMF_TOL = 60, 1e-3
_EXACT_PAIRS = 50_000_000

Levels = tuple[np.ndarray, np.ndarray]


def low_rank_exposure(
    log: Log, targets: np.ndarray, rank_one: Levels, rank: int, seed: int
) -> Levels:
    """Blend rank-one levels with a non-negative factorisation, as far as held-out clicks allow.

    Both results end with a row for unknown ids, as `rank_one` does.
    """
    held = np.random.default_rng(seed).random(len(log)) < _HELD_SHARE
    if not targets[held].any() or not targets[~held].any():
        return rank_one
    values = targets[~held].astype(np.float64) / (1 - _HELD_SHARE)
    matrix = sparse.csr_array((values, (log.users[~held], log.items[~held])), shape=log.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        left, right, _ = non_negative_factorization(
            matrix,
            n_components=min(rank, *log.shape),
            init="random",
            max_iter=_NMF_EPOCHS,
            tol=_NMF_TOL,
            random_state=seed,
        )
    left = np.vstack([left, left.mean(axis=0)])
    right = np.vstack([right.T, np.zeros(len(right))])

    # The held-out loss is a parabola in the blend; its plain end must not have seen those clicks.
    plain = matrix.sum(axis=1)[:, None] / matrix.sum(), matrix.sum(axis=0)[:, None]
    change = np.hstack([left[:-1], -plain[0]]), np.hstack([right[:-1], plain[1]])
    gain = targets[held] @ pair_scores(*change, log.users[held], log.items[held]) / _HELD_SHARE
    gain -= _inner(plain, change)
    weight = float(np.clip(gain / max(_inner(change, change), 1e-300), 0, _MOST_WEIGHT))
    users = np.hstack([(1 - weight) * rank_one[0], weight * left])
    return users.astype(np.float32), np.hstack([rank_one[1], right]).astype(np.float32)


def all_pairs_square_sum(users: np.ndarray, items: np.ndarray) -> float:
    """Sum min(θ, 1)² over all pairs; what clipping removes is sampled if the pairs are many."""
    levels = users.astype(np.float64), items.astype(np.float64)
    risky = levels[0][levels[0] @ levels[1].max(axis=0) > 1]
    some = risky[:: len(risky) * len(items) // _EXACT_PAIRS + 1]
    excess, step = 0.0, 2**20 // len(items) + 1
    for start in range(0, len(some), step):
        excess += np.sum(np.maximum(some[start : start + step] @ levels[1].T, 1) ** 2 - 1)
    return _inner(levels, levels) - excess * len(risky) / max(len(some), 1)


def _inner(a: Levels, b: Levels) -> float:
    """Return the sum over all pairs of the product of two low-rank matrices."""
    return float(np.sum((a[0].T @ b[0]) * (a[1].T @ b[1])))
