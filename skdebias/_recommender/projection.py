"""Serve a sum of two dot products, the factors' and the relevance part's, at the factors' length.

A user's two weighted vectors, joined, times an item's, joined, give the sum. These *joint* vectors
are projected onto the directions that keep most of the scores' variance, which depend on the aim.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from .._algebra import leading_axes, matrix_power
from .._data.patched import whole
from .._methods.relevance.posterior import WIDTH
from .._rankers.factors import Embedding
from .._rankers.protocol import Weights
from .._threads import serial_blas

_LEAST_VARIANCE = 1e-9  # of the largest


@dataclass(frozen=True, eq=False)
class Projection:
    """What the directions for any aim follow from. Below, j is a joint vector's length."""

    item_root: np.ndarray  # (j, j): the square root of the items' covariance
    user_gram: np.ndarray  # (2, j, 2, j): between the users' vectors at aims of 0 and of 1

    @classmethod
    def of(cls, item_covariance: np.ndarray, at_ends: np.ndarray) -> Self:
        """Take some users' joint vectors at both aims, side by side, each of the same size."""
        j, gram = len(item_covariance), at_ends.T @ at_ends / len(at_ends)
        return cls(matrix_power(item_covariance, 0.5), gram.reshape(2, j, 2, j))

    @lru_cache(maxsize=8)  # noqa: B019 (a projection is small, and outlives updates)
    def maps(self, aim: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the maps, each (j, n_components), to the users' and the items' short vectors."""
        ends, root = np.array([1 - aim, aim]), self.item_root
        gram = np.einsum("ab,aibj->ij", np.outer(ends, ends), self.user_gram)
        with serial_blas():
            axes = root @ leading_axes(root @ gram @ root, len(root) - WIDTH)
            across = gram @ axes
        variances = np.einsum("ij,ij->j", axes, across)
        variances = np.maximum(variances, max(_LEAST_VARIANCE * variances[0], 1e-30))
        return axes * variances**-0.25, across * variances**-0.75


def joint_users(rankers: Sequence[Any], weights: list[Weights]) -> np.ndarray:
    """Join some users' weighted vectors, from the two parts' `DotProducts`."""
    pairs = zip(rankers, weights, strict=True)
    return np.concatenate([own.weighted(by).users for own, by in pairs], axis=1, dtype=float)


def joint_items(parts: list[Any], trends: list[np.ndarray | None]) -> Embedding:
    """Join the items' vectors, each times its trend. One of which nothing is known gets zeros."""
    sides = parts[0].items, parts[1].items()
    vectors = [
        whole(side.vectors) if trend is None else whole(side.vectors) * trend[:-1, None]
        for side, trend in zip(sides, trends, strict=True)
    ]
    vectors[1] = vectors[1] * (vectors[0].any(axis=1) | parts[1].has_evidence())[:, None]
    return Embedding(np.hstack(vectors), np.hstack([side.average for side in sides]))
