"""A fitted click model, and how it is learned from pages."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.checks import warn
from .._data.ids import Coded, IdMap
from .._data.pairs import group_pairs, look_up, sums_by
from .._data.slots import distinct_impressions
from .._data.table import Layout, Table
from .._position.estimate import Impressions, bands, estimate_curves
from .._threads import Workers
from .appeal import Counts, fit_appeal
from .likelihood import MOST_CHANCE
from .pages import Pages

_MOST_GAP = 25  # positions since the last click; any more count as this many
_SILENT_GAIN = 0.03
_MOST_COMPARED = 1_000_000
_STATES_PER_PASS = 1 << 22


@dataclass(frozen=True)
class ClickSnapshot:
    """Appeal by cell, which is an item in a context, and examination by position and gap.

    `cells` are sorted keys, context × number of items + item. Each of the arrays by item, by
    context and by cell ends with an entry for an unknown one.
    """

    layout: Layout
    item_map: IdMap
    context_map: IdMap | None
    positions: np.ndarray
    cells: np.ndarray
    appeal: np.ndarray
    ranks: np.ndarray
    shown: np.ndarray
    item_appeal: np.ndarray
    context_factors: np.ndarray
    examination: np.ndarray
    intervals: np.ndarray
    rank_effects: np.ndarray

    @classmethod
    def fit(
        cls, table: Table, layout: Layout, clicked: np.ndarray, browsing: bool, workers: Workers
    ) -> Self:
        """Estimate the examination within cells, and then the appeal."""
        at, pages = layout.positions, Pages.read(table, layout.positions, workers)
        shown = [table.ids(at[role], workers) for role in ("item", "context") if role in at]
        rows = distinct_impressions(*pages, shown, clicked, workers)
        pages, clicked, item = pages.take(rows), clicked[rows], shown[0].take(rows)
        position, context = pages.position, shown[1].take(rows) if "context" in at else None
        band, n_gaps = bands(len(position.ids)), _MOST_GAP + 1 if browsing else 1
        cell, keys = item.codes, np.arange(len(item.ids))
        if context is not None:
            shape = len(context.ids), len(item.ids)
            pairs = group_pairs(context.codes, item.codes, shape, workers)
            cell, keys = pairs.inverse(), pairs.rows.astype(np.int64) * shape[1] + pairs.columns

        states, unclicked_above = (
            look_up(band, position.codes, workers),
            np.ones(len(cell), dtype=bool),
        )
        if browsing:
            above = pages.last_click_above(clicked, workers)
            states = states * n_gaps + _gaps(position.codes, above)
            unclicked_above = above < 0
        curves = _curves(pages, cell, clicked, unclicked_above, workers)
        rank_effects = np.log(curves.click_rate / curves.examination)
        rank_effects -= np.average(rank_effects, weights=sums_by(position.codes, None, len(band)))

        states = 2 * states + (pages.session.codes & 1)
        pooled = group_pairs(cell, states, (len(keys), 2 * (int(band[-1]) + 1) * n_gaps), workers)
        sums = pooled.counts().astype(np.float64), pooled.reduce(clicked, "sum", workers)
        groups = [] if context is None else [g.astype(np.int32) for g in np.divmod(keys, shape[1])]
        firsts = np.unique(band, return_index=True)[1]
        start = np.tile(curves.examination[firsts, None], n_gaps)
        fit = fit_appeal(
            Counts(pooled.rows, pooled.columns >> 1, pooled.columns & 1, *sums),
            groups,
            start,
            rank_effects[firsts],
        )
        by_context, by_item = fit.factors or (np.ones(1), np.ones(len(item.ids)))
        return cls(
            layout,
            IdMap.of_sorted(item.ids),
            None if context is None else IdMap.of_sorted(context.ids),
            position.ids,
            keys,
            np.append(fit.appeal, 0),
            np.append(fit.rank_slope * fit.ranks, 0),
            np.append(fit.shown, 0),
            fit.base * np.append(by_item, 1),
            np.append(by_context, 1),
            fit.examination[band],
            curves.intervals,
            fit.rank_slope * rank_effects,
        )

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        labels = self.positions.tolist()
        return self.layout.attributes() | {
            "item_ids_": self.item_map.ids,
            "examination_": dict(zip(labels, self.examination[:, 0].tolist(), strict=True)),
            "examination_interval_": dict(
                zip(labels, map(tuple, self.intervals.tolist()), strict=True)
            ),
        }

    def columns(self, table: Table, roles: list[str], owner: str) -> dict[str, int]:
        """Find those of these roles that the fit had a column for."""
        roles = [role for role in self.layout.positions if role in roles]
        return dict(zip(roles, self.layout.find(table, roles, owner), strict=True))

    def appeal_of(self, table: Table, at: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's appeal, and its cell or -1."""
        items = self.item_map.locate(table.ids(at["item"]), table.label(at["item"]))
        contexts = np.zeros(len(items), dtype=np.int64)
        if self.context_map is not None:
            contexts += self.context_map.locate(
                table.ids(at["context"]), table.label(at["context"])
            )
        keys = contexts * len(self.item_map) + items
        cells = self.cells.searchsorted(keys).clip(max=len(self.cells) - 1)
        cells[(self.cells[cells] != keys) | (items < 0)] = -1
        prior = self.item_appeal[items] * self.context_factors[contexts]
        return np.minimum(np.where(cells < 0, prior, self.appeal[cells]), MOST_CHANCE), cells

    def chances(
        self,
        table: Table,
        at: dict[str, int],
        clicked: np.ndarray | None,
        layout: str,
        workers: Workers,
    ) -> np.ndarray:
        """Return each row's chance of a click, given the clicks above it if they are known.

        `layout` is `predict_click`'s.
        """
        (appeal, cells), pages = self.appeal_of(table, at), Pages.read(table, at, workers)
        slots = self._slots(pages.position)
        own = slots[pages.position.codes]
        if layout != "new":
            # Where the ranker puts a row now is one more hint, which matters for cells with few.
            hints = np.exp((self.rank_effects[own] - self.ranks[cells]) / (self.shown[cells] + 1))
            if layout == "auto" and clicked is None:
                _warn_if_flattered(hints, appeal * self.examination[own, 0])
            appeal *= hints
        if self.examination.shape[1] == 1:
            return np.minimum(appeal * self.examination[own, 0], MOST_CHANCE)
        if clicked is None:
            return self._marginal(pages, slots, appeal)
        above = pages.last_click_above(clicked, workers)
        gaps = _gaps(own, np.where(above < 0, -1, slots[above]))
        return np.minimum(appeal * self.examination[own, gaps], MOST_CHANCE)

    def _slots(self, position: Coded) -> np.ndarray:
        """Return the fitted position that each of these is, or else the next below, or the last."""
        found = IdMap.of_sorted(self.positions).find(position.ids, "the position column")
        nearest = self.positions.searchsorted(position.ids).clip(max=len(self.positions) - 1)
        return np.where(found >= 0, found, nearest)

    def _marginal(self, pages: Pages, slots: np.ndarray, appeal: np.ndarray) -> np.ndarray:
        """Walk down the pages, with the chances of where each one's last click has been."""
        out, step = np.empty(len(appeal)), _STATES_PER_PASS // (len(slots) + 1) + 1
        batch, page = np.divmod(pages.session.codes, step)
        runs = group_pairs(batch, pages.position.codes, (int(batch.max()) + 1, len(slots)))
        for run, code in enumerate(runs.columns):
            if run == 0 or runs.rows[run] != runs.rows[run - 1]:
                last = np.zeros((min(step, len(pages.session.ids)), len(slots) + 1))
                last[:, 0] = 1  # no click yet
            rows = runs.order[runs.starts[run] : runs.starts[run + 1]]
            examination = self.examination[
                slots[code], _gaps(slots[code], np.append(-1, slots[:code]))
            ]
            before = last[page[rows], : code + 1]
            clicking = before * np.minimum(np.outer(appeal[rows], examination), MOST_CHANCE)
            out[rows] = clicking.sum(axis=1)
            last[page[rows], : code + 2] = np.column_stack([before - clicking, out[rows]])
        return out


