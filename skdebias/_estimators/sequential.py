"""The recommender that goes by the order of each user's events."""

from typing import Any

from .._data.table import Column
from .._fitting import Run
from .._methods.transitions.counts import TransitionParameters
from .._methods.transitions.method import TransitionMethod
from .._recommender.pipeline import Recipe
from .._serving.mixins import ExplainMixin, ItemWeightsMixin, TimeMixin
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator
from .base import DebiasedRecommender, debiased_recipe


class SequentialRecommender(TimeMixin, ItemWeightsMixin, ExplainMixin, DebiasedRecommender):
    """What comes next: for carts, visits and feeds, where the last items say most.

    It counts how closely each item follows each other one in the users' sequences, and scores a
    user by their recent items' rows of those counts. With decay(s, r) = (1 + s / r)⁻², an item
    that lies s steps back counts decay(s, memory), and two that lie d steps apart count as a
    transition of decay(d − 1, reach). Events with the same time have no order among themselves.
    Each setting that is "auto" is measured on the users' last clicks.

    Parameters
    ----------
    time_col : str, int or None, default="auto"
        The column of X that holds datetimes or numbers; "auto" is the one column of dates. Without
        one, each user's rows are in order, oldest first, and those of each later call follow them.
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        As for :class:`GradedIPSMF`.
    memory : float or "auto", default="auto"
        The number of steps back at which an item counts a quarter as much as the last one. Items
        more than 100 steps back do not count.
    reach : float or "auto", default="auto"
        Likewise, for the steps between the two items of a transition, up to 20.
    backward : float or "auto", default="auto"
        How much "i, then j" counts as a transition from j to i; 0 is not at all.
    popularity_power : float or "auto", default="auto"
        Divide each item's scores by this power of its number of clicks.
    repeat_weight : float or "auto", default="auto"
        The weight from each item to itself, for lists served with ``exclude_seen=False``.
    half_life : "auto", duration, float or None, default="auto"
        As for :class:`GradedIPSMF`, but under "auto" the trend is used only if it helps to find
        the users' last clicks.
    ips_power, grade_power, zero_weight
        As for :class:`GradedIPSEASE`. A row whose y is 0 takes no step.
    grader, aggregate, propensity, propensity_col, user_col, item_col, n_jobs, random_state, verbose
        As for :class:`GradedIPSEASE`.

    Attributes
    ----------
    item_weights_ : sparse array of shape (n_items, n_items)
        Row j holds what item j, as a user's last, adds to each score: its 200 largest weights.
    aim_, memory_, reach_, backward_, popularity_power_, repeat_weight_ : float
        The values in use.
    user_ids_, item_ids_, grader_, aggregate_, propensity_, half_life_
        As for :class:`GradedIPSMF`.

    Notes
    -----
    `partial_fit` adds the new rows' transitions, at a cost in proportion to those rows, and counts
    all of them afresh once the log has grown by 1%.

    Examples
    --------
    >>> from skdebias import SequentialRecommender
    >>> visits = [[1, "tent"], [1, "pegs"], [1, "mallet"], [2, "stove"], [2, "gas"], [2, "pan"]]
    >>> model = SequentialRecommender().fit(visits)
    >>> model.recommend_for(["tent", "stove"], k=1)["item"].tolist()
    ['gas']
    >>> model.recommend_for(["stove", "tent"], k=1)["item"].tolist()
    ['pegs']
    """

    __skdebias_name__ = "sequence"

    def __init__(
        self,
        time_col: Column | None = "auto",
        *,
        aim: float | str = "auto",
        memory: float | str = "auto",
        reach: float | str = "auto",
        backward: float | str = "auto",
        popularity_power: float | str = "auto",
        repeat_weight: float | str = "auto",
        half_life: Any = "auto",
        ips_power: float = 0.0,
        grade_power: float = 0.5,
        zero_weight: float = 1.0,
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity: PropensityEstimator | None = None,
        propensity_col: Column | None = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.time_col = time_col
        self.aim = aim
        self.memory = memory
        self.reach = reach
        self.backward = backward
        self.popularity_power = popularity_power
        self.repeat_weight = repeat_weight
        self.half_life = half_life
        self.ips_power = ips_power
        self.grade_power = grade_power
        self.zero_weight = zero_weight
        self.grader = grader
        self.aggregate = aggregate
        self.propensity = propensity
        self.propensity_col = propensity_col
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_needs_order__(self) -> bool:
        return True

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        takes_trend = None if self.half_life == "auto" else True
        method = TransitionMethod(run, TransitionParameters.of(vars(self)), takes_trend)
        return debiased_recipe(self, method, self.aim)
