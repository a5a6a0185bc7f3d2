"""The log as a fitted recommender keeps it, whatever its model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.events import PROPENSITY, SHOWN, SHOWN_CLICKS
from .._data.history import History, UserRows
from .exposure import Exposure
from .grading import GradedLog, Grading
from .propensity import with_propensities


@dataclass(frozen=True, eq=False)
class StoredLog:
    """How rows are read, the rows so far, and their `exposure` if it has to be estimated.

    A method always finds θ in the rows' ``PROPENSITY``, whether it was known or is estimated.
    """

    grading: Grading
    history: History
    exposure: Exposure | None

    def data(self) -> GradedLog:
        """Return the whole log, with its propensities."""
        data = GradedLog(self.history.log(), self.history.grades, self.grading)
        return with_propensities(data, self.exposure)

    def expecting_propensities(self) -> Self:
        """Write the estimates of θ into the rows, so that rows with known ones can join them."""
        log, grades, *_ = self.data()
        none = dict.fromkeys([SHOWN, SHOWN_CLICKS], np.zeros(len(log), dtype=np.float32))
        history = History.of(replace(log, extras=log.extras | none), grades)
        grading = replace(self.grading, layout=self.grading.layout.with_role(PROPENSITY))
        return replace(self, grading=grading, history=history, exposure=None)

    def with_propensities(self, rows: UserRows) -> UserRows:
        """Give all the rows of some users, who may be unknown, their propensities."""
        if self.exposure is None:
            return rows
        theta = self.exposure.theta_of_log(rows.log, rows.grades, rows.users)
        return rows._replace(log=replace(rows.log, extras=rows.log.extras | {PROPENSITY: theta}))
