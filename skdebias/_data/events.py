"""User–item rows as COO arrays: single events, and the log of pairs that they merge into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._threads import SERIAL, Workers
from .checks import warn
from .derived import derived
from .ids import IdMap
from .pairs import PairGroups, expand_ranges, group_pairs, row_offsets, sums_by

# The extras of a log with times: when each pair was last and first clicked, and how often. A pair
# without a click has the times of its other rows.
TIME, FIRST_TIME, N_EVENTS = "time", "first_time", "n_events"
EXAMINATIONS = "examinations"  # in an impression log, how often each pair is expected to be seen
PROPENSITY = "propensity"
# In a log with propensities: how many of a pair's events had a known one, and how many of those
# were clicks.
SHOWN, SHOWN_CLICKS = "shown", "shown_clicks"
DISLIKED = "disliked"  # when a pair was last disliked, or -inf; without times, 0 stands for any


@dataclass(frozen=True, eq=False)
class Events:
    """Rows of (user, item, signal) in the order given; a pair may occur many times.

    `extras` holds each event's further values by role, such as a known propensity, or the time,
    type or position that a grader names. Only `merged` combines them. `counted` says that no y
    was given, so that the signal counts events, and `time_kind` what the times were read from.
    """

    users: np.ndarray
    items: np.ndarray
    signal: np.ndarray
    user_map: IdMap
    item_map: IdMap
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    counted: bool = False
    time_kind: str | None = None

    def __len__(self) -> int:
        return len(self.users)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and items."""
        return len(self.user_map), len(self.item_map)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Keep some rows, and every id."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            signal=self.signal[rows],
            extras={role: values[rows] for role, values in self.extras.items()},
        )

    def recoded(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Number the rows by other maps; an id that they lack becomes -1."""
        users = user_map.renumber(self.users, self.user_map, "the user column")
        items = item_map.renumber(self.items, self.item_map, "the item column")
        return replace(self, users=users, items=items, user_map=user_map, item_map=item_map)

    def extended(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Take on maps that extend the present ones."""
        return replace(self, user_map=user_map, item_map=item_map)

    def timed(self, times: np.ndarray, kind: str) -> Self:
        """Give single events these times."""
        extras = {TIME: times, FIRST_TIME: times, N_EVENTS: np.broadcast_to(1.0, len(times))}
        return replace(self, extras=self.extras | extras, time_kind=kind)

    def with_dislikes(self) -> Self:
        """Turn negative signals into zeros that, in `merged`, override all but later events."""
        disliked = np.where(self.signal < 0, self.extras.get(TIME, 0.0), -np.inf)
        return replace(self, signal=self.signal.clip(0), extras=self.extras | {DISLIKED: disliked})

    def merged(self, rule: str, workers: Workers = SERIAL) -> "Log":
        """Merge repeated pairs: the signal by `rule`, other numbers by mean, labels by first."""
        groups = group_pairs(self.users, self.items, self.shape, workers)
        signals, extras = self.signal, self.extras
        if DISLIKED in extras:
            last_dislikes = groups.reduce(extras[DISLIKED], "max", workers)[groups.inverse()]
            signals = signals * (extras.get(TIME, 0.0) > last_dislikes)
        if rule == "last":
            signal = _last_signals(signals, extras[TIME], groups, workers)
        else:
            signal = groups.reduce(signals, rule, workers)
        if len(signal) < len(self) and not np.isfinite(signal).all():
            raise ValueError("y is so large that merging a repeated pair overflows; rescale it.")
        if TIME in extras and not signals.all():
            is_dated = (signals > 0) | (signal == 0)[groups.inverse()]
            extras = extras | {
                TIME: np.where(is_dated, extras[TIME], -np.inf),
                FIRST_TIME: np.where(is_dated, extras[FIRST_TIME], np.inf),
                N_EVENTS: extras[N_EVENTS] * (signals > 0),
            }
        extras = {role: _merged(role, values, groups, workers) for role, values in extras.items()}
        maps = self.user_map, self.item_map
        return Log(groups.rows, groups.columns, signal, *maps, extras, self.counted)

    @classmethod
    def stacked(cls, parts: Sequence["Events"]) -> Self:
        """Join rows under the last part's maps, which must extend the others'."""
        last = parts[-1]
        return cls(
            np.concatenate([part.users for part in parts]),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.signal for part in parts]),
            last.user_map,
            last.item_map,
            {role: np.concatenate([part.extras[role] for part in parts]) for role in last.extras},
            last.counted,
        )


