"""Random choices among each user's pairs, for splitters, scorers and internal validation."""

import numpy as np


def _places(users: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each of a user's pairs a distinct random place from 0; `users` must be sorted."""
    order = np.argsort(users + rng.random(len(users)) / 2)
    counts = np.bincount(users)
    places = np.empty(len(users), dtype=np.int64)
    places[order] = np.arange(len(users)) - (counts.cumsum() - counts)[users]
    return places


def held_out_pairs(users: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark a random share of each user's pairs, never all of them; `users` must be sorted."""
    rng, counts = np.random.default_rng(seed), np.bincount(users)
    # Rounding at random keeps the share right on average, however few pairs users have.
    wanted = np.minimum(np.floor(counts * share + rng.random(len(counts))), counts - 1)
    return _places(users, rng) < wanted[users]


def deal_folds(users: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Deal each user's pairs at random over the folds; `users` must be sorted."""
    rng, counts = np.random.default_rng(seed), np.bincount(users)
    # Dealing on from user to user keeps the folds equal, even with one pair per user.
    order, dealt = rng.permutation(len(counts)), np.empty_like(counts)
    dealt[order] = counts[order].cumsum() - counts[order]
    return (dealt[users] + _places(users, rng)) % n_folds
