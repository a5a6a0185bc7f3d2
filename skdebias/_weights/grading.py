"""The steps from events to merged, graded rows, shared by estimators and scorers."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from .._data.checks import check_choice, refuse_rows
from .._data.columns import AUTO
from .._data.events import EXAMINATIONS, PROPENSITY, TIME, Events, Log
from .._data.features import NO_FEATURES, Sides, join_features
from .._data.history import History, latest_of
from .._data.outliers import warn_of_few_above, warn_of_largest_share
from .._data.pairs import RULES, sums_by
from .._data.reading import read_events, read_like
from .._data.table import Column, Layout, Table
from .._data.times import ROW_ORDER, check_half_life, check_one_unit, warn_of_stray_times
from .._threads import SERIAL, Workers
from ..preprocessing._events import EventGrader
from ..preprocessing._graders import (
    LONGEST_SCALE,
    SMALLEST_GRADE,
    Grader,
    QuantileGrader,
    RatingGrader,
    SaturatingGrader,
    WatchTimeGrader,
)
from ..preprocessing._impressions import ImpressionGrader, examinations, grade_totals
from .shown import with_shown_marked
from .trend import Clock

_SAMPLE, _TOP_SHARE = 10_000, 0.05
_SHORTEST_SCALE, _FEWEST_RATINGS, _LEAST_HIGH_SHARE = 3, 20, 0.2


@dataclass(frozen=True)
class Grading:
    """How `fit` read, merged and graded its rows, so that later rows are treated alike.

    A `grader` of None is the identity. It is `binary` if "auto" chose that for a log of bare
    clicks: any later signal is then one click. A log without times has no `clock`.
    """

    layout: Layout
    aggregate: str
    grader: Any
    binary: bool
    clock: Clock | None = None

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""
        return self.layout.attributes() | {"aggregate_": self.aggregate, "grader_": self.grader}

    def read(
        self,
        X: Any,
        y: Any,
        history: History,
        owner: str,
        workers: Workers,
        lenient: bool = False,
    ) -> Events:
        """Read events that follow those in `history`.

        A missing propensity or y is a typical one, and rows without times are the latest. Those
        columns may be absent if "auto" found them, or if `lenient`.
        """
        roles, clock = list(self.layout.positions), self.clock
        optional = [role for role in (TIME, PROPENSITY) if role in roles]
        optional = optional if lenient else list(self.layout.optional)
        if optional and not sparse.issparse(X):
            table = Table(X)
            optional = [role for role in optional if self.layout.lacks(table, role)]
        roles = [role for role in roles if role not in optional]
        events = read_like(X, y, self.layout, roles, owner, workers)
        if PROPENSITY in optional:
            events.extras[PROPENSITY] = np.full(len(events), np.nan)
        if clock and TIME not in roles:
            events = _in_row_order(events, X, history.last_times.max(initial=-np.inf), clock)
        elif clock and events.time_kind != clock.kind:
            raise ValueError(
                f"These rows' times are {events.time_kind}, but the model's are {clock.kind}."
            )
        elif clock:
            check_one_unit(events.extras[TIME], history.latest, clock.kind)
        if events.counted and not (history.counted or is_per_event(self.grader)):
            events = replace(events, signal=np.full(len(events), history.typical_signal()))
        events = with_shown_marked(grade_events(self.grader, events))
        if (known := events.extras.get(PROPENSITY)) is not None and np.isnan(known).any():
            typical = history.typical_propensity()
            events.extras[PROPENSITY] = np.where(np.isnan(known), typical, known)
        return events

    def grade(self, log: Log) -> np.ndarray:
        """Grade later rows."""
        if self.binary or len(log) == 0:
            return np.minimum(log.signal, 1)
        return grade_later(self.grader, log)

    def regraded(self, log: Log) -> "GradedLog":
        """Fit the grader on a whole log that has changed, and follow it with the half-life."""
        clock = self.clock and self.clock.following(log)
        return replace(self, clock=clock).graded_by(fit_grader(self.grader, log), log)

    def with_users(self, log: Log) -> "GradedLog":
        """Grade all the rows of some users, under a grader that `follows_users`."""
        grader = self.grader
        if isinstance(grader, QuantileGrader) and grader.per_user:
            grader = grader.__skdebias_with_users__(_frame(grader, log), log.signal)
        return self.graded_by(grader, log)

    def graded_by(self, grader: Any, log: Log) -> "GradedLog":
        """Grade a log by a grader that has been fitted for it."""
        grades = np.minimum(log.signal, 1) if self.binary else grade(grader, log)
        return GradedLog(log.compact(), grades.astype(np.float32), replace(self, grader=grader))


class GradedLog(NamedTuple):
    """A merged log, its float32 grades, and the fitted choices that produced them.

    A log with times keeps its `events` during the fit, for their order, and to be split by time.
    """

    log: Log
    grades: np.ndarray
    grading: Grading
    events: Events | None = None
    features: Sides = NO_FEATURES
    n_read: int = 0  # the number of rows in X

    def with_features(self, user_features: Any, item_features: Any) -> "GradedLog":
        """Read a fit's side features, and add the ids that only they list."""
        given = self.grading.layout, self.n_read, user_features, item_features
        log, features = join_features(self.log, *given)
        events = self.events and self.events.extended(log.user_map, log.item_map)
        return self._replace(log=log, events=events, features=features)

    def history(self) -> History:
        """Return the rows, as a fitted model keeps them."""
        return History.of(self.log, self.grades)

    def of_events(self, kept: np.ndarray) -> "GradedLog":
        """Merge and grade only some of the events."""
        assert self.events is not None
        events = self.events.take(kept)
        log = events.merged(self.grading.aggregate)
        grader = self.grading.grader
        grader = fit_grader("auto" if grader is None else grader, log)
        grades = grade(grader, log).astype(np.float32)
        return GradedLog(log, grades, replace(self.grading, grader=grader), events, self.features)

    def without(self, rows: np.ndarray) -> "GradedLog":
        """Drop the marked rows, and their events."""
        events = self.events
        events = events and events.take(~rows[self.log.find(events.users, events.items)])
        return self.take(~rows)._replace(events=events)

    def take(self, rows: np.ndarray) -> "GradedLog":
        """Keep some rows, and every id."""
        return GradedLog(self.log.take(rows), self.grades[rows], self.grading, None, self.features)

    def of_users(self, chosen: np.ndarray) -> "GradedLog":
        """Keep only the marked users, numbered from 0, with all their rows, events and features."""
        users, log, rows = self.log.of_users(chosen)
        log, events = replace(log, user_map=self.log.user_map.only(chosen)), self.events
        if events is not None:
            events, places = events.take(chosen[events.users]), chosen.cumsum(dtype=np.int32) - 1
            events = replace(events, users=places[events.users], user_map=log.user_map)
        own, of_items = self.features
        own = own and own._replace(ids=own.ids[users], design=own.design[users])
        return GradedLog(log, self.grades[rows], self.grading, events, (own, of_items))

    def item_clicks(self) -> np.ndarray:
        """Return each item's number of clicks."""
        if self.grades.all():
            return self.log.item_counts()
        return sums_by(self.log.items, self.grades > 0, self.log.shape[1])

    def has_rows(self) -> np.ndarray:
        """Tell for each user whether they have any row."""
        return np.diff(self.log.indptr()) > 0


