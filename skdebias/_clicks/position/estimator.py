"""The estimator of position bias."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ..._data.checks import warn
from ..._data.ids import Coded
from ..._data.impressions import check_any_click, find_columns, read_clicks
from ..._data.pairs import group_pairs
from ..._data.slots import distinct_impressions
from ..._data.table import Column, Layout, Table
from ..._fitting import impression_tags
from ..._state import publish, writing
from ..._threads import Workers
from .estimate import Impressions, estimate_curves
from .lookup import read_positions
from .swaps import comparable_by_swaps

_ROLES = ["anchor", "item", "position", "session", "context", "count", "swap"]


@dataclass(frozen=True)
class PositionBiasSnapshot:
    """The examination of each position, relative to the most examined one."""

    layout: Layout
    examination: dict[Any, float]
    intervals: dict[Any, tuple]

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        return self.layout.attributes() | {
            "examination_": self.examination,
            "examination_interval_": self.intervals,
        }


class PositionBiasEstimator(BaseEstimator):
    """Estimate how often each position is examined, relative to the most examined one.

    Click rate by position overstates the bias, because rankers put the better items first. This
    estimator compares only like with like: the same item and context at different positions, or,
    with `swap_col`, items that the ranker meant for the same position. The curve is smoothed
    across positions as far as the data allow, and falls back on the click rate where the log has
    no such comparisons. `fit` then warns that the bias is not identified.

    For a page's own bias, fit on the raw log with ``anchor_col=None``. Paired rows come from pages
    with a click, which were read further, so they give a weaker bias: right for the embedding only.

    Parameters
    ----------
    anchor_col : str, int or None, default="anchor"
        The column of clicked items that anchor the rows; failing that name, the first. None is for
        a raw log, with one row per impression.
    item_col : str or int, default="item"
        The column of shown items; failing that name, the second.
    position_col : str or int, default="position"
        The column of the shown items' positions, as integers or strings; in an array, the third.
    session_col : str, int or None, default="session"
        The optional column of pages, whose rows the intervals allow to depend on each other; in an
        array, the fourth.
    context_col : str, int or None, default=None
        The column of the query, page or user. Name it if rankings follow an item's appeal there.
    count_col : str, int or None, default=None
        The column of impressions, where rows are pooled; `y` then counts the clicks.
    swap_col : str, int or None, default=None
        For a log with random swaps, the column that holds the position that the ranker intended,
        which equals the position shown in untouched rows. A boolean column instead marks the
        rows whose position was drawn regardless of the item, as on shuffled pages; a warning
        says if they look swapped instead.
    n_jobs : int or None, default=None
        The number of threads; None means all cores. It never changes the result.

    Attributes
    ----------
    examination_ : dict
        Relative examination by position; the largest value is 1, and is that of a position with
        enough rows to tell. No log gives the absolute
        level without a model of relevance, such as :class:`CoClickEmbedding`.
    examination_interval_ : dict
        The 95% interval of each, as (low, high).
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if all are strings.

    Examples
    --------
    >>> from skdebias import PositionBiasEstimator
    >>> from skdebias.datasets import make_coclick_log
    >>> from skdebias.preprocessing import coclick_pairs
    >>> data = make_coclick_log(n_pages=20_000, ranking_noise=0.5, random_state=0)
    >>> X, y, _ = coclick_pairs(data.log, pairing="first")
    >>> bias = PositionBiasEstimator().fit(X, y)
    >>> round(bias.examination_[4], 1), data.examination[4] / data.examination[2]
    (0.5, 0.5)
    """

    _snapshot: PositionBiasSnapshot

    def __init__(
        self,
        *,
        anchor_col: Column | None = "anchor",
        item_col: Column = "item",
        position_col: Column = "position",
        session_col: Column | None = "session",
        context_col: Column | None = None,
        count_col: Column | None = None,
        swap_col: Column | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.anchor_col = anchor_col
        self.item_col = item_col
        self.position_col = position_col
        self.session_col = session_col
        self.context_col = context_col
        self.count_col = count_col
        self.swap_col = swap_col
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the examination of each position.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            A raw log, or anchor, item and position as from
            :func:`~skdebias.preprocessing.coclick_pairs`.
        y : array-like of shape (n_rows,)
            The clicks on each row's item.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with writing(self) as workers:
            table = Table(X)
            layout = find_columns(table, self, _ROLES)
            at, keys = layout.positions, _strata_keys(table, layout.positions, workers)
            clicks, counts = read_clicks(table, at.get("count"), y, type(self).__name__)
            check_any_click(clicks, type(self).__name__)
            if "position" not in at and table.names is not None:
                table.position(self.position_col, "position_col")  # raises, listing the columns
            if "position" not in at:
                warn("X has no position column to identify a bias from.")
                publish(self, PositionBiasSnapshot(layout, {}, {}))
                return self
            read = Table.ids if "anchor" in at else read_positions
            position, pages = read(table, at["position"], workers), None
            if "session" in at and counts is None:  # pooled rows keep only buckets of sessions
                pages = _pages(table.series(at["session"]))
            shown = np.ones(len(table)) if counts is None else counts
            rows = Impressions(keys, position.codes, shown, clicks, pages and pages.codes)
            intended = table.ids(at["swap"], workers) if "swap" in at else None
            if pages is not None and "anchor" not in at:
                what = [table.ids(at[role], workers) for role in ("item", "context") if role in at]
                kept = distinct_impressions(pages, position, what, clicks, workers)
                rows, position = rows.take(kept), position.take(kept)
                intended = intended and intended.take(kept)
            compared = rows
            if intended is not None:
                compared = comparable_by_swaps(rows, position, intended, table.label(at["swap"]))
            curves = estimate_curves(position, rows.shown, rows.clicks, compared, workers)
            publish(self, PositionBiasSnapshot(layout, *curves.by_label(position.ids)))
        return self

    def __sklearn_tags__(self) -> Tags:
        return impression_tags(super().__sklearn_tags__())


def _strata_keys(
    table: Table, at: dict[str, int], workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Return two codes for each row, which are equal where item, anchor and context are."""
    *others, item = (
        table.ids(at[role], workers) for role in ("anchor", "context", "item") if role in at
    )
    if len(others) < 2:
        return others[0].codes if others else np.zeros_like(item.codes), item.codes
    shape = len(others[0].ids), len(others[1].ids)
    return group_pairs(others[0].codes, others[1].codes, shape, workers).inverse(), item.codes


def _pages(sessions: pd.Series) -> Coded:
    """Code sessions of any type; a row without one is a page of its own."""
    codes, ids = pd.factorize(sessions)
    n_missing = np.count_nonzero(missing := codes < 0)
    codes[missing] = len(ids) + np.arange(n_missing)
    return Coded(codes.astype(np.int32), np.append(np.asarray(ids, object), [None] * n_missing))
