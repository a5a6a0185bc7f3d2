"""Estimate how likely each user was to be aware of each item."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.checks import check_choice, check_count
from ._data.features import Features, Sides, join_features
from ._data.log import PAIR, Log, locate_pairs, read_like
from ._data.pairs import sums_by
from ._data.table import Column, read_signal
from ._fitting import draw_seed, pair_tags, staged
from ._serving.ranking import pair_scores
from ._solvers.exposure import all_pairs_square_sum, low_rank_exposure
from ._threads import serial_blas
from .preprocessing._grading import GradedLog, grade_later, grader_columns, read_graded

# How many of the item and the user get a level that is a sum of 1/γ.
_N_LEVELS = {"rank_one": 2, "item": 1, "mf": 2, "popularity": 0}
_SMALLEST = 1e-9


class ItemCounts(NamedTuple):
    """What the items' levels depend on. The counts of disjoint sets of users add up."""

    sums: np.ndarray  # of 1/γ by item; for "popularity", of clicks
    total: float
    squares: float
    n_users: int

    @classmethod
    def of(cls, log: Log, targets: np.ndarray, model: str) -> Self:
        """Count a merged log, given Eq. 6's targets."""
        sums = sums_by(log.items, targets > 0 if model == "popularity" else targets, log.shape[1])
        total, squares = targets.sum(dtype=np.float64), np.square(targets).sum(dtype=np.float64)
        return cls(sums, float(total), float(squares), log.shape[0])

    @property
    def noise(self) -> float:
        """The variance of a sum of 1/γ, per unit of its mean."""
        return self.squares / self.total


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

    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

    _levels: tuple[np.ndarray, np.ndarray]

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
        with staged(self) as draft, serial_blas():
            data = read_graded(self, X, y)
            log, sides = join_features(data.log, data.layout, user_features, item_features)
            draft._fit(data._replace(log=log), sides, self.random_state)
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
        check_is_fitted(self)
        return self._theta(*locate_pairs(X, self._layout, *self._maps, type(self).__name__))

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
        check_is_fitted(self)
        roles = [*PAIR, *grader_columns(self.grader_)]
        rows = read_like(X, y, self._layout, roles, type(self).__name__)
        if sample_weight is not None:
            rows.extras["weight"] = read_signal(sample_weight, len(rows), "sample_weight")
        log = rows.merged(self.aggregate_)
        targets = inverse_grades(grade_later(self.grader_, log)) * log.extras.get("weight", 1)
        users, items = self._levels[0][:-1], self._levels[1][:-1]
        log = log.recoded(*self._maps)
        if sparse.issparse(X) and X.shape != log.shape:
            log.users[:], users = -1, self._levels[0][np.full(X.shape[0], -1)]
        ratio = targets.sum() / self._mean / len(users) / len(items)
        at_clicks = targets @ (1 - 2 * ratio * self._theta(log.users, log.items))
        everywhere = ratio**2 * all_pairs_square_sum(users, items)
        return float(-(at_clicks + everywhere) / len(users) / len(items))

    def _fit(self, data: GradedLog, sides: Sides, random_state: Any) -> Self:
        log = self._describe(data)
        targets = inverse_grades(data.grades)
        user_sums = sums_by(log.users, targets, log.shape[0])
        counts = ItemCounts.of(log, targets, self.model)
        self._fit_items(counts, sides[1])
        if _N_LEVELS[self.model] == 2:
            users = _smoothed(user_sums, counts.noise, sides[0])[:-1] / user_sums.mean()
        else:
            users = np.ones(log.shape[0])
        self._levels = np.append(users, 1)[:, None], self._levels[1]
        if self.model == "mf":
            seed = draw_seed(random_state)
            self._levels = low_rank_exposure(log, targets, self._levels, self.n_components, seed)
        return self

    def _describe(self, data: GradedLog) -> Log:
        check_choice(self.model, "model", _N_LEVELS)
        check_count(self.n_components, "n_components")
        log, self.aggregate_, self.grader_ = data.log, data.aggregate, data.grader
        self._layout, self._maps = data.layout, (log.user_map, log.item_map)
        self._layout.describe(self)
        self.user_ids_, self.item_ids_ = log.user_map.ids, log.item_map.ids
        return log

    def _fit_items(self, counts: ItemCounts, features: Features | None) -> None:
        """Set the items' levels. Each side's last row, which index -1 reaches, is an unknown id."""
        sums, n_users = counts.sums, counts.n_users
        if self.model == "popularity":
            clicks = np.append(sums, 0).clip(0.5)
            items = np.sqrt(clicks / clicks.max())
        elif self.model == "item" and features is None:
            items = np.append(sums, 0).clip(0.5) / n_users
        else:
            items = _smoothed(sums, counts.noise, features) / n_users
        self._levels = np.ones((1, 1)), items[:, None]
        self._mean, self._item_sums = counts.total / n_users / len(sums), sums

    def _knows(self, log: Log) -> bool:
        """Tell whether a log is numbered by the very users that were fitted."""
        return log.user_map.ids is self.user_ids_ and log.shape[1] == len(self.item_ids_)

    def _theta(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return θ for rows of the fitted maps, where -1 is an unknown id."""
        left, right = self._levels
        if left.shape[1] == 1:
            theta = left[:, 0].take(users, mode="wrap") * right[:, 0].take(items, mode="wrap")
        else:
            theta = pair_scores(left, right, users % len(left), items % len(right))
        return theta.clip(_SMALLEST, 1, out=theta)

    def _share_of_others(
        self, user_sums: np.ndarray, items: np.ndarray, grades: np.ndarray
    ) -> np.ndarray:
        """Return what is left of training clicks' θ when each is taken out of its own levels."""
        share = np.ones(len(items))
        for sums in [self._item_sums[items], user_sums][: _N_LEVELS[self.model]]:
            share *= (np.maximum(sums - 1 / grades, 0) + 1) / (sums + 1)
        return share

    def _theta_of_newcomers(self, log: Log, grades: np.ndarray) -> np.ndarray:
        """Return θ for rows whose users' levels must come from those rows alone."""
        left, right = self._levels
        theta = right.take(log.items, axis=0, mode="clip") @ left[-1].astype(np.float64)
        if _N_LEVELS[self.model] == 2:
            sums = sums_by(log.users, inverse_grades(grades), log.shape[0])
            theta *= (sums[log.users] + 1) / (self._mean * len(self._item_sums) + 1)
        return theta.clip(_SMALLEST, 1)


def fit_nested(
    propensity: Any, data: GradedLog, seed: int, sides: Sides = (None, None)
) -> PropensityEstimator:
    """Fit a copy of a `propensity` parameter on rows that its owner has merged and graded."""
    if propensity is not None and not isinstance(propensity, PropensityEstimator):
        raise TypeError(
            f"propensity must be a PropensityEstimator or None, not {propensity!r}. "
            "Known propensities go in a column of X, named by propensity_col."
        )
    estimator = PropensityEstimator() if propensity is None else clone(propensity)
    own_seed = estimator.random_state
    return estimator._fit(data, sides, seed if own_seed is None else own_seed)


def inverse_grades(grades: np.ndarray) -> np.ndarray:
    """Return Eq. 6's targets: 1/γ for a click, and 0 for a row that was shown and not wanted."""
    return np.divide(1, grades, out=np.zeros_like(grades), where=grades > 0)


def _smoothed(sums: np.ndarray, noise: float, features: Features | None) -> np.ndarray:
    """Shrink sums as a gamma–Poisson model does, and append the level of an id with none."""
    expected, strength = np.full(len(sums), sums.mean()), 1.0
    if features is not None and features.design.shape[1]:
        some = np.flatnonzero(sums)
        some = some[:: len(some) // 30_000 + 1]
        regression = Ridge(alpha=10.0).fit(features.design[some], np.log(sums[some]))
        expected = np.exp(regression.predict(features.design).astype(np.float64))
        expected *= sums.sum() / expected.sum()
        spread = np.sum((sums - expected) ** 2 - noise * expected) / np.sum(expected**2)
        strength = noise / max(spread, 0.01)
    expected = np.append(expected, sums.mean())
    return (np.append(sums, 0) + strength) / (1 + strength / expected)
