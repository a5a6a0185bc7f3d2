"""`GradedIPSMF` with its main parameters chosen by debiased validation."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_scalar

from .._data.checks import check_choice, check_count
from .._data.table import Column
from .._fitting import draw_seed
from .._serving.mixins import TimeMixin
from .._serving.snapshot import Snapshot
from .._solvers.evidence import CLICKS, RELEVANCE
from .._state import publish, writing
from .._weights.grading import read_graded
from .._weights.propensity import PropensityEstimator, fit_nested
from .._weights.weighers import InversePropensity
from .._weights.weighting import Weighting
from ..model_selection import PairKFold
from .base import Recommender
from .calibration import grades_vary
from .defaults import Setting
from .estimator import GradedIPSMF
from .mixins import FactorizationMixin, FeaturesMixin
from .steps import check_shared_parameters, fit_heads, with_features
from .validation import Validation

_AIMS = RELEVANCE, 0.75, 0.5, 0.25, CLICKS
_OTHER_POWERS = ("ips_power", 0.0), ("unobserved_power", 0.5), ("grade_power", 1.0)
_MULTIPLES = ("unobserved_weight", 0.25), ("alpha", 0.6), ("alpha", 1.6)
_STANDARD_ERRORS = 3


class GradedIPSMFCV(TimeMixin, FeaturesMixin, FactorizationMixin, Recommender):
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
        propensity_col: Column | None = None,
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = None,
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

    def fit(
        self, X: Any, y: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Choose a setting, and fit it on the whole log.

        Parameters
        ----------
        X, y, user_features, item_features
            As for :meth:`GradedIPSMF.fit`.

        Returns
        -------
        self
        """
        check_shared_parameters(self)
        if self.cv is not None:
            check_scalar(self.cv, "cv", (Integral, PairKFold))
            check_count(getattr(self.cv, "n_splits", self.cv), "cv", 2)
        with writing(self) as workers:
            data = read_graded(self, X, y, workers)
            data, features = with_features(self, data, user_features, item_features)

            seed = draw_seed(self.random_state)
            propensity = fit_nested(self.propensity, data, seed, features)
            weigher = InversePropensity(propensity, Weighting(0, self.zero_weight))
            debias = "dr" if grades_vary(data.grades) else "ips"
            validation = Validation(self, data, weigher, features, debias, seed, workers)
            default = validation.sized(_setting({}), data)
            if self.param_grid is None:
                scores = _search(validation, default)
            else:
                grid = [validation.sized(_setting(p), data) for p in ParameterGrid(self.param_grid)]
                scores = {s: float(v.mean()) for s, v in validation.user_scores(grid).items()}
            scores = scores or {default: np.nan}
            best = max(scores, key=scores.__getitem__)

            snapshot = fit_heads(self, data, features, propensity, best, seed, workers)
            results = _results(scores, best, snapshot) | {"debias_": debias}
            publish(self, replace(snapshot, report=snapshot.report | results))
        return self


def _setting(point: dict[str, Any]) -> Setting:
    """Return the setting of ``GradedIPSMF(**point)``."""
    for name in point:
        check_choice(name, "A key of param_grid", Setting._fields)
    return Setting.of(GradedIPSMF().get_params() | point)


def _search(validation: Validation, default: Setting) -> dict[Setting, float]:
    """Try the aims, then vary the click head at the best one.

    Debiased scores are noisy, so a setting must beat the first by more than chance would: each
    score is lowered by some standard errors of its difference from the first.
    """
    graded = any(fold.relevance for fold in validation.folds)
    values = validation.user_scores(
        [default._replace(aim=a) for a in (_AIMS if graded else [CLICKS])]
    )
    if not values:
        return {}
    first = next(iter(values.values()))

    def cautious() -> dict[Setting, float]:
        errors = {s: np.std(v - first) / len(first) ** 0.5 for s, v in values.items()}
        return {s: float(v.mean() - _STANDARD_ERRORS * errors[s]) for s, v in values.items()}

    scores = cautious()
    best = max(scores, key=scores.__getitem__)
    around = [best._replace(**{name: value}) for name, value in _OTHER_POWERS]
    around += [best._replace(**{name: getattr(best, name) * factor}) for name, factor in _MULTIPLES]
    values |= validation.user_scores(around)
    return cautious()


def _results(scores: dict[Setting, float], best: Setting, fitted: Snapshot) -> dict[str, Any]:
    aim = fitted.attributes()["aim_"]
    table = np.array([s._replace(aim=aim) if s.aim is None else s for s in scores])
    results = dict(zip(Setting._fields, table.T.copy(), strict=True))
    results["mean_test_score"] = values = np.array(list(scores.values()))
    results["rank_test_score"] = (values > values[:, None]).sum(axis=1) + 1
    best_params = best._replace(aim=aim)._asdict()
    return {"cv_results_": results, "best_params_": best_params, "best_score_": scores[best]}
