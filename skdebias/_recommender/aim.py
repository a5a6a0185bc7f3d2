"""The `aim` parameter: a number from `CLICKS` to `RELEVANCE`."""

from typing import Any

import numpy as np

from .._data.checks import check_number, warn

CLICKS, RELEVANCE = 0.0, 1.0
_NAMED = {"clicks": CLICKS, "relevance": RELEVANCE}


def read_aim(aim: Any) -> float | None:
    """Return the number that a value of `aim` stands for; "auto" gives None."""
    if isinstance(aim, bool | np.bool_):
        raise TypeError(f"aim must be 'auto', 'clicks', 'relevance' or a number, not {aim!r}.")
    check_number(aim, "aim", 0, 1, also=["auto", *_NAMED])
    return _NAMED.get(aim) if isinstance(aim, str) else float(aim)


def warn_if_aimless(aim: float | None) -> None:
    """Say that an aim above 0, on a log with equal grades, cannot be followed."""
    if aim:
        warn(
            f"All grades are equal, so they say nothing of relevance, and aim={aim:g} gives the "
            "lists of aim='clicks'. Pass plays, dwell time or stars as y."
        )
