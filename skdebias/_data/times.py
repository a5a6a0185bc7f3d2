"""Read times and spans of time. Datetimes become seconds since 1970 in UTC; numbers stay."""

import warnings
from datetime import timedelta
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .checks import refuse_rows
from .table import NUMBER_KINDS

NUMBERS, NAIVE, ZONED = "numbers", "datetimes without a time zone", "datetimes with a time zone"
_DATED = "datetime", "datetime64", "date"
_SECOND = np.timedelta64(1, "s")
_FOREVER = pd.Timedelta.max.total_seconds()
_SAMPLE, _FEW_TIMES = 10_000, 100


def read_times(column: Any, name: str) -> tuple[np.ndarray, str]:
    """Return a column of times as float64, and which kind of time it holds."""
    zoned = getattr(getattr(column, "dtype", None), "time_zone", None) is not None
    if isinstance(column, nw.Series):
        column = column.to_numpy()  # in UTC, if it had a zone
    values = pd.Series(column).reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    refuse_rows(values.isna().to_numpy(), name, "a missing time")
    content = pd.api.types.infer_dtype(values)
    if content in NUMBER_KINDS:
        numbers = values.to_numpy(np.float64)
        refuse_rows(np.isinf(numbers), name, "an infinite time")
        return numbers, NUMBERS
    if content not in _DATED and values.dtype.kind != "M":
        found = f"{'text' if content == 'string' else content} such as {values[0]!r}"
        raise ValueError(
            f"{name} must hold datetimes or numbers, not {found}: convert it with pd.to_datetime."
        )
    if values.dtype == object:
        has_zone = np.array([getattr(value, "tzinfo", None) is not None for value in values])
        refuse_rows(has_zone != has_zone[0], name, "a time zone, or none, unlike the first's")
    zoned = zoned or getattr(values[0], "tzinfo", None) is not None
    in_utc = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy()
    return (in_utc - np.datetime64(0, "s")) / _SECOND, ZONED if zoned else NAIVE


def check_half_life(value: Any, has_times: bool) -> None:
    """Refuse a half-life for a log without times."""
    if not has_times and value not in ("auto", None):
        raise ValueError(f"half_life={value!r} needs times: name their column in time_col.")


def read_half_life(value: Any, kind: str) -> float:
    """Return a positive span in the unit of times of this kind; None is infinite."""
    if value is None:
        return np.inf
    if isinstance(value, Real) and not isinstance(value, bool | np.timedelta64):
        if kind != NUMBERS and value != np.inf:
            raise ValueError(
                f"half_life={value!r} has no unit, but the times are datetimes: write it as '7D', "
                "'12h' or a timedelta."
            )
        span = float(value)
    elif isinstance(value, str | timedelta | np.timedelta64):
        span = _seconds(value)
        if kind == NUMBERS:
            raise ValueError(
                f"half_life={value!r} is a duration, but the times are numbers of unknown unit: "
                "give it as a number in that unit, or convert them with pd.to_datetime(unit=...)."
            )
    else:
        raise TypeError(f"half_life must be 'auto', None, a duration or a number, not {value!r}.")
    if not span > 0:
        raise ValueError(f"half_life must be positive, not {value!r}.")
    return span


def shown_span(span: float, kind: str) -> Any:
    """Undo `read_half_life`."""
    if kind == NUMBERS:
        return span
    return pd.Timedelta.max if span >= _FOREVER else pd.Timedelta(seconds=span)


def warn_of_gap(times: np.ndarray, kind: str) -> None:
    """Warn if the latest times follow a gap that is longer than all the log before it."""
    sample = np.append(times[:: len(times) // _SAMPLE + 1], times.max())
    distinct = np.unique(sample)
    before, spans = distinct[1:-1], distinct[1:-1] - distinct[0]
    leeway = 1 + _FEW_TIMES / np.arange(1, len(before) + 1)  # a few times span little by chance
    wild = before[(np.diff(distinct[1:]) > leeway * spans) & (before >= np.median(sample))]
    if len(wild):
        shown = wild[0] if kind == NUMBERS else np.datetime64(int(wild[0]), "s")
        warnings.warn(
            f"{np.count_nonzero(times > wild[0])} time(s) lie far in the future: after {shown} "
            "comes a gap longer than the log until then. A few such rows count as the present, and "
            "many make all the others old. Check their unit and their year.",
            stacklevel=4,
        )


def _seconds(duration: Any) -> float:
    try:
        if isinstance(duration, str) and not any(letter.isalpha() for letter in duration):
            raise ValueError("it has no unit")
        seconds = pd.Timedelta(duration).total_seconds()
    except ValueError as error:
        raise ValueError(f"half_life={duration!r} is no duration such as '7D': {error}.") from error
    return np.inf if seconds >= _FOREVER else seconds
