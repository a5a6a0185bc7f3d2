"""Compare models on several metrics, with intervals, coverage, and head and tail results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_count, warn
from .._fitting import draw_seed
from .._serving.mixins import ServingMixin
from .._serving.wrappers import unwrap
from .._state import snapshot_of
from ._exposure import describe_exposure
from ._frames import by_name, frame_lists, is_frame, shared_rule
from ._heldout import Options, Reader, read_held_out
from ._lists import JudgedLists, make_lists
from ._values import Truth, Values, user_values

_HEAD_SHARE, _MOST_UNREACHABLE = 0.2, 0.5


def evaluate(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    metrics: str | Iterable[str] = ("ndcg", "recall", "precision"),
    k: int = 10,
    baseline: Any = None,
    n_resamples: int = 500,
    random_state: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Judge fitted models and ready-made lists on held-out rows, ranking once per model.

    Parameters
    ----------
    models : estimator or frame, list of them, or dict of them by name
        Anything that a :func:`ranking_scorer` can score, or lists from any library: a frame of
        ``user``, ``item`` and ``rank`` (from 1). Lists take their catalogue and training rows from
        ``interactions``, or else from the first recommender. They are judged as they are: an item
        outside the catalogue keeps its rank, and a user without a list scores 0, with a warning.
        A repeated item or rank is refused. Beside such lists, ``exclude_seen="auto"`` has the
        estimators leave out training items if the lists do, and keep them if the lists do.
    X, y
        The held-out rows.
    metrics : str or list of str, default=("ndcg", "recall", "precision")
        Names that :func:`ranking_scorer` knows.
    k : int, default=10
        The length of the lists.
    baseline : name, default=None
        The one of `models` to compare every other with.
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
        "ips"). Three columns describe the lists that ``recommend`` gives the held-out users:
        ``coverage`` is the share of the catalogue in any, ``popularity`` their items' mean
        percentile by training rows, from 0 to 1, and ``gini`` how unevenly the places are shared.
        ``n_users`` were scored, and ``n_skipped`` were unknown or had no positive row.
        ``unreachable`` is the share of the held-out clicks that no list could hold, as their user
        or item is unknown, or they are repeats that were left out. With a `baseline`,
        ``difference`` is the score less its score, and ``difference_low`` and
        ``difference_high`` bound the 95% interval, by a bootstrap paired on users.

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
    models = by_name(models, "evaluate")
    if baseline is not None and baseline not in models:
        raise ValueError(f"baseline must be one of {list(models)}, not {baseline!r}.")
    rows, values = {}, {}
    for name, lists in _all_lists(settings, models, X, y):
        if not is_frame(models[name]) and lists.n_leaked > len(lists.held.log) / 2:
            warn(
                f"{name} was trained on most of these pairs, so its scores are too high. Split "
                "first, with pair_train_test_split."
            )
        for metric, overall, row in _judge(settings, lists, names):
            values[name, metric], rows[name, metric] = overall, row

    resampled = _bootstrap(values, n_resamples, draw_seed(random_state))
    table = []
    for (name, metric), row in rows.items():
        score, (low, high) = values[name, metric].mean(), _interval(resampled[name, metric])
        table.append(
            {"model": name, "metric": metric, "score": score, "low": low, "high": high} | row
        )
        if baseline is not None:
            low, high = _interval(resampled[name, metric] - resampled[baseline, metric])
            difference = score - values[baseline, metric].mean()
            table[-1] |= {"difference": difference, "difference_low": low, "difference_high": high}
    return pd.DataFrame(table)


def _all_lists(
    options: Options, models: Mapping[Any, Any], X: Any, y: Any
) -> Iterator[tuple[Any, JudgedLists]]:
    """Rank with each model. Frames are read as the first recommender reads the held-out rows."""
    unwrapped = (unwrap(model) for model in models.values() if not is_frame(model))
    reader = history = None
    if first := next((pair for pair in unwrapped if isinstance(pair[0], ServingMixin)), None):
        snapshot = snapshot_of(first[0])
        reader = Reader(first[1], snapshot.grading.layout, type(first[0]).__name__)
        history = snapshot.history
    frames = {
        name: frame_lists(options, model, name, read_held_out(options, reader, X, y, {}), history)
        for name, model in models.items()
        if is_frame(model)
    }
    if frames and len(frames) < len(models):
        options = replace(options, exclude_seen=shared_rule(options.exclude_seen, frames))
    for name, model in models.items():
        lists = frames.get(name) or make_lists(options, model, X, y, None, served=True)
        yield name, lists


def _judge(
    options: Options, lists: JudgedLists, metrics: list[str]
) -> Iterator[tuple[str, Values, dict[str, Any]]]:
    """Yield each metric, its values, and the columns that need no bootstrap."""
    n_items, truth = len(lists.popularity), Truth.of(options, lists, metrics)
    is_head = np.zeros(n_items + 1, dtype=bool)
    is_head[np.argsort(-lists.popularity, kind="stable")[: int(n_items * _HEAD_SHARE) or 1]] = True
    in_head = is_head[lists.held_items]
    overall, head, tail = (
        user_values(options, lists, metrics, part, truth) for part in (None, in_head, ~in_head)
    )
    listed = lists.items if lists.served is None else lists.served
    exposure = describe_exposure(listed[lists.judged], lists.popularity)
    is_possible = (lists.held_items >= 0) & lists.judged[lists.held.log.users] & ~lists.is_barred
    unreachable = float(np.mean(~is_possible[lists.held.log.signal > 0]))
    if unreachable > _MOST_UNREACHABLE:
        warn(
            f"No list could hold {unreachable:.0%} of the held-out clicks: some are of unknown "
            "users, who are skipped, or of unknown items or repeats, which cap every score."
        )
    for metric in metrics:
        n_users = len(overall[metric].values)
        n_idle = lists.n_idle_users if options.debias and n_users else 0
        row = {
            "head": head[metric].mean(),
            "tail": tail[metric].mean(),
            "coverage": exposure["coverage"],
        }
        counts = {"n_users": n_users, "n_skipped": len(lists.judged) + n_idle - n_users}
        yield metric, overall[metric], row | counts | exposure | {"unreachable": unreachable}


def _bootstrap(values: dict[Any, Values], n_resamples: int, seed: int) -> dict[Any, np.ndarray]:
    """Return each one's means over the same resamples of the users whom any of them counts."""
    users = np.unique(np.concatenate([[-1], *(own.users for own in values.values())]))[1:]
    rng, means = np.random.default_rng(seed), np.full((len(values), n_resamples), np.nan)
    for resample in range(n_resamples if len(users) else 0):
        counts = np.bincount(rng.choice(users, len(users)), minlength=users[-1] + 1)
        means[:, resample] = [own.mean(counts) for own in values.values()]
    return dict(zip(values, means, strict=True))


def _interval(means: np.ndarray) -> tuple[float, float]:
    if not len(means := means[~np.isnan(means)]):
        return np.nan, np.nan
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
