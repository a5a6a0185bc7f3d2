"""Turn an impression log into the anchor-item rows that the co-click estimators read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_choice, refuse_rows
from .._data.ids import Coded
from .._data.pairs import expand_ranges, group_pairs, offsets
from .._data.table import Column, Table
from .._position.lookup import number_rows, read_positions
from .._threads import Workers

_OUTPUT = ("anchor", "item", "position", "session")
_CHUNK = 1 << 16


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

    A page without a click gives no rows. An item is never paired with itself. One that a page
    shows twice counts as two impressions, but under ``pairing="all"`` it anchors only once.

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
    kept = {name: np.asarray(table.column(table.position(name, "keep"))) for name in keep}
    with Workers(n_jobs) as workers:
        session = table.ids(table.position(session_col, "session_col"), workers)
        item = table.ids(table.position(item_col, "item_col"), workers)
        position = (
            number_rows(session)
            if position_col is None
            else read_positions(table, table.position(position_col, "position_col"), workers)
        )
        clicked = _read_clicked(table, table.position(click_col, "click_col"))
        anchors, rows = _pair_rows(session, position, item.codes, clicked, pairing, workers)

        def gather(column: Coded, at: np.ndarray) -> np.ndarray:
            out = np.empty(len(at), dtype=column.ids.dtype)
            ids, codes = column.ids, column.codes
            workers.slices(
                lambda s: np.copyto(out[s], ids.take(codes.take(at[s]))), len(at), _CHUNK
            )
            return out

        columns = [gather(item, anchors), *(gather(c, rows) for c in (item, position, session))]
        y = gather(Coded(clicked.view(np.int8), np.arange(2, dtype=np.int32)), rows)
    groups = columns[-1].view()
    groups.flags.writeable = False  # it shares its memory with X
    data = dict(zip(_OUTPUT, columns, strict=True)) | {name: kept[name][rows] for name in kept}
    return pd.DataFrame(data, copy=False), y, groups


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

    def pair_part(part: slice) -> np.ndarray:
        rows = np.array(_pair(pages[part], items[part], clicked[part], pairing), dtype=np.int32)
        rows += part.start
        return rows if order is None else order.take(rows)

    anchors, rows = np.hstack(workers.map(pair_part, map(slice, cuts, cuts[1:])))
    return anchors, rows


def _pair(
    pages: np.ndarray, items: np.ndarray, clicked: np.ndarray, pairing: str
) -> tuple[np.ndarray, np.ndarray]:
    """Pair the rows of whole, consecutive pages that are in order of position."""
    pages = pages - pages[0]
    edges = offsets(np.bincount(pages))
    clicks = np.flatnonzero(clicked)
    page = pages[clicks]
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
    lengths = (stops - starts)[anchoring]
    anchors, shown = clicks[anchoring].repeat(lengths), expand_ranges(starts[anchoring], lengths)
    distinct = items.take(anchors) != items.take(shown)
    return anchors[distinct], shown[distinct]
