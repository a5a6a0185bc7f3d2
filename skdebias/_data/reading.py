"""Read user–item events from a table or a sparse matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._threads import SERIAL, Workers
from .checks import check_probabilities, warn
from .columns import AUTO, find_layout
from .events import PROPENSITY, TIME, Events
from .ids import IdMap
from .limits import check_matrix_shape
from .mistakes import refuse_dense_matrix, refuse_ignored_clicks, warn_of_wrong_columns
from .table import NUMBER_KINDS, Column, Layout, Table, read_numbers, read_signal
from .times import read_times

PAIR = ["user", "item"]


def read_events(
    X: Any, y: Any, columns: dict[str, Column | None], workers: Workers = SERIAL
) -> tuple[Events, Layout]:
    """Read training input. `columns` gives the column of "user", "item" and each extra role."""
    if sparse.issparse(X):
        roles = [role for role, column in columns.items() if column not in (None, AUTO)]
        return _from_matrix(X, y, roles), Layout({"user": 0, "item": 1}, None, *X.shape[::-1])
    table = Table(X)
    layout = find_layout(table, columns)
    if y is None:
        refuse_dense_matrix(table, layout)
    events = _from_table(table, y, layout.positions, workers)
    warn_of_wrong_columns(table, columns, None if y is None else events.signal)
    return events, layout


def read_like(
    X: Any, y: Any, layout: Layout, roles: list[str], owner: str, workers: Workers = SERIAL
) -> Events:
    """Read input after `fit`, taking these roles from the columns that `fit` took them from."""
    if sparse.issparse(X):
        return _from_matrix(X, y, roles)
    table = Table(X)
    positions = dict(zip(roles, layout.find(table, roles, owner), strict=True))
    return _from_table(table, y, positions, workers)


def split_argument(value: Any, name: str) -> tuple[Any, Any]:
    """Read an ``(X, y)`` argument; a table alone means that rows are counted."""
    paired = isinstance(value, tuple) or (
        isinstance(value, list) and len(value) == 2 and len(getattr(value[0], "shape", ())) == 2
    )
    X = value[0] if paired and len(value) == 2 else None if paired else value
    flat = isinstance(X, list | tuple) and len(X) > 0 and np.isscalar(X[0])
    if X is None or flat or isinstance(X, Mapping | str):
        raise ValueError(
            f"{name} must be a tuple (X, y), where X has one (user, item) row per interaction."
        )
    return X, value[1] if paired else None


def locate_pairs(
    X: Any, layout: Layout, user_map: IdMap, item_map: IdMap, owner: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the user and item number of each row of a table, with -1 for unknown ids."""
    table = Table(X)
    user, item = layout.find(table, PAIR, owner)
    return (
        user_map.locate(table.ids(user), table.label(user)),
        item_map.locate(table.ids(item), table.label(item)),
    )


def _from_table(table: Table, y: Any, positions: dict[str, int], workers: Workers) -> Events:
    users, items = (table.ids(positions[role], workers) for role in PAIR)
    if y is None and PROPENSITY in positions:
        refuse_ignored_clicks(table)
    signal = np.broadcast_to(1.0, len(table)) if y is None else read_signal(y, len(table))
    extras = read_extras(
        table, {role: n for role, n in positions.items() if role not in (*PAIR, TIME)}
    )
    maps = IdMap.of_sorted(users.ids), IdMap.of_sorted(items.ids)
    events = Events(users.codes, items.codes, signal, *maps, extras, counted=y is None)
    if (time := positions.get(TIME)) is None:
        return events
    if time in (positions["user"], positions["item"]):
        raise ValueError(f"time_col points at {table.label(time)}, which holds ids.")
    return events.timed(*read_times(table.series(time), table.label(time)))


def read_extras(table: Table, positions: dict[str, int]) -> dict[str, np.ndarray]:
    """Read further columns by role: numbers as floats, and times or labels as they are."""
    extras = {}
    for role, position in positions.items():
        values = np.asarray(table.column(position))
        if role == PROPENSITY:
            values = _read_propensities(table, position)
        elif pd.api.types.infer_dtype(values) in NUMBER_KINDS:
            values = table.numbers(position)
        extras[role] = values
    return extras


def _read_propensities(table: Table, position: int) -> np.ndarray:
    """Read probabilities, with NaN for any that are missing."""
    column, name = table.series(position), table.label(position)
    if not (missing := column.isna().to_numpy()).any():
        return check_probabilities(table.numbers(position), name)
    filled = np.where(missing, 1.0, column.to_numpy())
    return np.where(missing, np.nan, check_probabilities(read_numbers(filled, name), name))


def _from_matrix(matrix: Any, y: Any, roles: list[str]) -> Events:
    if roles != PAIR:
        raise ValueError(
            f"A sparse X has no column for {roles[2]}_col: pass a table with one row per pair."
        )
    if y is not None:
        warn("y is ignored: a sparse X holds the signal itself.")
    check_matrix_shape(matrix.shape)
    users, items, signal = matrix_entries(matrix)
    maps = (IdMap.of_sorted(np.arange(size)) for size in matrix.shape)
    return Events(users.astype(np.int32), items.astype(np.int32), signal, next(maps), next(maps))


def matrix_entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, columns and signal of a sparse users × items matrix."""
    if matrix.ndim != 2:
        raise ValueError(f"A sparse X must be users × items, not of shape {matrix.shape}.")
    # Block and diagonal formats store zeros as padding, where others mean "shown, not wanted".
    entries = sparse.coo_array(matrix)
    keep = entries.data != 0 if matrix.format in ("bsr", "dia") else slice(None)
    users, items, signal = entries.row[keep], entries.col[keep], entries.data[keep]
    if len(signal) == 0:
        raise ValueError(f"The sparse X of shape {matrix.shape} has no entries (0 samples).")
    return users, items, read_signal(signal, len(signal), "The sparse X, read entry by entry,")
