"""A fitted click model, and how it is learned from pages."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._data.ids import Coded, IdMap
from ..._data.pairs import group_pairs, look_up, sums_by
from ..._data.table import Layout, Table
from ..._threads import Workers
from ..position.estimate import bands
from .appeal import Counts, fit_appeal, rank_hints, state_factors
from .curve import examination_curves
from .evidence import ClickEvidence
from .likelihood import MOST_CHANCE
from .pages import LoggedPages, Pages

_MOST_GAP = 25  # positions since the last click; any more count as this many
_MOST_LOGGED_GAIN = 0.03  # on the logged ranker's own pages, its hints add up to nothing
_DOUBTFUL_IMPRESSIONS = 10  # no cell is surer of a click than if one of these had gone without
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
    # Format version 2 has neither of these.
    evidence: ClickEvidence | None
    state_factors: np.ndarray | None  # under "browsing", by position and gap

    @classmethod
    def fit(cls, log: LoggedPages, layout: Layout, curve: Any, workers: Workers) -> Self:
        """Estimate the examination, unless its `curve` is given, and then the appeal."""
        (session, position), item, context = log.pages, log.item, log.context
        band, n_gaps = bands(len(position.ids)), 1 if log.above is None else _MOST_GAP + 1
        cell, keys = _cells(item, context, workers)
        curves = examination_curves(log, cell, curve, workers)
        rank_effects = np.log(curves.click_rate / curves.examination)
        by_position = sums_by(position.codes, log.weights, len(band))
        rank_effects -= np.average(rank_effects, weights=by_position)

        states = look_up(band, position.codes, workers)
        if log.above is not None:
            states = states * n_gaps + _gaps(position.codes, log.above)
        states = 2 * states + (session.codes & 1)
        pooled = group_pairs(cell, states, (len(keys), 2 * (int(band[-1]) + 1) * n_gaps), workers)
        if log.weights is None:
            sums = pooled.counts().astype(np.float64), pooled.reduce(log.clicked, "sum", workers)
        else:
            sums = (
                pooled.reduce(log.weights, "sum"),
                pooled.reduce(log.weights * log.clicked, "sum"),
            )
        counts = Counts(pooled.rows, pooled.columns >> 1, pooled.columns & 1, *sums)
        groups = (
            [] if context is None else [g.astype(np.int32) for g in np.divmod(keys, len(item.ids))]
        )
        firsts = np.unique(band, return_index=True)[1]
        start = np.tile(curves.examination[firsts, None], n_gaps)
        fit = fit_appeal(counts, groups, start, rank_effects[firsts])
        examination = fit.examination[band]
        examination[:, 0] = curves.examination  # a given curve has no bands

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
            fit.base * _with_unknown(by_item, item),
            np.append(by_context, 1) if context is None else _with_unknown(by_context, context),
            examination,
            curves.intervals,
            fit.rank_slope * rank_effects,
            ClickEvidence.of(counts, fit, band, curves.intervals),
            None if log.above is None else state_factors(counts, fit, rank_effects[firsts])[band],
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

    def evidence_for(self, call: str) -> ClickEvidence:
        """Return the evidence, which this call needs."""
        if self.evidence is None:
            raise ValueError(f"{call} needs counts that this model was saved without. Refit it.")
        return self.evidence

    def judgments(self) -> pd.DataFrame:
        """Describe every cell."""
        evidence, appeal = self.evidence_for("judgments"), np.minimum(self.appeal[:-1], MOST_CHANCE)
        contexts, items = np.divmod(self.cells, len(self.item_map))
        low, high = evidence.bounds(appeal)
        return pd.DataFrame(
            {
                "context": None if self.context_map is None else self.context_map.ids[contexts],
                "item": self.item_map.ids[items],
                "impressions": self.shown[:-1],
                "clicks": evidence.clicks[:-1],
                "appeal": appeal,
                "low": low,
                "high": high,
            }
        )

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
            hints = rank_hints(self.rank_effects[own] - self.ranks[cells], self.shown[cells])
            gain = np.average(hints, weights=appeal * self.examination[own, 0]) - 1
            if layout == "auto" and clicked is None and gain > _MOST_LOGGED_GAIN:
                layout = "new"
            else:
                appeal *= hints
        if self.examination.shape[1] == 1:
            return np.minimum(appeal * self.examination[own, 0], MOST_CHANCE)
        examination, most = self.examination, np.full(len(cells), MOST_CHANCE)
        if self.state_factors is not None:
            most = np.minimum(1 - 1 / (self.shown[cells] + _DOUBTFUL_IMPRESSIONS), most)
            examination = examination if layout == "new" else examination * self.state_factors
        if clicked is None:
            return _marginal(pages, slots, appeal, examination, most)
        above = pages.last_click_above(clicked, workers)
        gaps = _gaps(own, np.where(above < 0, -1, slots[above]))
        return np.minimum(appeal * examination[own, gaps], most)

    def _slots(self, position: Coded) -> np.ndarray:
        """Return the fitted position that each of these is, or else the next below, or the last."""
        found = IdMap.of_sorted(self.positions).find(position.ids, "the position column")
        nearest = self.positions.searchsorted(position.ids).clip(max=len(self.positions) - 1)
        return np.where(found >= 0, found, nearest)


def _marginal(
    pages: Pages, slots: np.ndarray, appeal: np.ndarray, examination: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """Walk down the pages, with the chances of where each one's last click has been."""
    out, step = np.empty(len(appeal)), _STATES_PER_PASS // (len(slots) + 1) + 1
    batch, page = np.divmod(pages.session.codes, step)
    runs = group_pairs(batch, pages.position.codes, (int(batch.max()) + 1, len(slots)))
    for run, code in enumerate(runs.columns):
        if run == 0 or runs.rows[run] != runs.rows[run - 1]:
            last = np.zeros((min(step, len(pages.session.ids)), len(slots) + 1))
            last[:, 0] = 1  # no click yet
        rows = runs.order[runs.starts[run] : runs.starts[run + 1]]
        own = examination[slots[code], _gaps(slots[code], np.append(-1, slots[:code]))]
        before = last[page[rows], : code + 1]
        clicking = before * np.minimum(np.outer(appeal[rows], own), most[rows, None])
        out[rows] = clicking.sum(axis=1)
        last[page[rows], : code + 2] = np.column_stack([before - clicking, out[rows]])
    return out


def _gaps(slots: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return how far below the last click each slot lies, or 0 where `above` is -1."""
    return np.clip(slots - above, 1, _MOST_GAP) * (above >= 0)


def _cells(item: Coded, context: Coded | None, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cell, and each cell's key."""
    if context is None:
        has_rows = sums_by(item.codes, None, len(item.ids)) > 0
        return look_up(
            np.cumsum(has_rows, dtype=np.int32) - 1, item.codes, workers
        ), np.flatnonzero(has_rows)
    pairs = group_pairs(context.codes, item.codes, (len(context.ids), len(item.ids)), workers)
    return pairs.inverse(), pairs.rows.astype(np.int64) * len(item.ids) + pairs.columns


def _with_unknown(factors: np.ndarray, column: Coded) -> np.ndarray:
    """Append a factor of 1 for the last ids if they have no rows, and for an unknown one."""
    return np.pad(factors, (0, len(column.ids) + 1 - len(factors)), constant_values=1)
