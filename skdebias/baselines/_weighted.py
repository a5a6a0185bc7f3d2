"""Two baselines that are other weights in `GradedIPSMF`'s objective."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.checks import check_count, check_memory, check_number
from .._data.log import Log
from .._data.pairs import sums_by
from .._data.table import Column
from .._fitting import draw_seed
from .._graded.defaults import LogSize
from .._graded.weighted import WeightedRecommender
from .._serving.link import Link
from .._solvers.objective import Objective
from .._solvers.training import Plan
from .._threads import Workers
from ..preprocessing._grading import GradedLog


class _Baseline(WeightedRecommender):
    n_components: int
    alpha: Any
    max_iter: int
    random_state: Any

    @abstractmethod
    def _defaults(self) -> tuple[float, float]:
        """Return the unclicked term's weight, and the ridge as a multiple of the noise level."""

    def _fit(self, data: GradedLog, workers: Workers) -> None:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.alpha, "alpha", also=["auto"])
        log, (unobserved, factor) = data.log, self._defaults()
        check_memory(sum(log.shape), self.n_components)
        self._refresh(data)
        objective = Objective.of(log.users, log.items, *self._weigh(log, data.grades), log.shape)
        self.alpha_ = (
            LogSize.of(objective).ridge(factor) if self.alpha == "auto" else float(self.alpha)
        )
        objective = replace(objective, unobserved=unobserved, ridge=self.alpha_)
        plan = Plan(self.n_components, "als", self.max_iter)
        solution = self._train(objective, plan, draw_seed(self.random_state), workers)
        self._adopt(data, objective, solution, Link(), workers)


class NaiveMF(_Baseline):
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

    def _defaults(self) -> tuple[float, float]:
        return 0.0, 0.2

    def _weigh(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(len(log), dtype=np.float32), grades.astype(np.float32)


class RelMF(_Baseline):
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

    def _defaults(self) -> tuple[float, float]:
        return 1.0, 1.0

    def _refresh(self, data: GradedLog) -> np.ndarray:
        check_number(self.propensity_power, "propensity_power", 0, 1)
        check_number(self.min_propensity, "min_propensity", 0, 1)
        clicks = sums_by(data.log.items, data.grades > 0, data.log.shape[1]).clip(0.5)
        theta = (clicks / clicks.max()) ** self.propensity_power
        self.item_propensity_ = np.maximum(theta, self.min_propensity)
        return super()._refresh(data)

    def _weigh(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = (grades > 0) / self.item_propensity_[log.items]
        return np.ones(len(log), dtype=np.float32), targets.astype(np.float32)
