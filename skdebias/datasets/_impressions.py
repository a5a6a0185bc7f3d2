"""Simulated result pages, whose clicks follow appeal and position but no embedding."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Bunch

from .._data.checks import check_choice, check_count, check_number
from .._fitting import draw_seed

_CANDIDATES_PER_SLOT = 1.3
_MEAN_LOG_ODDS = -1.2
_SATISFIED = 0.7  # in a cascade, the share of readers who leave after a click


def make_impression_log(
    n_pages: int = 20_000,
    *,
    n_items: int = 1000,
    n_queries: int = 100,
    n_slots: int = 10,
    behavior: str = "position",
    beta: float = 1.0,
    appeal_spread: float = 1.0,
    ranking_noise: float = 1.0,
    random_state: Any = None,
) -> Bunch:
    """Simulate a search log in which a ranker that roughly knows appeal lays out the pages.

    Queries have long-tailed traffic, and each has its own candidates. A row is clicked if it is
    examined, and then with its appeal, which depends on the item, on the query and on both.

    Parameters
    ----------
    n_pages : int, default=20000
        The number of pages.
    n_items, n_queries, n_slots : int, default=1000, 100 and 10
        The numbers of items, of queries and of rows on a page.
    behavior : {"position", "browsing", "cascade"}, default="position"
        With no click above, position j is examined with probability ``1 / j**beta``. Under
        "position" that is all. Under "browsing", j counts from the last click above. Under
        "cascade", people read down until they stop, and most stop after a click.
    beta : float, default=1.0
        The severity of position bias.
    appeal_spread : float, default=1.0
        The standard deviation of the items' log odds of appeal; the other two terms have half.
    ranking_noise : float, default=1.0
        How much a query's ranking varies from page to page, in log odds; 0 fixes it.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    Bunch
        ``log`` has the columns ``session``, ``query``, ``item``, ``position`` and ``click``.
        ``appeal`` is each row's true appeal, and ``examination`` the true bias by position.

    Examples
    --------
    >>> from skdebias.datasets import make_impression_log
    >>> make_impression_log(100, random_state=0).log.shape
    (1000, 5)
    """
    check_choice(behavior, "behavior", ["position", "browsing", "cascade"])
    for count, name in (n_pages, "n_pages"), (n_queries, "n_queries"), (n_slots, "n_slots"):
        check_count(count, name)
    check_count(n_items, "n_items", n_slots)
    for number, name in (
        (beta, "beta"),
        (appeal_spread, "appeal_spread"),
        (ranking_noise, "ranking_noise"),
    ):
        check_number(number, name)
    rng = np.random.default_rng(draw_seed(random_state))
    width = min(round(_CANDIDATES_PER_SLOT * n_slots), n_items)
    candidates = np.array([rng.choice(n_items, width, replace=False) for _ in range(n_queries)])
    merit = rng.normal(size=n_items)[candidates]
    merit += (rng.normal(size=(n_queries, 1)) + rng.normal(size=merit.shape)) / 2
    merit *= appeal_spread
    belief, traffic = merit + rng.normal(size=merit.shape), 1 / (5 + np.arange(n_queries))
    queries = rng.choice(n_queries, size=(n_pages, 1), p=traffic / traffic.sum())
    jitter = ranking_noise * rng.normal(size=(n_pages, width))
    shown = queries, np.argsort(jitter - belief[queries[:, 0]], axis=1)[:, :n_slots]
    appeal, positions = expit(merit[shown] + _MEAN_LOG_ODDS), np.arange(1, n_slots + 1)
    examination = positions ** -float(beta)
    log = {
        "session": np.arange(n_pages).repeat(n_slots),
        "query": queries.repeat(n_slots),
        "item": candidates[shown].ravel(),
        "position": np.tile(positions, n_pages),
        "click": _clicks(appeal, examination, behavior, rng).ravel(),
    }
    by_position = dict(zip(positions.tolist(), examination.tolist(), strict=True))
    return Bunch(log=pd.DataFrame(log, copy=False), appeal=appeal.ravel(), examination=by_position)


def _clicks(
    appeal: np.ndarray, examination: np.ndarray, behavior: str, rng: np.random.Generator
) -> np.ndarray:
    n_pages = len(appeal)
    clicks, since_click = np.zeros(appeal.shape, dtype=np.int8), np.zeros(n_pages, dtype=int)
    impatience = rng.random(n_pages)
    for slot, chance in enumerate(examination):
        if behavior == "cascade":
            examined = impatience < chance
        else:
            examined = rng.random(n_pages) < (
                examination[since_click] if behavior == "browsing" else chance
            )
        clicks[:, slot] = clicked = examined & (rng.random(n_pages) < appeal[:, slot])
        since_click = np.where(clicked, 0, since_click + 1)
        impatience[clicked & (rng.random(n_pages) < _SATISFIED)] = np.inf
    return clicks
