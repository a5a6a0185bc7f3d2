"""The two inner loops of variational Bayes: sum the other side's moments, and solve each id."""

import numpy as np

from .jit import kernel
from .scalars import smaller
from .simd import LANES, fma, load, mul, prefetch, splat, store, sub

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
    last = owners.size - 1
    for n in range(owners.size):
        owner, other, coming = owners[n], others[n], smaller(n + _AHEAD, last)
        weight = splat(weights[n])
        for d in range(0, MOMENTS, LANES):
            prefetch(moments, others[coming], d)
            prefetch(sums, owners[coming], d)
            store(sums, owner, d, fma(weight, load(moments, other, d), load(sums, owner, d)))
        target = splat(weights[n] * targets[n])
        store(
            sums, owner, MOMENTS, fma(target, load(moments, other, 0), load(sums, owner, MOMENTS))
        )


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
    width = precision.shape[0]
    for n in range(sums.shape[0]):
        for a in range(width):
            for b in range(width):
                work[a, b] = sums[n, places[a + 1, b + 1]] + precision[a, b]
            linear = sums[n, MOMENTS + places[a + 1, 1]] - sums[n, places[a + 1, 0]]
            work[a, width] = linear + prior_terms[n, a]
        # Gauss–Jordan leaves the inverse in place of the system, and the solution beside it.
        for a in range(width):
            unit = load(identity, a, 0)
            others = sub(splat(1), unit)
            pivot = mul(splat(1 / work[a, a]), fma(load(work, a, 0), others, unit))
            for b in range(width):
                store(work, b, 0, fma(splat(-work[b, a]), pivot, mul(load(work, b, 0), others)))
            store(work, a, 0, pivot)
        moments[n, 0], place = 1, 1 + width
        for a in range(width):
            moments[n, 1 + a] = work[a, width]
            for b in range(a, width):
                moments[n, place] = work[a, width] * work[b, width] + noise * work[a, b]
                place += 1
