"""Random choices among each user's pairs, for splitters, scorers and internal validation."""

import numpy as np

from .limits import MOST_IDS
from .pairs import expand_ranges, offsets


def _places(users: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each of a user's pairs a distinct random place from 0; `users` must be sorted."""
    order = np.argsort(users + rng.random(len(users)) / 2)
    counts = np.bincount(users)
    places = np.empty(len(users), dtype=np.int64)
    places[order] = np.arange(len(users)) - (counts.cumsum() - counts)[users]
    return places


def evenly(n: int, most: int) -> np.ndarray:
    """Return all the numbers below n, or `most` of them that are evenly spaced."""
    return np.arange(min(n, most)) * n // max(min(n, most), 1)


def held_out_pairs(
    users: np.ndarray, share: float, seed: int, most_users: int = MOST_IDS
) -> np.ndarray:
    """Mark a random share of some users' pairs, never all of them; `users` must be sorted."""
    rng, counts = np.random.default_rng(seed), np.bincount(users)
    # Rounding at random keeps the share right on average, however few pairs users have.
    wanted = np.minimum(np.floor(counts * share + rng.random(len(counts))), counts - 1)
    tested = np.flatnonzero(wanted > 0)
    tested = tested[evenly(len(tested), most_users)]
    rows = expand_ranges(offsets(counts)[tested], counts[tested])
    held = np.zeros(len(users), dtype=bool)
    held[rows] = _places(users[rows], rng) < wanted[users[rows]]
    return held


def deal_folds(users: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Deal each user's pairs at random over the folds; `users` must be sorted."""
    rng, counts = np.random.default_rng(seed), np.bincount(users)
    # Dealing on from user to user keeps the folds equal, even with one pair per user.
    order, dealt = rng.permutation(len(counts)), np.empty_like(counts)
    dealt[order] = counts[order].cumsum() - counts[order]
    return (dealt[users] + _places(users, rng)) % n_folds
