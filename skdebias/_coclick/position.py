"""The estimator of position bias."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.ids import Coded
from .._data.pairs import sums_by
from .._data.table import Column, Table
from .._state import publish, writing
from .._threads import Workers
from .curve import Strata, click_rate_curve, examination_curve
from .rows import CoClicks, find_columns, read_rows
from .snapshots import PositionBiasSnapshot

_MAX_POSITIONS = 1_000
_MAX_ERROR = 1.0
_MAX_UNIDENTIFIED = 0.01  # the share of impressions that may lie beyond that error in silence


class Curves(NamedTuple):
    """Examination and plain click rate by position, each relative to its largest value."""

    examination: np.ndarray
    click_rate: np.ndarray


class PositionBiasEstimator(BaseEstimator):
    """Estimate how often each position is examined, relative to the most examined one.

    Click rate by position overstates the bias, because rankers put the better items first. This
    estimator compares only like with like: the same anchor and item at different positions, or,
    with `swap_col`, items that the ranker meant for the same position. The curve is smoothed
    across positions as far as the data allow, and falls back on the click rate where the log has
    no such comparisons. `fit` then warns that the bias is not identified.

    Parameters
    ----------
    anchor_col : str or int, default="anchor"
        The column of clicked items that anchor the rows; failing that name, the first.
    item_col : str or int, default="item"
        The column of shown items; failing that name, the second.
    position_col : str or int, default="position"
        The column of the shown items' positions, as integers or strings; in an array, the third.
    count_col : str, int or None, default=None
        The column of impressions, where rows are pooled; `y` then counts the clicks.
    swap_col : str, int or None, default=None
        For a log with random swaps, the column that holds the position that the ranker intended,
        which equals the position shown in untouched rows. A boolean column instead marks the
        rows whose position was drawn regardless of the item, as on shuffled pages.
    n_jobs : int or None, default=None
        The number of threads; None means all cores. It never changes the result.

    Attributes
    ----------
    examination_ : dict
        Relative examination by position; the largest value is 1. No log gives the absolute
        level without a model of relevance, such as :class:`CoClickEmbedding`.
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

    def __init__(
        self,
        *,
        anchor_col: Column = "anchor",
        item_col: Column = "item",
        position_col: Column = "position",
        count_col: Column | None = None,
        swap_col: Column | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.anchor_col = anchor_col
        self.item_col = item_col
        self.position_col = position_col
        self.count_col = count_col
        self.swap_col = swap_col
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the examination of each position.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            Anchor, item and position, as from :func:`~skdebias.preprocessing.coclick_pairs`.
        y : array-like of shape (n_rows,)
            The clicks on each row's item.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with writing(self) as workers:
            table = Table(X)
            layout = find_columns(table, self, ["anchor", "item", "position", "count", "swap"])
            rows = read_rows(table, layout, y, type(self).__name__, workers)
            at = layout.positions
            if "position" not in at and table.names is not None:
                table.position(self.position_col, "position_col")  # raises, listing the columns
            if "position" not in at:
                warnings.warn("X has no position column to identify a bias from.", stacklevel=2)
                publish(self, PositionBiasSnapshot(layout, {}))
                return self
            position = table.ids(at["position"], workers)
            which, keys = np.arange(len(rows)), (rows.anchors, rows.items)
            if "swap" in at:
                which, keys = _swap_strata(table, at["swap"], position, workers)
            curve = estimate_curves(rows, position, which, keys, workers).examination
            examination = dict(zip(position.ids.tolist(), curve.tolist(), strict=True))
            publish(self, PositionBiasSnapshot(layout, examination))
        return self

    def __sklearn_tags__(self) -> Tags:
        return coclick_tags(super().__sklearn_tags__())


def coclick_tags(tags: Tags) -> Tags:
    """Declare that X holds ids and that y, the clicks, is required."""
    tags.input_tags.categorical = tags.input_tags.string = True
    tags.target_tags.required = tags.target_tags.positive_only = True
    return tags


def estimate_curves(
    rows: CoClicks,
    position: Coded,
    which: np.ndarray,
    keys: tuple[np.ndarray, np.ndarray],
    workers: Workers,
) -> Curves:
    """Compare positions among those of the rows `which` that have the same two `keys`."""
    n_positions = len(position.ids)
    if n_positions > _MAX_POSITIONS:
        raise ValueError(
            f"position_col has {n_positions:,} distinct values, and at most {_MAX_POSITIONS:,} can "
            "be estimated. Check that it is the right column, or merge the deep positions."
        )
    shown, clicks = (
        sums_by(position.codes, values, n_positions) for values in (rows.counts, rows.clicks)
    )
    click_rate = click_rate_curve(shown, clicks)
    values = position.codes[which], n_positions, rows.impressions(which), rows.clicks[which]
    strata = Strata.of(keys, *values, workers)
    unknown = strata.errors(click_rate) > _MAX_ERROR
    if shown[unknown].sum() > _MAX_UNIDENTIFIED * shown.sum():
        warnings.warn(
            f"The log cannot identify the position bias of {unknown.sum()} of {n_positions} "
            f"positions, such as {position.ids[unknown][:5].tolist()}: too few clicked pairs or "
            "swaps connect them with the others. Their estimates lean on the click rate by "
            "position, which mixes bias with relevance. Randomise some rankings, or supply "
            "known examination probabilities.",
            stacklevel=3,
        )
    return Curves(np.exp(examination_curve(strata, click_rate)), np.exp(click_rate))


def _swap_strata(
    table: Table, column: int, position: Coded, workers: Workers
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the rows that an intervention makes comparable, and the stratum of each."""
    intended = table.ids(column, workers)
    if set(intended.ids.tolist()) <= {0, 1} and set(position.ids.tolist()) != {0, 1}:
        which = np.flatnonzero(intended.values())
        if len(which) == 0:
            raise ValueError(f"{table.label(column)} marks no row as randomised.")
    else:
        which = np.arange(len(table))
    return which, (intended.codes[which], np.zeros(len(which), dtype=np.int32))
