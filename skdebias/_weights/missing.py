"""Estimate the propensities that a log's older rows lack."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from .._data.events import PROPENSITY, Events
from .._data.features import NO_FEATURES
from .exposure import Exposure
from .grading import GradedLog

Rows = TypeVar("Rows", bound=Events)


def with_estimated_propensities(data: GradedLog) -> GradedLog:
    """Fill in each NaN by the default model of exposure, fitted on just those pairs.

    A pair lacks its propensity if any of its events does, as it was then shown the old way too.
    """
    known = data.log.extras.get(PROPENSITY)
    if known is None or not (missing := np.isnan(known)).any():
        return data
    basis = data.take(missing) if data.grades[missing].any() else data
    exposure = Exposure.fit("rank_one", basis.log, basis.grades, NO_FEATURES, rank=1, seed=0)

    def filled(rows: Rows) -> Rows:
        own, estimates = rows.extras[PROPENSITY], exposure.theta(rows.users, rows.items)
        return replace(
            rows, extras=rows.extras | {PROPENSITY: np.where(np.isnan(own), estimates, own)}
        )

    return data._replace(log=filled(data.log), events=data.events and filled(data.events))
