"""Eq. 6's estimate of exposure, as a level per user and per item whose dot product is θ."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import Ridge

from .._algebra import pair_scores, sum_of_squares
from .._data.events import Log
from .._data.features import NO_FEATURES, Features, Sides
from .._data.history import ItemTotals, UserRows, inverse_grades
from .._data.kept import KeptIds
from .._data.pairs import sums_by
from .low_rank import low_rank_exposure

MODELS = "rank_one", "item", "mf", "popularity"
_WITH_USER_LEVELS = "rank_one", "mf"
_SMALLEST_THETA = 1e-9
_UNCLICKED_SUM = 0.5  # what an item without clicks counts as, where nothing smooths the levels
_FEATURE_RIDGE, _MOST_FEATURE_ROWS = 10.0, 30_000
_LEAST_SPREAD = 0.01  # of levels around what features predict, as a squared share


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
        total = targets.sum(dtype=np.float64) if model == "popularity" else sums.sum()
        return cls(sums, float(total), sum_of_squares(targets), log.shape[0])

    @property
    def noise(self) -> float:
        """The variance of a sum of 1/γ, per unit of its mean."""
        return self.squares / self.total


@dataclass(frozen=True)
class Exposure:
    """The fitted levels. Each side ends with a row for unknown ids, which index -1 reaches.

    The sums are those of 1/γ that the levels came from, and `mean` is their total per pair.
    """

    model: str
    user_levels: np.ndarray
    item_levels: np.ndarray
    user_sums: np.ndarray
    item_sums: np.ndarray
    mean: float
    rank: int = 1  # for "mf"

    @classmethod
    def fit(
        cls, model: str, log: Log, grades: np.ndarray, features: Sides, rank: int, seed: int
    ) -> Self:
        """Estimate both sides' levels from a merged log; `rank` and `seed` are for "mf"."""
        targets = inverse_grades(grades)
        counts, sums = ItemCounts.of(log, targets, model), sums_by(log.users, targets, log.shape[0])
        result = cls._of_sums(model, counts, sums, features)
        if model != "mf":
            return result
        levels = result.user_levels, result.item_levels
        users, items = low_rank_exposure(log, targets, levels, rank, seed)
        return replace(result, user_levels=users, item_levels=items, rank=rank)

    def refitted(self, log: Log, grades: np.ndarray) -> Self:
        """Fit the same model on another log."""
        return self.fit(self.model, log, grades, NO_FEATURES, self.rank, seed=1)

    @classmethod
    def _of_sums(cls, model: str, counts: ItemCounts, sums: np.ndarray, features: Sides) -> Self:
        levels = np.ones(len(sums) + 1)
        if model in _WITH_USER_LEVELS:
            levels[:-1] = _smoothed(sums, counts.noise, features[0])[:-1] / sums.mean()
        items_only = cls.of_items(model, counts, features[1])
        return replace(items_only, user_levels=levels[:, None], user_sums=sums)

    @classmethod
    def of_items(cls, model: str, counts: ItemCounts, features: Features | None) -> Self:
        """Estimate the items' levels, and know no user."""
        sums, n_users = counts.sums, counts.n_users
        if model == "popularity":
            clicks = np.append(sums, 0).clip(_UNCLICKED_SUM)
            items = np.sqrt(clicks / clicks.max())
        elif model == "item" and features is None:
            items = np.append(sums, 0).clip(_UNCLICKED_SUM) / n_users
        else:
            items = _smoothed(sums, counts.noise, features) / n_users
        mean = counts.total / n_users / len(sums)
        return cls(model, np.ones((1, 1)), items[:, None], np.empty(0), sums, mean)

    def updated(self, touched: UserRows, totals: ItemTotals, n_users: int) -> Self:
        """Give what `fit` would on a grown log, with no features. "mf" only takes in new ids."""
        if self.model == "mf":
            return self.padded_to(n_users, len(totals.rows))
        sums, log = np.pad(self.user_sums, (0, n_users - len(self.user_sums))), touched.log
        sums[touched.users] = sums_by(log.users, inverse_grades(touched.grades), log.shape[0])
        by_item = totals.clicks if self.model == "popularity" else totals.inverse_grades
        counts = ItemCounts(by_item, float(sums.sum()), np.nan, n_users)  # squares serve features
        return self._of_sums(self.model, counts, sums, NO_FEATURES)

    def padded_to(self, n_users: int, n_items: int) -> Self:
        """Append ids, which have the levels of an unknown one."""
        users, items = (
            np.pad(levels, ((0, size + 1 - len(levels)), (0, 0)), mode="edge")
            for levels, size in ((self.user_levels, n_users), (self.item_levels, n_items))
        )
        new_users, average = n_users - len(self.user_sums), self.mean * len(self.item_sums)
        return replace(
            self,
            user_levels=users,
            item_levels=items,
            user_sums=np.pad(self.user_sums, (0, new_users), constant_values=average),
            item_sums=np.pad(self.item_sums, (0, n_items - len(self.item_sums))),
        )

    def restricted(self, users: KeptIds, items: KeptIds) -> Self:
        """Drop the forgotten ids' levels."""
        return replace(
            self,
            user_levels=users.rows_and_last(self.user_levels),
            item_levels=items.rows_and_last(self.item_levels),
            user_sums=users.rows(self.user_sums),
            item_sums=items.rows(self.item_sums),
        )

    def theta(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return θ for rows of the fitted ids, where -1 is an unknown id."""
        left, right = self.user_levels, self.item_levels
        if left.shape[1] == 1:
            theta = left[:, 0].take(users, mode="wrap") * right[:, 0].take(items, mode="wrap")
        else:
            theta = pair_scores(left, right, users % len(left), items % len(right))
        return theta.clip(_SMALLEST_THETA, 1, out=theta)

    def theta_of_log(self, log: Log, grades: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return θ for a log that holds all the rows of its users, whose fitted `rows` are given.

        A user's level grows with their sum of 1/γ since the fit; an unknown one starts as the
        average user. For the rows of the fit, the result is therefore that of `theta`.
        """
        rows = np.where(rows < len(self.user_sums), rows, -1)
        levels = self.user_levels[rows]
        if self.model in _WITH_USER_LEVELS:
            fitted = np.full(len(rows), self.mean * len(self.item_sums))
            fitted[rows >= 0] = self.user_sums[rows[rows >= 0]]
            sums = sums_by(log.users, inverse_grades(grades), log.shape[0])
            levels *= ((sums + 1) / (fitted + 1))[:, None]
        return replace(self, user_levels=levels).theta(log.users, log.items)


def _smoothed(sums: np.ndarray, noise: float, features: Features | None) -> np.ndarray:
    """Shrink sums as a gamma–Poisson model does, and append the level of an id with none."""
    expected, strength = np.full(len(sums), sums.mean()), 1.0
    if features is not None and features.design.shape[1]:
        some = np.flatnonzero(sums)
        some = some[:: len(some) // _MOST_FEATURE_ROWS + 1]
        regression = Ridge(alpha=_FEATURE_RIDGE).fit(features.design[some], np.log(sums[some]))
        expected = np.exp(regression.predict(features.design).astype(np.float64))
        expected *= sums.sum() / expected.sum()
        spread = np.sum((sums - expected) ** 2 - noise * expected) / np.sum(expected**2)
        strength = noise / max(spread, _LEAST_SPREAD)
    expected = np.append(expected, sums.mean())
    return (np.append(sums, 0) + strength) / (1 + strength / expected)
