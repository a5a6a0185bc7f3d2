"""Where a fit starts. A spectral start costs about two epochs, and saves many more."""

import numpy as np

from ..._algebra import gramian, leading_axes, matrix_power, pair_scores, project
from ..._fitting import Run
from ..._kernels.als import multiply_rows
from ..._kernels.simd import LANES, padded, padded_zeros, width_hint
from ..._threads import Workers
from .objective import Objective, SparseRows
from .rows import tasks_of

_POWER_STEPS = 2
_SPARE_DIRECTIONS = LANES  # they make the wanted ones converge in far fewer steps
_SAMPLE = 5000
_MOST_SHRINKAGE = 5  # the ridge may shrink the start this many times, but never to nothing
_WARM_NOISE, _LEAST_NOISE = 0.2, 1e-3


def first_vectors(
    objective: Objective, k: int, run: Run, earlier: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the users' and the items' padded vectors: an `earlier` fit's, or spectral ones."""
    rng = np.random.default_rng(run.seed)
    if earlier is None:
        return spectral_start(objective, k, rng, run.workers)
    return revived(earlier[0], rng), revived(earlier[1], rng)


def revived(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a little noise, which revives the dimensions that an earlier, stronger ridge erased."""
    noise = rng.random(vectors.shape, dtype=np.float32) - 0.5
    return padded(vectors + noise * max(_WARM_NOISE * vectors.std(), _LEAST_NOISE))


def spectral_start(
    objective: Objective, n_components: int, rng: np.random.Generator, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Return padded factors from a randomised SVD of the weighted targets, by subspace iteration.

    Each row is divided by roughly its curvature in the objective, as a least-squares solve would.
    """
    (n_users, n_items), a = objective.active_shape, objective.unobserved
    user_curvature = _curvatures(a * n_items, objective.user_counts)
    item_curvature = _curvatures(a * n_users * objective.item_mass, objective.item_counts)
    Q = padded_zeros(len(item_curvature), n_components + _SPARE_DIRECTIONS)
    Q[objective.item_counts > 0] = rng.random((n_items, Q.shape[1]), dtype=np.float32) - 0.5
    for step in range(1, _POWER_STEPS + 1):
        P = _product(objective.by_user, Q, user_curvature, workers)
        Q = _product(objective.by_item, P, item_curvature, workers)
        Q /= max(np.abs(Q).max(), 1e-30)
        gram = gramian(Q, item_curvature, workers)
        to_basis = matrix_power(gram, -0.5)
        if step == _POWER_STEPS:
            to_basis = to_basis @ leading_axes(gram, n_components)
        Q = project(Q, to_basis, workers)
    P = _product(objective.by_user, Q, user_curvature, workers)
    Q *= _best_scale(objective, P, Q, rng, workers)
    return P, Q


def _curvatures(unclicked: np.ndarray | float, counts: np.ndarray) -> np.ndarray:
    """Return about each id's curvature, over the largest, from its unclicked pairs and its rows."""
    curvature = unclicked + counts
    return (np.maximum(curvature, 1) / curvature.max()).astype(np.float32)


def _product(
    rows: SparseRows, other: np.ndarray, curvature: np.ndarray, workers: Workers
) -> np.ndarray:
    out = padded_zeros(len(curvature), other.shape[1])
    scales = 1 / curvature
    indptr, *entries = rows

    def multiply(part: slice) -> None:
        own = indptr[part.start : part.stop + 1]
        multiply_rows(own, tuple(entries), scales[part], other, out[part], width_hint(out))

    workers.map(multiply, tasks_of(indptr))
    return out


def _best_scale(
    objective: Objective, P: np.ndarray, Q: np.ndarray, rng: np.random.Generator, workers: Workers
) -> float:
    """Return the multiple of all scores that minimises the squared loss, judged on a sample."""
    sample = rng.integers(len(objective), size=_SAMPLE)
    items, weights, targets = (values[sample] for values in objective.by_user[1:])
    scores, a = pair_scores(P, Q, objective.users[sample], items), objective.unobserved
    some = slice(None, None, len(P) // _SAMPLE + 1)
    user_gram = gramian(P[some], objective.user_mass[some], workers) * some.step
    squares = np.linalg.eigvals(user_gram @ gramian(Q, objective.item_mass, workers)).real.clip(0)
    gain = len(objective) * np.mean(weights * targets * scores)
    net_weights = np.maximum(weights - a * objective.item_mass[items], 0)
    curvature = len(objective) * np.mean(net_weights * scores**2) + a * squares.sum()
    gain = max(gain - objective.ridge * np.sqrt(squares).sum(), gain / _MOST_SHRINKAGE)
    return float(gain / curvature) if gain > 0 and curvature > 0 else 1.0
