"""Calibration: any model, with the link that turns its scores into relevance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.history import History
from .._rankers.protocol import Ranker, Rules
from .._threads import Workers
from .link import Link
from .protocol import Wrapper

_SAMPLED_USERS, _LINK_DEPTH = 400, 10

Teacher = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Gives the relevance of each (user, item) pair."""


@dataclass(frozen=True, eq=False)
class Calibrated(Wrapper):
    """Each aim has scores of its own, so `aimed` fits the link. Updates leave it as it is."""

    link: Link = Link()  # noqa: RUF009 (it is immutable)

    def aimed(self, aim: float | None, history: History, workers: Workers) -> Self:
        """Aim the model, and calibrate the result."""
        model = self.model.aimed(aim, history, workers)
        return type(self)(model, model.fit_link(history, workers))


def distilled_link(ranker: Ranker, teacher: Teacher, history: History, workers: Workers) -> Link:
    """Fit the link under which a ranker's scores come closest to a teacher's relevance."""
    users, *items = top_and_random_items(ranker, history, _LINK_DEPTH, workers)
    pairs = np.tile(users, 2), np.concatenate(items)
    return Link.fit(ranker.scores(*pairs, workers), teacher(*pairs), np.ones(len(pairs[0])))


def top_and_random_items(
    ranker: Ranker, history: History, depth: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some users, each `depth` times, their top items, and as many items at random."""
    users = history.some_users(_SAMPLED_USERS)
    found = ranker.top_k(users, depth, Rules(rough=True), workers).found
    random = np.random.default_rng(0).integers(len(history.item_map), size=found.size)
    return users.repeat(found.shape[1]), found.ravel(), random
