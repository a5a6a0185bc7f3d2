"""Held-out rows as a yardstick: gains and propensities that owe nothing to the judged model."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from .._data.checks import (
    check_choice,
    check_count,
    check_number,
    check_one_propensity,
    check_probabilities,
)
from .._data.columns import AUTO
from .._data.events import PROPENSITY, Events, Log
from .._data.ids import IdMap
from .._data.reading import PAIR, read_events, read_extras, read_like, split_argument
from .._data.table import Column, Layout, Table, read_signal
from .._rankers.gains import DEBIASED, PLAIN, REWEIGHTED
from .._serving.wrappers import transformed
from .._weights.exposure import Exposure
from .._weights.grading import (
    GradedLog,
    Grading,
    fit_event_grader,
    fit_grader,
    grade_events,
    grade_later,
    grader_columns,
    merge_rule,
)
from .._weights.propensity import estimated_exposure
from ._warnings import warn_of_any_time_split

_PROPENSITY_SEED = 1
_NO_PROPENSITIES = (
    "debias needs propensities: name a column of known ones in propensity_col, or pass the whole "
    "log as interactions=(X, y) to estimate them from."
)


@dataclass(frozen=True, eq=False)
class Options:
    """How to judge; the fields are `ranking_scorer`'s parameters."""

    k: int = 10
    candidates: str = "all"
    debias: str | None = None
    max_weight: float | str | None = "auto"
    grader: Any = "auto"
    aggregate: str = "auto"
    propensity: Any = None
    propensity_col: Column | None = "auto"
    interactions: Any = None
    unknown_users: str = "raise"
    user_col: Column = 0
    item_col: Column = 1
    exclude_seen: bool | str = "auto"

    def check(self, metrics: list[str]) -> None:
        """Refuse options that make no sense, alone or together."""
        check_count(self.k, "k")
        check_choice(self.candidates, "candidates", ["all", "observed"])
        check_choice(self.debias, "debias", [None, "ips", "snips", "dr"])
        check_choice(self.unknown_users, "unknown_users", ["raise", "skip", "score"])
        check_number(self.max_weight, "max_weight", 1, also=["auto", None])
        if self.exclude_seen not in ("auto", True, False):
            raise ValueError(
                f"exclude_seen must be 'auto', True or False, not {self.exclude_seen!r}."
            )
        grader_columns(self.grader)
        for metric in metrics:
            check_choice(metric, "metric", PLAIN)
            if self.debias:
                check_choice(metric, "With debias, metric", DEBIASED | REWEIGHTED)
        check_one_propensity(self)
        if self.debias and self.candidates == "observed":
            raise ValueError("candidates='observed' is for randomised tests, which need no debias.")
        if self.debias and self.propensity_col is None and self.interactions is None:
            raise ValueError(_NO_PROPENSITIES)

    def known_propensities(self, X: Any) -> Column | None:
        """Resolve `propensity_col` for some held-out rows."""
        if self.propensity_col != AUTO:
            return self.propensity_col
        names = [] if sparse.issparse(X) or self.propensity else Table(X).names or []
        return PROPENSITY if PROPENSITY in names else None


class HeldOut(NamedTuple):
    """Merged held-out rows with their gains, and the whole log if it was given."""

    log: Log
    gains: np.ndarray
    theta: np.ndarray | None = None
    whole: Log | None = None
    grading: Grading | None = None  # how the gains were made, if they are grades

    def training(self) -> Log | None:
        """Return the whole log's pairs that are not held out, if it was given and has any."""
        if (whole := self.whole) is None:
            return None
        held = self.log.recoded(whole.user_map, whole.item_map)
        held = held.take((held.users >= 0) & (held.items >= 0))
        train = whole.take(~np.isin(whole.keys(), held.keys()))
        return train if len(train) else None

    def take(self, rows: np.ndarray) -> "HeldOut":
        """Keep some rows."""
        theta = None if self.theta is None else self.theta[rows]
        return HeldOut(self.log.take(rows), self.gains[rows], theta, self.whole, self.grading)


