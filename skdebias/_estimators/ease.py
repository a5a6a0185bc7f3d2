"""The item–item recommender."""

from typing import Any

import numpy as np

from .._data.checks import check_choice, check_count, check_number, check_one_propensity
from .._data.table import Column
from .._fitting import draw_seed
from .._models.aim import read_aim
from .._models.item_model import ItemModel
from .._models.snapshot import Snapshot
from .._models.two_heads.heads import click_head
from .._models.two_heads.summed import SummedHeads
from .._serving.mixins import ExplainMixin, ItemWeightsMixin, TimeMixin
from .._solvers.item_weights.ease import EASEParameters
from .._threads import Workers
from .._training.item_weights import with_relevance_head
from .._tuning.ease_defaults import EASEDefaults, trial_fit
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator, fit_nested
from .._weights.weighers import InversePropensity
from .._weights.weighting import Weighting
from .base import Recommender


class GradedIPSEASE(TimeMixin, ItemWeightsMixin, ExplainMixin, Recommender):
    """An item–item model of graded feedback, which suits baskets and short histories.

    It is EASE (Steck, WWW 2019): each item's column of the users × items matrix X is regressed
    on the others, and a user's scores are their row times the weights B, which minimise::

        Σᵤ wᵤ·‖xᵤ − xᵤ·B‖²  +  Σⱼ (alpha·m + popularity_ridge·Σᵤ wᵤ·xᵤⱼ²)·‖Bⱼ‖²,   diag(B) = 0

    Here x = γ^grade_power, wᵤ is the user's number of clicks to the power −activity_power, and m
    is the mean of w·x² over the clicks. As in :class:`GradedIPSMF`, `aim` mixes these scores with
    a relevance head's. On bare clicks, ``popularity_ridge=0, activity_power=0`` is Steck's model.

    Parameters
    ----------
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        As for :class:`GradedIPSMF`.
    alpha : float or "auto", default="auto"
        The ridge. "auto" starts from 15 plus the rows per user and, up to two million rows, takes
        what finds most clicks on an internal split.
    n_neighbors : int, "auto" or None, default="auto"
        Regress each item on only this many, the most similar, so that memory is linear in the
        catalogue. None is the exact solution, which is cubic in time; beyond 2,000 items only its
        four million largest weights are kept. "auto" is exact up to 5,000 items, and then 100.
    ips_power : float in [0, 1], default=0.0
        Divide each item's scores by this power of its exposure, which favours rarely shown items.
        At 0, propensities change no list.
    popularity_ridge : float, default=0.5
        The part of the ridge that grows with an item's popularity.
    activity_power : float in [0, 1], default=0.5
        Above 0, a user with many clicks counts for less per click.
    grade_power : float in [0, 1], default=0.5
        0 makes all clicks alike, and 1 takes the grades as they are.
    zero_weight : float, default=1.0
        The weight in the relevance head of a row whose y is 0. In X such a row is 0.
    grader, aggregate, propensity, propensity_col, user_col, item_col, time_col, half_life, n_jobs
        As for :class:`GradedIPSMF`.
    random_state : int, RandomState or None, default=None
        Seeds the internal split and the relevance head.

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
    weights again, with the same ``alpha_``, once the log has grown by 1%. Until then, on a log of
    over 10,000 rows and with no `ips_power`, it solves only the items that are new or have grown by
    a fifth. `recommend_for` and ``recommend(history=...)`` need no solve.

    Examples
    --------
    >>> from skdebias import GradedIPSEASE
    >>> baskets = [[1, "tea"], [1, "milk"], [2, "tea"], [2, "milk"], [3, "beer"], [3, "nuts"]]
    >>> model = GradedIPSEASE().fit(baskets)
    >>> model.recommend(0, k=1, history=([[0, "beer"]], None))["item"].tolist()
    ['nuts']
    """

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

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        parameters, aim = self._checked_parameters(), read_aim(self.aim)
        parameters.check_memory(data.log, int(np.count_nonzero(data.item_clicks())), workers.count)
        seed = draw_seed(self.random_state)
        propensity = fit_nested(self.propensity, data, seed)
        weigher = InversePropensity(propensity, Weighting(0, self.zero_weight))
        defaults = EASEDefaults(data, weigher, seed, workers)
        parameters = defaults.resolved(parameters)
        clicks = ItemModel.fit(data, parameters, weigher, workers)
        model = with_relevance_head(clicks, data, weigher, seed, workers)
        if isinstance(model, SummedHeads):
            model = model.with_measured_aim(defaults.measured_aim(model, parameters, aim))
        return Snapshot.of(data, model, workers, aim)

    def __skdebias_trial__(self, fitted: Snapshot, data: GradedLog, workers: Workers) -> Snapshot:
        own: ItemModel = click_head(fitted.model)
        counts, share = fitted.history.totals.clicks, len(data.log) / fitted.n_fitted_rows
        parameters = own.parameters.for_sample(share, int(np.count_nonzero(counts)))
        clicks = trial_fit(data, counts, parameters, own.weigher, workers)
        return Snapshot.of(data, clicks, workers)

    def _checked_parameters(self) -> EASEParameters:
        check_number(self.alpha, "alpha", closed=False, also=["auto"])
        if isinstance(self.n_neighbors, str | None):
            check_choice(self.n_neighbors, "n_neighbors, if not a number,", ["auto", None])
        else:
            check_count(self.n_neighbors, "n_neighbors")
        for name in "ips_power", "activity_power", "grade_power":
            check_number(getattr(self, name), name, 0, 1)
        for name in "popularity_ridge", "zero_weight":
            check_number(getattr(self, name), name)
        check_one_propensity(self)
        numbers = self.popularity_ridge, self.activity_power, self.grade_power, self.ips_power
        alpha = None if self.alpha == "auto" else float(self.alpha)
        return EASEParameters(alpha, self.n_neighbors, *map(float, numbers))
