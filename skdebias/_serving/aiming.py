"""Answer ``recommend(aim=...)``: check the request, and remember the last few answers."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._models.aim import read_aim, warn_if_aimless
from .._models.protocol import Model
from .._models.snapshot import Snapshot
from .._threads import Workers, serial_blas

_MOST_REMEMBERED = 2  # each holds a whole set of factors
# Kept apart from the models, which must neither change nor grow by being read.
_remembered: WeakKeyDictionary[Model, dict[float, Model]] = WeakKeyDictionary()


def at_aim(snapshot: Snapshot, aim: Any, workers: Workers) -> Snapshot:
    """Return the snapshot that a fit with this `aim` would have made; None keeps the fitted one."""
    if aim is None:
        return snapshot
    model, number = snapshot.model, read_aim(aim)
    if model.automatic_aim is None:
        if number and np.ptp(snapshot.history.grades) > 0:
            raise ValueError(
                f"aim={aim!r} needs a relevance head, and this model has none: it is a baseline, "
                "or was saved without one, or its grades were all equal in fit. Refit it."
            )
        warn_if_aimless(number)
        return snapshot
    number = model.automatic_aim if number is None else number
    if number == model.aim:
        return snapshot
    known = _remembered.get(model, {})
    if number not in known:
        with serial_blas():
            newest = [*known.items(), (number, snapshot.aimed(number, workers).model)]
        _remembered[model] = known = dict(newest[-_MOST_REMEMBERED:])
    return replace(snapshot, model=known[number])
