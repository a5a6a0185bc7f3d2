"""What a method must offer: a fitted `Part` of a model, and the `Method` that fits it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._data.encoding import Encoding
from .._data.history import History, UserRows
from .._fitting import Run
from .._rankers.protocol import PartRanker, Search, Skip
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate

STEPS = range(-4, 5)


@dataclass(frozen=True, eq=False)
class Users:
    """Some users to serve, by their `rows` in the model; -1 is an unknown user.

    If rows of theirs came with the request, `visit` has all their rows, to take the fitted ones'
    place.
    """

    rows: np.ndarray
    history: History
    visit: UserRows | None = None

    @cached_property
    def own(self) -> UserRows:
        """Their rows, in a log that numbers them from 0."""
        return self.visit or self.history.of_rows(self.rows)

    def seen(self) -> Skip:
        """Return the items of their fitted rows."""
        return Skip.of_rows(*self.history.pattern(self.rows))


class Part(ABC):
    """One method's fitted arrays, as a frozen dataclass. A method that changes it returns a copy.

    A file holds its fields, under its `kind`. Users and items go by their rows in the model.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Part"]]] = {}
    follows_order: ClassVar[bool] = False  # if so, `explain` gives its reasons

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            if Part.kinds.get(cls.kind, cls).__qualname__ != cls.__qualname__:
                raise TypeError(f"Another part already has the kind {cls.kind!r}.")
            Part.kinds[cls.kind] = cls

    @abstractmethod
    def ranker(self, users: Users, workers: Workers) -> PartRanker:
        """Score some users."""

    @abstractmethod
    def padded_to(self, n_users: int, n_items: int) -> Self:
        """Append ids of which nothing is known yet."""

    @abstractmethod
    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Follow a changed log, to whose ids this has been `padded_to`."""

    @abstractmethod
    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids, and solve nothing again."""

    def split(self, rows: UserRows) -> PartRanker | None:
        """Score each of one user's rows as if it were a user, by its share of their scores."""
        return None

    def item_search(self, trust: np.ndarray) -> Search:
        """Return a search that chooses by similarity times `trust`, and lists by similarity."""
        raise NotImplementedError(f"A part of the kind {self.kind!r} has no similar items.")

    def attributes(self) -> dict[str, Any]:
        """Return the public fitted attributes that describe this."""
        return {}

    def feature_encoding(self, side: int) -> Encoding | None:
        """Return how the features of the `USERS` or the `ITEMS` are read, if it takes any."""
        return None

    def uses_features(self, side: int) -> bool:
        """Tell whether features say something of such an id that has no click."""
        return False

    def described(self, side: int, rows: np.ndarray, design: Any) -> Self:
        """Give some ids these encoded features, and forget what their own rows have said."""
        return self


class Setting(NamedTuple):
    """A parameter that is "auto". The search tries its `prior` times powers of `step`.

    So a prior of 0 stays as it is.
    """

    prior: float
    step: float
    steps: range = STEPS  # the powers that it may try
    carries: Mapping[str, float] = {}  # the factors by which a step moves other settings
    for_repeats: bool = False  # whether it is judged by lists that may hold a user's own items


class Split(NamedTuple):
    """Some of a log's rows to fit trials on, and pairs that they do not hold."""

    train: GradedLog
    test: GradedLog


class Method(ABC):
    """Fits one kind of part, under an estimator's parameters. It lives for one fit."""

    reads_order = False  # whether it is judged on the users' last clicks
    takes_trend: bool | None = True  # whether the log's trend multiplies it; None is "if it helps"
    needs_trial = False  # even if nothing is "auto"

    def __init__(self, run: Run) -> None:
        self.run = run

    def settings(self, data: GradedLog) -> dict[str, Setting]:
        """Return what is to be searched, in order, with the priors for the whole log."""
        return {}

    def trial(self, split: Split, values: dict[str, float]) -> Part:
        """Fit a split with these `values`."""
        return self.fit(split.train, values, None)

    @abstractmethod
    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> Part:
        """Fit the whole log. `best` is the trial with these `values`. It has the same items.

        It is None if nothing was held out.
        """
