"""Read a table of anchor-item rows into integer codes, impressions and clicks."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.checks import check_probabilities, refuse_rows
from .._data.ids import Coded, IdMap
from .._data.table import Column, Layout, Table, read_signal
from .._threads import Workers

CHUNK = 1 << 17
_DEFAULT_SLOTS = {"anchor": 0, "item": 1, "position": 2, "session": 3}


@dataclass(frozen=True)
class CoClicks:
    """Row r shows ``items[r]`` beside ``anchors[r]``, ``counts[r]`` times (once, if None)."""

    item_map: IdMap
    anchors: np.ndarray
    items: np.ndarray
    clicks: np.ndarray
    counts: np.ndarray | None

    def __len__(self) -> int:
        return len(self.items)

    def impressions(self, which: Any = slice(None)) -> np.ndarray:
        """Return the number of impressions in these rows."""
        return np.ones(len(self.items[which])) if self.counts is None else self.counts[which]

    def draw(self, share: float, seed: int, workers: Workers) -> np.ndarray:
        """Mark the rows of a random share of the pairs, a-b together with b-a."""
        tickets = np.random.default_rng(seed).integers(2**32, size=len(self.item_map), dtype="u4")
        drawn = np.empty(len(self), dtype=bool)

        def mark(part: slice) -> None:
            sums = tickets.take(self.anchors[part]) + tickets.take(self.items[part])
            drawn[part] = sums < int(2**32 * share)

        workers.slices(mark, len(self), CHUNK)
        return drawn

    def sample(self, size: int, seed: int, workers: Workers) -> np.ndarray:
        """Return the numbers of all rows, or of about `size` that make up whole pairs."""
        if len(self) > size:
            chosen = np.flatnonzero(self.draw(size / len(self), seed, workers))
            if len(chosen) > size // 2:  # or else a few pairs hold most of the rows
                return chosen
        return np.arange(len(self))


def look_up(values: np.ndarray, codes: np.ndarray, workers: Workers) -> np.ndarray:
    """Return ``values[codes]`` without the 64-bit copy of all codes that NumPy would make."""
    out = np.empty(len(codes), dtype=values.dtype)
    workers.slices(lambda part: np.copyto(out[part], values.take(codes[part])), len(out), CHUNK)
    return out


def find_columns(table: Table, estimator: Any, roles: list[str]) -> Layout:
    """Resolve an estimator's ``<role>_col`` parameters, of which the defaults are lenient.

    A default name that X lacks means the usual place in an array. In a frame it means the first
    two columns for the anchor and the item, and no column for the position and the session.
    """
    columns: dict[str, Column | None] = {role: getattr(estimator, f"{role}_col") for role in roles}
    names = [name for name in table.names or [] if isinstance(name, str)]
    lenient = [r for r in roles if r in _DEFAULT_SLOTS and columns[r] == r and r not in names]
    taken = {
        table.position(column, f"{role}_col")
        for role, column in columns.items()
        if column is not None and role not in lenient
    }
    for role in lenient:
        slot = _DEFAULT_SLOTS[role]
        if slot >= 2:
            columns[role] = None if names or slot in taken or slot >= table.n_columns else slot
        elif not names or slot not in taken:
            columns[role] = slot
    return Layout.of(table, columns)


def read_rows(table: Table, layout: Layout, y: Any, owner: str, workers: Workers) -> CoClicks:
    """Read the training rows, with anchors and items coded against one list of ids."""
    at = layout.positions
    anchor, item = (table.ids(at[role], workers) for role in ("anchor", "item"))
    clicks, counts = read_clicks(table, at.get("count"), y, owner)
    check_any_click(clicks, owner)
    joined = IdMap.of_sorted(item.ids).extended(anchor.ids, table.label(at["anchor"]))
    item_map = IdMap.of_sorted(joined.ids[joined.sorter])
    anchors, items = (_recode(column, item_map, workers) for column in (anchor, item))
    return CoClicks(item_map, anchors, items, clicks, counts)


def check_any_click(clicks: np.ndarray, owner: str) -> None:
    """Refuse training rows without a click."""
    if not clicks.any():
        raise ValueError(
            f"y has no click in its {len(clicks)} sample(s); {owner} cannot learn from one class."
        )


def read_clicks(
    table: Table, count_at: int | None, y: Any, owner: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's clicks and, where rows are pooled, its impressions."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    clicks = read_signal(y, len(table))
    if count_at is None:
        if clicks.max() > 1:
            warnings.warn(
                "y has values above 1, which count as one click each. If a row stands for "
                "several impressions, name the column that counts them in count_col.",
                stacklevel=4,
            )
            clicks = np.minimum(clicks, 1)
        return clicks, None
    counts = table.numbers(count_at)
    refuse_rows(counts <= 0, table.label(count_at), "a count that is not positive", counts)
    refuse_rows(clicks > counts, "y", "more clicks than count_col has impressions", clicks)
    return clicks, counts


def read_propensities(table: Table, position: int) -> np.ndarray:
    """Read a column of logged probabilities."""
    return check_probabilities(table.numbers(position), table.label(position))


def _recode(column: Coded, item_map: IdMap, workers: Workers) -> np.ndarray:
    if len(column.ids) == len(item_map):
        return column.codes
    return look_up(item_map.find(column.ids, "X"), column.codes, workers)
