"""Graders turn a raw signal into relevance grades in (0, 1]; zero stays zero."""

import copy
from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.checks import check_count, check_number, refuse_rows
from .._data.ids import Coded, IdMap
from .._data.table import Column, Table, read_signal
from ._percentiles import Percentiles

SMALLEST_GRADE = 1e-6
_USUAL_STARS, LONGEST_SCALE = 5.0, 10.0
_PRIOR_ROWS = 2  # how many of a user's own rows everyone's scale is worth
_SCALE_POINTS = 1000


class Grader(BaseEstimator, metaclass=ABCMeta):
    """The built-in graders' common part: validation, and leaving zeros alone."""

    aggregate: ClassVar[str] = "sum"

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the signal's scale from merged rows, one per (user, item) pair."""
        table, clicked, signal = self._read(X, y)
        if len(signal) == 0:
            raise ValueError("y has no positive value, so there is no scale to learn.")
        self._fit(table, clicked, signal)
        return self

    def grade(self, X: Any, y: Any) -> np.ndarray:
        """Return each merged row's grade: in (0, 1], or 0 where y is 0."""
        check_is_fitted(self)
        table, clicked, signal = self._read(X, y)
        positive = self._grade(table, clicked, signal)
        np.clip(positive, SMALLEST_GRADE, 1, out=positive)
        if len(positive) == len(table):
            return positive
        grades = np.zeros(len(table))
        grades[clicked] = positive
        return grades

    def _read(self, X: Any, y: Any) -> tuple[Table, Any, np.ndarray]:
        table = Table(X)
        signal = read_signal(y, len(table))
        clicked = slice(None) if signal.all() else signal > 0
        return table, clicked, signal[clicked]

    @abstractmethod
    def _fit(self, table: Table, clicked: Any, signal: np.ndarray) -> None:
        """Learn from the positive signals, which are those of ``table[clicked]``."""

    @abstractmethod
    def _grade(self, table: Table, clicked: Any, signal: np.ndarray) -> np.ndarray:
        """Return a new array with the grades of the positive signals."""


class RatingGrader(Grader):
    """Grade stars as ``ε + (1 − ε)·(2^stars − 1) / (2^max_rating − 1)``, the paper's formula.

    A scale that goes above 10 is first shrunk to five stars, as the formula would leave all but
    its top few ratings at ε. Repeated pairs keep their largest rating.

    Parameters
    ----------
    epsilon : float in [0, 1], default=0.1
        The grade that the lowest ratings approach.
    max_rating : float, default=None
        The top of the scale. None means 5, or the largest rating seen if that is higher.

    Attributes
    ----------
    max_rating_ : float
        The top of the scale in use.

    Examples
    --------
    >>> from skdebias.preprocessing import RatingGrader
    >>> X, stars = [["ann", "a"], ["ann", "b"], ["bo", "a"]], [5, 3, 0]
    >>> RatingGrader().fit(X, stars).grade(X, stars).round(2)
    array([1. , 0.3, 0. ])
    """

    aggregate = "max"

    def __init__(self, *, epsilon: float = 0.1, max_rating: float | None = None) -> None:
        self.epsilon = epsilon
        self.max_rating = max_rating

    def _fit(self, table: Table, clicked: Any, signal: np.ndarray) -> None:
        check_number(self.epsilon, "epsilon", 0, 1)
        check_number(self.max_rating, "max_rating", closed=False, also=[None])
        top = max(_USUAL_STARS, signal.max()) if self.max_rating is None else self.max_rating
        if signal.max() > top:
            raise ValueError(f"y has a rating of {signal.max():g}, above max_rating={top}.")
        self.max_rating_ = float(top)

    def _grade(self, table: Table, clicked: Any, signal: np.ndarray) -> np.ndarray:
        top = self.max_rating_ if self.max_rating_ <= LONGEST_SCALE else _USUAL_STARS
        stars = np.minimum(signal, self.max_rating_) * (top / self.max_rating_)
        gains = np.expm1(stars * np.log(2)) / np.expm1(top * np.log(2))
        return self.epsilon + (1 - self.epsilon) * gains


