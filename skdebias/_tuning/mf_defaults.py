"""`GradedIPSMF`'s automatic ridge, weight of unclicked pairs and aim, measured by trial fits."""

from dataclasses import dataclass, replace
from functools import cached_property

from .._models.factorization import Factorization
from .._models.two_heads.projected import ProjectedHeads
from .._solvers.mf.log_size import LogSize
from .._threads import Workers
from .._training.mf import MFParameters, WeightedLog, fit_click_head
from .._weights.grading import GradedLog, click_grades_vary
from .._weights.propensity import PropensityEstimator
from .._weights.weighers import InversePropensity
from .aim import measured_aim
from .choice import climb
from .split import Split

# The priors. An unclicked pair says more, the more rows the user and the item both have. At this
# product of the two it counts like a click, but the sparser the log, the lower the limit.
_ROWS_FOR_FULL_WEIGHT, _LIMIT_PER_ROOT_DENSITY = 2200, 8
_LEAST_UNOBSERVED, _MOST_UNOBSERVED = 0.005, 2.0
_RIDGE_IN_NOISE_LEVELS = 0.5
# The search's steps are these factors. A higher weight wants a higher ridge, so it brings one.
_RIDGE_STEP, _WEIGHT_STEP, _RIDGE_STEP_WITH_WEIGHT = 1.4, 3.0, 1.22
_RIDGE_DEVIATION, _WEIGHT_DEVIATION = 3.0, 1.5  # of the priors, in steps
_TRIAL_EPOCHS = {"sgd": 5, "als": 3}


def with_priors(parameters: MFParameters, size: LogSize) -> MFParameters:
    """Resolve `unobserved_weight` and `alpha` by the log's size alone."""
    if (weight := parameters.unobserved_weight) is None:
        weight = _prior_weight(size)
    alpha = size.ridge(_RIDGE_IN_NOISE_LEVELS) if parameters.alpha is None else parameters.alpha
    return replace(parameters, unobserved_weight=weight, alpha=alpha)


@dataclass(eq=False)
class MFDefaults:
    """Resolves what is "auto" for one log. With no split to measure on, the priors stand."""

    data: GradedLog
    propensity: PropensityEstimator | None
    seed: int
    workers: Workers
    _best_trial: Factorization | None = None  # by clicks, in the last search

    def resolved(self, given: MFParameters, size: LogSize) -> MFParameters:
        """Search for `alpha` if it is "auto", and with it for an "auto" `unobserved_weight`."""
        prior, self._best_trial = with_priors(given, size), None
        if given.alpha is not None or (split := self._split_for(prior, size)) is None:
            return prior
        weighted = WeightedLog.of(split.train, self.propensity, prior, self.workers)
        searches_weight = given.unobserved_weight is None
        choice = climb(
            lambda steps: self._trial(split, weighted, _stepped(prior, *steps)),
            lambda trial: split.measure(trial, self.workers),
            (_RIDGE_DEVIATION, _WEIGHT_DEVIATION) if searches_weight else (_RIDGE_DEVIATION,),
        )
        self._best_trial = choice.fitted if searches_weight else None
        return _stepped(prior, *choice.steps)

    def measured_aim(self, heads: ProjectedHeads, parameters: MFParameters) -> float | None:
        """Measure the automatic aim of heads that were fitted with the last `resolved` parameters.

        Where the user has given an aim, this is done only if it takes no further trial.
        """
        trial = self._best_trial
        if (parameters.aim is not None and trial is None) or (split := self._clicks_split) is None:
            return None
        if trial is None:
            weighted = WeightedLog.of(split.train, self.propensity, parameters, self.workers)
            trial = self._trial(split, weighted, parameters)
        return measured_aim(heads, trial, split, self.workers)

    @cached_property
    def _clicks_split(self) -> Split | None:
        return Split.for_search(self.data, self.seed)

    def _split_for(self, parameters: MFParameters, size: LogSize) -> Split | None:
        """Judge by clicks, unless the user has lowered `unobserved_weight` to model relevance."""
        lowered = parameters.unobserved_weight < _prior_weight(size) / _WEIGHT_STEP
        if not (lowered and click_grades_vary(self.data.grades)) or self._clicks_split is None:
            return self._clicks_split
        weigher = InversePropensity(self.propensity, parameters.weighting())
        return next(iter(Split.debiased(self.data, weigher, None, self.seed, self.seed)), None)

    def _trial(
        self, split: Split, weighted: WeightedLog, parameters: MFParameters
    ) -> Factorization:
        share = len(split.train.log) / len(self.data.log)
        return trial_fit(split.train, share, weighted, parameters, self.seed, self.workers)


def trial_fit(
    train: GradedLog,
    share: float,
    weighted: WeightedLog,
    parameters: MFParameters,
    seed: int,
    workers: Workers,
) -> Factorization:
    """Fit a click head in a few epochs, on a `share` of the log that the parameters are for."""
    schedule = parameters.schedule._replace(tol=None, early_stopping=False)
    parameters = replace(parameters, schedule=schedule)
    parameters = parameters.for_trial(share, _TRIAL_EPOCHS[schedule.solver])
    return fit_click_head(train, weighted, parameters, seed, workers)[0]


def _prior_weight(size: LogSize) -> float:
    weight = size.rows_per_user * size.rows_per_item / _ROWS_FOR_FULL_WEIGHT
    limit = min(_LIMIT_PER_ROOT_DENSITY * size.density**0.5, _MOST_UNOBSERVED)
    return max(min(weight, limit), _LEAST_UNOBSERVED)


def _stepped(prior: MFParameters, ridge_steps: float, weight_steps: float = 0) -> MFParameters:
    return replace(
        prior,
        alpha=prior.alpha * _RIDGE_STEP**ridge_steps * _RIDGE_STEP_WITH_WEIGHT**weight_steps,
        unobserved_weight=prior.unobserved_weight * _WEIGHT_STEP**weight_steps,
    )
