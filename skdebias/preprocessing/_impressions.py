"""Grade a user's impressions of an item by their clicks, over the times that they were seen."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._clicks.position.estimate import Impressions, estimate_curves
from .._clicks.position.lookup import (
    examination_at,
    is_given_curve,
    read_examination,
    read_positions,
)
from .._data.checks import check_choice
from .._data.outliers import warn_of_dominant
from .._data.pairs import PairGroups, group_pairs
from .._data.table import Column, Table, read_signal
from .._threads import SERIAL

_PRIOR_EXAMINATIONS = 2.0


class ImpressionGrader(BaseEstimator):
    """Grade an impression log: a pair's clicks over its expected examinations, shrunk.

    X has a row for each item shown to a user, and y its click. With k clicks and E examinations a
    pair's grade is ``(k + 2·rate) / (E + 2)``, up to 1, and 0 if k is. The models
    weigh it by ``√max(E, k)``, so many impressions count for more, and one in a slot that nobody
    looks at for little.

    Parameters
    ----------
    position_col : str or int, default="position"
        The column of X that holds the positions.
    examination : "auto" or mapping from position to probability, default="auto"
        "auto" compares each item with itself across positions. If rankings are personal, pass
        the ``examination_`` of a :class:`~skdebias.ClickModel` with the user as its context.

    Attributes
    ----------
    examination_ : dict
        The examination of each position. A later one counts as the nearest.
    rate_ : float
        The log's clicks per examination.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.preprocessing import ImpressionGrader
    >>> X = pd.DataFrame({"user": "ann", "item": ["a", "b", "c"], "position": [1, 2, 1]})
    >>> grader = ImpressionGrader(examination={1: 1.0, 2: 0.5})
    >>> grader.fit(X, [1, 1, 0]).grade(X, [1, 1, 0]).round(2)
    array([0.87, 1.  , 0.  ])
    """

    aggregate: ClassVar[str] = "sum"
    per_event: ClassVar[bool] = True

    def __init__(self, *, position_col: Column = "position", examination: Any = "auto") -> None:
        self.position_col = position_col
        self.examination = examination

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the examination and the click rate from impressions, whose ids come first."""
        table = Table(X)
        clicks = np.sign(read_signal(y, len(table)))
        if not clicks.any():
            raise ValueError("y has no positive value, so there is no click rate to learn.")
        position = read_positions(table, table.position(self.position_col, "position_col"))
        if is_given_curve(self.examination):
            read_examination(self.examination, position.ids)
            self.examination_ = {label: float(value) for label, value in self.examination.items()}
        else:
            check_choice(self.examination, "examination, if not a mapping,", ["auto"])
            if clicks.all():
                raise ValueError(
                    "Every row is a click: pass the unclicked impressions too, with y=0."
                )
            warn_of_dominant("user", _ids(table, "user", 0), clicks, "clicks")
            keys = _ids(table, "item", 1).codes, np.zeros(len(table), dtype=np.int32)
            compared = Impressions(keys, position.codes, np.ones(len(table)), clicks)
            curves = estimate_curves(position, None, clicks, compared, SERIAL, intervals=False)
            self.examination_ = curves.by_label(position.ids)[0]
        self.rate_ = min(float(clicks.sum() / examinations(self, X).sum()), 1.0)
        return self

    def grade(self, X: Any, y: Any) -> np.ndarray:
        """Return, for each impression, the grade of its user and item over all of X."""
        table = Table(X)
        pairs, clicks = _pairs(table), np.sign(read_signal(y, len(table)))
        totals = (pairs.reduce(values, "sum") for values in (clicks, examinations(self, X)))
        return grade_totals(self, *totals)[pairs.inverse()]


def examinations(grader: ImpressionGrader, X: Any) -> np.ndarray:
    """Return each impression's chance of having been examined."""
    check_is_fitted(grader, "examination_")
    table = Table(X)
    position = read_positions(table, table.position(grader.position_col, "position_col"))
    return examination_at(grader.examination_, position.ids)[position.codes]


def grade_totals(grader: ImpressionGrader, clicks: np.ndarray, examined: np.ndarray) -> np.ndarray:
    """Return the grades of pairs with these sums of clicks and of `examinations`."""
    prior = _PRIOR_EXAMINATIONS
    return np.minimum((clicks + prior * grader.rate_) / (examined + prior), 1) * (clicks > 0)


def _ids(table: Table, name: str, slot: int) -> Any:
    return table.ids(table.position(name if name in (table.names or []) else slot, name))


def _pairs(table: Table) -> PairGroups:
    users, items = _ids(table, "user", 0), _ids(table, "item", 1)
    return group_pairs(users.codes, items.codes, (len(users.ids), len(items.ids)))
