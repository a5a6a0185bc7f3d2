"""Read a raw impression log: one row for each item that a page showed."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.ids import Coded
from ..._data.pairs import group_pairs
from ..._data.slots import distinct_impressions, in_page_order
from ..._data.table import Column, Layout, Table
from ..._threads import Workers
from ..position.lookup import number_rows, read_positions

_ARRAY_SLOTS = {"session": 0, "item": 1, "position": 2}


class Pages(NamedTuple):
    """Each row's page and position."""

    session: Coded
    position: Coded

    @classmethod
    def read(cls, table: Table, at: dict[str, int], workers: Workers) -> "Pages":
        """Without a position column, each page's rows count from 1 in the order given."""
        session = table.ids(at["session"], workers)
        if "position" in at:
            return cls(session, read_positions(table, at["position"], workers))
        return cls(session, number_rows(session))

    def take(self, rows: np.ndarray | slice) -> "Pages":
        """Keep some rows."""
        return Pages(self.session.take(rows), self.position.take(rows))

    def last_click_above(self, clicked: np.ndarray, workers: Workers) -> np.ndarray:
        """Return, for each row, the position code of its page's nearest click above it, or -1."""
        if in_page_order(*self):
            return _last_clicked(self.session.codes, self.position.codes, clicked > 0)
        shape = len(self.session.ids), len(self.position.ids)
        slots = group_pairs(self.session.codes, self.position.codes, shape, workers)
        has_click = slots.reduce(clicked, "max", workers) > 0
        return _last_clicked(slots.rows, slots.columns, has_click)[slots.inverse()]


class LoggedPages(NamedTuple):
    """The distinct impressions to learn from. Each array has an entry per row."""

    pages: Pages
    item: Coded
    context: Coded | None
    intended: Coded | None  # the column of swaps
    clicked: np.ndarray
    weights: np.ndarray | None
    above: np.ndarray | None  # `Pages.last_click_above`, if the model asks for it

    @classmethod
    def read(
        cls,
        table: Table,
        layout: Layout,
        clicked: np.ndarray,
        weights: np.ndarray | None,
        browsing: bool,
        workers: Workers,
    ) -> "LoggedPages":
        """Read a table. A row of weight 0 is left out, but its click is still above the next."""
        at, pages = layout.positions, Pages.read(table, layout.positions, workers)
        item = table.ids(at["item"], workers)
        context, intended = (
            table.ids(at[role], workers) if role in at else None for role in ("context", "swap")
        )
        above = pages.last_click_above(clicked, workers) if browsing else None
        shown = [item] if context is None else [item, context]
        rows = distinct_impressions(*pages, shown, clicked, workers)
        if weights is not None and not weights.all():
            rows = np.arange(len(table))[rows][weights[rows] > 0]
        return cls(
            pages.take(rows),
            item.take(rows),
            context and context.take(rows),
            intended and intended.take(rows),
            clicked[rows],
            None if weights is None else weights[rows],
            None if above is None else above[rows],
        )


def _last_clicked(pages: np.ndarray, positions: np.ndarray, has_click: np.ndarray) -> np.ndarray:
    """Do as `Pages.last_click_above`, for distinct slots in order."""
    starts = pages.astype(np.int64) << 32
    latest = np.full(len(pages), -1)
    np.add(starts[:-1], positions[:-1], out=latest[1:], where=has_click[:-1])
    np.maximum.accumulate(latest, out=latest)
    latest -= starts  # which is negative for a click on an earlier page
    return np.maximum(latest, -1, out=latest).astype(np.int32)


def page_layout(table: Table, estimator: Any) -> Layout:
    """Resolve the columns; in a table without names, the default ones are the first three."""
    roles = [*_ARRAY_SLOTS, "context", "swap"]
    columns: dict[str, Column | None] = {role: getattr(estimator, f"{role}_col") for role in roles}
    for role in "session", "item":
        if columns[role] is None:
            raise ValueError(f"{role}_col must name a column; it cannot be None.")
    if not any(isinstance(name, str) for name in table.names or []):
        for role, slot in _ARRAY_SLOTS.items():
            if columns[role] == role:
                columns[role] = None if role == "position" and table.n_columns <= slot else slot
    return Layout.of(table, columns)