class SaturatingGrader(Grader):
    """Grade counts as ``y / (y + midpoint)``: each further play adds less than the last.

    Repeated pairs are summed.

    Parameters
    ----------
    midpoint : float, default=None
        The signal that earns a grade of one half. None means the median positive signal.

    Attributes
    ----------
    midpoint_ : float
        The midpoint in use.

    Examples
    --------
    >>> from skdebias.preprocessing import SaturatingGrader
    >>> X, plays = [["ann", "a"], ["ann", "b"], ["bo", "a"]], [1, 3, 660]
    >>> SaturatingGrader().fit(X, plays).grade(X, plays).round(2)
    array([0.25, 0.5 , 1.  ])
    """

    def __init__(self, *, midpoint: float | None = None) -> None:
        self.midpoint = midpoint

    def _fit(self, table: Table, clicked: Any, signal: np.ndarray) -> None:
        check_number(self.midpoint, "midpoint", closed=False, also=[None])
        self.midpoint_ = float(self.midpoint or np.quantile(signal, 0.5))

    def _grade(self, table: Table, clicked: Any, signal: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + self.midpoint_ / signal)


class QuantileGrader(Grader):
    """Grade a signal as ``ε + (1 − ε)·percentile``, so that its unit and outliers do not matter.

    Repeated pairs are summed.

    Parameters
    ----------
    per_user : bool, default=True
        Rank each signal among the same user's, which puts light and heavy users on one scale.
        A few rows make no scale, so with n rows that rank counts (n − 1) / (n + 1), and the rank
        among everyone's signals makes up the rest. A user whom `fit` did not see is ranked among
        their own rows. If False, rank among all.
    epsilon : float in [0, 1], default=0.1
        The grade that the smallest signals approach.

    Examples
    --------
    >>> from skdebias.preprocessing import QuantileGrader
    >>> X, plays = [["ann", "a"], ["ann", "b"], ["bo", "a"], ["bo", "b"]], [1, 3, 214, 660]
    >>> QuantileGrader().fit(X, plays).grade(X, plays).round(2)
    array([0.4, 0.7, 0.7, 1. ])
    """

    _users: IdMap
    _percentiles: Percentiles
    _everyone: Percentiles

    def __init__(self, *, per_user: bool = True, epsilon: float = 0.1) -> None:
        self.per_user = per_user
        self.epsilon = epsilon

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_percentiles")

    def __skdebias_with_users__(self, X: Any, y: Any) -> Self:
        """Return a copy that has learned some users' scales afresh, from all their rows."""
        table, clicked, signal = self._read(X, y)
        users, result = self._groups(table, clicked, signal), copy.copy(self)
        known = self._users.extended(users.ids, "the user column")
        scales = Percentiles.of(users.codes, signal, len(users.ids))
        rows = known.find(users.ids, "the user column")
        percentiles = self._percentiles.with_groups(rows, scales, len(known))
        result.__dict__.update(_users=known, _percentiles=percentiles)
        return result

    def _fit(self, table: Table, clicked: Any, signal: np.ndarray) -> None:
        check_number(self.epsilon, "epsilon", 0, 1)
        users = self._groups(table, clicked, signal)
        percentiles = Percentiles.of(users.codes, signal, len(users.ids))
        self._users = IdMap.of_sorted(users.ids)
        self._percentiles = percentiles if self.per_user else percentiles.thinned()
        self._everyone = percentiles.pooled(_SCALE_POINTS)

    def _grade(self, table: Table, clicked: Any, signal: np.ndarray) -> np.ndarray:
        users = self._groups(table, clicked, signal)
        rows = self._users.find(users.ids, "the user column")
        sizes = self._percentiles.sizes(rows)
        if sizes.all():
            ranks = self._percentiles.rank(users.codes, signal, rows)
        else:
            own, known = Percentiles.of(users.codes, signal, len(rows)), sizes[users.codes] > 0
            ranks = own.rank(users.codes, signal)
            ranks[known] = self._percentiles.rank(users.codes[known], signal[known], rows)
            sizes = np.where(sizes > 0, sizes, own.sizes(np.arange(len(rows))))
        if self.per_user:
            shrinkage = _PRIOR_ROWS / (sizes - 1 + _PRIOR_ROWS)
            among_all = self._everyone.rank(np.zeros_like(users.codes), signal)
            ranks += shrinkage[users.codes] * (among_all - ranks)
        ranks *= 1 - self.epsilon
        ranks += self.epsilon
        return ranks

    def _groups(self, table: Table, clicked: Any, signal: np.ndarray) -> Coded:
        if not self.per_user:
            return Coded(np.zeros(len(signal), dtype=np.int32), np.zeros(1, dtype=np.int64))
        users = table.ids(table.position("user" if "user" in (table.names or ()) else 0, "user"))
        return Coded(users.codes[clicked], users.ids)


