"""`GradedIPSMFCV`'s search: measure whole candidates on debiased splits."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from .._fitting import Run
from .._methods.factors.log_size import LogSize
from .._methods.factors.method import REPORTED, FactorMethod
from .._methods.factors.parameters import FactorParameters
from .._methods.relevance.fit import fit_relevance
from .._methods.relevance.scale import grades_vary
from .._recommender import pipeline
from .._recommender.aim import CLICKS, RELEVANCE
from .._recommender.climb import sure_lead
from .._recommender.held_out import HeldOut
from .._recommender.model import Model
from .._recommender.term import Term
from .._weights.grading import GradedLog
from .._weights.propensity import estimated_exposure

SEARCHED = *REPORTED, "aim"
_AIMS = RELEVANCE, 0.75, 0.5, 0.25, CLICKS
_STANDARD_ERRORS = 3


class Candidate(NamedTuple):
    """A setting to try. None is "auto"."""

    parameters: FactorParameters
    aim: float | None

    def but(self, **changes: float) -> "Candidate":
        """Change some of the parameters."""
        return self._replace(parameters=self.parameters.with_values(changes))


Result = tuple[Candidate, dict[str, Any]]
"""The best candidate, and the fitted attributes that describe the search."""


class DebiasedSearch:
    """The splits of one log. What a candidate leaves "auto" is what the `default` measures."""

    def __init__(
        self,
        data: GradedLog,
        recipe_of: Callable[[Candidate], pipeline.Recipe],
        default: Candidate,
        n_folds: int | None,
        fold_seed: int,
        run: Run,
    ) -> None:
        recipe, zero_weight = recipe_of(default), default.parameters.zero_weight
        exposure = estimated_exposure(recipe.propensity, data, run.seed)
        values, tried, _ = pipeline.measure(data, exposure, recipe, run)
        self.data, self.default = data, default.but(**values[recipe.members[0].name])
        self.automatic_aim, self.run = CLICKS if tried is None else tried.automatic_aim, run
        self.is_graded = grades_vary(data.grades, zero_weight)
        self.debias = "dr" if grades_vary(data.grades, zero_weight=0) else "ips"
        self.folds = [
            (
                held,
                self.is_graded and fit_relevance(held.split.train, zero_weight, run),
            )
            for held in HeldOut.debiased(data, exposure, n_folds, fold_seed)
        ]

    def grid(self, candidates: list[Candidate]) -> Result:
        """Take the highest mean DCG."""
        dcgs = self._measure(list(map(self._resolved, candidates)))
        return self._result({candidate: float(dcg.mean()) for candidate, dcg in dcgs.items()})

    def around_default(self) -> Result:
        """Try the aims, and then vary the factorisation at the best one."""
        aims = _AIMS if self.is_graded else [CLICKS]
        if dcgs := self._measure([self.default._replace(aim=aim) for aim in aims]):
            best = max(scores := _cautious_means(dcgs), key=scores.__getitem__)
            weight, alpha = best.parameters.unobserved_weight, best.parameters.alpha
            changes = [{"ips_power": 0.0}, {"unobserved_power": 0.5}, {"grade_power": 1.0}]
            changes += [
                {"unobserved_weight": weight / 4},
                {"alpha": 0.6 * alpha},
                {"alpha": 1.6 * alpha},
            ]
            dcgs |= self._measure([best.but(**change) for change in changes])
        return self._result(_cautious_means(dcgs))

    def _resolved(self, candidate: Candidate) -> Candidate:
        own, default = vars(candidate.parameters), vars(self.default.parameters)
        auto = {name: default[name] for name in REPORTED if own[name] is None}
        aim = self.automatic_aim if candidate.aim is None else candidate.aim
        return candidate.but(**auto)._replace(aim=aim)

    def _measure(self, candidates: list[Candidate]) -> dict[Candidate, np.ndarray]:
        """Return each one's DCG by fold and user; nothing if there is no fold.

        Those that differ only in aim share a fit.
        """
        dcgs: dict[Candidate, list[np.ndarray]] = {candidate: [] for candidate in candidates}
        run, fits = self.run, dict.fromkeys(candidate.parameters for candidate in dcgs)
        run.expect(len(fits))
        for parameters in fits:
            size = LogSize.of(self.data.log, self.data.grades, parameters.grade_power)
            with run.step("validating"):
                for held, relevance in self.folds:
                    judge, method = held.usual, FactorMethod(run, parameters, size=size)
                    part = method.trial(held.split, {})
                    model = Model((Term("", part).scaled(judge.users, run.workers),))
                    if relevance:
                        model = pipeline.calibrated(model, relevance, held, True, run)
                    for own in (own for own in dcgs if own.parameters == parameters):
                        ranker = model.mix(judge.users, cast(float, own.aim), run.workers).ranker
                        dcgs[own].append(judge.dcg(ranker, run.workers))
        return {
            candidate: np.concatenate(by_fold) for candidate, by_fold in dcgs.items() if by_fold
        }

    def _result(self, scores: dict[Candidate, float]) -> Result:
        scores = scores or {self._resolved(self.default): np.nan}
        best, values = max(scores, key=scores.__getitem__), np.array(list(scores.values()))
        shown = {
            own: {name: (vars(own.parameters) | {"aim": own.aim})[name] for name in SEARCHED}
            for own in scores
        }
        results = {name: np.array([shown[own][name] for own in scores]) for name in SEARCHED}
        results |= {
            "mean_test_score": values,
            "rank_test_score": (values > values[:, None]).sum(axis=1) + 1,
        }
        report = {"cv_results_": results, "best_params_": shown[best], "best_score_": scores[best]}
        return best, report | {"debias_": self.debias}


def _cautious_means(dcgs: dict[Candidate, np.ndarray]) -> dict[Candidate, float]:
    """Lower each mean by some standard errors of its difference from the first candidate's.

    Debiased scores are noisy, so a candidate must beat the first by more than chance would.
    """
    first = next(iter(dcgs.values()), np.zeros(0))
    return {
        candidate: float(first.mean()) + sure_lead(dcg, first, _STANDARD_ERRORS)
        for candidate, dcg in dcgs.items()
    }
