"""`GradedIPSMF` with its main parameters chosen by debiased validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_scalar

from .._data.checks import check_count
from .._data.table import Column
from .._fitting import draw_seed
from .._serving.snapshot import Snapshot
from .._state import publish, writing
from .._weights.grading import read_graded
from .._weights.propensity import PropensityEstimator, fit_nested
from ..model_selection import PairKFold
from .base import Recommender
from .calibration import calibrate
from .defaults import IPS_POWER, LogSize, Setting, automatic, grade_trust
from .mixins import FactorizationMixin, FeaturesMixin
from .steps import check_shared_parameters, complete, hold_out, solve, weigh, with_features
from .validation import Validation

# From following the clicks to following the grades: the unclicked term's weight as a multiple of
# the log's density, its power, and the ridge as a multiple of the noise level.
_PATH = [(2, 0, 0.55), (0.4, 0, 0.4), (0.4, 0.75, 0.3), (0.1, 0.75, 0.17), (0.03, 0.75, 0.12)]


class GradedIPSMFCV(FeaturesMixin, FactorizationMixin, Recommender):
    """:class:`GradedIPSMF` that tunes itself for true relevance, from the biased log alone.

    It holds out a fifth of each user's pairs and walks a path of settings, from one that follows
    the clicks to one that follows the grades, each fit starting from the last. Around the best it
    varies the correction and the ridge, and then refits on the whole log. Settings are judged by
    debiased DCG@50, so its choice may well score lower than the default on held-out *clicks*.

    Parameters
    ----------
    n_components : int, default=64
        The length of each vector.
    param_grid : dict or list of dicts, default=None
        Settings to try in place of the path, as for ``GridSearchCV``, with any of the keys
        ``ips_power``, ``unobserved_weight``, ``unobserved_power`` and ``alpha``.
    cv : int or PairKFold, default=None
        Average over this many folds of each user's pairs, at that many times the cost.
    max_weight, zero_weight, fit_intercept, loss, solver, grader, aggregate
        As for :class:`GradedIPSMF`.
    propensity, propensity_col, user_col, item_col, max_iter, learning_rate, tol
        As for :class:`GradedIPSMF`. The same propensities serve training and validation.
    n_jobs, random_state, verbose
        As for :class:`GradedIPSMF`.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        One entry per setting tried, ready for ``pd.DataFrame``: the four parameters,
        ``mean_test_score`` and ``rank_test_score``.
    best_params_ : dict
        The chosen setting; ``GradedIPSMF(**best_params_)`` refits it without a search.
    best_score_ : float
        Its debiased DCG@50; NaN if the log was too small to hold anything out.
    ips_power_, unobserved_weight_, unobserved_power_, alpha_ : float
        The chosen values. The other attributes are those of :class:`GradedIPSMF`.
    debias_ : str
        The estimator that judged: "dr" where grades alone predict taste well, else "ips".

    Examples
    --------
    >>> from skdebias import GradedIPSMFCV
    >>> from skdebias.datasets import make_graded_log
    >>> data = make_graded_log(300, 100, random_state=0)
    >>> model = GradedIPSMFCV(8, random_state=0).fit(data.X, data.y)
    >>> list(model.best_params_)
    ['ips_power', 'unobserved_weight', 'unobserved_power', 'alpha']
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
            weigher, objective = weigh(self, data, propensity, IPS_POWER, workers)
            size, trust = LogSize.of(objective), grade_trust(objective)
            debias = "dr" if trust >= 0.5 else "ips"
            validation = Validation(self, data, weigher, features, debias, seed, workers)
            scores = self._search(validation, size, trust) or {automatic(size, trust): np.nan}
            best = max(scores, key=scores.__getitem__)

            weigher, objective = weigh(self, data, propensity, best.ips_power, workers)
            objective = hold_out(self, complete(objective, best), seed)
            model, solution = solve(self, objective, weigher, features, seed, workers)

            link = calibrate(data, weigher, objective.held, solution)

            report = best.attributes() | solution.attributes() | _results(scores, best)
            report |= {"validation_loss_curve_": None, "debias_": debias}
            publish(self, Snapshot.of(data, model, link, **report))
        return self

    def _search(self, validation: Validation, size: LogSize, trust: float) -> dict[Setting, float]:
        if self.param_grid is not None:
            default = automatic(size, trust)
            return validation.scores([default.updated(p) for p in ParameterGrid(self.param_grid)])
        first = automatic(size, 0.0)
        noise, density = size.noise_level, size.density
        path = [Setting(IPS_POWER, a * density, c, ridge * noise) for a, c, ridge in _PATH]
        path = [s for s in path if s.unobserved_weight < first.unobserved_weight / 1.5 or trust]
        scores = validation.scores([first, *path])
        if scores:
            best = max(scores, key=scores.__getitem__)
            around = [best._replace(ips_power=power) for power in (0.0, 0.5)]
            around += [best._replace(alpha=best.alpha * factor) for factor in (1.4, 0.7)]
            scores |= validation.scores(around, from_best=True)
        return scores


def _results(scores: dict[Setting, float], best: Setting) -> dict[str, Any]:
    values = np.array(list(scores.values()))
    results = dict(zip(Setting._fields, np.array(list(scores)).T.copy(), strict=True))
    results["mean_test_score"] = values
    results["rank_test_score"] = (values > values[:, None]).sum(axis=1) + 1
    return {"cv_results_": results, "best_params_": best._asdict(), "best_score_": scores[best]}
