"""Nearest neighbours among fitted vectors, by cosine or by Euclidean distance."""

from typing import NamedTuple

import numpy as np

from .._threads import Workers
from .protocol import Ranked, Rules
from .topk import affine_of, top_dot_products

_SHORTEST = 1e-30  # a shorter vector has no direction


class Directions(NamedTuple):
    """Vectors, and the scales that make their dot products cosines times any `trust`."""

    vectors: np.ndarray
    affine: np.ndarray
    trust: np.ndarray | None

    @classmethod
    def of(cls, vectors: np.ndarray, trust: np.ndarray | None = None) -> "Directions":
        """Measure the vectors; a zero vector's cosines are 0."""
        scales = _inverse_norms(vectors)
        return cls(vectors, affine_of(scales if trust is None else scales * trust), trust)

    def nearest(self, queries: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Choose by the cosine times the trust, and list by the cosine."""
        queries = queries * _inverse_norms(queries)[:, None]
        ranked = top_dot_products(queries, self.vectors, k, rules, workers, self.affine)
        found, scores = ranked if self.trust is None else ranked.divided_by(self.trust)
        return Ranked(found, np.minimum(np.maximum(scores, -1), 1))

    def neighbors(self, rows: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Find the `nearest` to some of the vectors themselves."""
        return self.nearest(self.vectors[rows], k, rules, workers)


def by_distance(
    queries: np.ndarray, vectors: np.ndarray, k: int, rules: Rules, workers: Workers
) -> Ranked:
    """Rank vectors from nearest to farthest; the scores are negated squared distances."""
    affine = affine_of(np.full(len(vectors), 2.0), -_squared_norms(vectors))
    found, scores = top_dot_products(queries, vectors, k, rules, workers, affine)
    return Ranked(found, np.minimum(scores - _squared_norms(queries)[:, None], 0))


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)


def _inverse_norms(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(_squared_norms(vectors))
    return 1 / np.where(norms > _SHORTEST, norms, np.inf)
