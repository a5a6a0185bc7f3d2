"""Estimate the clicks that new lists would get, from a log of lists that explored."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._data.checks import check_probabilities, warn
from .._data.ids import Coded, IdMap
from .._data.table import Table, read_signal
from .._position.lookup import examination_by_rank
from .._rankers.protocol import UNKNOWN
from .._serving.wrappers import recommend
from ._frames import by_name, is_frame, read_lists, read_ranks

_Z_95, _Z_SURE = 1.96, 3.0
_LEAST_SUPPORT, _MOST_SUPPORT = 0.95, 1.05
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
        The curve that `recommend` was given.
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
    models, log = by_name(models, "estimate_clicks"), _ServedLog.read(shown, y)
    if baseline is not None and baseline not in models:
        raise ValueError(f"baseline must be one of {list(models)}, not {baseline!r}.")
    examined = examination_by_rank(examination, int(log.ranks.max()))[log.ranks - 1]
    rows, totals = {}, {}
    for name, model in models.items():
        lists = model if is_frame(model) else recommend(model, log.user.ids, int(log.ranks.max()))
        weights, per_page = log.weights(lists, name, examination)
        totals[name] = log.by_user(weights * log.rewards)
        clicks, low, high = _ratio(totals[name], log.n_pages, _Z_95)
        support = _support(name, log.by_user(weights * examined), per_page * log.n_pages)
        if support >= _LEAST_SUPPORT:
            _warn_if_few_clicks(name, totals[name])
        row = {"model": name, "clicks": clicks, "low": max(low, 0), "high": high}
        rows[name] = row | {"support": support}
    if baseline is not None:
        for name, row in rows.items():
            difference, low, high = _ratio(totals[name] - totals[baseline], log.n_pages, _Z_95)
            row |= {"difference": difference, "difference_low": low, "difference_high": high}
    return pd.DataFrame(list(rows.values()))


class _ServedLog(NamedTuple):
    """The rows that were shown, and each user's number of pages."""

    user: Coded
    item: Coded
    ranks: np.ndarray
    propensities: np.ndarray
    rewards: np.ndarray
    n_pages: np.ndarray  # (n_users,)

    @classmethod
    def read(cls, shown: Any, y: Any) -> Self:
        table, needed = Table(shown, "shown"), ["user", "item", "rank", "propensity"]
        if missing := [name for name in needed if name not in (table.names or [])]:
            raise ValueError(
                f"shown lacks the column(s) {missing}. Join the frames that recommend returns "
                "under explore=0.1, say; to those of recommend_for, add a user for each visit."
            )
        user, item, rank, propensity = (table.position(name, "column") for name in needed)
        users, ranks = table.ids(user), read_ranks(table, rank)
        propensities = check_probabilities(table.numbers(propensity), table.label(propensity))
        n_pages = np.bincount(users.codes, ranks == 1)
        if not n_pages.all():
            raise ValueError(
                f"{np.count_nonzero(n_pages == 0)} user(s) of shown have no row of rank 1, such as "
                f"{users.ids[n_pages == 0].tolist()[0]!r}. Give whole pages, not only the clicks."
            )
        rewards = read_signal(y, len(table))
        return cls(users, table.ids(item), ranks, propensities, rewards, n_pages)

    def by_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.user.codes, values)

    def weights(self, lists: Any, name: Any, examination: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weight under some new lists, and each user's list's examination."""
        user, item, ranks = read_lists(lists, name)
        where = f"the lists of {name!r}"
        users = IdMap.of_sorted(self.user.ids).locate(user, where)
        items = IdMap.of_sorted(self.item.ids).locate(item, where)
        examined = examination_by_rank(examination, int(ranks.max()))[ranks - 1]
        logged = users != UNKNOWN
        per_page = np.bincount(users[logged], examined[logged], len(self.n_pages))
        if n_missing := np.count_nonzero(per_page == 0):
            warn(
                f"{name!r} has no list for {n_missing} of the log's users, who count as no clicks."
            )
        both = logged & (items != UNKNOWN)
        places = pd.Index(self._keys(users[both], items[both])).get_indexer(
            self._keys(self.user.codes, self.item.codes)
        )
        return np.append(examined[both], 0)[places] / self.propensities, per_page

    def _keys(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return users.astype(np.int64) * len(self.item.ids) + items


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


def _support(name: Any, reached: np.ndarray, wanted: np.ndarray) -> float:
    """Return the support, given each user's estimated and true examination of the new lists.

    That estimate is the one of clicks, had every examined row been clicked.
    """
    share, low, high = _ratio(reached, wanted, _Z_SURE)
    if low > _MOST_SUPPORT:
        warn(
            f"The propensities in shown are too small for this examination: the lists of {name!r} "
            f"seem to be examined {share:.2f} times over. Pass the curve that recommend was given."
        )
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
