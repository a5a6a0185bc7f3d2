"""A weighted sum of recommenders."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.checks import check_choice, check_number
from .._data.table import Column
from .._fitting import draw_seed
from .._models.aim import read_aim
from .._models.blend import Blend, weights_for_relevance
from .._models.snapshot import Snapshot
from .._serving.mixins import ExplainMixin, TimeMixin
from .._threads import Workers
from .._tuning.blend_weights import measure_blend
from .._weights.grading import GradedLog, read_graded
from .._weights.missing import with_estimated_propensities
from .base import Recommender, warn_of_idle_propensities
from .ease import GradedIPSEASE
from .features import FeatureRecommender
from .mf import GradedIPSMF
from .sequential import SequentialRecommender

# The parameters that say how a log is read, which is done once for all members.
_READING = {
    "grader": "auto",
    "aggregate": "auto",
    "propensity_col": "auto",
    "user_col": 0,
    "item_col": 1,
    "time_col": "auto",
    "half_life": "auto",
}


class BlendedRecommender(TimeMixin, ExplainMixin, FeatureRecommender):
    """A weighted sum of recommenders; by default of factors and item weights, which err apart.

    With `time_col` it also learns how likely users are to come back to each of their own items,
    and adds that to those items' scores: serve them with ``exclude_seen=False``.

    Parameters
    ----------
    estimators : list of recommenders, default=None
        Any of skdebias's, of which copies are fitted. None is ``GradedIPSMF()`` and
        ``GradedIPSEASE()``, and for a log with times also ``SequentialRecommender()``.
    weights : list of float or "auto", default="auto"
        How much each counts, once their scores are on one scale. "auto" chooses what finds most
        clicks on an internal split, by time if there are times, for which every member is fitted
        once more. A model of order gets none where order says nothing. As `aim` rises from its
        automatic value to 1, the weight then moves to the factorisations, which judge liking best.
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        As for :class:`GradedIPSMF`, for every member that has it. "auto" leaves each its own.
    grader, aggregate, propensity_col, user_col, item_col, time_col, half_life
        As for :class:`GradedIPSMF`. The log is read once, so a value that is set here or on any
        member holds for all, and two different ones are refused.
    n_jobs, random_state
        As for :class:`GradedIPSMF`, and for the members that leave theirs at None.

    Attributes
    ----------
    estimators_ : list of recommenders
        The fitted copies.
    weights_ : ndarray
        Their weights up to the automatic aim, which add up to 1.
    visit_weights_ : ndarray
        The weights for `recommend_for` and for users who have rows in a ``history``. With a model
        of order among the members, they are measured on the next click within a visit.
    aim_ : float
        The highest of their aims.
    user_ids_, item_ids_, grader_, aggregate_, half_life_
        As for :class:`GradedIPSMF`.

    Notes
    -----
    Side features go to the members that take them. The others then abstain on a user who has no
    click, and in proportion on an item that fewer than five users have clicked.

    `similar_items` is that of the member with the largest weight, among any that use item
    features. `partial_fit` updates every member, and keeps the weights.

    Examples
    --------
    >>> from skdebias import BlendedRecommender
    >>> from skdebias.datasets import make_graded_log
    >>> data = make_graded_log(300, 100, random_state=0)
    >>> model = BlendedRecommender(random_state=0).fit(data.X, data.y)
    >>> model.recommend(0, k=3).shape, model.weights_.shape
    ((3, 4), (2,))
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        weights: Any = "auto",
        aim: float | str = "auto",
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity_col: Column | None = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = "auto",
        half_life: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.aim = aim
        self.grader = grader
        self.aggregate = aggregate
        self.propensity_col = propensity_col
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _read(self, X: Any, y: Any, workers: Workers) -> GradedLog:
        reading = SimpleNamespace(**self._reading())
        warn_of_idle_propensities(reading.propensity_col, self._given_members())
        data = read_graded(reading, X, y, workers, self.__skdebias_needs_order__())
        return with_estimated_propensities(data)

    def __skdebias_needs_order__(self) -> bool:
        return any(member.__skdebias_needs_order__() for member in self._given_members())

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        aim, seed = read_aim(self.aim), draw_seed(self.random_state)
        members = self._members(seed, timed=data.grading.clock is not None)
        given = _given_weights(self.weights, len(members))
        data = data.sharing()
        fitted = [_fit_member(member, data) for member in members]
        _check_features_taken(data, fitted)

        def fit_trials(train: GradedLog) -> list[Snapshot]:
            pairs, train = zip(members, fitted, strict=True), train.sharing()
            return [_fit_member(member, train, own) for member, own in pairs]

        reads_order = [member.__skdebias_needs_order__() for member in members]
        weights, for_visits, repeats = measure_blend(
            data, fit_trials, reads_order, given, seed, workers
        )
        for_relevance = weights_for_relevance(fitted) if given is None else None
        blend = Blend.of(fitted, weights, repeats, workers, members, for_visits, for_relevance)
        if aim and blend.automatic_aim is None and np.ptp(data.grades) > 0:
            raise ValueError(f"aim={self.aim!r} needs a member that has a relevance head.")
        return Snapshot.of(data, blend, workers, aim)

    def _given_members(self, timed: bool = False) -> list[Recommender]:
        if (given := self.estimators) is None:
            given = [GradedIPSMF(), GradedIPSEASE(), *[SequentialRecommender()] * timed]
        if not isinstance(given, list | tuple) or not given:
            raise TypeError(f"estimators must be None or a list of recommenders, not {given!r}.")
        for member in given:
            if not isinstance(member, Recommender):
                raise TypeError(
                    f"estimators holds {member!r}, which is not a skdebias recommender."
                )
        return list(given)

    def _reading(self) -> dict[str, Any]:
        """Return the parameters that say how to read the log, on which all must agree."""
        estimators = [self, *self._given_members()]
        return {name: _agreed(name, estimators) for name in _READING}

    def _members(self, seed: int, timed: bool) -> tuple[Recommender, ...]:
        """Return unfitted members, which have taken on the blend's shared parameters."""
        members, reading = tuple(map(clone, self._given_members(timed))), self._reading()
        for member in members:
            own = member.get_params(deep=False)
            shared = {"n_jobs": self.n_jobs, "random_state": seed}
            shared = {name: value for name, value in shared.items() if own.get(name) is None}
            member.set_params(**{k: value for k, value in (reading | shared).items() if k in own})
        return members