class Reader(NamedTuple):
    """How a recommender would read a table: after these steps, and by its fitted layout."""

    steps: list[Any]
    layout: Layout
    owner: str


def read_held_out(
    options: Options,
    reader: Reader | None,
    X: Any,
    y: Any,
    columns: dict[str, Any],
    strangers: bool = False,
) -> HeldOut:
    """Read rows, by the scorer's id columns if there is no `reader`; `columns` adds numbers.

    With `strangers`, the row numbers of a sparse X are not the ids of known users.
    """
    roles: dict[str, Column] = grader_columns(options.grader)
    everything = None
    if options.interactions is not None:
        given = split_argument(options.interactions, "interactions")
        everything = _read(options, reader, *given, roles)
        if options.debias and not (sparse.issparse(X) or sparse.issparse(given[0])):
            warn_of_any_time_split(
                Table(X), Table(given[0]), _id_columns(options, reader, Table(X))
            )
    if options.debias and (column := options.known_propensities(X)) is not None:
        roles = roles | {PROPENSITY: column}
    elif options.debias and everything is None:
        raise ValueError(_NO_PROPENSITIES)
    events = _read(options, reader, X, y, roles)
    if PROPENSITY in roles:
        check_probabilities(events.extras[PROPENSITY], f"Column {roles[PROPENSITY]!r}")
    if strangers:
        events = replace(events, user_map=IdMap.of_strangers(events.shape[0]))
    grader = fit_event_grader(options.grader, events if everything is None else everything)
    events = grade_events(grader, events)
    everything = everything and grade_events(grader, everything)
    basis = events if everything is None else everything
    if basis.counted and not events.counted and events.signal.max() != 1:
        raise ValueError("The held-out rows have a y, so pass the log as interactions=(X, y).")
    for name, values in columns.items():
        if name == "sample_weight":
            values = read_signal(values, X.shape[0] if sparse.issparse(X) else len(events), name)
        events.extras[name] = values[events.users] if sparse.issparse(X) else values

    rule = merge_rule(options.aggregate, options.grader, basis.signal, basis.counted)
    log, whole = events.merged(rule), None if everything is None else everything.merged(rule)
    if not log.signal.any():
        raise ValueError("No held-out row has a positive y, so there is nothing to find.")
    if options.grader is None and not options.debias:
        return HeldOut(log, log.signal, None, whole)
    grader = fit_grader(grader, log if whole is None else whole)
    theta = log.extras.get(PROPENSITY)
    grading = Grading(Layout({"user": 0, "item": 1}, None, 2), rule, grader, binary=False)
    if options.debias and theta is None and whole is not None:
        data = GradedLog(whole, grade_later(grader, whole).astype(np.float32), grading)
        known = log.recoded(whole.user_map, whole.item_map)
        exposure = cast(Exposure, estimated_exposure(options.propensity, data, _PROPENSITY_SEED))
        theta = exposure.theta(known.users, known.items)
    return HeldOut(log, grade_later(grader, log), theta, whole, grading)


def _id_columns(options: Options, reader: Reader | None, table: Table) -> list[int]:
    if reader is None:
        return [
            table.position(c, "user_col or item_col") for c in (options.user_col, options.item_col)
        ]
    return [] if reader.steps else reader.layout.find(table, PAIR, reader.owner)


def _read(
    options: Options, reader: Reader | None, X: Any, y: Any, roles: dict[str, Column]
) -> Events:
    """Take ids from what a recommender would see, and the scorer's own columns from X itself."""
    if sparse.issparse(X):
        return read_events(X, y, {"user": 0, "item": 1, **roles})[0]
    if reader is None:
        events, _ = read_events(X, y, {"user": options.user_col, "item": options.item_col})
    else:
        events = read_like(transformed(reader.steps, X), y, reader.layout, PAIR, reader.owner)
    table = Table(X)
    positions = {role: table.position(column, f"{role}_col") for role, column in roles.items()}
    return replace(events, extras=read_extras(table, positions))
