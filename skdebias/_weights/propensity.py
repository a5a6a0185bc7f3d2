"""Estimate how likely each user was to be aware of each item."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._data.checks import check_choice, check_count
from .._data.events import PROPENSITY, TIME
from .._data.history import inverse_grades
from .._data.ids import IdMap
from .._data.outliers import warn_of_largest_share
from .._data.reading import PAIR, locate_pairs, read_like
from .._data.table import Column, read_signal
from .._fitting import draw_seed, pair_tags
from .._state import publish, snapshot_of, turn
from .._threads import SERIAL, Workers, serial_blas
from .exposure import MODELS, Exposure
from .grading import GradedLog, Grading, grade_events, grade_later, grader_columns, read_graded
from .low_rank import all_pairs_square_sum


@dataclass(frozen=True)
class PropensitySnapshot:
    """All that a fitted `PropensityEstimator` knows."""

    grading: Grading
    user_map: IdMap
    item_map: IdMap
    exposure: Exposure

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        ids = {"user_ids_": self.user_map.ids, "item_ids_": self.item_map.ids}
        return self.grading.attributes() | ids


class PropensityEstimator(BaseEstimator):
    """Estimate the propensity θ, the probability that a user was aware of an item.

    A click needs awareness and relevance, and its grade γ tells the relevance. So click/γ has
    mean θ, and regressing it over all pairs (the graded paper's Eq. 6) estimates θ without bias.

    Parameters
    ----------
    n_components : int, default=8
        The rank of the "mf" model.
    model : {"rank_one", "item", "mf", "popularity"}, default="rank_one"
        "rank_one" is a smoothed user level times an item level. "item" is Eq. 6's minimiser with
        one number per item. "mf" blends the rank-one model with a non-negative factorisation, for
        logs where different users were shown different things. "popularity" ignores grades: the
        square root of an item's clicks over the most clicked item's.
    grader, aggregate, user_col, item_col
        As for :class:`GradedIPSMF`. Nested in a model or a scorer, the estimator gets rows that
        are already merged and graded, and these four have no effect.
    random_state : int, RandomState or None, default=None
        Seeds "mf".

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The ids seen in `fit`.
    grader_ : grader or None
        The fitted grader; None is the identity.
    aggregate_ : str
        The rule that merged repeated pairs.

    Examples
    --------
    >>> from skdebias import PropensityEstimator
    >>> X = [["ann", "hit"], ["bo", "hit"], ["cy", "hit"], ["di", "gem"]]
    >>> exposure = PropensityEstimator(model="item").fit(X, [1, 1, 1, 0.5])
    >>> exposure.predict([["ann", "hit"], ["ann", "gem"]])
    array([0.75, 0.5 ])
    """

    _snapshot: PropensitySnapshot
    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

    def __init__(
        self,
        n_components: int = 8,
        *,
        model: str = "rank_one",
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.n_components = n_components
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        return pair_tags(super().__sklearn_tags__())

    def fit(
        self, X: Any, y: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Estimate propensities from a log.

        Parameters
        ----------
        X, y, user_features, item_features
            As for :meth:`GradedIPSMF.fit`. With features, an id with few clicks leans toward the
            level of similar ids; "popularity" ignores them.

        Returns
        -------
        self
        """
        with turn(self), serial_blas():
            data = read_graded(self, X, y)
            data = data.with_features(user_features, item_features)
            maps, exposure = (data.log.user_map, data.log.item_map), _estimate(self, data)
            publish(self, PropensitySnapshot(data.grading, *maps, exposure))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return θ in (0, 1] for (user, item) pairs.

        An unknown user counts as an average one, and an unknown item as one never clicked.

        Parameters
        ----------
        X : frame or array
            One row per pair.

        Returns
        -------
        ndarray
        """
        fitted = snapshot_of(self)
        maps = fitted.user_map, fitted.item_map
        pairs = locate_pairs(X, fitted.grading.layout, *maps, type(self).__name__)
        return fitted.exposure.theta(*pairs)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative of Eq. 6's squared loss, over all pairs of fitted ids.

        Predictions are first scaled by the ratio of this log's Σ 1/γ to the training log's, as a
        small fold would otherwise reward any model that predicts less. Each row of a sparse X of
        another shape than the fitted one counts as an average user.

        Parameters
        ----------
        X, y
            Held-out rows, in the form of `fit`'s input.
        sample_weight : array-like, default=None
            Scales each row's click.

        Returns
        -------
        float
        """
        fitted = snapshot_of(self)
        grading, exposure = fitted.grading, fitted.exposure
        roles = [*PAIR, *grader_columns(grading.grader), *[TIME] * (grading.aggregate == "last")]
        events = read_like(X, y, grading.layout, roles, type(self).__name__)
        events = grade_events(grading.grader, events)
        if sample_weight is not None:
            events.extras["weight"] = read_signal(sample_weight, len(events), "sample_weight")
        log = events.merged(grading.aggregate)
        targets = inverse_grades(grade_later(grading.grader, log)) * log.extras.get("weight", 1)
        users, items = exposure.user_levels[:-1], exposure.item_levels[:-1]
        log = log.recoded(fitted.user_map, fitted.item_map)
        if sparse.issparse(X) and X.shape != log.shape:
            log.users[:], users = -1, exposure.user_levels[np.full(X.shape[0], -1)]
        ratio = targets.sum() / exposure.mean / len(users) / len(items)
        at_clicks = targets @ (1 - 2 * ratio * exposure.theta(log.users, log.items))
        everywhere = ratio**2 * all_pairs_square_sum(users, items)
        return float(-(at_clicks + everywhere) / len(users) / len(items))


def unfitted_copy(propensity: Any) -> PropensityEstimator:
    """Check a `propensity` parameter, and return an estimator to fit in its place."""
    if propensity is not None and not isinstance(propensity, PropensityEstimator):
        raise TypeError(
            f"propensity must be a PropensityEstimator or None, not {propensity!r}. "
            "Known propensities go in a column of X, named by propensity_col."
        )
    estimator = PropensityEstimator() if propensity is None else clone(propensity)
    _check_parameters(estimator)
    return estimator


def estimated_exposure(propensity: Any, data: GradedLog, seed: int) -> Exposure | None:
    """Fit a `propensity` parameter on graded rows, unless they hold known propensities."""
    if PROPENSITY in data.log.extras:
        return None
    estimator = unfitted_copy(propensity)
    if estimator.random_state is None:
        estimator.set_params(random_state=seed)
    return _estimate(estimator, data)


def with_propensities(
    data: GradedLog, exposure: Exposure | None, workers: Workers = SERIAL
) -> GradedLog:
    """Put any estimates of θ in the rows, where known propensities would be."""
    if exposure is None:
        return data
    log, theta = data.log, np.empty(len(data.log), dtype=np.float32)
    workers.fill(theta, lambda rows: exposure.theta(log.users[rows], log.items[rows]))
    return data._replace(log=replace(log, extras=log.extras | {PROPENSITY: theta}))


def _estimate(estimator: PropensityEstimator, data: GradedLog) -> Exposure:
    _check_parameters(estimator)
    log, model = data.log, estimator.model
    seed = draw_seed(estimator.random_state) if model == "mf" else 0
    exposure = Exposure.fit(model, log, data.grades, data.features, estimator.n_components, seed)
    if model != "popularity":
        sums, unit = exposure.user_sums, "exposure, which counts each click as 1 / its grade"
        warn_of_largest_share("user", log.user_map.ids, sums, unit, sums.sum(), len(sums))
    return exposure


def _check_parameters(estimator: PropensityEstimator) -> None:
    check_choice(estimator.model, "model", MODELS)
    check_count(estimator.n_components, "n_components")
