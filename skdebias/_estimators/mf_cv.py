"""`GradedIPSMF` with its main parameters chosen by debiased validation."""

from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_scalar

from .._data.checks import check_choice, check_count
from .._data.limits import check_memory
from .._data.table import Column
from .._fitting import draw_seed
from .._models.snapshot import Snapshot
from .._serving.mixins import FactorizationMixin, TimeMixin
from .._solvers.mf.log_size import LogSize
from .._threads import Workers
from .._training.mf import SEARCHED, MFParameters, MFTrainer, WeightedLog
from .._tuning.mf_defaults import MFDefaults
from .._tuning.mf_search import MFSearch, Scores
from .._tuning.split import Split
from .._weights.grading import GradedLog, click_grades_vary
from .._weights.propensity import PropensityEstimator, fit_nested
from .._weights.weighers import InversePropensity
from ..model_selection import PairKFold
from .features import FeatureRecommender
from .mf import checked_parameters, fit_snapshot


class GradedIPSMFCV(TimeMixin, FactorizationMixin, FeatureRecommender):
    """:class:`GradedIPSMF` that tunes itself for true relevance, from the biased log alone.

    It holds out a fifth of each user's pairs, tries aims from relevance down to clicks, varies the
    click head at the best of them, and refits on the whole log. Settings are judged by debiased
    DCG@50, and must beat ``aim="relevance"`` by three standard errors to be chosen. The choice
    may well score far lower than the default on held-out *clicks*.

    Parameters
    ----------
    n_components : int, default=64
        The length of each vector.
    param_grid : dict or list of dicts, default=None
        Settings to try instead, as for ``GridSearchCV``, with any of the keys ``aim``,
        ``ips_power``, ``unobserved_weight``, ``unobserved_power``, ``grade_power`` and ``alpha``.
        The rest are as :class:`GradedIPSMF` would have them, and the highest score wins.
    cv : int or PairKFold, default=None
        Average over this many folds of each user's pairs, at that many times the cost.
    max_weight, zero_weight, fit_intercept, loss, solver, grader, aggregate
        As for :class:`GradedIPSMF`.
    propensity, propensity_col, user_col, item_col, max_iter, learning_rate, tol
        As for :class:`GradedIPSMF`. The same propensities serve training and validation.
    time_col, half_life, n_jobs, random_state, verbose
        As for :class:`GradedIPSMF`.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        One entry per setting tried, ready for ``pd.DataFrame``: the six parameters,
        ``mean_test_score`` and ``rank_test_score``. Without a `param_grid`, the scores are less
        those three standard errors.
    best_params_ : dict
        The chosen setting; ``GradedIPSMF(**best_params_)`` refits it without a search.
    best_score_ : float
        Its ``mean_test_score``; NaN if the log was too small to hold anything out.
    aim_, ips_power_, unobserved_weight_, unobserved_power_, grade_power_, alpha_ : float
        The chosen values. The other attributes are those of :class:`GradedIPSMF`.
    debias_ : str
        The estimator that judged: "dr", or "ips" where all grades are equal.

    Examples
    --------
    >>> from skdebias import GradedIPSMFCV
    >>> from skdebias.datasets import make_graded_log
    >>> data = make_graded_log(300, 100, random_state=0)
    >>> model = GradedIPSMFCV(8, random_state=0).fit(data.X, data.y)
    >>> list(model.best_params_)
    ['ips_power', 'unobserved_weight', 'unobserved_power', 'alpha', 'grade_power', 'aim']
    """

    def __init__(
        self,
        n_components: int = 64,
        *,
        param_grid: Any = None,
        cv: int | PairKFold | None = None,
        max_weight: float | None = 20.0,
        zero_weight: float = 1.0,
        fit_intercept: bool = False,
        loss: str = "squared",
        solver: str = "sgd",
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity: PropensityEstimator | None = None,
        propensity_col: Column | None = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = "auto",
        half_life: Any = "auto",
        max_iter: int = 100,
        learning_rate: float = 0.6,
        tol: float | None = 1e-4,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.param_grid = param_grid
        self.cv = cv
        self.max_weight = max_weight
        self.zero_weight = zero_weight
        self.fit_intercept = fit_intercept
        self.loss = loss
        self.solver = solver
        self.grader = grader
        self.aggregate = aggregate
        self.propensity = propensity
        self.propensity_col = propensity_col
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.half_life = half_life
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        shared, seed = checked_parameters(self), draw_seed(self.random_state)
        check_memory(sum(data.log.shape), self.n_components)
        propensity = fit_nested(self.propensity, data, seed)
        weigher = InversePropensity(propensity, shared.weighting())
        splits = Split.debiased(data, weigher, *self._folds(seed), seed)
        search = MFSearch(splits, propensity, shared, seed, workers, self.verbose)
        defaults = MFDefaults(data, propensity, seed, workers)

        @cache
        def with_defaults(parameters: MFParameters) -> MFParameters:
            objective = WeightedLog.of(data, propensity, parameters, workers).objective
            return defaults.resolved(parameters, LogSize.of(objective))

        def resolved(point: dict[str, Any]) -> MFParameters:
            """Return what ``GradedIPSMF(**point)`` would use on the whole log."""
            for name in point:
                check_choice(name, "A key of param_grid", SEARCHED)
            parameters = checked_parameters(self, **point)
            return replace(with_defaults(replace(parameters, aim=None)), aim=parameters.aim)

        if self.param_grid is None:
            scores = search.around(resolved({}))
        else:
            scores = search.grid([resolved(point) for point in ParameterGrid(self.param_grid)])
        scores = scores or {resolved({}): np.nan}
        best = max(scores, key=scores.__getitem__)

        trainer = MFTrainer(data, best, seed, workers)
        snapshot = fit_snapshot(self, trainer, propensity, best)
        report = snapshot.report | _results(scores, best, snapshot.model.aim)
        report["debias_"] = "dr" if click_grades_vary(data.grades) else "ips"
        return replace(snapshot, report=report)

    def _folds(self, seed: int) -> tuple[int | None, int]:
        """Return the number of folds that `cv` asks for, and their seed."""
        if self.cv is None:
            return None, seed
        check_scalar(self.cv, "cv", (Integral, PairKFold))
        cv = self.cv if isinstance(self.cv, PairKFold) else PairKFold(self.cv)
        check_count(cv.n_splits, "cv", 2)
        return cv.n_splits, seed if cv.random_state is None else draw_seed(cv.random_state)


def _results(scores: Scores, best: MFParameters, fitted_aim: float) -> dict[str, Any]:
    def shown(candidate: MFParameters) -> dict[str, Any]:
        values = {name: getattr(candidate, name) for name in SEARCHED}
        return values | {"aim": fitted_aim} if candidate.aim is None else values

    results = {name: np.array([shown(c)[name] for c in scores], float) for name in SEARCHED}
    results["mean_test_score"] = values = np.array(list(scores.values()))
    results["rank_test_score"] = (values > values[:, None]).sum(axis=1) + 1
    best_params = shown(best) | {"aim": fitted_aim}
    return {"cv_results_": results, "best_params_": best_params, "best_score_": scores[best]}
