"""Two baselines that are other weights in `GradedIPSMF`'s objective."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.checks import check_count, check_number
from .._data.events import Log
from .._data.limits import check_memory
from .._data.table import Column
from .._estimators.base import Recommender
from .._fitting import Run
from .._methods.factors.log_size import LogSize
from .._methods.factors.method import factorize, with_penalties
from .._methods.factors.objective import Objective
from .._methods.factors.parameters import FactorParameters
from .._methods.factors.part import Factors
from .._methods.factors.training import Schedule
from .._methods.protocol import Method, Split
from .._recommender.pipeline import Member, Recipe
from .._serving.mixins import ExplainMixin, FactorsMixin
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.weighting import Weighting

_EQUAL_WEIGHTS = Weighting(power=0, zero_weight=1)  # Eq. 3, the naive loss
_UNCLICKED_COUNT = 0.5


@dataclass(frozen=True, eq=False)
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

    def entries(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ones, and click/θ."""
        targets = (grades > 0) / self.theta[log.items]
        return np.ones(len(log), dtype=np.float32), targets.astype(np.float32)


@dataclass(frozen=True, eq=False)
class RelevanceFactors(Factors):
    """Factors whose weighting follows the items' clicks."""

    kind = "relevance_factors"

    weighting: ClickOverPopularity  # type: ignore[assignment]

    def attributes(self) -> dict[str, Any]:
        return self.report | {"item_propensity_": self.weighting.theta}

    def padded_to(self, n_users: int, n_items: int) -> Self:
        theta = self.weighting.theta
        weighting = replace(
            self.weighting, theta=np.pad(theta, (0, n_items - len(theta)), "minimum")
        )
        return replace(super().padded_to(n_users, n_items), weighting=weighting)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        own = self.weighting
        part = replace(self, weighting=own.of(own.power, own.floor, update.history.totals.clicks))
        return super(RelevanceFactors, part).updated(update, workers)

    def restricted(self, kept: KeptLog) -> Self:
        weighting = replace(self.weighting, theta=kept.items.rows(self.weighting.theta))
        return replace(super().restricted(kept), weighting=weighting)


class _Reweighted(Method):
    """Fits with this weight on unclicked pairs, and by default a ridge of `noise_levels`."""

    def __init__(
        self, run: Run, estimator: Any, weighting: Any, unobserved: float, noise_levels: float
    ) -> None:
        super().__init__(run)
        check_count(estimator.n_components, "n_components")
        check_count(estimator.max_iter, "max_iter")
        check_number(estimator.alpha, "alpha", also=["auto"])
        schedule = Schedule(estimator.n_components, max_iter=estimator.max_iter)
        self.parameters = FactorParameters(schedule, estimator.alpha, unobserved)
        self.weighting, self.noise_levels = weighting, noise_levels

    def trial(self, split: Split, values: dict[str, float]) -> Factors:
        return self._fit(split.train, self.run.silent())

    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> Factors:
        return self._fit(data, self.run)

    def _fit(self, data: GradedLog, run: Run) -> Factors:
        log, weighting, alpha = data.log, self.weighting, self.parameters.alpha
        check_memory(sum(log.shape), self.parameters.schedule.n_components)
        weights, targets = weighting.entries(log, data.grades)
        alpha = (
            LogSize.of(log, targets).ridge(self.noise_levels) if alpha == "auto" else float(alpha)
        )
        parameters = replace(self.parameters, alpha=alpha)
        objective = with_penalties(
            Objective.of(log, weights, targets, run.workers), data, parameters
        )
        kind = Factors if weighting is _EQUAL_WEIGHTS else RelevanceFactors
        return factorize(kind, data, objective, parameters, run, weighting=weighting)


class NaiveMF(FactorsMixin, ExplainMixin, Recommender):
    """Regress the grades of the clicks, as if clicks were a random sample: the paper's naive loss.

    Parameters
    ----------
    n_components : int, default=64
        The length of each vector.
    alpha : float or "auto", default="auto"
        The ridge. "auto" sets it by the log's noise level.
    grader, aggregate, user_col, item_col, max_iter, n_jobs, random_state, verbose
        As for :class:`~skdebias.GradedIPSMF`.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_components)
        Their dot product is the predicted grade; `predict` passes it through a fixed link.
    alpha_ : float
        The ridge in use.

    Examples
    --------
    >>> from skdebias.baselines import NaiveMF
    >>> X = [["ann", "good"], ["ann", "poor"], ["bo", "good"], ["bo", "poor"]]
    >>> NaiveMF(random_state=0).fit(X, [0.9, 0.2, 1.0, 0.1]).recommend("cy")["item"].tolist()
    ['good', 'poor']
    """

    __skdebias_name__ = "naive_mf"

    def __init__(
        self,
        n_components: int = 64,
        *,
        alpha: float | str = "auto",
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        max_iter: int = 30,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        method = _Reweighted(run, self, _EQUAL_WEIGHTS, unobserved=0.0, noise_levels=0.2)
        return Recipe([Member(self.__skdebias_name__, method)])


class RelMF(FactorsMixin, ExplainMixin, Recommender):
    """Relevance matrix factorisation, unbiased for binary clicks (Saito et al., WSDM 2020).

    It regresses click/θ over all pairs, whose mean is the relevance. Grades are not used.

    Parameters
    ----------
    n_components : int, default=64
        The length of each vector.
    propensity_power : float in [0, 1], default=0.5
        An item's θ is this power of its clicks over the most clicked item's.
    min_propensity : float in [0, 1], default=0.1
        θ is raised to at least this, which trades bias for variance.
    alpha : float or "auto", default="auto"
        The ridge. "auto" sets it by the log's noise level.
    grader, aggregate, user_col, item_col, max_iter, n_jobs, random_state, verbose
        As for :class:`~skdebias.GradedIPSMF`.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_components)
        Their dot product is the predicted relevance; `predict` passes it through a fixed link.
    item_propensity_ : ndarray
        θ for each of ``item_ids_``.
    alpha_ : float
        The ridge in use.

    Examples
    --------
    >>> from skdebias.baselines import RelMF
    >>> X = [[user, "hit"] for user in range(4)] + [[0, "gem"]]
    >>> RelMF(random_state=0).fit(X).item_propensity_
    array([0.5, 1. ])
    """

    __skdebias_name__ = "rel_mf"

    def __init__(
        self,
        n_components: int = 64,
        *,
        propensity_power: float = 0.5,
        min_propensity: float = 0.1,
        alpha: float | str = "auto",
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        max_iter: int = 30,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.propensity_power = propensity_power
        self.min_propensity = min_propensity
        self.alpha = alpha
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        check_number(self.propensity_power, "propensity_power", 0, 1)
        check_number(self.min_propensity, "min_propensity", 0, 1)
        clicks = data.item_clicks()
        weighting = ClickOverPopularity.of(self.propensity_power, self.min_propensity, clicks)
        method = _Reweighted(run, self, weighting, unobserved=1.0, noise_levels=1.0)
        return Recipe([Member(self.__skdebias_name__, method)])
