"""Compare models on several metrics, with intervals, coverage, and head and tail results."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_count
from .._fitting import draw_seed
from .._serving.wrappers import unwrap
from ._heldout import Options
from ._lists import make_lists
from ._values import Values, user_values

_HEAD_SHARE = 0.2


def evaluate(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    metrics: str | Iterable[str] = ("ndcg", "recall", "precision"),
    k: int = 10,
    n_resamples: int = 500,
    random_state: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Judge fitted models on held-out rows, ranking once per model.

    Parameters
    ----------
    models : estimator, list of estimators, or dict of them by name
        Anything that a :func:`ranking_scorer` can score.
    X, y
        The held-out rows.
    metrics : str or list of str, default=("ndcg", "recall", "precision")
        Names that :func:`ranking_scorer` knows.
    k : int, default=10
        The length of the lists.
    n_resamples : int, default=500
        The number of bootstrap samples of users.
    random_state : int, RandomState or None, default=0
        Seeds the bootstrap.
    **options
        Any keyword of :func:`ranking_scorer`, such as ``debias`` or ``candidates``.

    Returns
    -------
    DataFrame
        One row per ``model`` and ``metric``. ``score`` is what the scorer gives, and ``low`` and
        ``high`` bound its 95% interval. ``head`` counts as relevant only the fifth of the
        catalogue with the most training rows, and ``tail`` only the rest ("dr" gives these two by
        "ips"). ``coverage`` is the share of the catalogue in anybody's list. ``n_users`` were
        scored, and ``n_skipped`` were unknown or had no positive row.

    Examples
    --------
    >>> from skdebias.baselines import ItemPop
    >>> from skdebias.metrics import evaluate
    >>> model = ItemPop().fit([["ann", "a"], ["ann", "b"], ["bo", "a"]])
    >>> evaluate(model, [["bo", "b"]], metrics="ndcg")[["model", "metric", "score", "coverage"]]
         model metric  score  coverage
    0  ItemPop   ndcg    1.0       0.5
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    settings = Options(k, **options)
    settings.check(names)
    check_count(n_resamples, "n_resamples")
    seed, rows = draw_seed(random_state), []
    for name, estimator in _by_name(models).items():
        lists = make_lists(settings, estimator, X, y, None)
        if lists.n_leaked > len(lists.held.log) / 2:
            warnings.warn(
                f"{name} was trained on most of these pairs, so its scores are too high. Split "
                "first, with pair_train_test_split.",
                stacklevel=2,
            )
        n_items = len(lists.popularity)
        is_head = np.zeros(n_items + 1, dtype=bool)
        is_head[np.argsort(-lists.popularity, kind="stable")[: int(n_items * _HEAD_SHARE) or 1]] = 1
        in_head = is_head[lists.held_items]
        overall, head, tail = (
            user_values(settings, lists, names, part) for part in (None, in_head, ~in_head)
        )
        listed = lists.items[lists.judged]
        coverage = len(np.unique(listed[listed >= 0])) / n_items
        for metric in names:
            low, high = _interval(overall[metric], n_resamples, seed)
            n_users = len(overall[metric].values)
            n_idle = lists.n_idle_users if settings.debias and n_users else 0
            rows.append(
                {
                    "model": name,
                    "metric": metric,
                    "score": overall[metric].mean(),
                    "low": low,
                    "high": high,
                    "head": head[metric].mean(),
                    "tail": tail[metric].mean(),
                    "coverage": coverage,
                    "n_users": n_users,
                    "n_skipped": len(lists.judged) + n_idle - n_users,
                }
            )
    return pd.DataFrame(rows)


def _by_name(models: Any) -> Mapping[Any, Any]:
    if isinstance(models, Mapping):
        return models
    if hasattr(models, "shape"):
        raise TypeError("evaluate takes the models first, then X and y.")
    models = list(models) if isinstance(models, list | tuple) else [models]
    names = [type(unwrap(model)[0]).__name__ for model in models]
    return {
        name if names.count(name) == 1 else f"{name}-{names[: n + 1].count(name)}": model
        for n, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _interval(result: Values, n_resamples: int, seed: int) -> tuple[float, float]:
    if (n := len(result.values)) == 0:
        return np.nan, np.nan
    rng = np.random.default_rng(seed)
    means = [result.values[rng.integers(n, size=n)].mean() for _ in range(n_resamples)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
