"""Stochastic gradient descent on pooled item pairs under the Student-t click model.

A pair is one row of `ends` (its two items) and of `sums` (impressions n, clicks k, and mean
examination e). At squared distance s its loss is ``n log(1 + s) - (n - k) log(s + 1 - e)``.
"""

import numpy as np

from .jit import helper, kernel
from .scalars import scramble
from .simd import LANES, fma, load, row_width, splat, store, sub, total, width_hint

MIN_GAP = 1e-3
"""The floor under ``1 - e``, which keeps the loss finite where two items coincide."""
MAX_MOVE = 0.25
"""The largest share of the distance between two items that one of them moves in one update."""
BATCH = 64
"""Pairs whose distances are measured before any moves, so that no update waits for the last."""


def descend(
    vectors: np.ndarray, steps: np.ndarray, ends: np.ndarray, sums: np.ndarray, level: float
) -> None:
    """Move both items of each pair in turn, with every examination multiplied by `level`."""
    _descend(
        vectors,
        width_hint(vectors),
        steps,
        ends.ravel(),
        sums.ravel(),
        level,
        np.empty(BATCH, np.float32),
    )


def squared_distances(vectors: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the squared distance between the two items of each pair."""
    out = np.empty(len(ends), dtype=np.float32)
    _measure(vectors, width_hint(vectors), ends.ravel(), out)
    return out


@helper
def _squared_distance(vectors: np.ndarray, hint: tuple[int, ...], i: int, j: int) -> np.float32:
    squares = splat(0)
    for d in range(0, row_width(vectors, hint), LANES):
        difference = sub(load(vectors, i, d), load(vectors, j, d))
        squares = fma(difference, difference, squares)
    return total(squares)


@kernel
def _descend(
    vectors: np.ndarray,
    hint: tuple[int, ...],
    steps: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
    level: float,
    gradients: np.ndarray,
) -> None:
    one, ceiling, limit = np.float32(1), np.float32(1 - MIN_GAP), np.float32(MAX_MOVE)
    scale = np.float32(level)
    for first in range(0, ends.size // 2, BATCH):
        size = min(BATCH, ends.size // 2 - first)
        items, values = ends[2 * first :], sums[3 * first :]
        for n in range(size):
            gradients[n] = _squared_distance(vectors, hint, items[2 * n], items[2 * n + 1])
        for n in range(size):
            near, seen = one + gradients[n], min(scale * values[3 * n + 2], ceiling)
            # The derivative n / (1 + s) - (n - k) / (s + 1 - e), without the cancellation.
            gradients[n] = (values[3 * n + 1] * near - values[3 * n] * seen) / (
                near * (near - seen)
            )
        for n in range(size):
            i, j = np.uint32(items[2 * n]), np.uint32(items[2 * n + 1])
            move_i = splat(max(min(-gradients[n] * steps[i], limit), -limit))
            move_j = splat(max(min(gradients[n] * steps[j], limit), -limit))
            for d in range(0, row_width(vectors, hint), LANES):
                left, right = load(vectors, i, d), load(vectors, j, d)
                difference = sub(left, right)
                store(vectors, i, d, fma(move_i, difference, left))
                store(vectors, j, d, fma(move_j, difference, right))


@kernel
def _measure(vectors: np.ndarray, hint: tuple[int, ...], ends: np.ndarray, out: np.ndarray) -> None:
    for n in range(out.size):
        out[n] = _squared_distance(vectors, hint, ends[2 * n], ends[2 * n + 1])


def deal(blocks: np.ndarray, starts: np.ndarray, seed: int, order: np.ndarray) -> None:
    """List each block's pairs in random order, from ``order[starts[block]]`` on."""
    _deal(blocks, starts, seed, order, np.zeros(len(starts), np.int64))


@kernel
def _deal(
    blocks: np.ndarray, starts: np.ndarray, seed: int, order: np.ndarray, filled: np.ndarray
) -> None:
    for pair in range(blocks.size):
        block = blocks[pair]
        last = starts[block] + filled[block]
        filled[block] += 1
        slot = starts[block] + ((np.int64(scramble(seed, pair)) * filled[block]) >> 32)
        order[last] = order[slot]
        order[slot] = pair