def columns_of(estimator: Any) -> dict[str, Column | None]:
    """Return, by role, the columns that an estimator's parameters name."""
    propensity_col = getattr(estimator, "propensity_col", None)
    has_model = getattr(estimator, "propensity", None) is not None
    return {
        "user": estimator.user_col,
        "item": estimator.item_col,
        PROPENSITY: None if has_model and propensity_col == AUTO else propensity_col,
        **grader_columns(estimator.grader),
        TIME: getattr(estimator, "time_col", None),
    }


def read_graded(
    estimator: Any, X: Any, y: Any, workers: Workers = SERIAL, in_order: bool = False
) -> GradedLog:
    """Read, merge and grade training input as an estimator's parameters say.

    If the rows are `in_order`, their numbers stand in for any times that they lack.
    """
    half_life = getattr(estimator, "half_life", "auto")
    events, layout = read_events(X, y, columns_of(estimator), workers)
    check_half_life(half_life, TIME in layout.positions)
    if in_order and TIME not in layout.positions:
        events, half_life = _in_row_order(events, X, 0, Clock(ROW_ORDER, np.inf)), None
    grader = fit_event_grader(estimator.grader, events)
    events, kind = with_shown_marked(grade_events(grader, events)), events.time_kind
    check_any_signal(largest := events.signal.max())
    _warn_of_stray_signals(events, grader, largest)
    rule = merge_rule(estimator.aggregate, grader, events.signal, events.counted, kind is not None)
    log, kept, n_read = events.merged(rule, workers), None if kind is None else events, len(events)
    del events  # as large as the log, which grading is about to copy
    if not log.signal.any():
        raise ValueError("y has no positive value once each pair keeps its last or its dislike.")
    if kind not in (None, ROW_ORDER):
        warn_of_stray_times(log.extras[TIME], np.empty(0), latest_of(log), kind)
    clock = None if kind is None else Clock.of(half_life, kind, log)
    grader = fit_grader(grader, log)
    sizes = np.diff(log.indptr())
    warn_of_largest_share("user", log.user_map.ids, sizes, "rows", len(log), len(sizes))
    binary = is_binary(estimator.grader, grader, log.signal_range()[0])
    grading = Grading(layout, rule, grader, binary, clock)
    grades = grade(grader, log).astype(np.float32)
    return GradedLog(log.compact(), grades, grading, kept, n_read=n_read)


