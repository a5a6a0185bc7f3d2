"""Read a table of anchor-item rows into integer codes, impressions and clicks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.ids import Coded, IdMap
from ..._data.impressions import check_any_click, read_clicks
from ..._data.pairs import look_up
from ..._data.table import Layout, Table
from ..._threads import Workers

CHUNK = 1 << 17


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


def _recode(column: Coded, item_map: IdMap, workers: Workers) -> np.ndarray:
    if len(column.ids) == len(item_map):
        return column.codes
    return look_up(item_map.find(column.ids, "X"), column.codes, workers)
