"""All that a fitted recommender knows, as one immutable value."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._data.events import Log
from .._data.history import History
from .._rankers.protocol import Ranked, Ranker, Rules, Skip
from .._threads import Workers, serial_blas
from .._weights.grading import GradedLog, Grading
from .._weights.trend import multipliers_at
from .link import Link


class Model(Protocol):
    """What a method has learned: a ranker, and the means to serve users whom it has not seen."""

    @property
    def ranker(self) -> Ranker:
        """The ranker of the fitted users and items."""

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Return a ranker for a log's users, whose fitted `rows` are given."""

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""


class Audience(NamedTuple):
    """Users to be served: their rows in a ranker, and the items that each has seen."""

    ranker: Ranker
    users: np.ndarray
    seen: Skip

    def take(self, places: np.ndarray) -> "Audience":
        """Keep, or repeat, some users."""
        seen = Skip(self.seen.ranges[places], self.seen.candidates)
        return Audience(self.ranker, self.users[places], seen)

    def top_k(
        self,
        k: int,
        workers: Workers,
        allowed: np.ndarray | None = None,
        tie_seeds: np.ndarray | None = None,
    ) -> Ranked:
        """Rank the items that are not `seen`. Lists, scorers and the adapter all come here."""
        return self.ranker.top_k(self.users, k, Rules(allowed, self.seen, tie_seeds), workers)

    def having_seen(self, seen: Skip | None) -> "Audience":
        """Replace the items to leave out; None leaves out none."""
        return self._replace(seen=Skip.nothing(len(self.users)) if seen is None else seen)


@dataclass(frozen=True)
class Snapshot:
    """How rows are read, the rows so far, the model, and the link from its scores to relevance.

    `report` holds, by name, the fitted attributes that only describe the fit. `ranker` is the
    model's, with each item's scores multiplied by a power of its `trend`, if the log has one.
    """

    grading: Grading
    history: History
    model: Model
    link: Link = field(default_factory=Link)
    report: dict[str, Any] = field(default_factory=dict)
    trend: np.ndarray | None = None
    multipliers: np.ndarray | None = field(init=False)

    def __post_init__(self) -> None:
        multipliers, n_items = None, len(self.history.item_map)
        if self.trend is not None:
            multipliers = multipliers_at(getattr(self.model, "aim", 0), self.trend, n_items)
        object.__setattr__(self, "multipliers", multipliers)

    @property
    def ranker(self) -> Ranker:
        """The ranker that is served."""
        return self._with_trend(self.model.ranker)

    @classmethod
    def of(cls, data: GradedLog, model: Model, link: Link | None = None, **report: Any) -> Self:
        """Remember the rows that a model was fitted on. The default link is the fixed one."""
        history = History.of(data.log, data.grades)
        model, trend = _trended(model, data)
        return cls(data.grading, history, model, link or Link(), report, trend)

    def updated(self, data: GradedLog, model: Model) -> Self:
        """Take on a grown log and its model; the link and the report stay those of the fit."""
        history = History.of(data.log, data.grades)
        model, trend = _trended(model, data)
        return replace(self, grading=data.grading, history=history, model=model, trend=trend)

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        return self.grading.attributes() | self.model.attributes() | self.report

    def audience(self, rows: np.ndarray) -> Audience:
        """Serve fitted users, and unknown ones by the ranker's fallback."""
        seen = Skip.of_rows(self.history.indptr, self.history.items, rows)
        return Audience(self.ranker, rows, seen)

    def folded_in(self, log: Log, rows: np.ndarray, workers: Workers) -> Audience:
        """Serve a log's users from its rows alone; it must be numbered by the fitted items."""
        ranker, users = self.ranker, np.arange(len(rows))
        seen = Skip.of_rows(log.indptr(), log.items, users)
        if len(log) == 0:
            return Audience(ranker, rows, seen)
        with serial_blas():
            ranker = self.model.fold_in(log, self.grading.grade(log, self.history), rows, workers)
        return Audience(self._with_trend(ranker), users, seen)

    def _with_trend(self, ranker: Ranker) -> Ranker:
        return ranker if self.multipliers is None else ranker.times(self.multipliers)


def _trended(model: Any, data: GradedLog) -> tuple[Model, np.ndarray | None]:
    """Return a log's trend, and the model, which is told of it if it mixes two heads."""
    trend = None if data.grading.clock is None else data.grading.clock.trend(data.log)
    return model.with_trend(trend) if trend is not None and hasattr(
        model, "with_trend"
    ) else model, trend