def _in_row_order(events: Events, X: Any, time: float, clock: Clock) -> Events:
    """Give events times that rise from just after a time. A matrix's entries have no order."""
    steps = np.zeros(len(events)) if sparse.issparse(X) else np.arange(len(events))
    return events.timed(clock.after(time, steps), clock.kind)


def _warn_of_stray_signals(events: Events, grader: Any, largest: float) -> None:
    """Warn if a few users' signals would set the scale of everyone's grades."""
    if isinstance(grader, str) and not events.counted and largest > 1:
        remedy = "that makes grader='auto' rank every y within its user. Clip it, or name a grader."
        warn_of_few_above(events, 1, remedy)
    elif isinstance(grader, RatingGrader) and grader.max_rating is None:
        usual = np.quantile(events.signal[:: len(events) // _SAMPLE + 1], 1 - _TOP_SHARE)
        remedy = "that sets the top of everyone's scale. Clip it, or give RatingGrader max_rating."
        warn_of_few_above(events, float(usual), remedy)


def check_any_signal(largest: float) -> None:
    """Refuse a log without a click."""
    if largest == 0:
        raise ValueError("y has no positive value: with no click there is nothing to learn from.")


def is_binary(given: Any, grader: Any, smallest: float) -> bool:
    """Tell whether the `given` grader is "auto", and has found that every merged signal is 1."""
    return given is not None and grader is None and bool(smallest == 1)


def grader_columns(grader: Any) -> dict[str, Column]:
    """Check a `grader` parameter, and return by role the columns that it names in ``*_col``."""
    if grader is None or isinstance(grader, str):
        check_choice(grader, "grader", ["auto", None])
        return {}
    if isinstance(grader, type) or not (hasattr(grader, "fit") and hasattr(grader, "grade")):
        raise TypeError(
            f"grader must be 'auto', None or an object with fit(X, y) and grade(X, y), "
            f"not {grader!r}."
        )
    return {
        f"grader__{name.removesuffix('_col')}": column
        for name, column in vars(grader).items()
        if name.endswith("_col") and column is not None and column not in ("user", "item")
    }


def merge_rule(
    aggregate: str, grader: Any, signal: np.ndarray, counted: bool, timed: bool = False
) -> str:
    """Resolve `aggregate`: the grader's own rule, else the largest grade or rating, or the sum."""
    check_choice(aggregate, "aggregate", ["auto", *RULES, "last"])
    if aggregate == "last" and not timed:
        raise ValueError("aggregate='last' needs times, from a recommender's time_col.")
    if aggregate not in ("auto", "sum") and isinstance(grader, ImpressionGrader):
        raise ValueError(f"ImpressionGrader adds up clicks, so aggregate cannot be {aggregate!r}.")
    if aggregate != "auto":
        return aggregate
    graded = signal.max() <= 1 and not (counted and grader is not None)
    rule = getattr(grader, "aggregate", "max" if graded or _are_stars(signal) else "sum")
    check_choice(rule, "The grader's aggregate", RULES)
    return rule


def _are_stars(signal: np.ndarray) -> bool:
    """Tell ratings, in half steps up a short scale, from counts, which crowd at its bottom."""
    if not _SHORTEST_SCALE <= (top := signal.max()) <= LONGEST_SCALE:
        return False
    ratings = signal[signal > 0]
    in_half_steps = len(ratings) >= _FEWEST_RATINGS and not (ratings % 0.5).any()
    return in_half_steps and np.mean(ratings > (1 + top) / 2) >= _LEAST_HIGH_SHARE


def auto_grader(grader: Any, largest: float) -> Any:
    """Resolve "auto", given the largest merged signal."""
    if isinstance(grader, str):
        return None if largest <= 1 else QuantileGrader()
    return grader


def is_per_event(grader: Any) -> bool:
    """Tell whether a grader declares that it grades single events, before they are merged."""
    return bool(getattr(grader, "per_event", False))


def fit_event_grader(grader: Any, events: Events) -> Any:
    """Fit a copy of a grader of single events; any other is returned as it is."""
    if is_per_event(grader):
        grader = clone(grader, safe=False)
        grader.fit(_frame(grader, events), events.signal)
    return grader


def grade_events(grader: Any, events: Events) -> Events:
    """Under a grader of single events, make their grades the signal, and drop its columns."""
    if not is_per_event(grader):
        return events
    extras = {k: values for k, values in events.extras.items() if k not in grader_columns(grader)}
    if isinstance(grader, ImpressionGrader):  # its grades come from sums, which later rows add to
        extras[EXAMINATIONS] = examinations(grader, _frame(grader, events))
        return replace(events, signal=np.sign(events.signal), extras=extras)
    if isinstance(grader, EventGrader) and min(grader.grades_.values()) < 0:
        signal = grader.grade(_frame(grader, events), events.signal)
        return replace(events, signal=signal, extras=extras).with_dislikes()
    return replace(events, signal=_checked_grades(grader, events), extras=extras)


def fit_grader(grader: Any, log: Log) -> Any:
    """Fit a copy of the grader on a merged log; None stands for the identity."""
    if is_per_event(grader):
        return grader
    if (grader := auto_grader(grader, log.signal_range()[1])) is not None:
        grader = clone(grader, safe=False)
        grader.fit(_frame(grader, log), log.signal)
    return grader


def follows_users(grader: Any, log: Log) -> bool:
    """Tell whether a fitted grader can take some users' grown rows without seeing the others'."""
    if type(grader) is RatingGrader:
        return bool(log.signal.max() <= grader.max_rating_)
    built_in = type(grader) in (QuantileGrader, SaturatingGrader, WatchTimeGrader)
    return grader is None or built_in or is_per_event(grader)


def grade(grader: Any, log: Log) -> np.ndarray:
    """Return the grades of a merged log under a fitted grader."""
    smallest, largest = log.signal_range()
    if grader is None:
        if largest > 1:
            raise ValueError(
                f"y must hold grades in [0, 1] when there is no grader, but after merging "
                f"{np.count_nonzero(log.signal > 1)} pair(s) exceed 1, up to "
                f"{largest:g}. Pass a grader, such as QuantileGrader(), and refit."
            )
        grades = log.signal
    elif isinstance(grader, ImpressionGrader):
        grades = grade_totals(grader, log.signal, log.extras[EXAMINATIONS])
    else:
        grades = np.minimum(log.signal, 1) if is_per_event(grader) else _checked_grades(grader, log)
    if grades.min(initial=1) >= SMALLEST_GRADE and smallest > 0:
        return grades
    return np.where((grades > 0) & (log.signal > 0), np.maximum(grades, SMALLEST_GRADE), 0.0)


def grade_later(grader: Any, log: Log) -> np.ndarray:
    """Grade rows that come after `fit`: where no event was repeated then, a repeat is a click."""
    if grader is None and log.counted:
        return np.minimum(log.signal, 1)
    return grade(grader, log)


def _checked_grades(grader: Any, rows: Events) -> np.ndarray:
    grades = np.asarray(grader.grade(_frame(grader, rows), rows.signal), dtype=np.float64)
    name = f"The output of {type(grader).__name__}.grade"
    if grades.shape != rows.signal.shape:
        raise ValueError(f"{name} has shape {grades.shape}, for {len(rows)} rows.")
    refuse_rows(~((grades >= 0) & (grades <= 1)), name, "a grade outside [0, 1]", grades)
    return grades


def _frame(grader: Any, log: Events) -> pd.DataFrame:
    """Lay out rows for a grader. Ours take ids as categoricals, which cost no copy."""
    data: dict[Column, Any] = {}
    for name, codes, known in ("user", log.users, log.user_map), ("item", log.items, log.item_map):
        data[name] = (
            pd.Categorical.from_codes(codes, known.ids, validate=False)
            if isinstance(grader, Grader | EventGrader | ImpressionGrader)
            and len(known) <= len(codes)
            else known.ids[codes]
        )
    data |= {column: log.extras[role] for role, column in grader_columns(grader).items()}
    return pd.DataFrame(data, copy=False)
