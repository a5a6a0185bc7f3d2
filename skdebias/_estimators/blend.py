"""A weighted sum of recommenders."""

import copy
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import VotingRegressor
from sklearn.utils import Bunch

from .._data.table import Column
from .._fitting import Run, draw_seed
from .._recommender.aim import read_aim
from .._recommender.pipeline import Member, Recipe
from .._serving.mixins import ExplainMixin, TimeMixin
from .._state import snapshot_of
from .._weights.grading import GradedLog
from .._weights.propensity import unfitted_copy
from .features import FeatureRecommender
from .members import DROP, IF_TIMED, Named, fitted_members, given_weights, named_members, terms_of
from .sequential import SequentialRecommender

# The parameters that say how a log is read, which is done once for all members.
_READING = {
    "grader": "auto",
    "aggregate": "auto",
    "propensity": None,
    "propensity_col": "auto",
    "user_col": 0,
    "item_col": 1,
    "time_col": "auto",
    "half_life": "auto",
}


class BlendedRecommender(TimeMixin, ExplainMixin, FeatureRecommender):
    """A weighted sum of recommenders; by default of factors and item weights, which err apart.

    With times it also learns how likely users are to come back to each of their own items,
    and adds that to those items' scores: serve them with ``exclude_seen=False``.

    Parameters
    ----------
    estimators : list of (name, recommender), or of recommenders, default=None
        Any of skdebias's. As in ``VotingRegressor``, a search reaches a member's parameters as
        ``<name>__<parameter>``, and can replace a member by its name, or set it to "drop". None is
        ``mf``, a ``GradedIPSMF()``; ``ease``, a ``GradedIPSEASE()``; and ``sequence``, which is
        "auto": a ``SequentialRecommender()`` if the log has times. A plain list gets such names.
    weights : list of float or "auto", default="auto"
        How much each counts, once its scores are standardised within the user. "auto" chooses what
        finds most held-out clicks. The members of an inner blend start from that blend's weights.
    aim : float in [0, 1], "clicks", "relevance" or "auto", default="auto"
        As for :class:`GradedIPSMF`. Under "auto", the highest aim that any member was given holds.
    grader, aggregate, propensity_col, user_col, item_col, time_col, half_life
        As for :class:`GradedIPSMF`. The log is read once, so a value that is set here or on any
        member holds for all, and two different ones are refused. So it is with ``propensity``.
    n_jobs, verbose
        As for :class:`GradedIPSMF`, for the whole fit.
    random_state : int, RandomState or None, default=None
        As for :class:`GradedIPSMF`, and for the members that leave theirs at None.

    Attributes
    ----------
    estimators_ : list of recommenders
        The fitted members, which share the blend's arrays.
    named_estimators_ : Bunch
        The same, by name.
    weights_ : ndarray
        Their weights, which add up to 1.
    visit_weights_ : ndarray
        The weights for `recommend_for` and for users who have rows in a ``history``. With a
        ``SequentialRecommender`` among the members, they are measured on the next click in a visit.
    aim_, trials_, user_ids_, item_ids_, grader_, aggregate_, propensity_, half_life_
        As for :class:`GradedIPSMF`.

    Notes
    -----
    Side features go to the members that take them. The others then abstain on a user who has no
    click, and in proportion on an item that fewer than five users have clicked.

    `similar_items` is that of the member with the largest weight, among any that use item
    features. `partial_fit` updates every member, and keeps the weights. Relevance is learned once,
    with the first member's ``zero_weight``.

    Examples
    --------
    >>> from skdebias import BlendedRecommender
    >>> from skdebias.datasets import make_graded_log
    >>> data = make_graded_log(300, 100, random_state=0)
    >>> model = BlendedRecommender(random_state=0).fit(data.X, data.y)
    >>> model.recommend(0, k=3).shape, model.weights_.shape
    ((3, 4), (2,))
    """

    __skdebias_name__ = "blend"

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
        verbose: int = 0,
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
        self.verbose = verbose

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members, by name."""
        return Bunch(
            **{name: copy.copy(own) for name, own in fitted_members(snapshot_of(self)).items()}
        )

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members."""
        return list(self.named_estimators_.values())

    @property
    def weights_(self) -> np.ndarray:
        """The members' weights."""
        return self._fitted_weights()[0]

    @property
    def visit_weights_(self) -> np.ndarray:
        """The members' weights within a visit."""
        return self._fitted_weights()[1]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, also each member and its own, by its name."""
        parameters = super().get_params(deep)
        with suppress(TypeError, ValueError):  # `fit` says what is wrong with the members
            for name, member in named_members(self.estimators, parameters) if deep else []:
                own = {} if member == DROP else _resolved(member).get_params()
                parameters |= {name: member} | {f"{name}__{key}": own[key] for key in own}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, members by their names, and theirs as ``<name>__<parameter>``."""
        own = {
            name: parameters.pop(name) for name in self.get_params(deep=False) if name in parameters
        }
        super().set_params(**own)
        if parameters:
            members = dict(named_members(self.estimators))
            members |= {name: parameters.pop(name) for name in members.keys() & parameters}
            for name in [name for name, member in members.items() if member == IF_TIMED]:
                defaults = {f"{name}__{k}": v for k, v in _resolved(IF_TIMED).get_params().items()}
                if any(parameters.get(key, value) != value for key, value in defaults.items()):
                    members[name] = _resolved(IF_TIMED)
                else:  # so that setting what `get_params` gave changes nothing
                    parameters = {k: v for k, v in parameters.items() if k not in defaults}
            self.estimators = list(members.items())
        return super().set_params(**parameters)

    def _sk_visual_block_(self) -> Any:
        """Draw the members side by side, in a notebook."""
        members = [(name, _resolved(own)) for name, own in named_members(self.estimators)]
        return VotingRegressor([pair for pair in members if pair[1] != DROP])._sk_visual_block_()

    def __skdebias_needs_order__(self) -> bool:
        return any(member.__skdebias_needs_order__() for member in self._given())

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        listed = self._listed(timed=data.grading.clock is not None)
        weights, members, recipes, estimators = given_weights(self.weights, listed), [], {}, []
        for (name, given), weight in zip([p for p in listed if p[1] != DROP], weights, strict=True):
            estimator, shared = clone(given), self._reading() | {"n_jobs": self.n_jobs}
            estimator.set_params(**{key: shared[key] for key in shared.keys() & vars(estimator)})
            own_seed = vars(estimator).get("random_state")
            seed = run.seed if own_seed is None else draw_seed(own_seed)
            recipes[name] = recipe = estimator.__skdebias_recipe__(data, replace(run, seed=seed))
            for inner, method, share in recipe.members:
                label = f"{name}__{inner}" if recipe.is_blend else name
                members.append(Member(label, method, weight * share))
            if recipe.is_blend:
                estimator.set_params(estimators=list(recipe.estimators))
            estimators.append((name, estimator))
        _check_features_taken(data, [estimator for _, estimator in estimators])
        aims = [recipe.aim for recipe in recipes.values() if recipe.zero_weight is not None]
        zero_weight = next(
            (r.zero_weight for r in recipes.values() if r.zero_weight is not None), None
        )
        if (aim := read_aim(self.aim)) is None:
            aim = max((own for own in aims if own is not None), default=None)
        if aim and not aims and np.ptp(data.grades) > 0:
            raise ValueError(f"aim={self.aim!r} needs a member that has a relevance part.")
        return Recipe(
            members,
            unfitted_copy(self._reading()["propensity"]) if aims else None,
            zero_weight,
            aim,
            measures_weights=isinstance(self.weights, str) and len(members) > 1,
            estimators=tuple(estimators),
        )

    def _readers(self) -> tuple[Any, list[Any]]:
        return SimpleNamespace(**self._reading()), self._given()

    def _listed(self, timed: bool) -> Named:
        """Return the members for a log, with any that are dropped."""
        members = named_members(self.estimators, self.get_params(deep=False))
        return [(name, _resolved(own)) for name, own in members if timed or own != IF_TIMED]

    def _given(self) -> list[Any]:
        return [member for _, member in self._listed(timed=False) if member != DROP]

    def _reading(self) -> dict[str, Any]:
        """Return the parameters that say how to read the log, on which all must agree."""
        estimators = [self, *self._given()]
        return {name: _agreed(name, estimators) for name in _READING}

    def _fitted_weights(self) -> np.ndarray:
        snapshot = snapshot_of(self)
        by_member = (terms_of(snapshot.model, name) for name, _ in snapshot.estimators)
        return np.transpose(
            [np.sum([(t.weight, t.visit_weight) for t in own], axis=0) for own in by_member]
        )


def _resolved(member: Any) -> Any:
    return SequentialRecommender() if member == IF_TIMED else member


def _check_features_taken(data: GradedLog, members: list[Any]) -> None:
    for side, name in enumerate(["user_features", "item_features"]):
        if data.features[side] and not any(isinstance(own, FeatureRecommender) for own in members):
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
