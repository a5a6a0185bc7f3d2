"""Read positions, and look them up in a curve."""

from typing import Any

import numpy as np
import pandas as pd

from ..._data.ids import Coded, IdMap, read_ids
from ..._data.table import Table
from ..._threads import SERIAL, Workers


def read_positions(table: Table, column: int, workers: Workers = SERIAL) -> Coded:
    """Read positions; digits that were loaded as text must not sort "10" above "2"."""
    codes, ids = table.ids(column, workers)
    if ids.dtype == object and all(label.strip().isdecimal() for label in ids):
        numbers, places = np.unique([int(label) for label in ids], return_inverse=True)
        return Coded(places.astype(np.int32)[codes], numbers)
    return Coded(codes, ids)


def number_rows(session: Coded) -> Coded:
    """Give each page's rows positions from 1, in the order of the log."""
    codes = pd.Series(session.codes).groupby(session.codes).cumcount().to_numpy(np.int32)
    return Coded(codes, np.arange(1, codes.max() + 2))


def is_given_curve(examination: Any) -> bool:
    """Tell a mapping or series of probabilities by position from a way to estimate them."""
    return hasattr(examination, "items")


def read_examination(examination: Any, positions: np.ndarray) -> np.ndarray:
    """Look these positions up in a user's mapping from position to probability."""
    known = dict(examination.items())
    for position, value in known.items():
        if not isinstance(value, int | float | np.number) or not 0 < value <= 1:
            raise ValueError(
                f"examination gives position {position!r} the value {value!r}, "
                "but a probability in (0, 1] is needed."
            )
    if missing := [position for position in positions.tolist() if position not in known]:
        raise ValueError(
            f"examination lacks {len(missing)} of the positions in X, such as {missing[0]!r}; "
            f"its first keys are {list(known)[:5]}."
        )
    return np.array([known[position] for position in positions.tolist()], dtype=np.float64)


def examination_by_rank(examination: Any, depth: int) -> np.ndarray:
    """Return the probability that each of a list's first ranks is examined.

    The user gives None for certainty, a sequence, or a mapping whose keys count from 1 or from 0.
    """
    if examination is None:
        return np.ones(depth)
    if not is_given_curve(examination):
        if np.ndim(examination) != 1:
            raise TypeError(
                "examination must be None, a list of probabilities or a mapping from rank to "
                f"probability, not {examination!r}."
            )
        examination = dict(enumerate(examination, start=1))
    first = 0 if 0 in examination else 1
    if depth and first + depth - 1 not in examination:
        raise ValueError(
            f"examination must give each of the lists' {depth} ranks, but it lacks the last; its "
            f"keys are {list(dict(examination.items()))[:12]}."
        )
    return read_examination(examination, np.arange(first, first + depth))


def examination_at(examination: dict[Any, float], positions: np.ndarray) -> np.ndarray:
    """Look positions up; an unseen one gets the nearest number's value, or for text the mean."""
    labels = sorted(examination)
    known, values = read_ids(labels, "positions"), np.array([examination[p] for p in labels])
    found = IdMap.of_sorted(known).find(positions, "the position column")
    if known.dtype == object:
        return np.where(found >= 0, values[found], values.mean())
    midpoints = known[:-1] / 2 + known[1:] / 2
    return values[np.where(found >= 0, found, midpoints.searchsorted(positions))]
