"""Solve rows of one side of the factorisation, by preconditioned conjugate gradients."""

import numpy as np

from .jit import helper, kernel
from .scalars import larger, smaller
from .simd import LANES, div, fma, load, mul, prefetch, row_width, splat, store, sub, total

_RESIDUAL, _DIRECTION, _PRODUCT, _DECAY, _DIAGONAL = np.arange(5)  # the rows of `work`
_AHEAD = 6
_TINY = 1e-20


@helper
def _dot(left: np.ndarray, row: int, right: np.ndarray, column: int, hint: tuple) -> np.float32:
    sums = splat(0)
    for d in range(0, row_width(left, hint), LANES):
        sums = fma(load(left, row, d), load(right, column, d), sums)
    return total(sums)


@kernel
def solve_rows(
    indptr: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    other: np.ndarray,
    other_mass: np.ndarray,
    spectrum: np.ndarray,
    mass: np.ndarray,
    ridge: np.ndarray,
    centers: np.ndarray,
    n_steps: int,
    vectors: np.ndarray,
    work: np.ndarray,
    hint: tuple[int, ...],
) -> None:
    """Move each row x of `vectors` toward the minimum of its part of the objective.

    `entries` are CSR columns j, weights w and targets t. With s = x·other[j], that part is

        Σ_entries [w·(t − s)² − mass·other_mass[j]·s²] + mass·Σ_d spectrum[d]·x_d²
        + ridge·‖x − center‖²

    so `other` must be in the basis where its weighted Gramian is the diagonal `spectrum`.
    `centers` may have no rows, which means zeros. `work` is five rows of scratch space.
    """
    columns, weights, targets = entries
    width, last = row_width(vectors, hint), np.uint64(larger(columns.size - 1, 0))
    for row in range(vectors.shape[0]):
        start, stop = indptr[row], indptr[row + 1]
        for d in range(0, width, LANES):
            decay = fma(splat(mass[row]), load(spectrum, 0, d), splat(ridge[row] + _TINY))
            prior = mul(splat(ridge[row]), load(centers, row, d)) if centers.shape[0] else splat(0)
            store(work, _DECAY, d, decay)
            store(work, _DIAGONAL, d, decay)
            store(work, _RESIDUAL, d, sub(prior, mul(decay, load(vectors, row, d))))
            store(work, _DIRECTION, d, splat(0))
        for n in range(np.uint64(start), np.uint64(stop)):
            j, coming = np.uint32(columns[n]), columns[smaller(n + np.uint64(_AHEAD), last)]
            curvature = weights[n] - mass[row] * other_mass[j]
            error = splat(weights[n] * targets[n] - curvature * _dot(vectors, row, other, j, hint))
            bend = splat(larger(curvature, np.float32(0)))
            for d in range(0, width, LANES):
                prefetch(other, coming, d)
                v = load(other, j, d)
                store(work, _RESIDUAL, d, fma(error, v, load(work, _RESIDUAL, d)))
                store(work, _DIAGONAL, d, fma(mul(bend, v), v, load(work, _DIAGONAL, d)))

        first = previous = np.float32(0)
        for step in range(n_steps):
            sums = splat(0)
            for d in range(0, width, LANES):
                residual = load(work, _RESIDUAL, d)
                scaled = div(residual, load(work, _DIAGONAL, d))
                store(work, _PRODUCT, d, scaled)
                sums = fma(scaled, residual, sums)
            size = total(sums)
            if step == 0:
                first = size
            if not size > larger(1e-12 * first, _TINY):
                break
            momentum, previous = splat(size / previous if step else 0), size
            for d in range(0, width, LANES):
                direction = fma(momentum, load(work, _DIRECTION, d), load(work, _PRODUCT, d))
                store(work, _DIRECTION, d, direction)
                store(work, _PRODUCT, d, mul(load(work, _DECAY, d), direction))
            for n in range(np.uint64(start), np.uint64(stop)):
                j = np.uint32(columns[n])
                curvature = weights[n] - mass[row] * other_mass[j]
                change = splat(curvature * _dot(work, _DIRECTION, other, j, hint))
                for d in range(0, width, LANES):
                    product = fma(change, load(other, j, d), load(work, _PRODUCT, d))
                    store(work, _PRODUCT, d, product)
            bending = _dot(work, _DIRECTION, work, np.uint32(_PRODUCT), hint)
            if not bending > 0:
                break
            forward, back = splat(size / bending), splat(-size / bending)
            for d in range(0, width, LANES):
                moved = fma(forward, load(work, _DIRECTION, d), load(vectors, row, d))
                store(vectors, row, d, moved)
                residual = fma(back, load(work, _PRODUCT, d), load(work, _RESIDUAL, d))
                store(work, _RESIDUAL, d, residual)


@kernel
def multiply_rows(
    indptr: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    scales: np.ndarray,
    other: np.ndarray,
    out: np.ndarray,
    hint: tuple[int, ...],
) -> None:
    """Set each row of `out` to its scale times Σ w·t·other[j], over its CSR entries (j, w, t)."""
    columns, weights, targets = entries
    width, last = row_width(out, hint), np.uint64(larger(columns.size - 1, 0))
    for row in range(out.shape[0]):
        for d in range(0, width, LANES):
            store(out, row, d, splat(0))
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            j, coming = np.uint32(columns[n]), columns[smaller(n + np.uint64(_AHEAD), last)]
            value = splat(scales[row] * weights[n] * targets[n])
            for d in range(0, width, LANES):
                prefetch(other, coming, d)
                store(out, row, d, fma(value, load(other, j, d), load(out, row, d)))


@kernel
def add_item_descent(
    indptr: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    users: np.ndarray,
    items: np.ndarray,
    unclicked: np.ndarray,
    with_targets: bool,
    out: np.ndarray,
    hint: tuple[int, ...],
) -> float:
    """Add the entries' part of each item's descent direction to `out`, and return their loss.

    `entries` are CSR columns j, weights w and targets t, by user. With s = p·items[j], each adds
    (w·t − (w − unclicked[j])·s)·p. Without targets, that is minus the Hessian times `items`.
    """
    columns, weights, targets = entries
    width, last, loss = row_width(users, hint), np.uint64(larger(columns.size - 1, 0)), 0.0
    for row in range(users.shape[0]):
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            j, coming = np.uint32(columns[n]), columns[smaller(n + np.uint64(_AHEAD), last)]
            score = _dot(users, row, items, j, hint)
            residual = (targets[n] if with_targets else np.float32(0)) - score
            loss += weights[n] * residual * residual - unclicked[j] * score * score
            slope = splat(weights[n] * residual + unclicked[j] * score)
            for d in range(0, width, LANES):
                prefetch(items, coming, d)
                prefetch(out, coming, d)
                store(out, j, d, fma(slope, load(users, row, d), load(out, j, d)))
    return loss