class WatchTimeGrader(Grader):
    """Grade watch time by its percentile among items of about the same length.

    Long items collect more seconds, and short ones a larger share of their length, whatever
    people think of them. The grader divides out the overall trend, a power of the length, and
    ranks what remains within bins of length. Repeated pairs are summed.

    Parameters
    ----------
    length_col : str or int, default="length"
        The column of X that holds the item's length, in any unit.
    n_bins : int, default=20
        The largest number of length bins; a small log gets fewer.
    epsilon : float in [0, 1], default=0.1
        The grade that the shortest watches approach.

    Attributes
    ----------
    length_power_ : float
        Watch time grows like this power of the length.
    bin_edges_ : ndarray
        The lengths at which a new bin starts.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.preprocessing import WatchTimeGrader
    >>> X = pd.DataFrame({"user": [1, 2, 1, 2], "item": list("aabb"), "length": [10, 10, 900, 900]})
    >>> seconds = [2, 9, 100, 800]
    >>> WatchTimeGrader().fit(X, seconds).grade(X, seconds).round(1)
    array([0.6, 0.8, 0.3, 1. ])
    """

    _percentiles: Percentiles

    def __init__(
        self, *, length_col: Column = "length", n_bins: int = 20, epsilon: float = 0.1
    ) -> None:
        self.length_col = length_col
        self.n_bins = n_bins
        self.epsilon = epsilon

    def _fit(self, table: Table, clicked: Any, signal: np.ndarray) -> None:
        check_count(self.n_bins, "n_bins")
        check_number(self.epsilon, "epsilon", 0, 1)
        lengths = self._lengths(table)[clicked]
        centred = np.log(lengths) - np.log(lengths).mean()
        spread = centred @ centred
        self.length_power_ = float(centred @ np.log(signal) / spread) if spread > 1e-12 else 0.0
        n_bins = min(self.n_bins, max(len(signal) // 30, 1))
        edges = np.quantile(lengths, np.arange(1, n_bins) / n_bins, method="higher")
        self.bin_edges_ = np.unique(edges[edges > lengths.min()])
        adjusted = self._adjusted(lengths, signal)
        self._percentiles = Percentiles.of(*adjusted, len(self.bin_edges_) + 1).thinned()

    def _grade(self, table: Table, clicked: Any, signal: np.ndarray) -> np.ndarray:
        ranks = self._percentiles.rank(*self._adjusted(self._lengths(table)[clicked], signal))
        return self.epsilon + (1 - self.epsilon) * ranks

    def _adjusted(self, lengths: np.ndarray, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins = self.bin_edges_.searchsorted(lengths, side="right")
        return bins, signal * lengths**-self.length_power_

    def _lengths(self, table: Table) -> np.ndarray:
        # Merged rows carry a column that was given by position under that number as its name.
        names = table.names or []
        named = self.length_col in names
        position = (
            names.index(self.length_col) if named else table.position(self.length_col, "length_col")
        )
        lengths = table.numbers(position)
        refuse_rows(lengths <= 0, table.label(position), "a length that is not positive", lengths)
        return lengths
