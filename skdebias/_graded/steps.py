"""The steps of a graded fit. `estimator` is any object with `GradedIPSMF`'s parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.checks import check_choice, check_count, check_flag, check_memory, check_number
from .._data.features import Sides, join_features
from .._fitting import reporting
from .._solvers.factorization import Factorization
from .._solvers.objective import Objective
from .._solvers.prior import priors_of
from .._solvers.training import Schedule, Solution, train
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from .._weights.weighers import InversePropensity, item_exposure, item_mass
from .._weights.weighting import Weighting
from .calibration import grades_vary, held_clicks
from .defaults import Setting


def check_shared_parameters(estimator: Any) -> None:
    """Refuse a bad value of any parameter that the graded estimators have in common."""
    check_count(estimator.n_components, "n_components")
    check_count(estimator.max_iter, "max_iter")
    check_number(estimator.max_weight, "max_weight", 1, also=[None])
    check_number(estimator.zero_weight, "zero_weight")
    check_number(estimator.learning_rate, "learning_rate", closed=False)
    check_number(estimator.tol, "tol", also=[None])
    check_flag(estimator.fit_intercept, "fit_intercept")
    check_choice(estimator.loss, "loss", ["squared", "log"])
    check_choice(estimator.solver, "solver", ["sgd", "als"])
    if estimator.propensity is not None and estimator.propensity_col is not None:
        raise ValueError("Give propensity or propensity_col, not both.")


def schedule_of(estimator: Any) -> Schedule:
    """Collect the parameters that say how to train."""
    names = "n_components", "solver", "max_iter", "learning_rate", "tol"
    early_stopping = getattr(estimator, "early_stopping", False)
    return Schedule(**{n: getattr(estimator, n) for n in names}, early_stopping=early_stopping)


def with_features(
    estimator: Any, data: GradedLog, user_features: Any, item_features: Any
) -> tuple[GradedLog, Sides]:
    """Add the ids that only the features list, and check that all the vectors fit in memory."""
    log, features = join_features(data.log, data.grading.layout, user_features, item_features)
    check_memory(sum(log.shape), estimator.n_components)
    return data._replace(log=log), features


def weigh(
    estimator: Any,
    data: GradedLog,
    propensity: PropensityEstimator | None,
    ips_power: float,
    workers: Workers,
) -> tuple[InversePropensity, Objective]:
    """Fix the weighting for a power, and return it with the entries' term of the objective."""
    weigher = InversePropensity(propensity, Weighting(ips_power, estimator.zero_weight))
    weigher, weights = weigher.fit(data, estimator.max_weight, workers)
    objective = Objective.of(data.log.users, data.log.items, weights, data.grades, data.log.shape)
    return weigher, replace(objective, log_loss=estimator.loss == "log")


def complete(objective: Objective, setting: Setting) -> Objective:
    """Add a setting's unclicked term and ridge to the entries' term."""
    mass, power = objective.item_mass, setting.unobserved_power
    if power:
        exposure = item_exposure(objective.items, objective.targets, len(mass))
        mass = item_mass(exposure, objective.item_counts, power)
    return replace(objective, item_mass=mass, **setting.terms())


def hold_out(estimator: Any, objective: Objective, seed: int) -> Objective:
    """Choose clicks to sit out the first epochs, if calibration or early stopping needs any."""
    if grades_vary(objective.targets) or schedule_of(estimator).early_stopping:
        return replace(objective, held=held_clicks(objective.targets, seed))
    return objective


def solve(
    estimator: Any,
    objective: Objective,
    weigher: InversePropensity,
    features: Sides,
    seed: int,
    workers: Workers,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[Factorization, Solution]:
    """Minimise the objective, and return the model with the record of its training."""
    schedule = schedule_of(estimator)
    priors = priors_of(objective, features, bool(estimator.fit_intercept))
    with reporting(estimator) as on_epoch:
        solution = train(
            objective, schedule, seed, workers, start=start, priors=priors, on_epoch=on_epoch
        )
    return Factorization.of(objective, solution, weigher, workers, priors), solution
