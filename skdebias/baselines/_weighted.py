"""Two baselines that are other weights in `GradedIPSMF`'s objective."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.checks import check_count, check_number
from .._data.limits import check_memory
from .._data.table import Column
from .._estimators.base import Recommender
from .._fitting import draw_seed, reporting
from .._models.factorization import Factorization
from .._models.snapshot import Snapshot
from .._serving.mixins import FactorizationMixin
from .._solvers.mf.log_size import LogSize
from .._solvers.mf.objective import Objective
from .._solvers.mf.training import Schedule, train
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import ClickOverPopularity, EqualWeights, Weigher


def _factorize(
    estimator: Any,
    data: GradedLog,
    weigher: Weigher,
    workers: Workers,
    *,
    unobserved: float,
    noise_levels: float,
) -> Snapshot:
    """Fit by ALS, with this weight on unclicked pairs, and by default a ridge of `noise_levels`."""
    check_count(estimator.n_components, "n_components")
    check_count(estimator.max_iter, "max_iter")
    check_number(estimator.alpha, "alpha", also=["auto"])
    log, alpha = data.log, estimator.alpha
    check_memory(sum(log.shape), estimator.n_components)
    entries = weigher.entries(log, data.grades, np.arange(log.shape[0]))
    objective = Objective.of(log, *entries)
    alpha = LogSize.of(objective).ridge(noise_levels) if alpha == "auto" else float(alpha)
    objective = replace(objective, unobserved=unobserved, ridge=alpha)
    schedule = Schedule(estimator.n_components, "als", estimator.max_iter)
    seed = draw_seed(estimator.random_state)
    with reporting(estimator) as on_epoch:
        solution = train(objective, schedule, seed, workers, on_epoch=on_epoch)
    model = Factorization.of(objective, solution, weigher, workers)
    return Snapshot.of(data, model, workers, alpha_=alpha, **solution.attributes())


class NaiveMF(FactorizationMixin, Recommender):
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

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        return _factorize(self, data, EqualWeights(), workers, unobserved=0.0, noise_levels=0.2)


class RelMF(FactorizationMixin, Recommender):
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

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        check_number(self.propensity_power, "propensity_power", 0, 1)
        check_number(self.min_propensity, "min_propensity", 0, 1)
        clicks = data.item_clicks()
        weigher = ClickOverPopularity.of(self.propensity_power, self.min_propensity, clicks)
        return _factorize(self, data, weigher, workers, unobserved=1.0, noise_levels=1.0)
