"""Serve a snapshot at another point between clicks and relevance, with no refit.

A model that allows this has `aim`, `automatic_aim` and ``aimed(aim, history, workers)``.
"""

import warnings
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._data.checks import check_number
from .._solvers.evidence import CLICKS, RELEVANCE
from .._solvers.heads import TwoHeads
from .._threads import Workers, serial_blas
from .link import Link
from .snapshot import Snapshot

_NAMED = {"clicks": CLICKS, "relevance": RELEVANCE}
_MOST_REMEMBERED = 2  # each holds a whole set of factors
# Kept apart from the models, which must neither change nor grow by being read.
_remembered: WeakKeyDictionary[Any, dict[float, tuple[Any, Link]]] = WeakKeyDictionary()


def read_aim(aim: Any) -> float | None:
    """Return the number that a value of `aim` stands for; "auto" gives None."""
    if isinstance(aim, bool | np.bool_):
        raise TypeError(f"aim must be 'auto', 'clicks', 'relevance' or a number, not {aim!r}.")
    check_number(aim, "aim", 0, 1, also=["auto", *_NAMED])
    return _NAMED.get(aim) if isinstance(aim, str) else float(aim)


def automatic_aim(model: Any) -> float | None:
    """Return the value of ``aim="auto"`` for a model, or None if it has no relevance head."""
    return getattr(model, "automatic_aim", None)


def link_of(model: Any) -> Link:
    """Calibrate an aimed model's scores, unless it has done so itself."""
    if not isinstance(model, TwoHeads):
        return model.link
    held = model.calibration
    if np.ptp(held.grades) > 0:
        scores, weights = model.held_scores()
        return Link.fit(scores, held.grades, weights)
    if model.aim == CLICKS:
        return Link()
    scale = model.relevance.scale  # the clicks are alike, so only the zeros vary
    return Link().on_scale(scale.mean, scale.deviation)


def aimed(snapshot: Snapshot, aim: Any, workers: Workers) -> Snapshot:
    """Return the snapshot that a fit with this `aim` would have made; None keeps the fitted one."""
    if aim is None:
        return snapshot
    model: Any = snapshot.model
    number, automatic = read_aim(aim), automatic_aim(model)
    if automatic is None:
        if number and np.ptp(snapshot.history.grades) > 0:
            raise ValueError(
                f"aim={aim!r} needs a relevance head, and this model has none: it is a baseline, "
                "or was saved without one, or its grades were all equal in fit. Refit it."
            )
        warn_if_aimless(number)
        return snapshot
    number = automatic if number is None else number
    if number == model.aim:
        return snapshot
    known = _remembered.get(model, {})
    if number not in known:
        with serial_blas():
            other = model.aimed(number, snapshot.history, workers)
            newest = [*known.items(), (number, (other, link_of(other)))][-_MOST_REMEMBERED:]
        _remembered[model] = known = dict(newest)
    return replace(snapshot, model=known[number][0], link=known[number][1])


def warn_if_aimless(aim: float | None) -> None:
    """Say that an aim above 0, on a log with equal grades, cannot be followed."""
    if aim:
        warnings.warn(
            f"All grades are equal, so they say nothing of relevance, and aim={aim:g} gives the "
            "lists of aim='clicks'. Pass plays, dwell time or stars as y.",
            stacklevel=4,
        )
