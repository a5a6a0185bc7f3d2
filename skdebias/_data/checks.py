"""Refusals and warnings that name the cause: bad rows and bad parameters."""

import inspect
import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

_PACKAGE = Path(__file__).parents[1]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the line that called this package, so that each such line is told once."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def refuse_rows(bad: np.ndarray, name: str, problem: str, values: Any = None) -> None:
    """Raise if any row is bad, naming the column, the count and the first such row."""
    if not bad.any():
        return
    count, first = int(np.count_nonzero(bad)), int(np.argmax(bad))
    shown = "" if values is None else f" ({np.asarray(values)[first : first + 1].tolist()[0]!r})"
    raise ValueError(
        f"{name} has {count} {'row' if count == 1 else 'rows'} with {problem}; "
        f"the first is row {first}{shown}, counting from 0."
    )


def unmasked(values: Any, name: str) -> np.ndarray:
    """Convert to a plain array, which would pass a masked array's hidden values off as data."""
    if isinstance(values, np.ma.MaskedArray):
        hidden: Any = np.atleast_1d(np.ma.getmaskarray(values))
        refuse_rows(hidden.any(axis=tuple(range(1, hidden.ndim))), name, "a masked value")
    return np.asarray(values)


def check_probabilities(values: np.ndarray, name: str) -> np.ndarray:
    """Return propensities after checking that all lie in (0, 1]."""
    refuse_rows(~((values > 0) & (values <= 1)), name, "a propensity outside (0, 1]", values)
    return values


def check_one_propensity(owner: Any) -> None:
    """Refuse both a model of propensities and a column of known ones."""
    if owner.propensity is not None and owner.propensity_col not in (None, "auto"):
        raise ValueError("Give propensity or propensity_col, not both.")


def check_choice(value: Any, name: str, choices: Collection[str | None]) -> None:
    """Refuse a parameter that is none of the listed options."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(value: Any, name: str) -> None:
    """Refuse a parameter that is not True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def check_count(value: Any, name: str, low: int = 1) -> None:
    """Refuse a parameter that is not an integer of at least `low`."""
    if type(value) is not int or value < low:  # every request checks its k, so be quick
        check_scalar(value, name, Integral, min_val=low)


def check_number(
    value: Any,
    name: str,
    low: float = 0.0,
    high: float | None = None,
    *,
    closed: bool = True,
    also: Collection[str | None] = (),
) -> None:
    """Refuse a parameter that is neither a finite number in range nor a keyword in `also`.

    With ``closed=False`` the number must exceed `low`.
    """
    if also and isinstance(value, str | None):
        if value not in also:
            keywords = " or ".join(map(repr, also))
            raise ValueError(f"{name} must be a number or {keywords}, not {value!r}.")
        return
    check_scalar(value, name, Real, min_val=low, include_boundaries="left" if closed else "neither")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}.")
    if high is not None:
        check_scalar(value, name, Real, max_val=high)
