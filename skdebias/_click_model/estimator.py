"""The click model estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.checks import check_choice
from .._data.impressions import check_any_click
from .._data.table import Column, Table, read_signal
from .._fitting import impression_tags
from .._state import publish, snapshot_of, writing
from .._threads import Workers
from .likelihood import log_likelihood
from .pages import page_layout
from .snapshot import ClickSnapshot

_APPEAL = ["item", "context"]
_LAID_OUT = ["session", "position", *_APPEAL]


class ClickModel(BaseEstimator):
    """Part the appeal of items from the position bias in a raw impression log.

    A row is clicked if its position is examined and its item appeals in that context. Examination
    comes from comparing an item with itself, in one context, at different positions. Appeal is
    shrunk toward what the item has elsewhere, and that toward the whole log, as far as predicts
    best, so nothing needs tuning. `fit` warns if the rankings vary too little to part the two.

    Parameters
    ----------
    model : {"position", "browsing"}, default="position"
        Whether examination depends on the position alone, or also on how far above the last click
        was, as in Dupret and Piwowarski's user browsing model (SIGIR 2008).
    session_col : str or int, default="session"
        The column that identifies the page; in an array, the first.
    item_col : str or int, default="item"
        The column of shown items; in an array, the second.
    position_col : str, int or None, default="position"
        The column of positions, whose sorted order runs from the top down; in an array, the
        third. With None, each page's rows are in that order already.
    context_col : str, int or None, default=None
        The column of the query, page or user, if appeal depends on one.
    n_jobs : int or None, default=None
        The number of threads; None means all cores. It never changes the result.

    Attributes
    ----------
    examination_ : dict
        Examination by position, relative to the most examined one; under "browsing", on a page
        with no click above.
    examination_interval_ : dict
        The 95% interval of each, as (low, high).
    item_ids_ : ndarray
        The known items.

    Examples
    --------
    >>> from skdebias import ClickModel
    >>> from skdebias.datasets import make_impression_log
    >>> data = make_impression_log(random_state=0)
    >>> model = ClickModel(context_col="query").fit(data.log, data.log["click"])
    >>> round(model.examination_[5], 1), data.examination[5]
    (0.2, 0.2)
    """

    def __init__(
        self,
        model: str = "position",
        *,
        session_col: Column = "session",
        item_col: Column = "item",
        position_col: Column | None = "position",
        context_col: Column | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.session_col = session_col
        self.item_col = item_col
        self.position_col = position_col
        self.context_col = context_col
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a log.

        Parameters
        ----------
        X : dataframe or array of shape (n_impressions, n_columns)
            One row per item shown, clicked or not, in any order. Keep the pages without a click.
            Rows that repeat a session, position and item count once.
        y : array-like of shape (n_impressions,)
            Any positive number is a click.

        Returns
        -------
        self
        """
        check_choice(self.model, "model", ["position", "browsing"])
        with writing(self) as workers:
            table = Table(X)
            layout, clicked = page_layout(table, self), self._clicks(table, y)
            check_any_click(clicked, type(self).__name__)
            browsing = self.model == "browsing"
            publish(self, ClickSnapshot.fit(table, layout, clicked, browsing, workers))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's appeal: its chance of a click in the most examined position.

        Parameters
        ----------
        X : dataframe or array
            Only the item and the context are read. An unknown one counts as an average one.

        Returns
        -------
        ndarray
        """
        fitted, table = snapshot_of(self), Table(X)
        if table.names is None and table.n_columns == fitted.layout.n_columns:
            table.ids(fitted.layout.positions["session"])  # an array is checked whole
        return fitted.appeal_of(table, fitted.columns(table, _APPEAL, type(self).__name__))[0]

    def predict_click(self, X: Any, y: Any = None, *, layout: str = "auto") -> np.ndarray:
        """Return each row's chance of a click, as its page is laid out.

        That is examination times appeal.

        Parameters
        ----------
        X : dataframe or array
            Rows like those given to `fit`. A new position counts as the next known one below it.
        y : array-like, default=None
            The clicks. Under "browsing" each row is then conditioned on those above it, and never
            on its own or one below. Without them it is averaged over what may happen above.
        layout : {"auto", "logged", "new"}, default="auto"
            Who laid the pages out. The "logged" ranker puts better items first, so for an item with
            few impressions in its context, its position is evidence of its appeal. In a "new" order
            of your own it is none: use that to compare layouts. "auto" is "logged", with a warning
            if there is no y and that evidence adds over 3% to the clicks.

        Returns
        -------
        ndarray
        """
        check_choice(layout, "layout", ["auto", "logged", "new"])
        fitted, table = snapshot_of(self), Table(X)
        clicked = None if y is None else self._clicks(table, y)
        at = fitted.columns(table, _LAID_OUT, type(self).__name__)
        with Workers(self.n_jobs) as workers:
            return fitted.chances(table, at, clicked, layout, workers)

    def rerank(self, candidates: Any) -> pd.DataFrame:
        """Order each session's rows by appeal.

        Parameters
        ----------
        candidates : dataframe or array
            Rows with a session, an item and any context.

        Returns
        -------
        DataFrame
            The same rows and columns, by session and then best first, with ``rank`` (from 1) and
            ``score``, which is the appeal. Equal scores keep their order. A column of yours with
            either name is kept as ``original_rank`` or ``original_score``.
        """
        fitted, table = snapshot_of(self), Table(candidates, "candidates")
        at = fitted.columns(table, ["session", *_APPEAL], type(self).__name__)
        scores, sessions = fitted.appeal_of(table, at)[0], table.ids(at["session"]).codes
        order = np.lexsort((-scores, sessions))
        ranks = np.arange(1, len(order) + 1) - sessions[order].searchsorted(sessions[order])
        frame = table.to_pandas().iloc[order].reset_index(drop=True)
        return _with_columns(frame, rank=ranks, score=scores[order])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the clicks, each given those above it.

        Parameters
        ----------
        X, y
            Rows like those given to `fit`, and their clicks.
        sample_weight : array-like, default=None
            A weight for each row.

        Returns
        -------
        float
        """
        fits = log_likelihood(self.predict_click(X, y), self._clicks(Table(X), y), 1)
        weights = (
            None
            if sample_weight is None
            else read_signal(sample_weight, len(fits), "sample_weight")
        )
        return float(np.average(fits, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        return impression_tags(super().__sklearn_tags__())

    def _clicks(self, table: Table, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return np.sign(read_signal(y, len(table)))


def _with_columns(frame: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """Add columns. One of the user's that has the same name moves to ``original_<name>``."""
    for name in columns:
        free = name
        while free in frame.columns:
            free = f"original_{free}"
        frame = frame.rename(columns={name: free})
    return frame.assign(**columns)
