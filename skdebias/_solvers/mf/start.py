"""A spectral start, which costs about two epochs and saves many more."""

from collections.abc import Callable

import numpy as np

from ..._algebra import gramian, leading_axes, matrix_power, pair_scores, project
from ..._kernels.sgd import accumulate
from ..._kernels.simd import LANES, padded_zeros, width_hint
from ..._threads import Workers
from .grid import BlockGrid
from .objective import Objective

_POWER_STEPS = 2
_SPARE_DIRECTIONS = LANES  # they make the wanted ones converge in far fewer steps
_SAMPLE = 20_000
_MOST_SHRINKAGE = 5  # the ridge may shrink the start this many times, but never to nothing


def spectral_start(
    objective: Objective,
    grid: BlockGrid,
    n_components: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """Return padded factors from a randomised SVD of the weighted targets.

    Each row is divided by roughly its curvature in the objective, as a least-squares solve would.
    """
    n_users, n_items = objective.active_shape
    user_curvature = curvatures(objective.unobserved * n_items, objective.user_counts)
    unclicked = objective.unobserved * n_users * objective.item_mass
    item_curvature = curvatures(unclicked, objective.item_counts)
    P = padded_zeros(len(user_curvature), n_components + _SPARE_DIRECTIONS)
    users, items, *values = grid.entries

    def multiply(entries: tuple, source: np.ndarray, out: np.ndarray, by: np.ndarray) -> None:
        workers.slices(lambda rows: out[rows].fill(0), len(out), 1 << 14)
        grid.sweep(
            lambda start, stop: accumulate(entries, start, stop, source, out, width_hint(out))
        )
        workers.slices(lambda r: np.multiply(out[r], 1 / by[r, None], out[r]), len(out), 1 << 14)

    def power_step(Q: np.ndarray) -> np.ndarray:
        multiply(grid.entries, Q, P, user_curvature)
        multiply((items, users, *values), P, Q, item_curvature)
        return Q

    active = objective.item_counts > 0
    subspace = power_step, item_curvature, active, n_components, rng, workers
    if objective.is_large:  # choosing the leading axes on the items' side is rougher, but faster
        Q = item_subspace(*subspace, keep_spare=False)
        P = P.ravel()[: len(P) * Q.shape[1]].reshape(len(P), -1)
        multiply(grid.entries, Q, P, user_curvature)
    else:
        Q = item_subspace(*subspace)
        multiply(grid.entries, Q, P, user_curvature)
        leading = leading_axes(gramian(P, user_curvature, workers), n_components)
        P, Q = project(P, leading, workers), project(Q, leading, workers)
    Q *= _best_scale(objective, P, Q, rng, workers)
    return P, Q


def curvatures(unclicked: np.ndarray | float, counts: np.ndarray) -> np.ndarray:
    """Return about each id's curvature, over the largest, from its unclicked pairs and its rows."""
    curvature = unclicked + counts
    return (np.maximum(curvature, 1) / curvature.max()).astype(np.float32)


def item_subspace(
    power_step: Callable[[np.ndarray], np.ndarray],
    item_curvature: np.ndarray,
    active: np.ndarray,
    n_components: int,
    rng: np.random.Generator,
    workers: Workers,
    keep_spare: bool = True,
) -> np.ndarray:
    """Return an orthonormal basis that holds the leading item vectors, by subspace iteration.

    `power_step` takes item vectors to the users and back, and divides by both sides' curvatures.
    """
    Q = padded_zeros(len(active), n_components + _SPARE_DIRECTIONS)
    Q[active] = rng.random((int(active.sum()), Q.shape[1]), dtype=np.float32) - 0.5
    for step in range(1, _POWER_STEPS + 1):
        Q = power_step(Q)
        Q /= max(np.abs(Q).max(), 1e-30)
        gram = gramian(Q, item_curvature, workers)
        to_basis = matrix_power(gram, -0.5)
        if step == _POWER_STEPS and not keep_spare:
            to_basis = to_basis @ leading_axes(gram, n_components)
        Q = project(Q, to_basis, workers)
    return Q


def _best_scale(
    objective: Objective, P: np.ndarray, Q: np.ndarray, rng: np.random.Generator, workers: Workers
) -> float:
    """Return the multiple of all scores that minimises the squared loss, judged on a sample."""
    sample = rng.integers(len(objective), size=_SAMPLE)
    scores = pair_scores(P, Q, objective.users[sample], objective.items[sample])
    weights, a = objective.weights[sample], objective.unobserved
    some = slice(None, None, len(P) // _SAMPLE + 1)
    user_gram = gramian(P[some], objective.user_mass[some], workers) * some.step
    squares = np.linalg.eigvals(user_gram @ gramian(Q, objective.item_mass, workers)).real.clip(0)
    gain = len(objective) * np.mean(weights * objective.targets[sample] * scores)
    net_weights = np.maximum(weights - a * objective.item_mass[objective.items[sample]], 0)
    curvature = len(objective) * np.mean(net_weights * scores**2) + a * squares.sum()
    gain = max(gain - objective.ridge * np.sqrt(squares).sum(), gain / _MOST_SHRINKAGE)
    return float(gain / curvature) if gain > 0 and curvature > 0 else 1.0
