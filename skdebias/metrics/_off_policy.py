"""Estimate the clicks that new lists would get, from a log of lists that explored."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._clicks.position.lookup import examination_by_rank
from .._data.checks import check_probabilities, warn
from .._data.ids import Coded, IdMap
from .._data.table import Table, read_signal
from .._rankers.protocol import UNKNOWN
from .._serving.wrappers import recommend
from ._frames import by_name, is_frame, read_lists, read_ranks
from ._lists import find_pairs

_Z_95, _Z_SURE = 1.96, 3.0
_LEAST_SUPPORT, _MOST_SUPPORT = 0.95, 1.05
_NUDGE = 1e-6
_FEWEST_CLICKS = 10  # of equal weight, for an interval to mean much


def estimate_clicks(
    models: Any, shown: Any, y: Any, *, examination: Any = None, baseline: Any = None
) -> pd.DataFrame:
    """Estimate each model's clicks per page, had its lists been shown on the logged pages.

    A click counts the examination of its item's rank in the new list, over its logged propensity.
    This is the policy-aware estimator of Oosterhuis and de Rijke (SIGIR 2020). It is unbiased if
    every item of the new lists had a chance, and if a click depends only on the user, the item and
    whether its rank is examined.

    Parameters
    ----------
    models : frame or fitted model, list of them, or dict of them by name
        A frame has ``user``, ``item`` and ``rank`` (from 1), with one list for each user. A model
        is asked for lists as long as the longest page. It must not have been fitted on `shown`.
    shown : frame
        The frames from ``recommend(explore=...)``, joined, with the rows that got no click too.
        It needs ``user``, ``item``, ``rank`` and ``propensity``. Each row of rank 1 starts a page.
    y : array-like
        The clicks on each row of `shown`, or any other reward of at least 0.
    examination : mapping or list of float, default=None
        How often each rank is looked at: the curve that `recommend` was given, if any. None
        measures it on the rows that ``explored`` marks, and widens the intervals by its error.
    baseline : name, default=None
        The one of `models` to compare every other with.

    Returns
    -------
    DataFrame
        One row per ``model``. ``clicks`` is the estimate, and ``low`` and ``high`` bound its 95%
        interval, which treats users as independent. ``support`` is the share of the lists'
        examination that the log could have shown: 1, unless the log proves it to be less. The
        rest counts as no clicks, with a warning. With a `baseline`, ``difference`` is the estimate
        less its estimate, between ``difference_low`` and ``difference_high``, paired on users.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.metrics import estimate_clicks
    >>> shown = pd.DataFrame({"user": range(100), "item": ["a", "b"] * 50, "rank": 1})
    >>> shown["propensity"] = 0.5
    >>> clicks = (shown["item"] == "a") & (shown["user"] < 40)
    >>> estimate_clicks({"always a": shown.assign(item="a")}, shown, clicks).round(2)
          model  clicks   low  high  support
    0  always a     0.4  0.26  0.58      1.0
    """
    models, log = by_name(models, "estimate_clicks"), _ServedLog.read(shown, y, examination)
    if baseline is not None and baseline not in models:
        raise ValueError(f"baseline must be one of {list(models)}, not {baseline!r}.")
    depth, rows, totals = int(log.ranks.max()), {}, {}
    for name, model in models.items():
        lists = log.matched(
            model if is_frame(model) else recommend(model, log.user.ids, depth), name
        )
        if examination is None:
            curve, errors = log.measured_curve(lists.depth)
            by_curve = errors @ log.slopes(lists, curve)  # a user's rows move the curve too
        else:
            curve, by_curve = examination_by_rank(examination, max(depth, lists.depth)), np.zeros(1)
        weights = log.weights(lists, curve)
        totals[name] = log.by_user(weights * log.rewards) + by_curve
        clicks, low, high = _ratio(totals[name], log.n_pages, _Z_95)
        wanted = np.bincount(lists.users, curve[lists.ranks - 1], len(log.n_pages)) * log.n_pages
        support = _support(
            name, log.by_user(weights * curve[log.ranks - 1]), wanted, examination is None
        )
        if support >= _LEAST_SUPPORT:
            _warn_if_few_clicks(name, log.by_user(weights * log.rewards))
        row = {"model": name, "clicks": clicks, "low": max(low, 0), "high": high}
        rows[name] = row | {"support": support}
    if baseline is not None:
        for name, row in rows.items():
            difference, low, high = _ratio(totals[name] - totals[baseline], log.n_pages, _Z_95)
            row |= {"difference": difference, "difference_low": low, "difference_high": high}
    return pd.DataFrame(list(rows.values()))


class _NewLists(NamedTuple):
    """The entries of the logged users' new lists, and the new rank of each logged row, or 0."""

    users: np.ndarray
    ranks: np.ndarray
    ranks_of_rows: np.ndarray
    depth: int


