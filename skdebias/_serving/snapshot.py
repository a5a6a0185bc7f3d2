"""All that a fitted recommender knows, as one immutable value."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._data.derived import derived
from .._data.events import Log
from .._data.history import History, clickless_rows
from .._data.patched import whole
from .._rankers.protocol import UNKNOWN, Ranked, Ranker, Rules, Search, Skip
from .._threads import Workers, serial_blas
from .._weights.grading import GradedLog, Grading
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.trend import Recency, multipliers_at
from .link import Link

_AMPLE_CLICKS = 5  # an item with fewer is chosen as a neighbour that much less readily


class Model(Protocol):
    """What a method has learned: a ranker, and the means to serve users whom it has not seen."""

    @property
    def ranker(self) -> Ranker:
        """The ranker of the fitted users and items."""

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Return a ranker for a log's users, whose fitted `rows` are given."""

    def restricted(self, left: Remainder) -> "Model":
        """Drop the forgotten ids, and solve nothing again."""

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""


class Audience(NamedTuple):
    """Users to be served: their rows in a ranker, and the items that each has seen."""

    ranker: Ranker
    users: np.ndarray
    seen: Skip

    def take(self, places: np.ndarray) -> "Audience":
        """Keep, or repeat, some users."""
        return Audience(self.ranker, self.users[places], self.seen.take(places))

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


@dataclass(frozen=True, eq=False)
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
    recency: Recency | None = None  # what the next trend starts from; None until it is needed

    @classmethod
    def of(cls, data: GradedLog, model: Model, link: Link | None = None, **report: Any) -> Self:
        """Remember the rows that a model was fitted on. The default link is the fixed one."""
        history = History.of(data.log, data.grades)
        return cls(data.grading, history, model, link or Link(), report).trended(None)

    @property
    def ranker(self) -> Ranker:
        """The ranker that is served."""
        return self.model.ranker if self.trend is None else self._trended_ranker()

    @property
    def multipliers(self) -> np.ndarray | None:
        """What each item's scores are multiplied by; the last is for an unknown one."""
        if self.trend is None:
            return None
        return multipliers_at(getattr(self.model, "aim", 0), self.trend, len(self.history.item_map))

    @derived
    def item_search(self) -> Search:
        """Return the search for similar items. One without clicks is trusted for its features."""
        clicks = self.history.totals.clicks
        trust = np.where(clicks > 0, np.minimum(clicks / _AMPLE_CLICKS, 1), 1)
        return self.model.ranker.item_search(trust)

    @derived
    def user_factors(self) -> np.ndarray:
        """Return the vector by which a factor model serves each user."""
        factors: Any = self.model.ranker
        if len(self.history.clickless) == 0:
            return whole(factors.users)
        return factors.user_vectors(self.served_as(np.arange(len(factors.users))))

    def updated(self, growth: Growth, model: Model) -> Self:
        """Take on a grown log and its model; the link and the report stay those of the fit."""
        history, recency = growth.history, None if growth.regraded else self.recency
        recency = recency and recency.updated(growth.before, growth.touched, history.totals)
        return replace(self, grading=growth.grading, history=history, model=model).trended(recency)

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids."""
        trend = None if self.trend is None else left.items.rows(self.trend)
        model = self.model.restricted(left)
        return type(self)(left.grading, left.history, model, self.link, self.report, trend)

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        return self.grading.attributes() | self.model.attributes() | self.report

    def audience(self, rows: np.ndarray) -> Audience:
        """Serve fitted users, and unknown ones by the ranker's fallback."""
        seen = Skip.of_rows(*self.history.pattern(rows))
        return Audience(self.ranker, self.served_as(rows), seen)

    def served_as(self, rows: np.ndarray, clickless: np.ndarray | None = None) -> np.ndarray:
        """Treat a user with neither a click nor features as unknown: zeros alone rank nothing."""
        clickless = self.history.clickless if clickless is None else clickless
        if len(clickless) == 0 or getattr(self.model, "has_user_features", False):
            return rows
        return np.where(np.isin(rows, clickless), UNKNOWN, rows)

    def folded_in(self, log: Log, rows: np.ndarray, workers: Workers) -> Audience:
        """Serve a log's users from its rows alone; it must be numbered by the fitted items."""
        ranker, users = self.ranker, np.arange(len(rows))
        seen = Skip.of_rows(log.indptr(), log.items, users)
        if len(log) == 0:
            return Audience(ranker, self.served_as(rows), seen)
        grades = self.grading.grade(log)
        with serial_blas():
            ranker = self.model.fold_in(log, grades, rows, workers)
        users = self.served_as(users, clickless_rows(log.indptr(), grades))
        return Audience(self._with_trend(ranker), users, seen)

    def _with_trend(self, ranker: Ranker) -> Ranker:
        return ranker if (multipliers := self.multipliers) is None else ranker.times(multipliers)

    @derived
    def _trended_ranker(self) -> Ranker:
        return self._with_trend(self.model.ranker)

    def trended(self, recency: Recency | None) -> Self:
        """Find the history's trend, and tell the model of it if it mixes two heads."""
        clock, history = self.grading.clock, self.history
        if clock is None or clock.half_life == np.inf or not history.totals.clicks.any():
            return self
        recency = recency or Recency.of(clock.half_life, history)
        trend, model = recency.trend(history.totals), self.model
        if hasattr(model, "with_trend"):
            model = model.with_trend(trend)
        return replace(self, model=model, trend=trend, recency=recency)
