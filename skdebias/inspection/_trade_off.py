"""What a model gains and loses between clicks and relevance."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._rankers.protocol import UNKNOWN
from .._recommender.aim import read_aim
from .._serving.wrappers import transformed, unwrap
from .._state import copy_with, snapshot_of
from .._threads import Workers
from ..metrics import ranking_scorer
from ._display import Display, plain

_AIMS = 0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1
_MOST_USERS = 5000


class TradeOffDisplay(Display):
    """Held-out clicks against estimated relevance, along the dial of ``aim``.

    The relevance is the model's own estimate, so it shows what the model expects to gain. To
    judge one aim independently, use a debiased :func:`~skdebias.metrics.ranking_scorer`.

    Parameters
    ----------
    aims : ndarray of shape (n_aims,)
        The points of the dial.
    clicks : ndarray of shape (n_aims,)
        The NDCG of the held-out rows at each.
    relevance : ndarray of shape (n_aims,)
        The mean relevance of the recommended items, as predicted at ``aim="relevance"``.
    name : str, default=None
        The label of the curve.
    """

    def __init__(self, aims: Any, clicks: Any, relevance: Any, *, name: str | None = None) -> None:
        self.aims, self.clicks, self.relevance = map(np.asarray, (aims, clicks, relevance))
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        aims: Any = _AIMS,
        k: int = 10,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted recommender's top `k` at each of `aims`, given held-out rows X and y."""
        model, steps = unwrap(estimator)
        snapshot, X, scorer = snapshot_of(model), transformed(steps, X), ranking_scorer("ndcg", k)
        aims = [read_aim(aim) for aim in aims]
        if not aims or None in aims:
            raise ValueError("aims must list numbers, 'clicks' or 'relevance'.")
        users = snapshot.history.some_users(_MOST_USERS)
        clicks, relevance = [], []
        with Workers(model.n_jobs) as workers:
            judge = snapshot.audience(users, workers, snapshot.read_aim("relevance")).mix
            for aim in aims:
                aimed = replace(snapshot, model=replace(snapshot.model, aim=aim))
                clicks.append(scorer(copy_with(model, aimed), X, y))
                found = aimed.audience(users, workers).top_k(k, workers).found
                owners, ranks = np.nonzero(found != UNKNOWN)
                scores = judge.ranker.scores(owners, found[owners, ranks], workers)
                relevance.append(judge.linked(owners, scores).mean())
        return cls(aims, clicks, relevance, name=name).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        label = None if self.name is None else plain(self.name)
        ax.plot(self.clicks, self.relevance, **{"marker": "o", "label": label} | style)
        for aim, *point in zip(self.aims, self.clicks, self.relevance, strict=True):
            ax.annotate(f"{aim:g}", point, xytext=(5, 3), textcoords="offset points")
        ax.set(xlabel="Held-out clicks (NDCG)", ylabel="Estimated relevance of the lists")
        if label is not None:
            ax.legend()
