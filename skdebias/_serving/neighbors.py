"""Nearest neighbours among fitted vectors, by cosine or by Euclidean distance."""

from typing import Any

import numpy as np

from .._data.checks import check_count
from .._data.ids import IdMap, read_ids
from .._threads import SERIAL, Workers
from .ranking import Ranked, Skip, pair_scores, top_k


def known_rows(ids: Any, known: IdMap, role: str) -> np.ndarray:
    """Return the rows of ids that must all be known; `role` is "user" or "item"."""
    ids = read_ids(ids, f"{role}s")
    rows = known.find(ids, f"{role}s")
    if (rows < 0).any():
        unknown = ids[rows < 0]
        raise ValueError(
            f"{len(unknown)} unknown {role}(s), which the model has no vector for; "
            f"the first is {unknown[:1].tolist()[0]!r}."
        )
    return rows


def by_cosine(
    queries: np.ndarray,
    vectors: np.ndarray,
    k: int,
    *,
    allowed: np.ndarray | None = None,
    skip: Skip | None = None,
    workers: Workers = SERIAL,
) -> Ranked:
    """Rank vectors by their cosine with each query; a zero vector's cosine is 0."""
    check_count(k, "k")
    affine = np.column_stack([_inverse_norms(vectors), np.zeros(len(vectors))])
    queries = queries * _inverse_norms(queries)[:, None]
    found, scores = top_k(
        queries, vectors, k, allowed=allowed, skip=skip, affine=affine, workers=workers
    )
    return Ranked(found, scores.clip(-1, 1))


def by_distance(
    queries: np.ndarray,
    vectors: np.ndarray,
    k: int,
    *,
    skip: Skip | None = None,
    workers: Workers = SERIAL,
) -> Ranked:
    """Rank vectors from nearest to farthest; the scores are negated squared distances."""
    check_count(k, "k")
    affine = np.column_stack([np.full(len(vectors), 2.0), -_squared_norms(vectors)])
    found, scores = top_k(queries, vectors, k, skip=skip, affine=affine, workers=workers)
    return Ranked(found, np.minimum(scores - _squared_norms(queries)[:, None], 0))


def skip_self(rows: np.ndarray) -> Skip:
    """Leave each query, given by its row, out of its own list."""
    return Skip.of_rows(np.arange(len(rows) + 1), rows, np.arange(len(rows)))


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    rows = np.arange(len(vectors), dtype=np.int32)
    return pair_scores(vectors, vectors, rows, rows)


def _inverse_norms(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(_squared_norms(vectors))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-30)
