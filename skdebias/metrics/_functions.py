"""Metrics of ready-made lists, whichever library made them."""

from typing import Any

import numpy as np

from .._data.checks import check_count
from .._data.reading import read_events
from .._data.table import Table
from .._rankers.gains import PLAIN, Gains
from ._lists import find_pairs


def _mean(metric: str, lists: Any, X: Any, y: Any, k: int) -> float:
    check_count(k, "k")
    truth = read_events(X, y, {"user": 0, "item": 1})[0].merged("max")
    table = Table(lists, "lists")
    users, items = (
        known.locate(table.ids(table.position(role, "column")), f"Column {role!r} of lists")
        for role, known in [("user", truth.user_map), ("item", truth.item_map)]
    )
    ranks = table.numbers(table.position("rank", "column"))
    if (ranks < 1).any() or (ranks != np.floor(ranks)).any():
        raise ValueError("Column 'rank' of lists must hold whole numbers that count from 1.")
    keep = (users >= 0) & (ranks <= k)
    rows = find_pairs(truth.users, truth.items, users[keep], items[keep], truth.shape[1])
    if len(np.unique(rows[rows >= 0])) < np.count_nonzero(rows >= 0):
        raise ValueError("lists gives some user the same item twice.")
    hits = np.full((truth.shape[0], int(ranks[keep].max(initial=1))), -1)
    hits[users[keep], ranks[keep].astype(int) - 1] = rows
    gains = Gains.of(hits, truth.users, truth.signal, k)
    if not (scored := gains.n_relevant > 0).any():
        raise ValueError("No held-out row has a positive y, so there is nothing to find.")
    top, bottom = PLAIN[metric](gains)
    return float(np.mean(top[scored] / np.broadcast_to(bottom, len(top))[scored]))


def ndcg_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean over users of DCG divided by the best possible DCG.

    Parameters
    ----------
    lists : frame
        Columns ``user``, ``item`` and ``rank`` (from 1), as ``recommend`` returns them.
    X : frame, array or sparse matrix
        The held-out pairs, user first. A user without a positive one is skipped; a user without
        a list scores 0.
    y : array-like, default=None
        Their gains, taken as they are; a repeated pair keeps its largest. None is 1 for each.
    k : int, default=10
        Only the first `k` ranks count.

    Returns
    -------
    float

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.metrics import ndcg_at_k
    >>> lists = pd.DataFrame({"user": "ann", "item": ["a", "b"], "rank": [1, 2]})
    >>> ndcg_at_k(lists, [["ann", "a"], ["ann", "b"], ["ann", "c"]], [5, 4, 3], k=2)
    1.0
    """
    return _mean("ndcg", lists, X, y, k)


def dcg_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean over users of ``Σ gain / log₂(rank + 1)``.

    The parameters are those of :func:`ndcg_at_k`.
    """
    return _mean("dcg", lists, X, y, k)


def recall_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean share of a user's relevant items that their list holds.

    The parameters are those of :func:`ndcg_at_k`.
    """
    return _mean("recall", lists, X, y, k)


def precision_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean number of relevant items in a list, divided by `k`.

    The parameters are those of :func:`ndcg_at_k`.
    """
    return _mean("precision", lists, X, y, k)


def map_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean over all of a user's relevant items of the precision at their ranks.

    The parameters are those of :func:`ndcg_at_k`.
    """
    return _mean("map", lists, X, y, k)


def mrr_at_k(lists: Any, X: Any, y: Any = None, k: int = 10) -> float:
    """Return the mean of 1 / the rank of a list's first relevant item, or 0 if it has none.

    The parameters are those of :func:`ndcg_at_k`.
    """
    return _mean("mrr", lists, X, y, k)
