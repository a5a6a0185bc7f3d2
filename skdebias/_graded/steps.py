"""The steps of a graded fit. `estimator` is any object with `GradedIPSMF`'s parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.checks import check_choice, check_count, check_flag, check_number, check_one_propensity
from .._data.features import Sides, join_features
from .._data.limits import check_memory
from .._fitting import OnEpoch, reporting
from .._serving.aiming import link_of, warn_if_aimless
from .._serving.snapshot import Snapshot
from .._solvers.evidence import CLICKS
from .._solvers.factorization import Factorization
from .._solvers.heads import TwoHeads
from .._solvers.objective import Objective
from .._solvers.prior import priors_of
from .._solvers.relevance_fit import RelevanceFit, fit_relevance, predictability
from .._solvers.training import Schedule, Solution, train
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from .._weights.weighers import InversePropensity, item_exposure, item_mass
from .._weights.weighting import Weighting
from .calibration import grades_vary, held_clicks, sample_of
from .defaults import LogSize, Setting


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
    check_one_propensity(estimator)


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
    setting: Setting,
    workers: Workers,
) -> tuple[InversePropensity, Objective]:
    """Fix a setting's weighting, and return it with the entries' term of the objective."""
    weighting = Weighting(setting.ips_power, estimator.zero_weight, grade_power=setting.grade_power)
    weigher, weights = InversePropensity(propensity, weighting).fit(
        data, estimator.max_weight, workers
    )
    log, targets = data.log, weighting.targets(data.grades)
    objective = Objective.of(log.users, log.items, weights, targets, log.shape)
    return weigher, replace(objective, log_loss=estimator.loss == "log")


def complete(
    objective: Objective, data: GradedLog, setting: Setting, held: np.ndarray
) -> Objective:
    """Add a setting's unclicked term and ridge to the entries' term, and hold some rows out."""
    mass, power = objective.item_mass, setting.unobserved_power
    if power:
        exposure = item_exposure(objective.items, data.grades, len(mass))
        mass = item_mass(exposure, objective.item_counts, power)
    return replace(objective, item_mass=mass, held=held, **setting.terms())


def hold_out(schedule: Schedule, data: GradedLog, seed: int) -> np.ndarray:
    """Choose clicks to sit out the first epochs, if calibration or early stopping needs any."""
    wanted = grades_vary(data.grades) or schedule.early_stopping
    return held_clicks(data.grades, seed) if wanted else np.arange(0)


def solve_clicks(
    estimator: Any,
    objective: Objective,
    schedule: Schedule,
    weigher: InversePropensity,
    features: Sides,
    seed: int,
    workers: Workers,
    *,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    on_epoch: OnEpoch = lambda loss: None,
) -> tuple[Factorization, Solution]:
    """Minimise the objective, and return the click head with the record of its training."""
    priors = priors_of(objective, features, bool(estimator.fit_intercept))
    solution = train(
        objective, schedule, seed, workers, start=start, priors=priors, on_epoch=on_epoch
    )
    return Factorization.of(objective, solution, weigher, workers, priors), solution


def join(
    data: GradedLog,
    click: Factorization,
    solution: Solution,
    relevance: RelevanceFit,
    held: np.ndarray,
) -> TwoHeads:
    """Judge the two heads on the `held` clicks, and join them."""
    assert isinstance(click.weigher, InversePropensity)
    sample = sample_of(data, click.weigher, held, solution, relevance)
    return TwoHeads.of(click, relevance.head, sample, data.has_rows())


def fit_heads(
    estimator: Any,
    data: GradedLog,
    features: Sides,
    propensity: PropensityEstimator | None,
    setting: Setting,
    seed: int,
    workers: Workers,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> Snapshot:
    """Weigh, solve each head, mix them and calibrate."""
    schedule = schedule_of(estimator)
    held = hold_out(schedule, data, seed)
    relevance = fit_relevance(data, held, features, estimator.zero_weight, seed, workers)

    weigher, objective = weigh(estimator, data, propensity, setting, workers)
    setting = setting.sized(LogSize.of(objective), predictability(relevance))
    objective = complete(objective, data, setting, held)
    with reporting(estimator) as on_epoch:
        problem = objective, schedule, weigher, features, seed, workers
        click, solution = solve_clicks(estimator, *problem, start=start, on_epoch=on_epoch)
    report = solution.attributes() | {"validation_loss_curve_": solution.validation_losses}
    if relevance is None:
        warn_if_aimless(setting.aim)
        return Snapshot.of(data, click, None, **report, **setting.attributes(), aim_=CLICKS)

    heads = join(data, click, solution, relevance, held)
    snapshot: Any = Snapshot.of(data, heads, None, **report, **setting.attributes())
    heads = snapshot.model.aimed(
        heads.automatic_aim if setting.aim is None else setting.aim, snapshot.history, workers
    )
    return replace(snapshot, model=heads, link=link_of(heads))
