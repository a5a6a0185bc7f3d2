"""`GradedIPSMF` with its main parameters chosen by debiased validation."""

from numbers import Integral
from typing import Any

from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_scalar

from .._data.checks import check_choice, check_count
from .._data.table import Column
from .._fitting import Run, draw_seed
from .._methods.factors.method import FactorMethod
from .._methods.factors.parameters import FactorParameters
from .._recommender.aim import read_aim
from .._recommender.pipeline import Recipe
from .._serving.mixins import ExplainMixin, FactorsMixin, TimeMixin
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from ..model_selection import PairKFold
from .base import debiased_recipe
from .cross_validation import SEARCHED, Candidate, DebiasedSearch
from .features import FeatureRecommender
from .mf import GradedIPSMF


class GradedIPSMFCV(TimeMixin, FactorsMixin, ExplainMixin, FeatureRecommender):
    """:class:`GradedIPSMF` that tunes itself for true relevance, from the biased log alone.

    It holds out a fifth of each user's pairs, tries aims from relevance down to clicks, varies the
    factorisation at the best of them, and refits on the whole log. Settings are judged by debiased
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

    __skdebias_name__ = "mf"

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
        solver: str = "als",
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
        tol: float | None = 0.005,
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

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        def recipe_of(candidate: Candidate, report: Any = None) -> Recipe:
            method = FactorMethod(run, candidate.parameters, report=report)
            return debiased_recipe(
                self, method, "auto" if candidate.aim is None else candidate.aim, True
            )

        search = DebiasedSearch(data, recipe_of, self._candidate({}), *self._folds(run.seed), run)
        if self.param_grid is None:
            best, report = search.around_default()
        else:
            best, report = search.grid(list(map(self._candidate, ParameterGrid(self.param_grid))))
        return recipe_of(best, report)

    def _candidate(self, point: dict[str, Any]) -> Candidate:
        for name in point:
            check_choice(name, "A key of param_grid", SEARCHED)
        given = vars(GradedIPSMF()) | vars(self) | point
        return Candidate(FactorParameters.of(given), read_aim(given["aim"]))

    def _folds(self, seed: int) -> tuple[int | None, int]:
        """Return the number of folds that `cv` asks for, and their seed."""
        if self.cv is None:
            return None, seed
        check_scalar(self.cv, "cv", (Integral, PairKFold))
        cv = self.cv if isinstance(self.cv, PairKFold) else PairKFold(self.cv)
        check_count(cv.n_splits, "cv", 2)
        return cv.n_splits, seed if cv.random_state is None else draw_seed(cv.random_state)
