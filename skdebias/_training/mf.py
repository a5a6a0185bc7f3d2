"""Fit `GradedIPSMF`'s model: weigh the rows, solve each head, and join the two."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._algebra import pair_scores
from .._data.checks import check_choice, check_count, check_flag, check_number
from .._fitting import OnEpoch
from .._models.aim import CLICKS, read_aim
from .._models.factorization import Factorization, FactorModel
from .._models.two_heads.heads import NO_ROWS
from .._models.two_heads.held_out import HeldOutClicks, held_clicks
from .._models.two_heads.projected import ClickPredictions, ProjectedHeads
from .._solvers.mf.objective import Objective
from .._solvers.mf.training import Schedule, Solution, priors_of, train
from .._solvers.relevance.fit import RelevanceFit, fit_relevance
from .._threads import Workers
from .._weights.grading import GradedLog, click_grades_vary
from .._weights.propensity import PropensityEstimator
from .._weights.weighers import InversePropensity, item_exposure, item_mass
from .._weights.weighting import Weighting

# The parameters that a search may vary.
SEARCHED = "ips_power", "unobserved_weight", "unobserved_power", "alpha", "grade_power", "aim"
# The relevance head accounts for the grades, so the click head can nearly ignore them.
_GRADE_POWER = 0.25


@dataclass(frozen=True)
class MFParameters:
    """`GradedIPSMF`'s parameters of the same names. None is an "auto" that depends on the log."""

    aim: float | None
    alpha: Any
    unobserved_weight: Any
    unobserved_power: float
    ips_power: float
    grade_power: float
    max_weight: float | None
    zero_weight: float
    fit_intercept: bool
    loss: str
    schedule: Schedule

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Check an estimator's parameters, and resolve each "auto" that needs no log."""
        _check(given)
        alpha, unobserved_weight, grade_power = (
            None if given[name] == "auto" else float(given[name])
            for name in ("alpha", "unobserved_weight", "grade_power")
        )
        # An objective that the user has tuned is served as it is.
        aim, tuned = read_aim(given["aim"]), unobserved_weight is not None
        return cls(
            aim=CLICKS if aim is None and tuned else aim,
            alpha=alpha,
            unobserved_weight=unobserved_weight,
            unobserved_power=float(given["unobserved_power"]),
            ips_power=float(given["ips_power"]),
            grade_power=grade_power or (1.0 if tuned else _GRADE_POWER),
            max_weight=given["max_weight"],
            zero_weight=given["zero_weight"],
            fit_intercept=bool(given["fit_intercept"]),
            loss=given["loss"],
            schedule=Schedule(**{name: given[name] for name in Schedule._fields}),
        )

    def weighting(self) -> Weighting:
        """Return the rule for weights and targets, before a log has set its cap and its scale."""
        return Weighting(self.ips_power, self.zero_weight, grade_power=self.grade_power)

    def for_trial(self, share: float, most_epochs: int) -> Self:
        """Return the like setting for a short fit on a share of the rows.

        The noise level, and with it the right ridge, grows with the root of the number of rows.
        """
        schedule = self.schedule._replace(max_iter=min(self.schedule.max_iter, most_epochs))
        return replace(self, alpha=self.alpha * share**0.5, schedule=schedule)

    def penalised(self, objective: Objective, mass: np.ndarray, held: np.ndarray) -> Objective:
        """Add the unclicked term and the ridge to the rows' term, and hold some rows out."""
        return replace(
            objective,
            item_mass=mass,
            unobserved=self.unobserved_weight,
            unobserved_power=self.unobserved_power,
            ridge=self.alpha,
            held=held,
        )

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that show the values in use. Two heads add their aim."""
        return {f"{name}_": getattr(self, name) for name in SEARCHED} | {"aim_": CLICKS}


class WeightedLog(NamedTuple):
    """The objective's term over the rows, and the rule that has weighed them."""

    objective: Objective
    weigher: InversePropensity

    @classmethod
    def of(
        cls,
        data: GradedLog,
        propensity: PropensityEstimator | None,
        parameters: MFParameters,
        workers: Workers,
    ) -> Self:
        """Give each row its inverse propensity weight and its target."""
        weigher = InversePropensity(propensity, parameters.weighting())
        weigher, weights = weigher.fit(data, parameters.max_weight, workers)
        grades, weighting = data.grades, weigher.weighting
        targets = workers.fill(np.empty_like(weights), lambda rows: weighting.targets(grades[rows]))
        objective = Objective.of(data.log, weights, targets)
        return cls(replace(objective, log_loss=parameters.loss == "log"), weigher)


