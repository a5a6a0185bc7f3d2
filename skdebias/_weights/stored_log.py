"""The log as a fitted recommender keeps it, whatever its model."""

from dataclasses import dataclass, replace

from .._data.events import PROPENSITY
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

    def with_propensities(self, rows: UserRows) -> UserRows:
        """Give all the rows of some users, who may be unknown, their propensities."""
        if self.exposure is None:
            return rows
        theta = self.exposure.theta_of_log(rows.log, rows.grades, rows.users)
        return rows._replace(log=replace(rows.log, extras=rows.log.extras | {PROPENSITY: theta}))
