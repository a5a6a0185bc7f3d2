"""Turn an impression log into the anchor-item rows that the co-click estimators read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._clicks.position.lookup import number_rows, read_positions
from .._data.checks import check_choice, refuse_rows, warn
from .._data.ids import Coded
from .._data.limits import check_bytes
from .._data.outliers import warn_of_dominant
from .._data.pairs import expand_ranges, group_pairs, offsets
from .._data.slots import warn_of_shared_slots
from .._data.table import Column, Table
from .._threads import Workers

ROLES = "session", "item", "position", "click"
MOST_PAIRS_PER_SESSION = 10_000_000
_OUTPUT = ("anchor", "item", "position", "session")
_CHUNK = 1 << 16
_BYTES_PER_PAIR = 52


class _Spans(NamedTuple):
    """Each anchor's page and row, and the run of rows that it anchors."""

    pages: np.ndarray
    anchors: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


def coclick_pairs(
    log: Any,
    pairing: str = "all",
    *,
    session_col: Column = "session",
    item_col: Column = "item",
    position_col: Column | None = "position",
    click_col: Column = "click",
    keep: Sequence[str] = (),
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Pair each page's clicked items with the other items that it showed.

    A page without a click gives no rows, and a log that gives none gets a warning. An item is
    never paired with itself. One that a page shows twice counts as two impressions, but under
    ``pairing="all"`` it anchors only once. One page may give ten million pairs at most.

    Parameters
    ----------
    log : dataframe or array of shape (n_impressions, n_columns)
        One row per item shown on a page, clicked or not, in any order.
    pairing : {"all", "first", "previous"}, default="all"
        Which click anchors an impression; choose the one that matches how clicks arise.

        - ``"all"``: every click anchors every other item of its page.
        - ``"first"``: the topmost click anchors the items below it, as on a page of items
          related to that one. Items above it are unclicked by definition, and are left out.
        - ``"previous"``: each item is anchored by the nearest click above it.
    session_col : str or int, default="session"
        The column that identifies the page.
    item_col : str or int, default="item"
        The column of item ids.
    position_col : str, int or None, default="position"
        The column of positions, whose sorted order runs from the top of the page down. With
        None, each page's rows are numbered from 1 in the order of the log.
    click_col : str or int, default="click"
        The column of clicks. Any positive number counts as one click.
    keep : sequence of str, default=()
        Further columns to copy from each item's row, such as logged propensities.
    n_jobs : int or None, default=None
        The number of threads; None means all cores.

    Returns
    -------
    X : pandas.DataFrame
        The columns ``anchor``, ``item``, ``position`` (the item's) and ``session``, then `keep`.
    y : ndarray of shape (n_rows,)
        1 where the item was clicked, else 0.
    groups : ndarray of shape (n_rows,)
        The session, for :class:`~sklearn.model_selection.GroupKFold`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdebias.preprocessing import coclick_pairs
    >>> log = pd.DataFrame(
    ...     {"session": 7, "item": ["a", "b", "c"], "position": [1, 2, 3], "click": [1, 0, 1]}
    ... )
    >>> X, y, groups = coclick_pairs(log)
    >>> X.assign(click=y)
      anchor item  position  session  click
    0      a    b         2        7      0
    1      a    c         3        7      1
    2      c    a         1        7      1
    3      c    b         2        7      0
    """
    check_choice(pairing, "pairing", ("all", "first", "previous"))
    keep = [keep] if isinstance(keep, str) else list(keep)
    if taken := [name for name in keep if name in _OUTPUT]:
        raise ValueError(f"keep names {taken}, which the result already has; rename the column.")
    table = Table(log, "log")
    columns = dict(zip(ROLES, (session_col, item_col, position_col, click_col), strict=True))
    with Workers(n_jobs) as workers:
        X, y, groups = paired(table, pairing, columns, keep, workers)
    if X.empty:
        warn(f"The log gives no pair: {_why_empty(table, columns)}.")
    return X, y, groups


def paired(
    table: Table, pairing: str, columns: Mapping[str, Any], keep: list[str], workers: Workers
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Do as `coclick_pairs`, given the column of each of the `ROLES`."""
    at = {role: table.position(c, f"{role}_col") for role, c in columns.items() if c is not None}
    kept = {name: table.series(table.position(name, "keep")).array for name in keep}
    session, item = table.ids(at["session"], workers), table.ids(at["item"], workers)
    position = (
        read_positions(table, at["position"], workers) if "position" in at else number_rows(session)
    )
    clicked = _read_clicked(table, at["click"])
    warn_of_shared_slots(session, position, workers)
    warn_of_dominant("session", session, clicked, "clicks")
    anchors, rows = _pair_rows(session, position, item.codes, clicked, pairing, workers)

    def gather(column: Coded, at: np.ndarray) -> np.ndarray:
        ids, codes = column.ids, column.codes
        return workers.fill(np.empty(len(at), ids.dtype), lambda s: ids.take(codes.take(at[s])))

    values = [gather(item, anchors), *(gather(c, rows) for c in (item, position, session))]
    y = gather(Coded(clicked.view(np.int8), np.arange(2, dtype=np.int32)), rows)
    groups = values[-1].view()
    groups.flags.writeable = False  # it shares its memory with X
    data = dict(zip(_OUTPUT, values, strict=True)) | {name: kept[name][rows] for name in kept}
    return pd.DataFrame(data, copy=False), y, groups


def _why_empty(table: Table, columns: Mapping[str, Any]) -> str:
    session, click = (table.position(columns[role], f"{role}_col") for role in ("session", "click"))
    if not _read_clicked(table, click).any():
        return "it has no click"
    if len(table.ids(session).ids) == len(table):
        return "every session has one row, so session_col may name the wrong column"
    return "no click has another item on its page (below it, unless pairing='all')"


def _read_clicked(table: Table, column: int) -> np.ndarray:
    clicks = np.asarray(table.column(column))
    if clicks.dtype.kind not in "biu":
        clicks = table.numbers(column)
    refuse_rows(clicks < 0, table.label(column), "a negative value", clicks)
    return clicks > 0


def _pair_rows(
    session: Coded,
    position: Coded,
    items: np.ndarray,
    clicked: np.ndarray,
    pairing: str,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log's rows of each pair's anchor and item, working on a few pages at a time."""
    pages, slots, order = session.codes, position.codes, None
    same_page = pages[1:] == pages[:-1]
    if (pages[1:] < pages[:-1]).any() or (same_page & (slots[1:] < slots[:-1])).any():
        order = group_pairs(pages, slots, (len(session.ids), len(position.ids)), workers).order
        pages, items, clicked = pages[order], items[order], clicked[order]
    cuts = [*np.unique(pages.searchsorted(pages[::_CHUNK])), len(pages)]

    parts = list(map(slice, cuts, cuts[1:]))
    spans = workers.map(lambda at: _spans(pages[at], items[at], clicked[at], pairing), parts)
    _check_size(spans, session.ids)

    def pair_part(number: int) -> np.ndarray:
        part, (_, anchors, starts, lengths) = parts[number], spans[number]
        rows = np.array([anchors.repeat(lengths), expand_ranges(starts, lengths)], dtype=np.int32)
        rows += part.start
        rows = rows.compress(items.take(rows[0]) != items.take(rows[1]), axis=1)
        return rows if order is None else order.take(rows)

    anchors, rows = np.hstack(workers.map(pair_part, range(len(parts))))
    return anchors, rows


def _spans(pages: np.ndarray, items: np.ndarray, clicked: np.ndarray, pairing: str) -> _Spans:
    """Find the anchors in the rows of whole, consecutive pages that are in order of position."""
    edges = offsets(np.bincount(pages - pages[0]))
    clicks = np.flatnonzero(clicked)
    page = pages[clicks] - pages[0]
    starts, stops = clicks + 1, edges[page + 1]
    anchoring = np.arange(len(clicks))
    if pairing == "all":
        starts = edges[page]
        keys = (page.astype(np.int64) << 32) | items[clicks]
        anchoring = np.sort(np.unique(keys, return_index=True)[1])
    elif pairing == "first":
        anchoring = np.flatnonzero(np.diff(page, prepend=-1))
    else:
        stops[:-1] = np.minimum(stops[:-1], starts[1:])
    return _Spans(
        *(values[anchoring] for values in (pages[clicks], clicks, starts, stops - starts))
    )


def _check_size(spans: list[_Spans], sessions: np.ndarray) -> None:
    """Refuse before pairing: a page's pairs may grow with the square of its length."""
    totals = [int(part.lengths.sum()) for part in spans]
    for part, total in zip(spans, totals, strict=True):
        if total > MOST_PAIRS_PER_SESSION:
            sizes = pd.Series(part.lengths).groupby(part.pages).sum()
            if sizes.max() > MOST_PAIRS_PER_SESSION:
                raise ValueError(
                    f"The session {sessions[[sizes.idxmax()]].tolist()[0]!r} alone would give "
                    f"{sizes.max():,} pairs, and the limit is {MOST_PAIRS_PER_SESSION:,}. Drop or "
                    "split it, as it may be a bot's or a placeholder, or use pairing='previous'."
                )
    advice = "Drop the longest sessions, or use pairing='previous' or skdebias.dask.coclick_pairs."
    check_bytes(_BYTES_PER_PAIR * sum(totals), f"Making {sum(totals):,} pairs", advice)
