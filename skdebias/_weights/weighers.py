"""How each method turns graded rows into the weights and targets of its least squares."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from .._data.events import Log
from .._data.history import inverse_grades
from .._data.pairs import sums_by
from .._state import snapshot_of
from .._threads import Workers
from .exposure import Exposure
from .grading import GradedLog
from .kept_log import KeptLog
from .log_update import LogUpdate
from .propensity import PropensityEstimator, fit_nested, restricted_copy, updated_copy
from .weighting import Weighting

_REFIT_SEED = 1
_UNCLICKED_COUNT = 0.5

WeightsAndTargets = tuple[np.ndarray, np.ndarray]


class Weigher(Protocol):
    """A fitted rule for weights and targets, which later rows follow too."""

    def entries(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> WeightsAndTargets:
        """Weigh a log that holds all the rows of its users, whose fitted `rows` are given."""

    def updated(self, update: LogUpdate) -> Self:
        """Follow a grown log."""

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids."""

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""


@dataclass(frozen=True)
class InversePropensity:
    """Eq. 4's weights on the grades; without an `estimator`, the rows hold known propensities."""

    estimator: PropensityEstimator | None
    weighting: Weighting

    @property
    def exposure(self) -> Exposure | None:
        """The estimated levels, if propensities are not known."""
        return None if self.estimator is None else snapshot_of(self.estimator).exposure

    def fit(
        self, data: GradedLog, max_weight: float | None, workers: Workers
    ) -> tuple[Self, np.ndarray]:
        """Fix the cap and the scale on rows of the fitted ids, and return their weights too."""
        log, grades, weighting = data.log, data.grades, self.weighting
        weights = np.ones(len(log), dtype=np.float32)  # holds θ at first, to save memory
        if weighting.power:
            workers.fill(weights, lambda part: self.theta(log.take(part)))
            weighting = weighting.fitted(weights, grades, max_weight)
        if weighting.power or not grades.all():
            workers.fill(weights, lambda part: weighting(weights[part], grades[part]))
        return replace(self, weighting=weighting), times_confidence(weights, log)

    def theta(self, log: Log) -> np.ndarray:
        """Return θ for any of the fitted rows."""
        if (exposure := self.exposure) is None:
            return log.extras["propensity"]
        return exposure.theta(log.users, log.items)

    def theta_of_log(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return θ for a log as `entries` takes it."""
        if (exposure := self.exposure) is None:
            return log.extras["propensity"]
        return exposure.theta_of_log(log, grades, rows)

    def without_own_click(
        self, theta: np.ndarray, log: Log, grades: np.ndarray, clicks: np.ndarray
    ) -> np.ndarray:
        """Correct the θ of some of a log's clicks, each of which has raised its own estimate."""
        if (exposure := self.exposure) is None:
            return theta
        return theta * exposure.share_of_others(log, grades, clicks)

    def entries(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> WeightsAndTargets:
        """Return inverse propensity weights, and the targets."""
        grades = grades.astype(np.float32, copy=False)
        theta = self.theta_of_log(log, grades, rows).astype(np.float32)
        return times_confidence(self.weighting(theta, grades), log), self.weighting.targets(grades)

    def refitted(self, data: GradedLog) -> Self:
        """Estimate the propensities afresh; the cap and the scale stay."""
        return replace(self, estimator=fit_nested(self.estimator, data, _REFIT_SEED))

    def updated(self, update: LogUpdate) -> Self:
        """Bring the propensities up to date."""
        if self.estimator is None:
            return self
        if update.regraded:
            return self.refitted(update.data())
        return replace(self, estimator=updated_copy(self.estimator, update))

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids."""
        return replace(self, estimator=self.estimator and restricted_copy(self.estimator, kept))

    def attributes(self) -> dict[str, Any]:
        """Return ``propensity_``."""
        return {"propensity_": self.estimator}


@dataclass(frozen=True)
class EqualWeights:
    """Eq. 3, the naive loss: every grade counts alike."""

    def entries(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> WeightsAndTargets:
        """Return ones, and the grades."""
        return np.ones(len(log), dtype=np.float32), grades.astype(np.float32)

    def updated(self, update: LogUpdate) -> Self:
        """Stay the same."""
        return self

    def restricted(self, kept: KeptLog) -> Self:
        """Stay the same."""
        return self

    def attributes(self) -> dict[str, Any]:
        """Return nothing."""
        return {}


@dataclass(frozen=True)
class ClickOverPopularity:
    """Rel-MF's targets, click/θ, where θ is a floored power of the item's popularity."""

    power: float
    floor: float
    theta: np.ndarray

    @classmethod
    def of(cls, power: float, floor: float, clicks: np.ndarray) -> Self:
        """Take each item's number of clicks."""
        clicks = clicks.clip(_UNCLICKED_COUNT)
        return cls(power, floor, np.maximum((clicks / clicks.max()) ** power, floor))

    def entries(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> WeightsAndTargets:
        """Return ones, and click/θ."""
        targets = (grades > 0) / self.theta[log.items]
        return np.ones(len(log), dtype=np.float32), targets.astype(np.float32)

    def updated(self, update: LogUpdate) -> Self:
        """Take the new counts."""
        return self.of(self.power, self.floor, update.history.totals.clicks)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten items."""
        return replace(self, theta=kept.items.rows(self.theta))

    def attributes(self) -> dict[str, Any]:
        """Return ``item_propensity_``."""
        return {"item_propensity_": self.theta}


def times_confidence(weights: np.ndarray, log: Log) -> np.ndarray:
    """Multiply a log's weights by its confidences, if it has any."""
    return weights if (confidences := log.confidences()) is None else weights * confidences


def item_exposure(items: np.ndarray, grades: np.ndarray, n_items: int) -> np.ndarray:
    """Return each item's Σ 1/γ, which is in proportion to its mean θ."""
    return sums_by(items, inverse_grades(grades), n_items)


def item_mass(exposure: np.ndarray, counts: np.ndarray, power: float) -> np.ndarray:
    """Return c: a power of each item's exposure, of mean 1 over the items with rows, else 0."""
    mass = (exposure + 1) ** power * (counts > 0)
    return (mass / mass[counts > 0].mean()).astype(np.float32)
