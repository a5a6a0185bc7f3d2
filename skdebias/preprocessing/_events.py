"""Grade single events by their type."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.checks import check_number, refuse_rows
from .._data.table import Column, Table, read_signal


class EventGrader(BaseEstimator):
    """Grade each event by its type, before a pair's events are merged.

    A pair keeps its highest grade. With ``aggregate="last"`` on the model it keeps its latest, so
    that a return can undo a purchase, and with "sum" the grades add up, to at most 1.

    Parameters
    ----------
    grades : mapping from event type to a number in [-1, 1]
        0 means shown and not wanted. A negative number is a dislike: the pair counts as a 0,
        whatever its other events, unless their times are later. An event of any other type is
        refused.
    event_col : str or int, default="event"
        The column of X that holds the types.

    Attributes
    ----------
    grades_ : dict
        A checked copy of `grades`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.preprocessing import EventGrader
    >>> X = pd.DataFrame({"user": "ann", "item": "tea", "event": ["view", "buy"]})
    >>> EventGrader({"view": 0.2, "cart": 0.6, "buy": 1}).fit(X).grade(X)
    array([0.2, 1. ])
    """

    aggregate: ClassVar[str] = "max"
    per_event: ClassVar[bool] = True

    def __init__(self, grades: Any, *, event_col: Column = "event") -> None:
        self.grades = grades
        self.event_col = event_col

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the grades; nothing is learned from the events."""
        if not isinstance(self.grades, Mapping | pd.Series) or len(self.grades) == 0:
            raise TypeError(f"grades must map event types to numbers, not be {self.grades!r}.")
        for event, grade in self.grades.items():
            check_number(grade, f"The grade of {event!r}", -1, 1)
        self.grades_ = {event: float(grade) for event, grade in self.grades.items()}
        return self

    def grade(self, X: Any, y: Any = None) -> np.ndarray:
        """Return each event's grade, or 0 where y is 0; any other y changes nothing."""
        check_is_fitted(self)
        table = Table(X)
        position = table.position(self.event_col, "event_col")
        events = np.asarray(table.column(position))
        codes, types = pd.factorize(events)
        grades = np.array([*(self.grades_.get(kind, np.nan) for kind in types), np.nan])[codes]
        problem = f"an event type that is not among the grader's {list(self.grades_)}"
        refuse_rows(np.isnan(grades), table.label(position), problem, events)
        return grades if y is None else grades * (read_signal(y, len(table)) > 0)
