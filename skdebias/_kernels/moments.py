"""The two inner loops of variational Bayes: sum the other side's moments, and solve each id."""

import numpy as np

from .jit import kernel
from .scalars import smaller
from .simd import LANES, fma, load, mul, prefetch, splat, store, sub

WIDTH = 9  # the number of an id's unknowns
MOMENTS = 4 * LANES  # the padded width of an id's moments
SUMS = MOMENTS + LANES
_AHEAD = 8


@kernel
def add_moments(
    owners: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    moments: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each entry, add w·moments[other], and then w·t times its first lanes, to sums[owner]."""
    last = np.uint64(owners.size - 1)
    for n in range(np.uint64(owners.size)):
        owner, other = np.uint32(owners[n]), np.uint32(others[n])
        coming = smaller(n + np.uint64(_AHEAD), last)
        next_owner, next_other = owners[coming], others[coming]
        weight, target = splat(weights[n]), splat(weights[n] * targets[n])
        prefetch(sums, next_owner, MOMENTS)
        store(
            sums, owner, MOMENTS, fma(target, load(moments, other, 0), load(sums, owner, MOMENTS))
        )
        for d in range(0, MOMENTS, LANES):
            prefetch(moments, next_other, d)
            prefetch(sums, next_owner, d)
            store(sums, owner, d, fma(weight, load(moments, other, d), load(sums, owner, d)))


@kernel
def solve_moments(
    sums: np.ndarray,
    places: np.ndarray,
    precision: np.ndarray,
    prior_terms: np.ndarray,
    noise: float,
    moments: np.ndarray,
    work: np.ndarray,
    identity: np.ndarray,
) -> None:
    """Write each id's posterior moments: 1, then E[x], then the upper triangle of E[x xᵀ].

    ``sums[id, places[a, b]]`` is the coefficient of v[a]·v[b] in the squared prediction, where
    v = (1, x). `precision` is the prior's, and `prior_terms` are its means times that; both are
    scaled by `noise`. Each row of `work` is one vector: a row of the system, with its right-hand
    side next to it. `identity` is padded alike.
    """
    for n in range(sums.shape[0]):
        for a in range(WIDTH):
            for b in range(WIDTH):
                work[a, b] = sums[n, places[a + 1, b + 1]] + precision[a, b]
            linear = sums[n, np.uint8(MOMENTS + places[a + 1, 1])] - sums[n, places[a + 1, 0]]
            work[a, WIDTH] = linear + prior_terms[n, a]
        # Gauss–Jordan leaves the inverse in place of the system, and the solution beside it.
        for a in range(WIDTH):
            unit = load(identity, a, 0)
            others = sub(splat(1), unit)
            pivot = mul(splat(1 / work[a, a]), fma(load(work, a, 0), others, unit))
            for b in range(WIDTH):
                store(work, b, 0, fma(splat(-work[b, a]), pivot, mul(load(work, b, 0), others)))
            store(work, a, 0, pivot)
        moments[n, 0], place = 1, 1 + WIDTH
        for a in range(WIDTH):
            moments[n, 1 + a] = work[a, WIDTH]
            for b in range(a, WIDTH):
                moments[n, place] = work[a, WIDTH] * work[b, WIDTH] + noise * work[a, b]
                place += 1
