"""Judge the order that a model would give each logged page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._clicks.position.lookup import is_given_curve, read_examination, read_positions
from .._data.checks import check_count
from .._data.pairs import sums_by
from .._data.slots import warn_of_shared_slots
from .._data.table import Column, Table, read_signal
from .._threads import SERIAL
from ._predictions import predictions
from ._routing import WeightedScorer


@dataclass(frozen=True, eq=False, repr=False)
class ImpressionScorer(WeightedScorer):
    """Call as ``scorer(estimator, X, y)``; greater is better."""

    examination: dict[Any, float]
    k: int
    session_col: Column
    position_col: Column

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        table = Table(X)
        pages = table.ids(table.position(self.session_col, "session_col"))
        position = read_positions(table, table.position(self.position_col, "position_col"))
        examination = read_examination(self.examination, position.ids)[position.codes]
        warn_of_shared_slots(pages, position, SERIAL)
        gains, scores = np.sign(read_signal(y, len(table))) / examination, predictions(estimator, X)
        n_pages, weights = len(pages.ids), None
        dcgs = sums_by(pages.codes, gains * _discounts(pages.codes, scores, self.k), n_pages)
        if sample_weight is not None:
            weights = sums_by(
                pages.codes, read_signal(sample_weight, len(table), "sample_weight"), n_pages
            )
            weights /= sums_by(pages.codes, None, n_pages)
        return float(np.average(dcgs, weights=weights))

    def __repr__(self) -> str:
        return f"impression_scorer(k={self.k})"


def impression_scorer(
    examination: Mapping[Any, float],
    k: int = 10,
    *,
    session_col: Column = "session",
    position_col: Column = "position",
) -> ImpressionScorer:
    """Make a scorer of how a model's ``predict`` orders the rows within each page.

    It is the mean DCG@k over pages, with a gain of click / examination. If clicks follow the
    position-based model, that is an unbiased estimate of the DCG of true appeal. Equal scores share
    their ranks, so the logged order earns nothing. A classifier is judged by its probabilities.
    Split by session, with ``GroupKFold``.

    Parameters
    ----------
    examination : mapping from position to probability
        The same for every candidate, such as a fitted :class:`~skdebias.ClickModel`'s
        ``examination_``.
    k : int, default=10
        How many ranks count.
    session_col, position_col : str or int, default="session" and "position"
        The columns of X that identify the page, and that hold the logged position.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``, where y holds the clicks.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.dummy import DummyRegressor
    >>> from skdebias.metrics import impression_scorer
    >>> X, y = pd.DataFrame({"session": 1, "item": ["a", "b"], "position": [1, 2]}), [0, 1]
    >>> impression_scorer({1: 1.0, 2: 0.25}, k=1)(DummyRegressor().fit(X, y), X, y)
    2.0
    """
    check_count(k, "k")
    if not is_given_curve(examination):
        raise TypeError(f"examination must map positions to probabilities, not be {examination!r}.")
    read_examination(examination, np.empty(0))
    return ImpressionScorer(dict(examination.items()), k, session_col, position_col)


def _discounts(pages: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """Return each row's discount at its rank in its page; ties take their mean."""
    order = np.lexsort((-scores, pages))
    pages, scores = pages[order], scores[order]
    ranks = np.arange(len(order)) - pages.searchsorted(pages)
    ties = np.cumsum((ranks == 0) | (scores != np.roll(scores, 1))) - 1
    discounts = np.empty(len(order))
    discounts[order] = (np.bincount(ties, (ranks < k) / np.log2(ranks + 2)) / np.bincount(ties))[
        ties
    ]
    return discounts