def fit_click_head(
    data: GradedLog,
    weighted: WeightedLog,
    parameters: MFParameters,
    seed: int,
    workers: Workers,
    held_rows: np.ndarray = NO_ROWS,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    on_epoch: OnEpoch = lambda loss: None,
) -> tuple[Factorization, Solution]:
    """Complete the objective and minimise it, with `held_rows` out of the first epochs."""
    (objective, weigher), mass = weighted, weighted.objective.item_mass
    if parameters.unobserved_power:
        exposure = item_exposure(objective.items, data.grades, len(mass))
        mass = item_mass(exposure, objective.item_counts, parameters.unobserved_power)
    objective = parameters.penalised(objective, mass, held_rows)
    priors = priors_of(objective, data.features, parameters.fit_intercept)
    solution = train(
        objective, parameters.schedule, seed, workers, start=start, priors=priors, on_epoch=on_epoch
    )
    return Factorization.of(objective, solution, weigher, workers, priors), solution


class MFTrainer:
    """Fits one log. The held-out clicks and the relevance head serve any `SEARCHED` values."""

    def __init__(
        self,
        data: GradedLog,
        parameters: MFParameters,
        seed: int,
        workers: Workers,
    ) -> None:
        self.data, self.seed, self.workers = data, seed, workers
        holds_out = click_grades_vary(data.grades) or parameters.schedule.early_stopping
        self.held_rows = held_clicks(data.grades, seed) if holds_out else NO_ROWS
        given = data, self.held_rows, parameters.zero_weight, seed, workers
        self._relevance = workers.meanwhile(lambda: fit_relevance(*given))

    @property
    def relevance(self) -> RelevanceFit | None:
        """The relevance head, which is fitted while the caller goes on with the click head."""
        return self._relevance()

    def fit(
        self,
        weighted: WeightedLog,
        parameters: MFParameters,
        start: tuple[np.ndarray, np.ndarray] | None = None,
        on_epoch: OnEpoch = lambda loss: None,
    ) -> tuple[FactorModel, Solution]:
        """Solve the click head, and return it, with any relevance head, aimed at clicks."""
        data, weigher = self.data, weighted.weigher
        given = self.seed, self.workers, self.held_rows, start, on_epoch
        clicks, solution = fit_click_head(data, weighted, parameters, *given)
        if self.relevance is None:
            return clicks, solution

        held = HeldOutClicks.of(data, weigher, self.held_rows, self.relevance)
        users, items = solution.user_vectors, solution.item_vectors
        scores = solution.held_scores
        if not held.were_held_out:
            scores = pair_scores(users, items, held.users, held.items)
        predicted = ClickPredictions(scores, users[held.users], items[held.items])
        heads = ProjectedHeads.of(clicks, self.relevance.head, held, predicted, data.has_rows())
        return heads, solution


def _check(given: dict[str, Any]) -> None:
    for name in "n_components", "max_iter":
        check_count(given[name], name)
    for name in "ips_power", "unobserved_power":
        check_number(given[name], name, 0, 1)
    for name in "unobserved_weight", "alpha":
        check_number(given[name], name, also=["auto"])
    for name in "fit_intercept", "early_stopping", "warm_start":
        check_flag(given[name], name)
    check_number(given["grade_power"], "grade_power", 0, 1, closed=False, also=["auto"])
    check_number(given["max_weight"], "max_weight", 1, also=[None])
    check_number(given["zero_weight"], "zero_weight")
    check_number(given["learning_rate"], "learning_rate", closed=False)
    check_number(given["tol"], "tol", also=[None])
    check_choice(given["loss"], "loss", ["squared", "log"])
    check_choice(given["solver"], "solver", ["sgd", "als"])
