"""The co-click paper's model, in one place. `_kernels.coclick` holds its derivative."""

from typing import Any

import numpy as np

_PAIRS_PER_PASS = 1 << 13
_KNEE = 0.9


def relevance_at(squared_distance: Any) -> Any:
    """Return ``1 / (1 + d²)``: the chance of a click on an examined item, beside the anchor."""
    return 1 / (1 + squared_distance)


def squared_distance_for(relevance: float) -> float:
    """Invert `relevance_at`."""
    return 1 / relevance - 1


def pair_relevance(vectors: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `relevance_at` for pairs of rows, in double precision and bounded memory."""
    squares = np.empty(len(left))
    for start in range(0, len(left), _PAIRS_PER_PASS):
        part = slice(start, start + _PAIRS_PER_PASS)
        gaps = vectors.take(left[part], axis=0) - vectors.take(right[part], axis=0)
        squares[part] = np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64)
    return relevance_at(squares)


def saturated(products: np.ndarray) -> np.ndarray:
    """Turn products of factors into chances: above a knee, they approach 1 ever more slowly."""
    excess = np.maximum(products - _KNEE, 0)
    return products - excess + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
