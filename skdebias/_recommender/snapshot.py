"""All that a fitted recommender knows, as one immutable value, and each way in which it changes."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.derived import derived
from .._data.events import Log
from .._data.features import ITEMS, USERS, Features
from .._data.history import UserRows
from .._data.ids import NOBODY
from .._data.kept import KeptIds
from .._methods.protocol import Users
from .._methods.relevance.part import Relevance
from .._rankers.neighbors import Directions
from .._rankers.protocol import UNKNOWN, Ranked, Ranker, Rules, Search, Skip
from .._threads import SERIAL, Workers, serial_blas
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from .._weights.shown import n_shown
from .._weights.stored_log import StoredLog
from .._weights.trend import Trend
from .aim import CLICKS, read_aim, warn_if_aimless
from .model import Mix, Model
from .term import AMPLE_CLICKS
from .vectors import item_vectors, user_vectors


class Audience(NamedTuple):
    """Users to be served: their numbers in a mix, and the items that each has seen."""

    mix: Mix
    users: np.ndarray
    seen: Skip

    @property
    def ranker(self) -> Ranker:
        """Their scores."""
        return self.mix.ranker

    def take(self, places: np.ndarray) -> "Audience":
        """Keep, or repeat, some users."""
        return Audience(self.mix, self.users[places], self.seen.take(places))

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
class Snapshot(StoredLog):
    """The log and the model.

    A blend has the name and an unfitted copy of each of its `estimators`.
    """

    model: Model
    n_fitted_rows: int  # those of the last `fit`, on which its settings were chosen
    trials: dict[str, np.ndarray] = field(default_factory=dict)  # the columns of ``trials_``
    estimators: tuple[tuple[str, Any], ...] = ()

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        own = {} if self.estimators else self.model.terms[0].part.attributes()
        return self.grading.attributes() | own | {"aim_": self.model.aim}

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Take on a changed log: every part follows it, and the trend. The weights stay."""
        shape = len(update.history.user_map), len(update.history.item_map)
        model = self.model.with_parts(lambda part: part.padded_to(*shape).updated(update, workers))
        trend = model.trend
        if update.regraded or (trend and trend.recency is None):
            trend = Trend.of(update.grading.clock, update.history)
        elif trend:
            trend = trend.updated(update.before, update.touched, update.history)
        return self._with(update, replace(model, trend=trend))

    def has_outgrown_shown_rows(self) -> bool:
        """Tell whether the log's `n_shown` has doubled since relevance was fitted."""
        part, now = self.model.terms[-1].part, n_shown(self.history.log())
        if not isinstance(part, Relevance):
            return now > 0
        return part.scale.zero_weight > 0 and now > 2 * part.scale.n_shown

    def described(self, side: int, features: Features, workers: Workers) -> Self:
        """Set the features of some users or items, which may be new."""
        maps = [self.history.user_map, self.history.item_map]
        maps[side] = maps[side].extended(features.ids, "features")
        rows, shape = maps[side].find(features.ids, "features"), (len(maps[0]), len(maps[1]))
        history, trend = self.history.extended(*maps), self.model.trend
        model = self.model.with_parts(
            lambda part: part.padded_to(*shape).described(side, rows, features.design)
        )
        stored = StoredLog(self.grading, history, self.exposure and self.exposure.padded_to(*shape))
        snapshot = self._with(stored, replace(model, trend=trend and trend.padded_to(shape[ITEMS])))
        if side == USERS:
            return snapshot.solved_again(rows[history.has_rows(rows)], NOBODY, workers)
        return snapshot.solved_again(NOBODY, np.sort(rows[history.totals.rows[rows] > 0]), workers)

    def without(self, users: KeptIds, items: KeptIds, workers: Workers) -> Self:
        """Forget some ids, and the items that only those users had.

        Where there are item features, such an item stays, as one that has no rows.
        """
        history, before = self.history, self.history.totals.rows
        theirs = history.of_rows(np.flatnonzero(~users.mask)).log.item_counts()
        orphans, described = (theirs == before) & (before > 0), self.feature_encoding(ITEMS)
        kept = KeptLog.of(self, users, items if described else KeptIds(items.mask & ~orphans))
        model, clock = self.model.with_parts(lambda part: part.restricted(kept)), kept.grading.clock
        trend = model.trend and Trend(kept.items.rows(model.trend.values))
        if clock and history.latest - kept.history.latest > clock.half_life:
            trend = Trend.of(clock, kept.history)  # they had set the present far ahead
        snapshot = self._with(kept, replace(model, trend=trend))
        return snapshot.solved_again(NOBODY, np.flatnonzero(kept.items.rows(orphans)), workers)

    def solved_again(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> Self:
        """Solve some ids from their present rows."""
        if len(users) == 0 and len(items) == 0:
            return self
        return self.updated(LogUpdate.of_ids(self, users, items), workers)

    def feature_encoding(self, side: int) -> Any:
        """Return how the features of the `USERS` or the `ITEMS` are read, if any part took them."""
        return next(filter(None, (t.part.feature_encoding(side) for t in self.model.terms)), None)

    def read_aim(self, aim: Any) -> float:
        """Return the number for a request's `aim`; None is the fitted one."""
        if aim is None:
            return self.model.aim
        number = read_aim(aim)
        if not self.model.has_relevance:
            if number and np.ptp(self.history.grades) > 0:
                raise ValueError(
                    f"aim={aim!r} needs a relevance part, and this model has none: it is a "
                    "baseline, or was saved without one, or its grades were all equal in fit. "
                    "Refit it."
                )
            warn_if_aimless(number)
            return CLICKS
        return self.model.automatic_aim if number is None else number

    def users(self, rows: np.ndarray) -> Users:
        """Return fitted users. One with neither a click nor features is served as unknown."""
        clickless = self.history.clickless
        if len(clickless) and not self._uses_features(USERS):
            rows = np.where(np.isin(rows, clickless), UNKNOWN, rows)
        return Users(rows, self.history)

    def visitors(self, log: Log, rows: np.ndarray, grades: np.ndarray | None = None) -> Users:
        """Return a log's users, by its rows alone; it must be numbered by the fitted items."""
        grades = self.grading.grade(log) if grades is None else grades
        if not grades.all() and not self._uses_features(USERS):
            has_clicks = np.bincount(log.users, grades, len(rows)) > 0
            rows, kept = np.where(has_clicks, rows, UNKNOWN), has_clicks[log.users]
            log, grades = log.take(kept), grades[kept]
        if len(log) == 0:
            return self.users(rows)
        return Users(rows, self.history, self.with_propensities(UserRows(rows, log, grades)))

    def mix(self, users: Users, aim: float | None, workers: Workers) -> Mix:
        """Score some users; an aim of None is the fitted one."""
        with serial_blas(len(users.rows) > 1):
            return self.model.mix(users, self.model.aim if aim is None else aim, workers)

    def audience(self, rows: np.ndarray, workers: Workers, aim: float | None = None) -> Audience:
        """Serve fitted users, and unknown ones as the average user."""
        seen = Skip.of_rows(*self.history.pattern(rows))
        return Audience(self.mix(self.users(rows), aim, workers), np.arange(len(rows)), seen)

    def folded_in(
        self,
        log: Log,
        rows: np.ndarray,
        workers: Workers,
        aim: float | None = None,
        grades: np.ndarray | None = None,
    ) -> Audience:
        """Serve some `visitors`."""
        mix, users = self.mix(self.visitors(log, rows, grades), aim, workers), np.arange(len(rows))
        return Audience(mix, users, Skip.of_rows(log.indptr(), log.items, users))

    @derived
    def typical_grade(self) -> float:
        """Return the mean grade of a click."""
        grades = self.history.sample().grades
        return float(grades[grades > 0].mean()) if grades.any() else 1.0

    @derived
    def item_search(self) -> Search:
        """Return the search for similar items: similarities of different kinds do not add up.

        It is that of the heaviest member, among any that use item features. An item without clicks
        is trusted for its features.
        """
        clicks, members = self.history.totals.clicks, self.model.members
        trust = np.where(clicks > 0, np.minimum(clicks / AMPLE_CLICKS, 1), 1)
        if self.model.projection is not None:
            return Directions.of(item_vectors(self.model), trust).neighbors
        best = max(members, key=lambda t: (t.weight > 0 and t.part.uses_features(ITEMS), t.weight))
        return best.part.item_search(trust)

    @derived
    def item_directions(self) -> Directions:
        """Return the items' vectors, if the estimator has any, ready for a search by cosine."""
        return Directions.of(item_vectors(self.model))

    @derived
    def user_directions(self) -> Directions:
        """Return the users' vectors likewise."""
        everyone = self.users(np.arange(len(self.history.user_map)))
        return Directions.of(user_vectors(self.model, everyone, SERIAL))

    def _uses_features(self, side: int) -> bool:
        return any(term.weight and term.part.uses_features(side) for term in self.model.members)

    def _with(self, stored: StoredLog, model: Model) -> Self:
        grading, history, exposure = stored.grading, stored.history, stored.exposure
        return replace(self, grading=grading, history=history, exposure=exposure, model=model)
