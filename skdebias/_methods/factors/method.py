"""Fit a factorisation: its automatic settings, its trials, and the final fit."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._algebra import gramian, pair_scores
from ..._data.features import ITEMS, USERS
from ..._data.history import inverse_grades
from ..._data.limits import check_memory
from ..._data.pairs import sums_by
from ..._data.patched import whole
from ..._fitting import Run
from ..._kernels.simd import LANES
from ..._threads import Workers
from ..._weights.grading import GradedLog
from ..._weights.weighting import Weighting
from ..feature_prior import FittedPrior
from ..protocol import Method, Setting, Split
from .balanced import BalancedFactors
from .log_size import LogSize
from .normal_equations import NormalEquations
from .objective import Objective, item_mass
from .parameters import FactorParameters
from .part import Factors
from .start import first_vectors
from .training import has_stalled, priors_of, train

REPORTED = "ips_power", "unobserved_weight", "unobserved_power", "alpha", "grade_power"
# The priors. An unclicked pair says more, the more rows the user and the item both have. At this
# product of the two it counts like a click, but the sparser the log, the lower the limit.
_ROWS_FOR_FULL_WEIGHT, _LIMIT_PER_ROOT_DENSITY = 2200, 8
_LEAST_UNOBSERVED, _MOST_UNOBSERVED = 0.03, 2.0
_RIDGE_IN_NOISE_LEVELS = 0.5
_TRIAL_EPOCHS, _TRIAL_TOL, _LEAST_TRIAL_WIDTH = 8, 0.03, 2 * LANES

Start = tuple[np.ndarray, np.ndarray]


class _Shared(NamedTuple):
    """What all the fits of one log have in common. Those of one `unobserved_weight` start alike."""

    data: GradedLog
    weighting: Weighting
    entries: Objective
    starts: dict[float, Start]

    @classmethod
    def of(cls, data: GradedLog, parameters: FactorParameters, workers: Workers) -> Self:
        weighting = weighting_of(data, parameters)
        entries = weighting.entries(data.log, data.grades, workers)
        return cls(data, weighting, Objective.of(data.log, *entries, workers), {})


class FactorMethod(Method):
    """The final fit begins at any `start`, which is the vectors of an earlier one.

    A `report` has further fitted attributes for it to show. The whole log's `size` is that of the
    one which `settings` gets, unless it is given. Trials may have fewer components, unless they
    must be `full_trials`.
    """

    def __init__(
        self,
        run: Run,
        parameters: FactorParameters,
        start: Start | None = None,
        report: Any = None,
        size: Any = None,
        full_trials: bool = False,
    ) -> None:
        super().__init__(run)
        self.full_trials = full_trials
        self.parameters, self.size, self.start, self.report = parameters, size, start, report or {}
        self.needs_trial = parameters.early_stopping
        self._shared: _Shared | None = None

    def settings(self, data: GradedLog) -> dict[str, Setting]:
        """A higher weight wants a higher ridge."""
        check_memory(sum(data.log.shape), self.parameters.schedule.n_components)
        size = self.size = self.size or self._size_of(data)
        weight = size.rows_per_user * size.rows_per_item / _ROWS_FOR_FULL_WEIGHT
        limit = min(_LIMIT_PER_ROOT_DENSITY * size.density**0.5, _MOST_UNOBSERVED)
        weight = max(min(weight, limit), _LEAST_UNOBSERVED)
        settings = {
            "alpha": Setting(size.ridge(_RIDGE_IN_NOISE_LEVELS), step=1.4),
            "unobserved_weight": Setting(weight, step=1 / 3, carries={"alpha": 0.82}),
        }
        return {name: own for name, own in settings.items() if vars(self.parameters)[name] is None}

    def trial(self, split: Split, values: dict[str, float]) -> Factors:
        """Run a few epochs or, under `early_stopping`, as many as lower the held-out loss.

        Going on from another trial would favour high ridges, which take some epochs to bite. On
        fewer rows the best ridge is lower, by about the root of the noise level.
        """
        train, parameters, run = split.train, self.parameters.with_values(values), self.run.silent()
        ratio = self._size_of(train).ridge(1) / self.size.ridge(1)
        parameters = replace(parameters, alpha=ratio**0.5 * parameters.alpha)
        if parameters.early_stopping:
            return self._fit(train, parameters, run, split.test)
        most = min(parameters.schedule.max_iter, _TRIAL_EPOCHS)
        schedule = parameters.schedule._replace(
            n_components=self._trial_width(train), max_iter=most, tol=_TRIAL_TOL, last_steps=0
        )
        return self._fit(train, replace(parameters, schedule=schedule), run)

    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> Factors:
        parameters, curve = self.parameters.with_values(values), None
        if parameters.early_stopping and best is not None:
            curve, most = best.report["validation_loss_curve_"], best.report["n_iter_"]
            parameters = replace(parameters, schedule=parameters.schedule._replace(max_iter=most))
        part = self._fit(data, parameters, self.run, start=self.start)
        return replace(part, report=part.report | {"validation_loss_curve_": curve} | self.report)

    def _trial_width(self, train: GradedLog) -> int:
        """Half the components rank the settings nearly alike, in half the time.

        A log that is much larger than its sample supports more of them, and can afford them.
        """
        k, share = self.parameters.schedule.n_components, len(train.log) / self.size.n_rows
        width = LANES * round(k * (1 - share / 2) / LANES)
        return k if self.full_trials else min(k, max(width, _LEAST_TRIAL_WIDTH))

    def _size_of(self, data: GradedLog) -> LogSize:
        return LogSize.of(data.log, data.grades, self.parameters.grade_power)

    def _fit(
        self,
        data: GradedLog,
        parameters: FactorParameters,
        run: Run,
        held_out: GradedLog | None = None,
        start: Start | None = None,
    ) -> Factors:
        if self._shared is None or self._shared.data is not data:
            self._shared = _Shared.of(data, parameters, run.workers)
        _, weighting, entries, starts = self._shared
        objective, k = with_penalties(entries, data, parameters), parameters.schedule.n_components
        if objective.unobserved not in starts:
            starts[objective.unobserved] = first_vectors(objective, k, run, start)
        start = starts[objective.unobserved]
        curve: list[float] = []

        def overfits(factors: BalancedFactors) -> bool:
            if held_out is not None:
                curve.append(_held_out_loss(factors, held_out, weighting))
            return has_stalled(curve, parameters.schedule.tol or 0.0)

        part = factorize(
            Factors, data, objective, parameters, run, start, overfits, weighting=weighting
        )
        report = {f"{name}_": vars(parameters)[name] for name in REPORTED}
        return replace(part, report=part.report | report | {"validation_loss_curve_": curve})


def weighting_of(data: GradedLog, parameters: FactorParameters) -> Weighting:
    """Return the rule for weights and targets, with the cap and the scale that this log sets."""
    ips_power, grade_power = parameters.ips_power, parameters.grade_power
    weighting = Weighting(ips_power, parameters.zero_weight, grade_power=grade_power)
    return (
        weighting.fitted(data.log, data.grades, parameters.max_weight) if ips_power else weighting
    )


def with_penalties(
    objective: Objective, data: GradedLog, parameters: FactorParameters
) -> Objective:
    """Add the unclicked term and the ridge to the entries' term."""
    mass, power = objective.item_mass, parameters.unobserved_power
    if power:
        exposure = sums_by(data.log.items, inverse_grades(data.grades), len(mass))
        mass = item_mass(exposure, objective.item_counts, power)
    a, ridge, log_loss = parameters.unobserved_weight, parameters.alpha, parameters.loss == "log"
    return replace(objective, item_mass=mass, unobserved=a, ridge=ridge, log_loss=log_loss)


