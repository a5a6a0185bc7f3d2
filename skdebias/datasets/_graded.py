"""Graded clicks with a known truth: simulated outright, or drawn from ratings."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils import Bunch

from .._data.checks import check_count, check_number
from .._fitting import draw_seed
from ..preprocessing import RatingGrader

_LOWEST_NOISY_GRADE = 0.05


def make_graded_log(
    n_users: int = 3000,
    n_items: int = 1000,
    *,
    n_factors: int = 6,
    exposure: float = 0.08,
    exposure_spread: float = 1.5,
    confounding: float = 0.0,
    feedback_rounds: int = 0,
    grade_noise: float = 0.0,
    watch_time: bool = False,
    random_state: Any = None,
) -> Bunch:
    """Simulate a log in which people click only what they both see and like.

    Relevance γ is a logistic of a low-rank score plus an item effect. Exposure θ is log-normal
    per item and per user. A pair is clicked with probability θγ. The truth is dense, so memory
    grows with users × items.

    Parameters
    ----------
    n_users, n_items : int, default=3000 and 1000
        The size. Ids count from 0.
    n_factors : int, default=6
        The rank of the score.
    exposure : float in (0, 1), default=0.08
        The mean of θ.
    exposure_spread : float, default=1.5
        The standard deviation of the items' log exposure.
    confounding : float, default=0.0
        θ also grows with this power of γ: 0 ignores relevance, and 1 resembles a past recommender.
    feedback_rounds : int, default=0
        Further rounds, in which an item's exposure follows its clicks so far, as under a list of
        best sellers. All rounds share `exposure` equally; θ is the chance of being seen in any.
    grade_noise : float, default=0.0
        The standard deviation of normal noise in each grade, which is then clipped to [0.05, 1].
    watch_time : bool, default=False
        Give items a ``length``, and return as y seconds watched: length × grade × log-normal noise.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    Bunch
        ``X`` is a frame of clicks with columns ``user``, ``item``, ``propensity`` and perhaps
        ``length``. ``y`` holds their grades, or seconds. ``relevance`` and ``propensity`` are the
        true γ and θ, as users × items arrays.

    Examples
    --------
    >>> from skdebias.datasets import make_graded_log
    >>> data = make_graded_log(200, 50, random_state=0)
    >>> list(data.X), data.relevance.shape
    (['user', 'item', 'propensity'], (200, 50))
    """
    for value, name in (n_users, "n_users"), (n_items, "n_items"), (n_factors, "n_factors"):
        check_count(value, name)
    check_number(exposure, "exposure", 0, 0.999, closed=False)
    check_number(exposure_spread, "exposure_spread", 0, 10)
    check_number(confounding, "confounding", 0, 10)
    check_count(feedback_rounds, "feedback_rounds", 0)
    check_number(grade_noise, "grade_noise")
    rng = np.random.default_rng(draw_seed(random_state))
    taste = rng.normal(size=(n_users, n_factors)) @ rng.normal(size=(n_factors, n_items))
    relevance = expit(1.5 * taste / np.sqrt(n_factors) + rng.normal(-1.5, 0.7, n_items))
    activity, reach = rng.lognormal(0, 0.5, n_users), rng.lognormal(0, exposure_spread, n_items)
    draws, propensity = rng.random(relevance.shape), np.zeros(relevance.shape)
    for _ in range(1 + feedback_rounds):
        shape = np.outer(activity, reach) * relevance**confounding
        shown = _scaled(shape, exposure / (1 + feedback_rounds))
        propensity += shown * (1 - propensity)
        clicked = draws < propensity * relevance
        reach = 1 + clicked.sum(axis=0)

    users, items = np.nonzero(clicked)
    X = pd.DataFrame({"user": users, "item": items, "propensity": propensity[users, items]})
    y = relevance[users, items]
    if grade_noise:
        y = (y + rng.normal(0, grade_noise, len(y))).clip(_LOWEST_NOISY_GRADE, 1)
    if watch_time:
        X["length"] = rng.lognormal(np.log(60), 1, n_items)[items]
        y = X["length"].to_numpy() * y * rng.lognormal(0, 0.15, len(y))
    return Bunch(X=X, y=y, relevance=relevance, propensity=propensity)


def _scaled(shape: np.ndarray, mean: float) -> np.ndarray:
    """Return the multiple of an array that has this mean once it is capped at 1."""
    level = brentq(lambda x: np.minimum(np.exp(x) * shape, 1).mean() - mean, -99, 99, xtol=1e-4)
    return np.minimum(np.exp(level) * shape, 1)


def ratings_to_clicks(
    X: Any, y: Any, *, epsilon: float = 0.1, random_state: Any = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Turn stars into graded clicks, by the graded paper's recipe.

    Each rating gets :class:`~skdebias.preprocessing.RatingGrader`'s grade, and is kept as a click
    with that probability.

    Parameters
    ----------
    X : DataFrame
        One row per rating.
    y : array-like
        The stars.
    epsilon : float in [0, 1], default=0.1
        The grader's `epsilon`.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    X : DataFrame
        The rows that became clicks.
    y : ndarray
        Their grades.

    Examples
    --------
    >>> from skdebias.datasets import ratings_to_clicks
    >>> ratings_to_clicks([["ann", "a"], ["bo", "a"]], [5, 1], random_state=0)[1]
    array([1.])
    """
    grades = RatingGrader(epsilon=epsilon).fit(X, y).grade(X, y)
    clicked = np.random.default_rng(draw_seed(random_state)).random(len(grades)) < grades
    return pd.DataFrame(X)[clicked].reset_index(drop=True), grades[clicked]
