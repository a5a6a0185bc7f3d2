"""Read times and spans of time. Datetimes become seconds since 1970 in UTC; numbers stay."""

import re
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .checks import refuse_rows, warn
from .table import NUMBER_KINDS

NUMBERS, NAIVE, ZONED = "numbers", "datetimes without a time zone", "datetimes with a time zone"
ROW_ORDER = "the order of the rows"  # which stands in for times, for a model that needs an order
_DATED = "datetime", "datetime64", "date"
_SECOND = np.timedelta64(1, "s")
_FOREVER = pd.Timedelta.max.total_seconds()
_SAMPLE, _FEW_TIMES = 10_000, 100
# Up to this many users, or this share of all, can be set aside as having wrong clocks.
_FEW_USERS, _FEW_SHARE, _SPANS_AHEAD = 100, 0.01, 3
_SILENT_LEAD = 0.05  # of the log's duration: users no further ahead may just follow a quiet night
_EXACT_INTEGERS = 2**53
# Numbers this large count from 1970, and so two that differ this many times are in other units.
_LEAST_STAMP, _UNIT_RATIO = 1e8, 30
# pandas reads much else too, and wrongly: "1,5D" as 15 days, and "3m" or "P1M" as minutes.
_DURATION = re.compile(
    r"""((\d+\.?\d*|\.\d+) \s* (?!(MS?|m)(?![^\W\d_]))[^\W\d_]+ [\s,]*)+
    (\+?\d+:\d\d:\d\d(\.\d+)?)?
    | P(\d+W)?(\d+D)? (T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?""",
    re.VERBOSE,
)
_DEPRECATED_UNIT = re.compile(r"(?<![^\W\d_])[dwHS](?![^\W\d_])")  # pandas wants the other case


def holds_dates(values: pd.Series) -> bool:
    """Tell whether a column has datetimes or dates, of any library's type."""
    return values.dtype.kind == "M" or infer_dtype(values.astype(object)) in (*_DATED, "period")


def read_times(values: pd.Series, name: str) -> tuple[np.ndarray, str]:
    """Return a column of times as float64, and which kind of time it holds."""
    values = values.reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    refuse_rows(
        values.isna().to_numpy(), name, "a missing time (fill it in, or pass time_col=None)"
    )
    content = infer_dtype(values)
    if content in NUMBER_KINDS:
        numbers = values.to_numpy(np.float64)
        refuse_rows(np.isinf(numbers), name, "an infinite time")
        if content == "integer" and numbers.max() > _EXACT_INTEGERS:
            numbers = _kept_apart(numbers, values.to_numpy())
        return numbers, NUMBERS
    if content not in _DATED and values.dtype.kind != "M":
        found = f"{'text' if content == 'string' else content} such as {values[0]!r}"
        raise ValueError(
            f"{name} must hold datetimes or numbers, not {found}: convert it with pd.to_datetime."
        )
    if values.dtype == object:
        has_zone = np.array([getattr(value, "tzinfo", None) is not None for value in values])
        refuse_rows(has_zone != has_zone[0], name, "a time zone, or none, unlike the first's")
    zoned = getattr(values[0], "tzinfo", None) is not None
    in_utc = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy()
    seconds = (in_utc - np.datetime64(0, "s")) / _SECOND
    if (in_utc != in_utc.astype("datetime64[us]")).any():  # finer than a float can hold
        seconds = _kept_apart(seconds, in_utc)
    return seconds, ZONED if zoned else NAIVE


