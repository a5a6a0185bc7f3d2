"""Nearest neighbours among fitted vectors, by cosine or by Euclidean distance."""

from typing import NamedTuple

import numpy as np

from .._algebra import pair_scores
from .._threads import Workers
from .protocol import Ranked, Rules
from .topk import top_dot_products


class Directions(NamedTuple):
    """Vectors, and the scale and offset that make each one's dot products cosines."""

    vectors: np.ndarray
    affine: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Directions":
        """Measure the vectors; a zero vector's cosines are 0."""
        return cls(vectors, np.column_stack([_inverse_norms(vectors), np.zeros(len(vectors))]))

    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        rules: Rules,
        workers: Workers,
        trust: np.ndarray | None = None,
    ) -> Ranked:
        """Choose by the cosine times any `trust`, and list by the cosine."""
        queries, affine = queries * _inverse_norms(queries)[:, None], self.affine
        if trust is not None:
            affine = affine.copy()
            affine[:, 0] *= trust
        ranked = top_dot_products(queries, self.vectors, k, rules, workers, affine)
        found, scores = ranked if trust is None else ranked.divided_by(trust)
        return Ranked(found, np.minimum(np.maximum(scores, -1), 1))


def by_distance(
    queries: np.ndarray, vectors: np.ndarray, k: int, rules: Rules, workers: Workers
) -> Ranked:
    """Rank vectors from nearest to farthest; the scores are negated squared distances."""
    affine = np.column_stack([np.full(len(vectors), 2.0), -_squared_norms(vectors)])
    found, scores = top_dot_products(queries, vectors, k, rules, workers, affine)
    return Ranked(found, np.minimum(scores - _squared_norms(queries)[:, None], 0))


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    rows = np.arange(len(vectors), dtype=np.int32)
    return pair_scores(vectors, vectors, rows, rows)


def _inverse_norms(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(_squared_norms(vectors))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-30)
