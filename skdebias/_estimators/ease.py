"""The item–item recommender."""

from typing import Any

from .._data.table import Column
from .._fitting import Run
from .._methods.item_weights.ease import EASEParameters
from .._methods.item_weights.method import EASEMethod
from .._recommender.pipeline import Recipe
from .._serving.mixins import ExplainMixin, ItemWeightsMixin, TimeMixin
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from .base import DebiasedRecommender, debiased_recipe


class GradedIPSEASE(TimeMixin, ItemWeightsMixin, ExplainMixin, DebiasedRecommender):
    """An item–item model of graded feedback, which suits baskets and short histories.

    It is EASE (Steck, WWW 2019): each item's column of the users × items matrix X is regressed
    on the others, and a user's scores are their row times the weights B, which minimise::

        Σᵤ wᵤ·‖xᵤ − xᵤ·B‖²  +  Σⱼ (alpha·m + popularity_ridge·Σᵤ wᵤ·xᵤⱼ²)·‖Bⱼ‖²,   diag(B) = 0

    Here x = γ^grade_power, wᵤ is the user's number of clicks to the power −activity_power, and m
    is the mean of w·x² over the clicks. As in :class:`GradedIPSMF`, `aim` mixes these scores with
    relevance. On bare clicks, ``popularity_ridge=0, activity_power=0`` is Steck's model.

    Parameters
    ----------
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        As for :class:`GradedIPSMF`.
    alpha : float or "auto", default="auto"
        The ridge. "auto" starts from 15 plus the rows per user, and takes what finds most
        held-out clicks.
    n_neighbors : int, "auto" or None, default="auto"
        Regress each item on only this many, the most similar, so that memory is linear in the
        catalogue. None is the exact solution, which is cubic in time; beyond 2,000 items only its
        four million largest weights are kept. "auto" is 100 or, up to 5,000 items, the exact
        solution if that finds more held-out clicks.
    ips_power : float in [0, 1], default=0.0
        Divide each item's scores by this power of its exposure, which favours rarely shown items.
    popularity_ridge : float, default=0.5
        The part of the ridge that grows with an item's popularity.
    activity_power : float in [0, 1], default=0.5
        Above 0, a user with many clicks counts for less per click.
    grade_power : float in [0, 1], default=0.5
        0 makes all clicks alike, and 1 takes the grades as they are.
    zero_weight : float, default=1.0
        The weight, in learning relevance, of a row whose y is 0. In X such a row is 0.
    grader, aggregate, propensity, propensity_col, user_col, item_col, time_col, half_life, n_jobs
        As for :class:`GradedIPSMF`.
    random_state, verbose
        As for :class:`GradedIPSMF`.

    Attributes
    ----------
    item_weights_ : sparse array of shape (n_items, n_items)
        B, in the order of ``item_ids_``: row j holds what a click on item j adds to each score.
    aim_, alpha_ : float
        The values in use.
    user_ids_, item_ids_, grader_, aggregate_, propensity_, half_life_
        As for :class:`GradedIPSMF`.

    Notes
    -----
    `similar_items` scores by standardised regression coefficients. `partial_fit` solves all the
    weights again, with the same ``alpha_``, once the log has grown by 1%. Until then, with no
    `ips_power`, it solves only the items that are new or have grown by a fifth. `recommend_for`
    and ``recommend(history=...)`` need no solve.

    Examples
    --------
    >>> from skdebias import GradedIPSEASE
    >>> baskets = [[1, "tea"], [1, "milk"], [2, "tea"], [2, "milk"], [3, "beer"], [3, "nuts"]]
    >>> model = GradedIPSEASE().fit(baskets)
    >>> model.recommend(0, k=1, history=([[0, "beer"]], None))["item"].tolist()
    ['nuts']
    """

    __skdebias_name__ = "ease"

    def __init__(
        self,
        *,
        aim: float | str = "auto",
        alpha: float | str = "auto",
        n_neighbors: int | str | None = "auto",
        ips_power: float = 0.0,
        popularity_ridge: float = 0.5,
        activity_power: float = 0.5,
        grade_power: float = 0.5,
        zero_weight: float = 1.0,
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity: PropensityEstimator | None = None,
        propensity_col: Column | None = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = "auto",
        half_life: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.aim = aim
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.ips_power = ips_power
        self.popularity_ridge = popularity_ridge
        self.activity_power = activity_power
        self.grade_power = grade_power
        self.zero_weight = zero_weight
        self.grader = grader
        self.aggregate = aggregate
        self.propensity = propensity
        self.propensity_col = propensity_col
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        return debiased_recipe(self, EASEMethod(run, EASEParameters.of(vars(self))), self.aim)