class _ServedLog(NamedTuple):
    """The rows that were shown, and each user's number of pages."""

    user: Coded
    item: Coded
    ranks: np.ndarray
    propensities: np.ndarray
    rewards: np.ndarray
    n_pages: np.ndarray  # (n_users,)
    explored: np.ndarray | None
    lacks_curve: bool  # whether the propensities count every rank as seen

    @classmethod
    def read(cls, shown: Any, y: Any, examination: Any) -> Self:
        table, needed = Table(shown, "shown"), ["user", "item", "rank", "propensity"]
        if missing := [name for name in needed if name not in (table.names or [])]:
            raise ValueError(
                f"shown lacks the column(s) {missing}. Join the frames that recommend returns "
                "under explore=0.1, say; to those of recommend_for, add a user for each visit."
            )
        user, item, rank, propensity = (table.position(name, "column") for name in needed)
        users, ranks = table.ids(user), read_ranks(table, rank)
        propensities = check_probabilities(table.numbers(propensity), table.label(propensity))
        rewards, explored, lacks_curve = read_signal(y, len(table)), None, False
        n_pages = _count_pages(users, ranks, rewards)
        if "explored" in (table.names or []):
            explored = table.numbers(table.position("explored", "column")) > 0
            by_rank = pd.Series(propensities[~explored]).groupby(ranks[~explored]).median()
            is_level = len(by_rank) > 1 and np.allclose(by_rank, by_rank.iloc[0])
            lacks_curve = examination is None if explored.all() else is_level
        given = users, table.ids(item), ranks, propensities, rewards
        return cls(*given, n_pages, explored, bool(lacks_curve))

    def by_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.user.codes, values)

    def matched(self, lists: Any, name: Any) -> _NewLists:
        """Read a frame of new lists."""
        user, item, ranks = read_lists(lists, name)
        where = f"the lists of {name!r}"
        users = IdMap.of_sorted(self.user.ids).locate(user, where)
        items = IdMap.of_sorted(self.item.ids).locate(item, where)
        logged = users != UNKNOWN
        if n_missing := len(self.n_pages) - len(np.unique(users[logged])):
            warn(
                f"{name!r} has no list for {n_missing} of the log's users, who count as no clicks."
            )
        places = find_pairs(
            users,
            np.where(logged, items, UNKNOWN),
            self.user.codes,
            self.item.codes,
            len(self.item.ids),
        )
        return _NewLists(
            users[logged], ranks[logged], np.append(ranks, 0)[places], int(ranks.max())
        )

    def measured_curve(self, least_depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the drawn rows' click rates by rank, and each user's part in their errors."""
        depth, n_users = max(int(self.ranks.max()), least_depth), len(self.n_pages)
        if depth == 1:
            return np.ones(1), np.zeros((n_users, 1))
        if self.explored is not None and self.lacks_curve:
            cells = self.user.codes * np.int64(depth) + self.ranks - 1
            n_drawn, rewards = (
                np.bincount(cells, values, n_users * depth).reshape(n_users, depth)
                for values in (self.explored, self.explored * self.rewards)
            )
            if rewards.any(axis=0).all():
                rates = rewards.sum(axis=0) / n_drawn.sum(axis=0)
                errors = (rewards - rates * n_drawn) / n_drawn.sum(axis=0)
                return rates / rates.max(), errors / rates.max()
        raise ValueError(
            "Pass examination, how often each rank is looked at: the curve that recommend was "
            "given. If it was given none, the curve is measured on the rows that the column "
            "'explored' marks, which needs clicks on them at every rank."
        )

    def weights(self, lists: _NewLists, curve: np.ndarray) -> np.ndarray:
        """Return each row's examination in the new lists, over its chance of one in the log."""
        propensities = self.propensities
        if self.explored is not None and self.lacks_curve:
            examined = curve[self.ranks - 1]  # a drawn item could have landed at any rank
            mean = self.by_user(examined) / np.bincount(self.user.codes)
            propensities = propensities * np.where(self.explored, mean[self.user.codes], examined)
        return np.append(0, curve)[lists.ranks_of_rows] / propensities

    def slopes(self, lists: _NewLists, curve: np.ndarray) -> np.ndarray:
        """Return how the estimated total changes with each rank's examination."""
        nudges = _NUDGE * np.eye(len(curve))
        totals = [self.weights(lists, curve + nudge) @ self.rewards for nudge in nudges]
        return (totals - self.weights(lists, curve) @ self.rewards) / _NUDGE


def _count_pages(users: Coded, ranks: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Count each user's pages. On whole ones, no rank has more rows than the one above."""
    counts = pd.Series(ranks).groupby([users.codes, ranks]).size()
    owners, own_ranks = (counts.index.get_level_values(level).to_numpy() for level in (0, 1))
    above = counts.reindex(pd.MultiIndex.from_arrays([owners, own_ranks - 1]), fill_value=0)
    if len(broken := owners[(own_ranks > 1) & (counts.to_numpy() > above.to_numpy())]):
        raise ValueError(
            f"The pages of {len(np.unique(broken))} user(s) of shown are not whole, such as those "
            f"of {users.ids[broken[:1]].tolist()[0]!r}: a rank has more rows than the one above. "
            "Give whole pages, not only the clicks, and no row twice, as a join may leave it."
        )
    if rewards.all() and len(rewards) >= _FEWEST_CLICKS:
        raise ValueError("Every row of shown has a click. Give whole pages, not only the clicks.")
    return np.bincount(users.codes, ranks == 1)


def _ratio(totals: np.ndarray, sizes: np.ndarray, z: float) -> tuple[float, float, float]:
    """Return Σ totals / Σ sizes over the users, and the bounds of its interval.

    A few heavy clicks make the sum skewed. So this is a score interval, as Wilson's is for a count:
    the variance at each bound grows with the bound, at the rate that the third moment gives.
    """
    size = max(sizes.sum(), np.finfo(float).tiny)
    residuals = totals - totals.sum() / size * sizes
    variance = np.sum(residuals**2)
    shift = z**2 / 2 * np.sum(residuals**3) / variance if variance else 0.0
    margin = np.sqrt(z**2 * variance + shift**2)
    total, middle = totals.sum(), totals.sum() + shift
    return float(total / size), float((middle - margin) / size), float((middle + margin) / size)


def _support(name: Any, reached: np.ndarray, wanted: np.ndarray, is_measured: bool) -> float:
    """Return the support, given each user's estimated and true examination of the new lists.

    That estimate is the one of clicks, had every examined row been clicked.
    """
    share, low, high = _ratio(reached, wanted, _Z_SURE)
    if low > _MOST_SUPPORT:
        finding = (
            f"The propensities in shown are too small for this examination: the lists of {name!r} "
            f"seem to be examined {share:.2f} times over. Pass the curve that recommend was given."
        )
        if is_measured:
            raise ValueError(finding)
        warn(finding)
    if high >= 1 - 1e-9:
        return 1.0
    if share < _LEAST_SUPPORT:
        warn(
            f"The log can support only {share:.0%} of the lists of {name!r}, so their clicks are "
            "understated. Their other items were not eligible when the log was served, or were "
            "never drawn. Make the lists under the same rules, or explore more."
        )
    return share


def _warn_if_few_clicks(name: Any, totals: np.ndarray) -> None:
    effective = totals.sum() ** 2 / np.sum(totals**2) if totals.any() else 0
    if effective < _FEWEST_CLICKS:
        warn(
            f"The log is too thin to support the lists of {name!r}: their estimate rests on about "
            f"{effective:.0f} user(s)' clicks, so even its interval is unsure. Log more pages."
        )
