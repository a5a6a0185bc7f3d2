"""The spectral start: leading eigenvectors of the graph of click rates."""

import numpy as np
from scipy import linalg, sparse

from ..._threads import Workers
from .pooling import Pairs

_PRIOR_EXAMINATIONS = 3.0
_EXTRA_COLUMNS = 8
_ITERATIONS = 4
_PRODUCTS = 3
_SHIFT = 0.2
_NOISE = 0.3


def spectral_start(
    pairs: Pairs, level: float, shape: tuple[int, int], rng: np.random.Generator, workers: Workers
) -> np.ndarray:
    """Return float32 vectors whose mean squared length is about 1.

    Random starts often end in a worse minimum. A little noise is still added, for the items and
    directions that the leading eigenvectors leave at zero.
    """
    n_items, n_components = shape
    clicked = pairs.take(np.flatnonzero(pairs.sums[:, 1] > 0))
    shown, clicks, examination = clicked.sums.T
    rates = clicks / (level * shown * examination + _PRIOR_EXAMINATIONS)
    degrees = clicked.by_item(rates, n_items, workers)
    # Adding the mean degree keeps eigenvectors off the small islands of a sparse graph.
    damping = (1 / np.sqrt(degrees + degrees.mean() + 1e-12)).astype(np.float32)
    i, j = clicked.ends.T
    upper = sparse.csr_array((rates * damping[i] * damping[j], (i, j)), shape=(n_items, n_items))
    values, axes = _leading(upper, min(n_components + _EXTRA_COLUMNS, n_items), rng, workers)

    # The first eigenvector only reflects the degrees.
    values, axes = values[1 : n_components + 1], axes[:, 1 : n_components + 1]
    vectors = np.zeros(shape, dtype=np.float32)
    vectors[:, : len(values)] = axes * damping[:, None] * np.square(values.clip(0))
    # Short vectors would make rare items everyone's neighbours, the more so in many dimensions.
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= (norms + 0.1 * norms.mean() + 1e-20) ** (1 - 1 / n_components)
    vectors /= np.sqrt(np.square(vectors).sum(axis=1).mean()) + 1e-20
    return vectors + _NOISE / n_components**0.5 * rng.standard_normal(shape, dtype=np.float32)


def _leading(
    upper: sparse.csr_array, n_columns: int, rng: np.random.Generator, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Approximate the top eigenpairs of ``upper + upper.T`` by subspace iteration.

    A fixed number of block products is enough for a start, and unlike Lanczos it cannot stall on
    the repeated eigenvalues of a disconnected graph.
    """
    halves = upper, upper.T

    def multiply(basis: np.ndarray) -> np.ndarray:
        return np.add(*workers.map(lambda half: half @ basis, halves))

    basis = rng.standard_normal((upper.shape[0], n_columns), dtype=np.float32)
    for _ in range(_ITERATIONS):
        for _ in range(_PRODUCTS):
            basis = multiply(basis) + _SHIFT * basis  # favours the positive eigenvalues
        basis = np.ascontiguousarray(linalg.qr(basis, mode="economic", check_finite=False)[0])
    values, axes = np.linalg.eigh(basis.T @ multiply(basis))
    return values[::-1], basis @ axes[:, ::-1]
