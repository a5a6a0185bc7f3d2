"""The click model estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ..._data.checks import check_choice, check_count, check_number, warn
from ..._data.impressions import check_any_click
from ..._data.table import Column, Table, read_signal
from ..._fitting import impression_tags
from ..._state import publish, snapshot_of, writing
from ..._threads import Workers
from ..position.lookup import is_given_curve
from .likelihood import log_likelihood
from .pages import LoggedPages, page_layout
from .rerank import improved_order, ranked_frame, shown_order, todays_order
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
    examination : "auto", mapping or list, default="auto"
        A known curve: probabilities by position, or in a list from the top position down. Under
        "browsing" it is that of a page with no click above.
    swap_col : str, int or None, default=None
        Learn the curve from an intervention, as :class:`PositionBiasEstimator` does. For swaps it
        is the column of the position that the ranker intended. Or it is a boolean column that marks
        the rows whose position was drawn at random, such as ``recommend``'s ``explored``.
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
        Examination by position, as given or else relative to the most examined one; under
        "browsing", on a page with no click above.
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

    _snapshot: ClickSnapshot

    def __init__(
        self,
        model: str = "position",
        *,
        examination: Any = "auto",
        swap_col: Column | None = None,
        session_col: Column = "session",
        item_col: Column = "item",
        position_col: Column | None = "position",
        context_col: Column | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.examination = examination
        self.swap_col = swap_col
        self.session_col = session_col
        self.item_col = item_col
        self.position_col = position_col
        self.context_col = context_col
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a log.

        Parameters
        ----------
        X : dataframe or array of shape (n_impressions, n_columns)
            One row per item shown, clicked or not, in any order. Keep the pages without a click.
            Rows that repeat a session, position and item count once.
        y : array-like of shape (n_impressions,)
            Any positive number is a click.
        sample_weight : array-like of shape (n_impressions,), default=None
            How many impressions each row stands for, as when pages without a click were sampled,
            or old ones should count less. The scale matters: it is how much evidence there is.

        Returns
        -------
        self
        """
        check_choice(self.model, "model", ["position", "browsing"])
        curve: Any = None if isinstance(self.examination, str) else self.examination
        if not (is_given_curve(curve) or np.ndim(curve) == 1):
            check_choice(self.examination, "examination, if not a mapping or a list,", ["auto"])
        if curve is not None and self.swap_col is not None:
            raise ValueError("Give a known examination or a swap_col to learn it from, not both.")
        with writing(self) as workers:
            table = Table(X)
            layout, clicked = page_layout(table, self), self._clicks(table, y)
            weights = _read_weights(sample_weight, y, clicked)
            check_any_click(clicked if weights is None else clicked * weights, type(self).__name__)
            log = LoggedPages.read(
                table, layout, clicked, weights, self.model == "browsing", workers
            )
            publish(self, ClickSnapshot.fit(log, layout, curve, workers))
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
            of your own it is none: use that to compare layouts. "auto" is "logged", unless there
            is no y and that evidence would add over 3% to the clicks, which marks a new order.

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

    def rerank(
        self,
        candidates: Any,
        *,
        current: Column | None = "auto",
        confidence: float = 0.85,
        max_move: int | None = None,
    ) -> pd.DataFrame:
        """Improve each session's order where the clicks show a better one.

        Your ranker knows more than a few clicks do. So each slot, from the top, keeps the first
        item that is left in today's order, unless the clicks show another to be better. With no
        such evidence, today's order comes back.

        Parameters
        ----------
        candidates : dataframe or array
            Rows with a session, an item and any context.
        current : str, int or None, default="auto"
            The column of today's order, with the lowest value first. Its values must be distinct
            within a session. "auto" is the fitted position column if the candidates have it, and
            otherwise the order of their rows. None orders by appeal alone.
        confidence : float in [0.5, 1), default=0.85
            How sure it must be that an item is better, before it passes another.
        max_move : int, default=None
            The most places that a row may rise or fall from today's order.

        Returns
        -------
        DataFrame
            The same rows and columns, by session and then best first, with ``rank`` (from 1) and
            ``score``, which is the appeal. A column of yours with either name is kept as
            ``original_rank`` or ``original_score``.
        """
        fitted, table = snapshot_of(self), Table(candidates, "candidates")
        _check_caution(current, confidence, max_move)
        at = fitted.columns(table, ["session", *_APPEAL], type(self).__name__)
        (scores, cells), session = fitted.appeal_of(table, at), table.ids(at["session"])
        if current is None:
            return ranked_frame(table, np.lexsort((-scores, session.codes)), session, scores)
        if current == "auto":
            today = shown_order(table, fitted.layout, session)
        else:
            with Workers(self.n_jobs) as workers:
                today = todays_order(table, table.position(current, "current"), session, workers)
        evidence = fitted.evidence_for("rerank, unless current=None,")
        moves = improved_order(evidence, cells[today], session.codes[today], confidence, max_move)
        return ranked_frame(table, today[moves], session, scores)

    def judgments(self) -> pd.DataFrame:
        """Return each item's appeal in each context, as labels for a ranker that has features.

        Returns
        -------
        DataFrame
            A row for each ``context`` and ``item`` of the log, sorted by both; without a
            `context_col`, the context is None. ``impressions`` and ``clicks`` are its counts, by
            any weights. ``appeal`` is what `predict` gives it, and ``low`` and ``high`` bound the
            95% interval.
        """
        return snapshot_of(self).judgments()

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


def _read_weights(sample_weight: Any, y: Any, clicked: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = read_signal(sample_weight, len(clicked), "sample_weight")
    if not weights.any():
        raise ValueError("sample_weight must have some weights that are not zero.")
    if (read_signal(y, len(clicked)) != clicked).any():
        warn(
            "y is not all 0 and 1, but any positive y counts as a click on every impression that "
            "its row stands for. For pooled rows, give the clicked and the unclicked ones apart."
        )
    return weights


def _check_caution(current: Column | None, confidence: float, max_move: int | None) -> None:
    check_number(confidence, "confidence", 0.5, 1)
    if confidence == 1:
        raise ValueError("confidence must be below 1, which no number of clicks can reach.")
    if max_move is not None:
        check_count(max_move, "max_move", 0)
        if current is None:
            raise ValueError("max_move needs current, the column of today's order.")
