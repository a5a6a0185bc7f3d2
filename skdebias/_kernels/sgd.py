"""Stochastic gradient descent over COO entries, laid out in blocks that threads can share out."""

import numpy as np

from .jit import kernel, scramble
from .simd import LANES, fma, load, mul, prefetch, splat, store, sub, total

_AHEAD = 8
_WINDOW = 256  # shuffling within a window keeps its users in the first-level cache


@kernel
def fill_blocks(
    source: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    start: int,
    stop: int,
    block_of_item: np.ndarray,
    seed: int,
    edges: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Regroup one strip of (user, item, weight, target) by item block, shuffled locally.

    `edges`, zero on entry, receives where each block starts and where the last one ends.
    """
    users, items, weights, targets = source
    for n in range(np.uint64(start), np.uint64(stop)):
        edges[np.uint32(block_of_item[np.uint32(items[n])] + 1)] += 1
    edges[0] = start
    for b in range(1, edges.size):
        edges[b] += edges[b - 1]
    filled = np.zeros(edges.size, np.int64)
    for n in range(np.uint64(start), np.uint64(stop)):
        block = np.uint32(block_of_item[np.uint32(items[n])])
        slot, place = edges[block] + filled[block], filled[block] % _WINDOW
        filled[block] += 1
        # Inside-out Fisher-Yates: the newcomer takes a random place in the open window.
        back = (np.int64(scramble(seed, n)) * (place + 1)) >> 32
        last, chosen = np.uint64(slot), np.uint64(slot - back)
        out[0][last], out[1][last] = out[0][chosen], out[1][chosen]
        out[2][last], out[3][last] = out[2][chosen], out[3][chosen]
        out[0][chosen], out[1][chosen] = users[n], items[n]
        out[2][chosen], out[3][chosen] = weights[n], targets[n]


@kernel
def descend(
    entries: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    start: int,
    stop: int,
    factors: tuple[np.ndarray, np.ndarray],
    centers: tuple[np.ndarray, np.ndarray],
    rates: tuple[np.ndarray, np.ndarray],
    profile: np.ndarray,
    log_loss: bool,
    hold_out: bool,
) -> float:
    """Take one step per entry, and return the sum of the entries' losses as they were met.

    Each row of `rates` holds the step, the share of the row's decay due at each step, and (for
    items) the unclicked weight that a click takes back. The rows of `profile` hold, by dimension,
    the step's scale, the decay, and the pull toward `centers` (which may have no rows). An entry
    with a negative weight is a held-out one: while `hold_out` lasts, it only decays its rows.
    """
    users, items, weights, targets = entries
    P, Q = factors
    one, loss = np.float32(1), 0.0
    for n in range(np.uint64(start), np.uint64(stop)):
        u, i = np.uint32(users[n]), np.uint32(items[n])
        ahead = min(n + np.uint64(_AHEAD), np.uint64(stop - 1))
        next_user, next_item = users[ahead], items[ahead]
        user_step, item_step = splat(rates[0][u, 0]), splat(rates[1][i, 0])
        dots = reach = splat(0)
        for d in range(0, P.shape[1], LANES):
            prefetch(P, next_user, d)
            prefetch(Q, next_item, d)
            p, q = load(P, u, d), load(Q, i, d)
            dots = fma(p, q, dots)
            squares = fma(mul(user_step, q), q, mul(mul(item_step, p), p))
            reach = fma(squares, load(profile, 0, d), reach)
        score, weight, unclicked = total(dots), abs(weights[n]), rates[1][i, 2]
        if log_loss:
            logit = np.float32(4) * score - np.float32(2)
            small = np.exp(-abs(logit))
            residual = targets[n] - (one if logit > 0 else small) / (one + small)
            misfit = (np.log1p(small) + max(logit, np.float32(0)) - targets[n] * logit) / (
                one + one
            )
        else:
            residual = targets[n] - score
            misfit = residual * residual
        loss += weight * misfit - unclicked * score * score
        # An implicit step: however large the rate or the weight, the score cannot overshoot.
        force = (weight * residual + unclicked * score) / (one + weight * total(reach))
        if hold_out and weights[n] < 0:
            force = np.float32(0)
        user_push, item_push = mul(user_step, splat(force)), mul(item_step, splat(force))
        user_share, item_share = splat(rates[0][u, 1]), splat(rates[1][i, 1])
        for d in range(0, P.shape[1], LANES):
            p, q = load(P, u, d), load(Q, i, d)
            scale, decay = load(profile, 0, d), load(profile, 1, d)
            user_drag, item_drag = mul(decay, p), mul(decay, q)
            if centers[0].size:
                prefetch(centers[0], next_user, d)
                user_drag = sub(user_drag, mul(load(profile, 2, d), load(centers[0], u, d)))
            if centers[1].size:
                prefetch(centers[1], next_item, d)
                item_drag = sub(item_drag, mul(load(profile, 2, d), load(centers[1], i, d)))
            store(P, u, d, fma(sub(mul(user_push, q), mul(user_share, user_drag)), scale, p))
            store(Q, i, d, fma(sub(mul(item_push, p), mul(item_share, item_drag)), scale, q))
    return loss


@kernel
def accumulate(
    entries: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    start: int,
    stop: int,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add ``weight * target * source[column]`` to ``out[row]`` for entries not held out."""
    rows, columns, weights, targets = entries
    for n in range(np.uint64(start), np.uint64(stop)):
        row, column = np.uint32(rows[n]), np.uint32(columns[n])
        ahead = min(n + np.uint64(_AHEAD), np.uint64(stop - 1))
        value = splat(max(weights[n], np.float32(0)) * targets[n])
        for d in range(0, out.shape[1], LANES):
            prefetch(out, rows[ahead], d)
            prefetch(source, columns[ahead], d)
            store(out, row, d, fma(value, load(source, column, d), load(out, row, d)))