def _fit_member(member: Recommender, data: GradedLog, fitted: Snapshot | None = None) -> Snapshot:
    """Fit a member or, given what it has `fitted` on the whole log, a trial of it."""
    member = clone(member)  # a fit draws from any RandomState
    with Workers(member.n_jobs) as workers:
        if fitted is None:
            return member.__skdebias_fit__(data, workers)
        return member.__skdebias_trial__(fitted, data, workers)


def _check_features_taken(data: GradedLog, members: list[Snapshot]) -> None:
    for side, name in enumerate(["user_features", "item_features"]):
        if data.features[side] and not any(own.model.feature_encoding(side) for own in members):
            raise ValueError(f"{name} needs a member that takes features, such as GradedIPSMF.")


def _agreed(name: str, estimators: list[Any]) -> Any:
    """Return the one value, if any, to which some of the estimators have set a parameter."""
    default = _READING[name]
    values = {repr(value): value for value in (getattr(e, name, default) for e in estimators)}
    values.pop(repr(default), None)
    if name.endswith("_col") and len(values) > 1:
        values.pop(repr(None), None)  # a column that is named outweighs none
    if len(values) > 1:
        raise ValueError(
            f"A blend reads the log once, so it cannot have {name} both {' and '.join(values)}."
        )
    return next(iter(values.values()), default)


def _given_weights(weights: Any, n_members: int) -> tuple[float, ...] | None:
    if isinstance(weights, str):
        check_choice(weights, "weights, if not a list,", ["auto"])
        return None if n_members > 1 else (1.0,)
    if np.shape(weights) != (n_members,):
        raise ValueError(f"weights must be 'auto' or {n_members} numbers, not {weights!r}.")
    for weight in weights:
        check_number(weight, "Each of weights")
    if not sum(weights):
        raise ValueError("weights must not all be 0.")
    return tuple(float(weight / sum(weights)) for weight in weights)
