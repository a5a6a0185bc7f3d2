"""The recommender that factorises the log."""

from typing import Any

import numpy as np

from .._data.events import Log
from .._data.table import Column
from .._fitting import Run
from .._methods.factors.method import FactorMethod
from .._methods.factors.parameters import FactorParameters
from .._recommender.pipeline import Recipe
from .._serving.mixins import ExplainMixin, FactorsMixin, TimeMixin
from .._state import is_fitted, snapshot_of
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from .base import debiased_recipe
from .features import FeatureRecommender


class GradedIPSMF(TimeMixin, FactorsMixin, ExplainMixin, FeatureRecommender):
    """Matrix factorisation of graded feedback, corrected for what each user was shown.

    `aim` mixes two predictions: what a user will click, and *relevance*, the grade that they would
    give, which has nothing to tune. For clicks, with s = pᵤ·qᵢ, grade γ, propensity θ and
    t = γ^grade_power, it minimises::

        Σ_clicks w·(t − s)²  +  a·Σ_unclicked cᵢ·s²  +  alpha·(Σ ‖pᵤ‖² + Σ cᵢ·‖qᵢ‖²)

    where w ∝ (θγ)^(−ips_power) and cᵢ ∝ θᵢ^unobserved_power both have mean 1, and a is
    `unobserved_weight`. ``ips_power=1, grade_power=1, unobserved_weight=0, max_weight=None, aim=0``
    is Eq. 4 of Saito et al., "Unbiased Recommender Learning from Biased Graded Implicit Feedback",
    plus the ridge.

    Parameters
    ----------
    n_components : int, default=64
        The length of each vector.
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        What to rank by: from what people will click (0), to what they would like if they were
        shown it (1). "auto" is up to a third, as far as that costs few held-out clicks, and
        about 0.8 if the clicks show nothing but exposure. Rows that were shown at random raise
        it further, up to 1. `recommend` takes another value with no refit.
    ips_power : float in [0, 1], default=0.25
        How far to correct for exposure: 0 is not at all, and 1 is unbiased but noisy.
    max_weight : float or None, default=20.0
        Clip each weight at this many times the median weight.
    unobserved_weight : float or "auto", default="auto"
        How strongly an unclicked pair counts against relevance. More favours items that are
        often clicked; less favours items that are well liked when clicked. "auto" starts from the
        log's density, and takes what finds most held-out clicks.
    unobserved_power : float in [0, 1], default=0.0
        Above 0, not clicking a widely seen item counts for more than not clicking a rare one.
    grade_power : float in (0, 1] or "auto", default="auto"
        A click's target is this power of its grade; less makes all clicks alike. "auto" is 0.25.
    zero_weight : float, default=1.0
        The weight of a row whose y is 0 (shown and not wanted), beside a mean click's 1.
    alpha : float or "auto", default="auto"
        The ridge, a threshold on singular values. "auto" starts from the log's noise level, and
        takes what finds most held-out clicks.
    fit_intercept : bool, default=False
        Shrink vectors toward their side's mean, not zero, so that an id with few rows looks
        average rather than poor.
    loss : {"squared", "log"}, default="squared"
        The clicks' loss. "log" is half the cross-entropy of t and σ(4s − 2).
    solver : {"als", "sgd"}, default="als"
        Alternating least squares, or stochastic gradient descent, which needs more epochs.
    grader : grader, "auto" or None, default="auto"
        Maps the merged signal to (0, 1]. "auto" is the identity if no signal exceeds 1, and
        otherwise a :class:`~skdebias.preprocessing.QuantileGrader`. None refuses signals above 1.
    aggregate : {"auto", "sum", "max", "mean", "last"}, default="auto"
        How repeated pairs merge. "auto" takes the grader's own rule; failing that, the largest
        if y holds grades or stars, and otherwise the sum. "last" goes by `time_col`, and takes the
        smallest of any events at the same time.
    propensity : PropensityEstimator, default=None
        Estimates θ from the log. None is ``PropensityEstimator()``.
    propensity_col : str, int or None, default="auto"
        The column of X that holds known propensities. Only the rows in which it is missing get
        an estimate. "auto" is any column named ``propensity``, unless `propensity` is given.
        Rows that have one, and a y of 0 where they were not clicked, teach relevance directly.
    user_col, item_col : str or int, default=0 and 1
        The id columns of X, by name or position.
    time_col : str, int or None, default="auto"
        The column of X that holds datetimes or numbers. Each item's scores are then multiplied by
        its trend: the share of its clicks that are recent, over the average share. "auto" is the
        one column of dates, if X has any; later rows that lack it are the latest.
    half_life : "auto", duration, float or None, default="auto"
        How fast a click stops being recent: "7D" or a timedelta for datetimes, and a number in
        their own unit for numbers. "auto" takes what best foretells the last fifth of the log,
        which may be no decay at all, and `partial_fit` chooses again as the log grows. None is no
        decay.
    max_iter : int, default=100
        The most epochs to run. SGD's step falls to zero within them.
    learning_rate : float, default=0.6
        SGD's step, relative to each row's curvature. An epoch that raises the loss is run again
        with a smaller step.
    tol : float or None, default=0.005
        Stop when an epoch lowers the loss by less than this share of it, or of all that has been
        gained. None runs all `max_iter`.
    early_stopping : bool, default=False
        Run only as many epochs as lower the loss on held-out clicks, in a trial.
    warm_start : bool, default=False
        Start from the previous fit's vectors, for the ids that it shares with the new log.
    n_jobs : int, default=None
        The number of threads; None is all cores. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the start, the order of updates and the held-out sample.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The id of each row of the factors.
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_components)
        Their dot products give `recommend`'s order, so they can feed a vector index.
    aim_, ips_power_, unobserved_weight_, unobserved_power_, grade_power_, alpha_ : float
        The values in use.
    trials_ : DataFrame
        What was tried for each "auto", and what was chosen.
    half_life_ : Timedelta, float or None
        The half-life in use. No decay is ``Timedelta.max`` or infinity; without times it is None.
    grader_ : grader or None
        The fitted grader; None is the identity.
    aggregate_ : str
        The rule that merged repeated pairs.
    propensity_ : PropensityEstimator or None
        The fitted propensity model; None under `propensity_col`.
    loss_curve_ : list of float
        The objective per merged row, by epoch. SGD measures it during the epoch.
    validation_loss_curve_ : list of float or None
        Under `early_stopping`, the trial's held-out loss by epoch.
    n_iter_ : int
        The number of epochs run.

    Notes
    -----
    `predict` maps the score through an increasing link, fitted with full inverse weights on
    held-out clicks or shown rows, and shifted by each user's own level of grades.

    `partial_fit` solves the users who have new rows, and then the items that are new or have
    grown by a fifth. All other vectors stay.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias import GradedIPSMF
    >>> log = pd.DataFrame(
    ...     [("ann", "jazz", 31), ("ann", "soul", 40), ("bo", "jazz", 12), ("cy", "punk", 7)],
    ...     columns=["user", "genre", "plays"],
    ... )
    >>> model = GradedIPSMF(random_state=0).fit(log[["user", "genre"]], log["plays"])
    >>> model.recommend("bo", k=1)[["user", "item", "rank"]]
      user  item  rank
    0   bo  soul     1
    """

    __skdebias_name__ = "mf"

    def __init__(
        self,
        n_components: int = 64,
        *,
        aim: float | str = "auto",
        ips_power: float = 0.25,
        max_weight: float | None = 20.0,
        unobserved_weight: float | str = "auto",
        unobserved_power: float = 0.0,
        grade_power: float | str = "auto",
        zero_weight: float = 1.0,
        alpha: float | str = "auto",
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
        early_stopping: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.aim = aim
        self.ips_power = ips_power
        self.max_weight = max_weight
        self.unobserved_weight = unobserved_weight
        self.unobserved_power = unobserved_power
        self.grade_power = grade_power
        self.zero_weight = zero_weight
        self.alpha = alpha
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
        self.early_stopping = early_stopping
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        parameters = FactorParameters.of(vars(self))
        start = self._previous_vectors(data.log) if self.warm_start else None
        return debiased_recipe(
            self, FactorMethod(run, parameters, start), self.aim, has_vectors=True
        )

    def _previous_vectors(self, log: Log) -> tuple[np.ndarray, np.ndarray] | None:
        if not is_fitted(self):
            return None
        snapshot = snapshot_of(self)
        history, factors = snapshot.history, snapshot.model.terms[0].part
        if (previous := len(factors.items.average)) != self.n_components:
            raise ValueError(
                f"warm_start cannot change n_components, from {previous} to {self.n_components}."
            )
        users = history.user_map.find(log.user_map.ids, "the user column")
        items = history.item_map.find(log.item_map.ids, "the item column")
        if (users < 0).all() or (items < 0).all():
            return None
        return factors.users[users], factors.items[items]
