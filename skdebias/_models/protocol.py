"""What a fitted model can do. Serving asks only for this, and every model derives from it.

A model is immutable: a method that would change it returns a new one. Users and items are given by
their rows in the model, and a `log` holds all the rows of its users, under the model's items.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from .._data.encoding import Encoding
from .._data.events import Log
from .._data.history import History, ItemRows
from .._rankers.protocol import Ranker
from .._threads import Workers
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .aim import CLICKS
from .link import Link


class Explained(NamedTuple):
    """A score to split over one user's rows. If these are `folded_in`, the user may be unknown."""

    log: Log
    grades: np.ndarray
    user: int
    item: int
    folded_in: bool = False

    @property
    def rows(self) -> tuple[Log, np.ndarray, np.ndarray]:
        """The first arguments of `Model.fold_in`."""
        return self.log, self.grades, np.array([self.user])


class Model(Protocol):
    """A model must have `ranker` and the abstract methods. The rest default to doing without."""

    if TYPE_CHECKING:  # at run time, a property would keep a dataclass from having this field

        @property
        def ranker(self) -> Ranker:
            """Scores the fitted users and items."""

    @abstractmethod
    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Return a ranker for a log's users, whose fitted `rows` are given; -1 is a new user."""

    @abstractmethod
    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Take in new events, for `partial_fit`."""

    @abstractmethod
    def restricted(self, kept: KeptLog) -> Self:
        """Drop some ids, for `forget`, and solve nothing again."""

    def attributes(self) -> dict[str, Any]:
        """Return the public fitted attributes that describe this."""
        return {}

    def contributions(self, score: Explained) -> np.ndarray:
        """Split a user's score for an item over their rows, for `explain`."""
        return np.zeros(len(score.log))

    def untrended_contributions(self, score: Explained) -> np.ndarray:
        """Return the part of the `contributions` that a trend around this would leave alone."""
        return np.zeros(len(score.log)) if self.takes_trend else self.contributions(score)

    def feature_encoding(self, side: int) -> Encoding | None:
        """Return how the features of the `USERS` or the `ITEMS` are read, if it takes any."""
        return None

    def uses_features(self, side: int) -> bool:
        """Tell whether features say something of such an id that has no click."""
        return False

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        """Append ids that have no rows, and these encoded features; `history` already has them."""
        raise ValueError(f"{type(self).__name__} cannot take ids that have no rows.")

    @property
    def follows_order(self) -> bool:
        """Whether it goes by the order of a user's items. `explain` then gives its reasons."""
        return False

    @property
    def aim(self) -> float:
        """The aim at which `ranker` serves."""
        return CLICKS

    @property
    def automatic_aim(self) -> float | None:
        """The value of ``aim="auto"``; None if there is no relevance head, and so no other aim."""
        return None

    @property
    def relevance_uses_clicks(self) -> bool:
        """Whether what a user tends to click still counts at an aim of 1, as a sign of liking."""
        return False

    def aimed(self, aim: float | None, history: History, workers: Workers) -> Self:
        """Serve at an aim, with no refit. None is "auto"."""
        return self

    @property
    def takes_trend(self) -> bool:
        """Whether to multiply the scores by the log's trend, if it has one."""
        return True

    @property
    def item_trend(self) -> np.ndarray | None:
        """The trend that multiplies `ranker`'s scores, if any."""
        return None

    def under_trend(self, trend: np.ndarray) -> Self:
        """Prepare for having the scores multiplied by this trend, by a `Trended` around it."""
        return self

    @property
    def link(self) -> Link:
        """Maps `ranker`'s scores to relevance."""
        return Link()

    def fit_link(self, history: History, workers: Workers) -> Link:
        """Calibrate `ranker`'s scores, for a `Calibrated` around it."""
        return Link()

    @property
    def core(self) -> "Model":
        """The model inside any `Wrapper`."""
        return self

    def with_core(self, core: "Model") -> "Model":
        """Put another model inside the same wrappers."""
        return core


class ClickHead(Model, Protocol):
    """A model that `TwoHeads` can wrap. Both heads then solve the same items in an update."""

    @abstractmethod
    def stale_items(self, update: LogUpdate) -> ItemRows:
        """Find the items that an update should solve again."""

    @abstractmethod
    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Solve an update's touched users, and then at least these items."""

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve the touched users and the stale items."""
        return self.solved_again(update, self.stale_items(update), workers)


@dataclass(frozen=True, eq=False)
class Wrapper(Model):
    """Passes every call on to the `model` inside. A subclass overrides what it changes."""

    model: Model

    @property
    def ranker(self) -> Ranker:
        return self.model.ranker

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        return self.model.fold_in(log, grades, rows, workers)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        return replace(self, model=self.model.updated(update, workers))

    def restricted(self, kept: KeptLog) -> Self:
        return replace(self, model=self.model.restricted(kept))

    def attributes(self) -> dict[str, Any]:
        return self.model.attributes()

    def contributions(self, score: Explained) -> np.ndarray:
        return self.model.contributions(score)

    def untrended_contributions(self, score: Explained) -> np.ndarray:
        return self.model.untrended_contributions(score)

    @property
    def relevance_uses_clicks(self) -> bool:
        return self.model.relevance_uses_clicks

    @property
    def takes_trend(self) -> bool:
        return self.model.takes_trend

    def feature_encoding(self, side: int) -> Encoding | None:
        return self.model.feature_encoding(side)

    def uses_features(self, side: int) -> bool:
        return self.model.uses_features(side)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        return replace(self, model=self.model.with_new_ids(side, history, design))

    @property
    def follows_order(self) -> bool:
        return self.model.follows_order

    @property
    def aim(self) -> float:
        return self.model.aim

    @property
    def automatic_aim(self) -> float | None:
        return self.model.automatic_aim

    def aimed(self, aim: float | None, history: History, workers: Workers) -> Self:
        return replace(self, model=self.model.aimed(aim, history, workers))

    def under_trend(self, trend: np.ndarray) -> Self:
        return replace(self, model=self.model.under_trend(trend))

    @property
    def link(self) -> Link:
        return self.model.link

    @property
    def core(self) -> Model:
        return self.model.core

    def with_core(self, core: Model) -> Self:
        return replace(self, model=self.model.with_core(core))
