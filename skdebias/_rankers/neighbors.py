"""Nearest neighbours among fitted vectors, by cosine or by Euclidean distance."""

import numpy as np

from .._algebra import pair_scores
from .._threads import Workers
from .protocol import Ranked, Rules
from .topk import top_dot_products


def by_cosine(
    queries: np.ndarray, vectors: np.ndarray, k: int, rules: Rules, workers: Workers
) -> Ranked:
    """Rank vectors by their cosine with each query; a zero vector's cosine is 0."""
    affine = np.column_stack([_inverse_norms(vectors), np.zeros(len(vectors))])
    queries = queries * _inverse_norms(queries)[:, None]
    found, scores = top_dot_products(queries, vectors, k, rules, workers, affine)
    return Ranked(found, scores.clip(-1, 1))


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