def factorize(
    kind: type[Factors],
    data: GradedLog,
    objective: Objective,
    parameters: FactorParameters,
    run: Run,
    start: Start | None = None,
    overfits: Any = lambda factors: False,
    **fields: Any,
) -> Factors:
    """Minimise an objective that is already `with_penalties`."""
    a, ridge, mass = objective.unobserved, objective.ridge, objective.item_mass
    start = start or first_vectors(objective, parameters.schedule.n_components, run)
    priors = priors_of(objective, data.features, parameters.fit_intercept)
    users, items, losses = train(objective, parameters.schedule, run, start, priors, overfits)
    grams = gramian(items, mass, run.workers), gramian(users, objective.user_mass, run.workers)
    part = kind.of_vectors(
        users,
        items,
        data.has_rows(),
        equations=NormalEquations(
            a, parameters.unobserved_power, ridge, objective.log_loss, mass, *grams
        ),
        priors=tuple(
            prior and FittedPrior.of(prior, items.shape[1], run.workers) for prior in priors
        ),
        report={"alpha_": ridge, "loss_curve_": losses, "n_iter_": len(losses)},
        **fields,
    )
    for side, own, prior in (USERS, part.users, priors[USERS]), (ITEMS, part.items, priors[ITEMS]):
        if prior is not None:
            idle = np.flatnonzero(prior.mass == 0)
            whole(own.vectors)[idle] = part.expected(side, idle)
    return part


def _held_out_loss(factors: BalancedFactors, test: GradedLog, weighting: Weighting) -> float:
    """Return the objective per row, without its ridge, as if the log had been like these rows."""
    log, objective = test.log, factors.objective
    rows = Objective.of(log, *weighting.entries(log, test.grades), factors.workers)
    terms = {name: vars(objective)[name] for name in ("item_mass", "unobserved", "log_loss")}
    scores = pair_scores(*factors.vectors, log.users, log.items)
    unclicked = objective.unobserved * factors.spectrum @ factors.spectrum / len(objective)
    return replace(rows, **terms).entry_loss(slice(None), scores) / len(log) + float(unclicked)
