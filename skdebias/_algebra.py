"""Products of tall matrices. Callers hold `serial_blas`; the chunks here do the threading."""

import numpy as np

from ._kernels import topk
from ._kernels.simd import padded, padded_zeros
from ._threads import SERIAL, Workers

CHUNK = 2048
_SUMMED_AT_ONCE = 1 << 16
_FLOOR = 1e-6  # of the largest eigenvalue: below it, a float32 Gramian is rounding noise
_TINY = 1e-24


def pair_scores(
    left: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    workers: Workers = SERIAL,
) -> np.ndarray:
    """Return ``left[rows[n]] @ right[columns[n]]`` for every n; all rows must exist."""
    rows, columns = (np.ascontiguousarray(side, dtype=np.int32) for side in (rows, columns))
    out = np.empty(len(rows))
    workers.slices(lambda s: topk.pair_dots(left, right, rows[s], columns[s], out[s]), len(out))
    return out


def sum_of_squares(values: np.ndarray) -> float:
    """Add up in chunks, which keeps single precision accurate."""
    chunks = np.array_split(values, len(values) // _SUMMED_AT_ONCE + 1)
    return sum(float(chunk @ chunk) for chunk in chunks)


def gramian(vectors: np.ndarray, mass: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
    """Return ``Σ mass[n] · outer(vectors[n], vectors[n])`` in float64."""

    def part(rows: slice) -> np.ndarray:
        chunk = vectors[rows]
        if (mass[rows] != 1).any():
            chunk = chunk * np.sqrt(mass[rows, None])
        return chunk.T @ chunk

    return sum(workers.slices(part, len(vectors), CHUNK), np.zeros((vectors.shape[1],) * 2))


def project(
    vectors: np.ndarray,
    matrix: np.ndarray,
    workers: Workers = SERIAL,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Return the product of the leading columns of `vectors` and a matrix, with padded rows."""
    result = padded_zeros(len(vectors), matrix.shape[1]) if out is None else out
    right = padded(matrix)

    def part(rows: slice) -> None:
        np.matmul(vectors[rows, : len(right)], right, out=result[rows])

    workers.slices(part, len(vectors), CHUNK)
    return result


def matrix_power(gram: np.ndarray, power: float) -> np.ndarray:
    """Raise a Gramian to a power, with its eigenvalues floored so that lost rank does no harm."""
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.maximum(values, max(_FLOOR * values[-1], _TINY)) ** power @ vectors.T


def balancing(
    user_gram: np.ndarray, item_gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a map for each side, which keep every score, and the diagonal of both new Gramians.

    Among all bases with the same scores, this one also has the smallest ridge penalty.
    """
    users, items = (gram + _floor(gram) * np.eye(len(gram)) for gram in (user_gram, item_gram))
    root = np.linalg.cholesky(users)
    squares, axes = np.linalg.eigh(root.T @ items @ root)
    spectrum, axes = np.sqrt(squares[::-1].clip(squares[-1] * _FLOOR**2)), root @ axes[:, ::-1]
    item_map = axes * _signs(axes) * spectrum**-0.5
    return items @ item_map / spectrum, item_map, spectrum


def leading_axes(gram: np.ndarray, n_axes: int) -> np.ndarray:
    """Return the eigenvectors with the largest eigenvalues, as columns."""
    axes = np.linalg.eigh(gram)[1][:, ::-1][:, :n_axes]
    return axes * _signs(axes)


def _floor(gram: np.ndarray) -> float:
    return max(_FLOOR * gram.diagonal().max(), _TINY)


def _signs(axes: np.ndarray) -> np.ndarray:
    """Return what makes each column's largest entry positive: LAPACK's signs vary by processor."""
    return np.copysign(1, axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
