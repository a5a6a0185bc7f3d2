"""Stochastic gradient descent over COO entries, laid out in blocks that threads can share out."""

import numpy as np

from .jit import kernel
from .scalars import larger, scramble, smaller
from .simd import LANES, fma, load, mul, prefetch, row_width, splat, store, sub, total

Entries = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each entry's user, item, weight and target."""

BATCH = 4
_WINDOW = 256  # shuffling within a window keeps its users in the first-level cache


@kernel
def deal_to_blocks(
    entries: Entries,
    start: int,
    blocks: np.ndarray,
    seed: int,
    edges: np.ndarray,
    filled: np.ndarray,
    out: Entries,
) -> None:
    """Copy a strip's entries, from `start` on, into their `blocks`, and shuffle them locally.

    `edges` are where each block starts in `out`; `filled`, zero on entry, is scratch space.
    """
    for n in range(np.uint64(blocks.size)):
        block, entry = np.uint32(blocks[n]), start + np.int64(n)
        last, place = edges[block] + filled[block], filled[block] & (_WINDOW - 1)
        filled[block] += 1
        # Inside-out Fisher-Yates: the newcomer takes a random place in the open window.
        chosen = np.uint64(last - ((np.int64(scramble(seed, entry)) * (place + 1)) >> 32))
        slot, source = np.uint64(last), np.uint64(entry)
        out[0][slot], out[0][chosen] = out[0][chosen], entries[0][source]
        out[1][slot], out[1][chosen] = out[1][chosen], entries[1][source]
        out[2][slot], out[2][chosen] = out[2][chosen], entries[2][source]
        out[3][slot], out[3][chosen] = out[3][chosen], entries[3][source]


@kernel
def descend(
    entries: Entries,
    start: int,
    stop: int,
    factors: tuple[np.ndarray, np.ndarray],
    centers: tuple[np.ndarray, np.ndarray],
    rates: tuple[np.ndarray, np.ndarray],
    profile: np.ndarray,
    log_loss: bool,
    scratch: np.ndarray,
    hint: tuple[int, ...],
) -> float:
    """Take one step per entry, and return the sum of the entries' losses as they were met.

    Each row of `rates` holds the step, the share of the row's decay due at each step, and (for
    items) the unclicked weight that a click takes back. The rows of `profile` hold, by dimension,
    the step's scale, the decay, and the pull toward `centers` (which may have no rows).

    `BATCH` entries are scored before any of them steps, since a lone update is one long chain of
    dependent instructions. `scratch` has shape (2, BATCH).
    """
    users, items, weights, targets = entries
    (P, Q), (user_rates, item_rates), (user_centers, item_centers) = factors, rates, centers
    width, last = row_width(P, hint), np.uint64(stop - 1)
    one, loss = np.float32(1), 0.0
    for first in range(np.uint64(start), np.uint64(stop), np.uint64(BATCH)):
        size = smaller(np.uint64(BATCH), np.uint64(stop) - first)
        for b in range(size):
            u, i = np.uint32(users[first + b]), np.uint32(items[first + b])
            dots = user_reach = item_reach = splat(0)
            for d in range(0, width, LANES):
                p, q, scale = load(P, u, d), load(Q, i, d), load(profile, 0, d)
                dots = fma(p, q, dots)
                user_reach = fma(mul(scale, q), q, user_reach)
                item_reach = fma(mul(scale, p), p, item_reach)
            item_reach = mul(splat(item_rates[i, 0]), item_reach)
            scratch[0, b] = total(dots)
            scratch[1, b] = total(fma(splat(user_rates[u, 0]), user_reach, item_reach))
        for b in range(size):
            n = first + b
            score, weight = scratch[0, b], weights[n]
            unclicked = item_rates[np.uint32(items[n]), 2]
            if log_loss:
                logit = np.float32(4) * score - np.float32(2)
                small = np.exp(-abs(logit))
                residual = targets[n] - (one if logit > 0 else small) / (one + small)
                misfit = np.log1p(small) + larger(logit, np.float32(0)) - targets[n] * logit
                misfit /= one + one
            else:
                residual = targets[n] - score
                misfit = residual * residual
            loss += weight * misfit - unclicked * score * score
            # However large the rate or the weight, a step so damped cannot overshoot. The decay
            # is damped alike, or it would win where the two should balance.
            scratch[1, b] = damping = one / (one + weight * scratch[1, b])
            scratch[0, b] = (weight * residual + unclicked * score) * damping
        for b in range(size):
            u, i = np.uint32(users[first + b]), np.uint32(items[first + b])
            ahead = smaller(first + b + np.uint64(2 * BATCH), last)
            next_user, next_item = users[ahead], items[ahead]
            user_push = splat(user_rates[u, 0] * scratch[0, b])
            item_push = splat(item_rates[i, 0] * scratch[0, b])
            user_share = splat(user_rates[u, 1] * scratch[1, b])
            item_share = splat(item_rates[i, 1] * scratch[1, b])
            for d in range(0, width, LANES):
                prefetch(P, next_user, d)
                prefetch(Q, next_item, d)
                p, q = load(P, u, d), load(Q, i, d)
                scale, decay = load(profile, 0, d), load(profile, 1, d)
                user_drag, item_drag = mul(decay, p), mul(decay, q)
                if user_centers.shape[0]:
                    prefetch(user_centers, next_user, d)
                    user_drag = sub(user_drag, mul(load(profile, 2, d), load(user_centers, u, d)))
                if item_centers.shape[0]:
                    prefetch(item_centers, next_item, d)
                    item_drag = sub(item_drag, mul(load(profile, 2, d), load(item_centers, i, d)))
                store(P, u, d, fma(sub(mul(user_push, q), mul(user_share, user_drag)), scale, p))
                store(Q, i, d, fma(sub(mul(item_push, p), mul(item_share, item_drag)), scale, q))
    return loss
