"""All that a fitted recommender knows, as one immutable value."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from .._data.derived import derived
from .._data.events import Log
from .._data.features import USERS
from .._data.history import History, clickless_rows
from .._data.patched import whole
from .._rankers.factors import Factors
from .._rankers.protocol import UNKNOWN, Ranked, Ranker, Rules, Search, Skip
from .._threads import Workers, serial_blas
from .._weights.grading import GradedLog, Grading
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.trend import Clock
from .aim import CLICKS, warn_if_aimless
from .calibrated import Calibrated
from .protocol import Model
from .trended import Trended

AMPLE_CLICKS = 5  # what they say of an item that has fewer is trusted that much less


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
    """How rows are read, the rows so far, and the model.

    `report` holds, by name, the fitted attributes that only describe how the fit went.
    """

    grading: Grading
    history: History
    model: Model
    report: dict[str, Any] = field(default_factory=dict)
    n_fitted_rows: int = 0  # those of the last `fit`, on which its settings were chosen

    @classmethod
    def of(
        cls,
        data: GradedLog,
        model: Model,
        workers: Workers,
        aim: float | None = CLICKS,
        **report: Any,
    ) -> Self:
        """End a fit: remember the rows, and put the model under any trend, at an aim, calibrated.

        An aim of None is "auto".
        """
        if model.automatic_aim is None:
            warn_if_aimless(aim)
        history, clock = data.history(), data.grading.clock
        model = _with_any_trend(Calibrated(model), clock, history).aimed(aim, history, workers)
        return cls(data.grading, history, model, report, len(data.log))

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        return self.grading.attributes() | self.report | self.model.attributes()

    def aimed(self, aim: float, workers: Workers) -> Self:
        """Serve at another aim, if the model has a relevance head."""
        if self.model.automatic_aim is None or aim == self.model.aim:
            return self
        return replace(self, model=self.model.aimed(aim, self.history, workers))

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Take on a grown log, and bring the model up to date with it."""
        model = self.model.updated(update, workers)
        model = _with_any_trend(model, update.grading.clock, update.history)
        return replace(self, grading=update.grading, history=update.history, model=model)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids."""
        model = self.model.restricted(kept)
        return replace(self, grading=kept.grading, history=kept.history, model=model)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        """Append users or items that have only features, and are the last of `history`'s."""
        return replace(self, history=history, model=self.model.with_new_ids(side, history, design))

    def with_core(self, core: Model) -> Self:
        """Exchange the model, but keep its link and its trend."""
        return replace(self, model=self.model.with_core(core))

    def audience(self, rows: np.ndarray) -> Audience:
        """Serve fitted users, and unknown ones by the ranker's fallback."""
        seen = Skip.of_rows(*self.history.pattern(rows))
        return Audience(self.model.ranker, self.served_as(rows), seen)

    def folded_in(
        self, log: Log, rows: np.ndarray, workers: Workers, grades: np.ndarray | None = None
    ) -> Audience:
        """Serve a log's users from its rows alone; it must be numbered by the fitted items."""
        users = np.arange(len(rows))
        seen = Skip.of_rows(log.indptr(), log.items, users)
        if len(log) == 0:
            return Audience(self.model.ranker, self.served_as(rows), seen)
        grades = self.grading.grade(log) if grades is None else grades
        with serial_blas(len(rows) > 1):
            ranker = self.model.fold_in(log, grades, rows, workers)
        return Audience(ranker, self.served_as(users, clickless_rows(log.indptr(), grades)), seen)

    def served_as(self, rows: np.ndarray, clickless: np.ndarray | None = None) -> np.ndarray:
        """Treat a user with neither a click nor features as unknown: zeros alone rank nothing."""
        clickless = self.history.clickless if clickless is None else clickless
        if len(clickless) == 0 or self.model.uses_features(USERS):
            return rows
        return np.where(np.isin(rows, clickless), UNKNOWN, rows)

    @derived
    def typical_grade(self) -> float:
        """Return the mean grade of a click."""
        grades = self.history.sample().grades
        return float(grades[grades > 0].mean()) if grades.any() else 1.0

    @derived
    def item_search(self) -> Search:
        """Return the search for similar items. One without clicks is trusted for its features."""
        clicks = self.history.totals.clicks
        trust = np.where(clicks > 0, np.minimum(clicks / AMPLE_CLICKS, 1), 1)
        return self.model.core.ranker.item_search(trust)

    @property
    def factors(self) -> Factors:
        """The ranker, for an estimator that has vectors."""
        return cast(Factors, self.model.ranker)

    @derived
    def user_factors(self) -> np.ndarray:
        """Return the vector by which such an estimator serves each user."""
        factors = self.factors
        if len(self.history.clickless) == 0:
            return whole(factors.users)
        return factors.user_vectors(self.served_as(np.arange(len(factors.users))))


def _with_any_trend(model: Model, clock: Clock | None, history: History) -> Model:
    """Put a model under its history's trend, if there is one and it is not under it yet."""
    if not (clock and clock.decays and model.takes_trend) or model.item_trend is not None:
        return model
    return Trended.of_history(model, clock, history)