class Log(Events):
    """Merged events: pairs are distinct, and sorted by user and then item."""

    @derived
    def indptr(self) -> np.ndarray:
        """Return where each user's rows start."""
        return row_offsets(self.users, len(self.user_map))

    @derived
    def item_counts(self) -> np.ndarray:
        """Return each item's number of rows."""
        return sums_by(self.items, None, len(self.item_map))

    @derived
    def signal_range(self) -> tuple[float, float]:
        """Return the smallest signal and the largest."""
        return float(self.signal.min(initial=np.inf)), float(self.signal.max(initial=0))

    def keys(self) -> np.ndarray:
        """Return one integer per row, which identifies and orders its pair."""
        return self.users.astype(np.int64) * len(self.item_map) + self.items

    def find(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the row of each of these pairs, or -1. An item of -1 matches nothing."""
        keys, wanted = np.append(self.keys(), -1), users * np.int64(len(self.item_map)) + items
        places = keys[:-1].searchsorted(wanted)
        return np.where((keys[places] == wanted) & (items >= 0), places, -1)

    def entries_of(self, users: np.ndarray) -> np.ndarray:
        """Return the numbers of all these users' rows."""
        indptr = self.indptr()
        return expand_ranges(indptr[users], indptr[users + 1] - indptr[users])

    def of_users(self, chosen: np.ndarray) -> tuple[np.ndarray, Self, np.ndarray]:
        """Return the marked users' rows, their log with them numbered from 0, and its entries."""
        rows = np.flatnonzero(chosen)
        entries = self.entries_of(rows)
        users = np.arange(len(rows), dtype=np.int32).repeat(np.diff(self.indptr())[rows])
        own = replace(self.take(entries), users=users, user_map=IdMap.of_strangers(len(rows)))
        return rows, own, entries

    def confidences(self) -> np.ndarray | None:
        """Return how much each pair of an impression log counts; None if all count alike."""
        if EXAMINATIONS not in self.extras:
            return None
        return np.sqrt(np.maximum(self.extras[EXAMINATIONS], self.signal), dtype=np.float32)

    def compact(self) -> Self:
        """Halve the signal's memory if that loses nothing, as with counts and stars."""
        with np.errstate(over="ignore"):
            if len(self) and self.signal[0] != np.float32(self.signal[0]):
                return self
            single = self.signal.astype(np.float32)
        return replace(self, signal=single) if (single == self.signal).all() else self


def _last_signals(
    signal: np.ndarray, times: np.ndarray, groups: PairGroups, workers: Workers
) -> np.ndarray:
    """Return each pair's signal at its latest time; of several at that time, the smallest."""
    is_last = times == groups.reduce(times, "max", workers)[groups.inverse()]
    largest = groups.reduce(np.where(is_last, signal, -np.inf), "max", workers)
    smallest = -groups.reduce(np.where(is_last, -signal, -np.inf), "max", workers)
    if n_tied := np.count_nonzero(largest != smallest):
        warn(
            f"{n_tied} pair(s) end in different events at the same time, so aggregate='last' takes "
            "the smallest, as for a purchase and its return. Give finer times to put them in order."
        )
    return smallest


def _merged(role: str, values: np.ndarray, groups: PairGroups, workers: Workers) -> np.ndarray:
    if role == FIRST_TIME:
        return -groups.reduce(-values, "max", workers)
    if role in (TIME, DISLIKED):
        return groups.reduce(values, "max", workers)
    if role in (N_EVENTS, EXAMINATIONS, SHOWN, SHOWN_CLICKS):
        return groups.reduce(values, "sum", workers)
    if values.dtype.kind == "f" and len(groups.rows) < len(values):
        return groups.reduce(values, "mean", workers)
    return values[groups.order[groups.starts[:-1]]]