def _warn_if_flattered(hints: np.ndarray, chances: np.ndarray) -> None:
    if (gain := np.average(hints, weights=chances) - 1) > _SILENT_GAIN:
        warn(
            f"These pages get {gain:.0%} more clicks because their positions count as evidence of "
            "appeal. That holds only for the logged ranker's pages: pass layout='new' to forecast "
            "an order of your own, or layout='logged' if they are that ranker's."
        )


def _gaps(slots: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return how far below the last click each slot lies, or 0 where `above` is -1."""
    return np.clip(slots - above, 1, _MOST_GAP) * (above >= 0)


def _curves(
    pages: Pages, cell: np.ndarray, clicked: np.ndarray, usable: np.ndarray, workers: Workers
) -> Any:
    """Compare positions within cells, on the `usable` rows; of a large log, on some cells'."""
    position, clicks = pages.position, clicked
    if not usable.all():
        position, clicks = position.take(usable), clicked[usable]
    if len(clicks) > _MOST_COMPARED:
        drawn = np.random.default_rng(0).random(int(cell.max()) + 1) < _MOST_COMPARED / len(clicks)
        if np.count_nonzero(sample := usable & look_up(drawn, cell, workers)) > _MOST_COMPARED / 2:
            usable = sample
    rows = np.flatnonzero(usable)
    keys = cell[rows], np.zeros(len(rows), dtype=np.int32)
    values = (
        pages.position.codes[rows],
        np.ones(len(rows)),
        clicked[rows],
        pages.session.codes[rows],
    )
    return estimate_curves(position, None, clicks, Impressions(keys, *values), workers)
