"""Notice when a table is not what it is taken for by default."""

import re

import numpy as np

from .checks import warn
from .table import Column, Layout, Table

_DEFAULTS = {"user": 0, "item": 1}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NEVER_IDS = {
    *("rating", "ratings", "stars", "score", "grade", "label", "weight", "count", "quantity"),
    *("plays", "click", "clicks", "seconds", "duration", "time", "timestamp", "date", "unnamed"),
}
_CLICK_NAMES = "click", "clicks", "clicked", "is_click"
_SAMPLE, _FEWEST_COMPARED = 1000, 20


def warn_of_wrong_columns(
    table: Table, columns: dict[str, Column | None], signal: np.ndarray | None = None
) -> None:
    """Warn if names, or the signal, say that a column taken by its position holds no ids."""
    for role, position in _DEFAULTS.items():
        if columns[role] != position:
            continue
        if doubt := _doubt_by_name(table, role, position) or _doubt_by_y(table, position, signal):
            warn(
                f"{table.label(position)} is taken as the {role}, although {doubt}. Set "
                f"{role}_col to the {'name' if table.names else 'position'} of the right one."
            )


def _doubt_by_name(table: Table, role: str, position: int) -> str | None:
    if table.names is None:
        return None
    words = [[word.lower() for word in _WORD.findall(str(name))] for name in table.names]
    named = [n for n, own in enumerate(words) if "".join(own) in (role, f"{role}id")]
    if named and role not in "".join(words[position]):
        return f"another is named {table.names[named[0]]!r}"
    if words[position] and set(words[position]) <= _NEVER_IDS:
        return "its name is not that of an id"
    return None


def _doubt_by_y(table: Table, position: int, signal: np.ndarray | None) -> str | None:
    if signal is None or table.n_columns < 3 or len(table) < _FEWEST_COMPARED:
        return None
    some = np.arange(0, len(table), len(table) // _SAMPLE + 1)
    column = table.column(position)
    ids = np.asarray(getattr(column, "iloc", column)[some]).tolist()
    is_signal = ids == signal[some].tolist() and np.ptp(signal[some]) > 0
    return "it holds the same values as y" if is_signal else None


def refuse_ignored_clicks(table: Table) -> None:
    """Refuse to count rows that were shown as clicks, where a column says that some were not."""
    for position, name in enumerate(table.names or []):
        if str(name).lower() in _CLICK_NAMES and table.series(position).eq(0).any():
            raise ValueError(
                f"Without y every row counts as a click, but {table.label(position)} says that "
                "some were not. Pass that column as y."
            )


def refuse_dense_matrix(table: Table, layout: Layout) -> None:
    """Tell a dense users × items matrix from pairs by its cells, which look alike in any column."""
    if table.n_columns < 3 or layout.positions != {"user": 0, "item": 1}:
        return
    columns = [np.asarray(table.column(n)[:1000]) for n in range(min(table.n_columns, 200))]
    if any(column.dtype.kind not in "biuf" for column in columns):
        return
    cells = np.nan_to_num(np.column_stack(columns).astype(float))
    advice = (
        "X looks like a dense users × items matrix, but a dense X is read as one row per "
        "interaction. Pass scipy.sparse.csr_array(X), or only the user and item columns."
    )
    # In a log, one of the two id columns at least is rarely 0.
    if (cells[:, :2] == 0).mean(axis=0).min() >= 0.5 and (cells == 0).mean() >= 0.4:
        raise ValueError(advice)
    if table.n_columns > 3 and cells[:, :2].max() <= cells[:, 2:].max() and not layout.names:
        warn(advice)