def _kept_apart(rounded: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Move each positive time that rounding has tied with an earlier one to the next float."""
    _, firsts, places = np.unique(exact, return_index=True, return_inverse=True)
    distinct = rounded[firsts]
    bits = distinct[distinct.searchsorted(0) :].view(np.int64)  # consecutive floats differ by 1
    steps = np.arange(len(bits))
    bits[:] = np.maximum.accumulate(bits - steps) + steps
    return distinct[places]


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


def latest_time(by_user: np.ndarray, n_users: int | None = None) -> float:
    """Return the latest of the users' last times, but for a few users far ahead of all the rest.

    The last u users are far ahead if their median lies beyond the others by several times the span
    in which many more users before them were last seen. `by_user` may hold only the latest
    `n_compared_users(n_users)` of all users' times.
    """
    by_user = by_user[by_user > -np.inf]
    n_users = len(by_user) if n_users is None else n_users
    if len(by_user) == 0:
        return -np.inf
    first = max(len(by_user) - n_compared_users(n_users), 0)
    times = np.sort(np.partition(by_user, first)[first:])[::-1]
    n_last = np.arange(1, min(_n_few_users(n_users), len(times) // 3) + 1)
    window_ends = times[np.minimum(n_last + _window(n_last, n_users), len(times) - 1)]
    # A window reaches on to the next earlier time, so that one within a single date has a span.
    earlier = np.searchsorted(-times, -window_ends, "right")
    spans = times[n_last] - times[earlier.clip(max=len(times) - 1)]
    ahead = (times[n_last // 2] - times[n_last] > _SPANS_AHEAD * spans) & (spans > 0)
    if not ahead.any():
        return float(times[0])
    most = n_last[ahead].max()  # which includes some ordinary users: cut at the widest gap
    candidates = times[most // 2 : most + 1]
    return float(candidates[1 + np.argmin(np.diff(candidates))])


def n_compared_users(n_users: int) -> int:
    """Return how many of the latest users `latest_time` looks at."""
    few = _n_few_users(n_users)
    return 2 * (few + int(_window(few, n_users)))


def _n_few_users(n_users: int) -> int:
    return max(_FEW_USERS, int(_FEW_SHARE * n_users))


def _window(n_last: Any, n_users: int) -> np.ndarray:
    return np.maximum(2 * n_last, _n_few_users(n_users) // 5)


def warn_of_stray_times(times: np.ndarray, others: np.ndarray, latest: float, kind: str) -> None:
    """Warn if some `times` do not fit in with them all and the `others`, which end at `latest`."""
    sample = np.concatenate([others, times[:: len(times) // _SAMPLE + 1], [times.max()]])
    distinct, usual = np.unique(sample), float(np.median(sample))
    # Many rows, after a gap longer than the log until then; a few times span little by chance.
    before, spans = distinct[1:-1], distinct[1:-1] - distinct[0]
    leeway = 1 + _FEW_TIMES / np.arange(1, len(before) + 1)
    ends = before[(np.diff(distinct[1:]) > leeway * spans) & (before >= usual)]
    if len(ends) == 0 and times.max() - latest > _SILENT_LEAD * (
        latest - np.quantile(sample, 0.01)
    ):
        ends = np.array([latest])
    if len(ends) and (n_late := np.count_nonzero(times > ends[0])):
        shown = ends[0] if kind == NUMBERS else np.datetime64(int(ends[0]), "s")
        warn(
            f"{n_late} time(s) lie far in the future, as the rest of the log ends at {shown}. "
            "Those of a few users count as the present, and those of many make all the others old. "
            "Check their unit and their year."
        )
    elif kind == NUMBERS and (n_other := np.count_nonzero(_in_other_unit(times, usual))):
        warn(
            f"{n_other} time(s) seem to be in another unit than the usual {usual:.0f}. Check them."
        )


def _in_other_unit(times: np.ndarray, usual: float) -> np.ndarray:
    high, low = np.maximum(times, usual), np.minimum(times, usual)
    return (high >= _LEAST_STAMP) & (high > _UNIT_RATIO * low) & (low > 0)


def check_one_unit(times: np.ndarray, usual: float, kind: str) -> None:
    """Refuse stamps that count from 1970 in another unit than the `usual` time does."""
    if kind == NUMBERS and (other := _in_other_unit(times, usual)).mean() > 1 / 2:
        raise ValueError(
            f"These rows' times, such as {times[other][0]:.0f}, are not in the unit of the "
            f"model's, such as {usual:.0f}. Convert them, as from seconds to milliseconds."
        )


def _seconds(duration: Any) -> float:
    if isinstance(duration, timedelta) and duration.total_seconds() >= _FOREVER:
        return np.inf
    try:
        if isinstance(duration, str) and not _DURATION.fullmatch(duration.strip().lstrip("+-")):
            raise ValueError(
                "a number has no unit, a unit longer than weeks, a comma, or 'm', which may be "
                "months or minutes ('min')"
            )
        spelled = duration
        if isinstance(duration, str) and "P" not in duration:
            spelled = _DEPRECATED_UNIT.sub(lambda unit: unit[0].swapcase(), duration)
        seconds = pd.Timedelta(spelled).total_seconds()
    except (ValueError, OverflowError) as error:
        raise ValueError(f"half_life={duration!r} is no duration such as '7D': {error}.") from error
    return np.inf if seconds >= _FOREVER else seconds
