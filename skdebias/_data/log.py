"""A user–item log as merged, sorted COO arrays, read from a table or a sparse matrix."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._threads import SERIAL, Workers
from .checks import check_probabilities
from .ids import IdMap
from .pairs import group_pairs, row_offsets
from .table import Column, Layout, Table, read_signal

PAIR = ["user", "item"]


@dataclass(frozen=True)
class Log:
    """Rows of (user, item, signal). After `merged`, pairs are distinct and sorted by user.

    `extras` holds further columns by role: known propensities, and those that a grader names.
    `counted` says that no y was given, so that the signal counts events.
    """

    users: np.ndarray
    items: np.ndarray
    signal: np.ndarray
    user_map: IdMap
    item_map: IdMap
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    counted: bool = False

    def __len__(self) -> int:
        return len(self.users)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and items."""
        return len(self.user_map), len(self.item_map)

    def indptr(self) -> np.ndarray:
        """Return where each user's rows start in a merged log."""
        return row_offsets(self.users, len(self.user_map))

    def keys(self) -> np.ndarray:
        """Return one integer per row, which identifies and orders its pair."""
        return self.users.astype(np.int64) * len(self.item_map) + self.items

    def take(self, rows: Any) -> Self:
        """Keep some rows, and every id."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            signal=self.signal[rows],
            extras={role: values[rows] for role, values in self.extras.items()},
        )

    def merged(self, rule: str, workers: Workers = SERIAL) -> Self:
        """Merge repeated pairs: the signal by `rule`, numeric extras by mean, others by first."""
        groups = group_pairs(self.users, self.items, self.shape, workers)
        signal = groups.reduce(self.signal, rule, workers)
        if len(signal) < len(self) and not np.isfinite(signal).all():
            raise ValueError("y is so large that merging a repeated pair overflows; rescale it.")
        extras = {
            role: groups.reduce(values, "mean", workers)
            if values.dtype.kind == "f" and len(signal) < len(self)
            else values[groups.order[groups.starts[:-1]]]
            for role, values in self.extras.items()
        }
        return replace(self, users=groups.rows, items=groups.columns, signal=signal, extras=extras)

    def compact(self) -> Self:
        """Halve the signal's memory if that loses nothing, as with counts and stars."""
        with np.errstate(over="ignore"):
            single = self.signal.astype(np.float32)
        return replace(self, signal=single) if (single == self.signal).all() else self

    def recoded(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Number the rows by other maps; an id that they lack becomes -1."""
        users, items = self.users, self.items
        if user_map is not self.user_map:
            users = user_map.find(self.user_map.ids, "the user column")[users]
        if item_map is not self.item_map:
            items = item_map.find(self.item_map.ids, "the item column")[items]
        return replace(self, users=users, items=items, user_map=user_map, item_map=item_map)

    def extended(self, user_map: IdMap, item_map: IdMap) -> Self:
        """Take on maps that extend the present ones."""
        return replace(self, user_map=user_map, item_map=item_map)

    @classmethod
    def stacked(cls, logs: list[Self]) -> Self:
        """Join the rows of logs under the last one's maps, which must extend the others'."""
        return replace(
            logs[-1],
            users=np.concatenate([log.users for log in logs]),
            items=np.concatenate([log.items for log in logs]),
            signal=np.concatenate([log.signal for log in logs]),
            extras={k: np.concatenate([log.extras[k] for log in logs]) for k in logs[-1].extras},
        )


def read_log(
    X: Any, y: Any, columns: dict[str, Column | None], workers: Workers = SERIAL
) -> tuple[Log, Layout]:
    """Read training input. `columns` gives the column of "user", "item" and each extra role."""
    if sparse.issparse(X):
        roles = [role for role, column in columns.items() if column is not None]
        return _from_matrix(X, y, roles), Layout({"user": 0, "item": 1}, None, *X.shape[::-1])
    table = Table(X)
    layout = Layout.of(table, columns)
    if y is None:
        _refuse_dense_matrix(table, layout)
    for role, default in ("user", 0), ("item", 1):
        if columns[role] == default and table.names and table.names[default] != role in table.names:
            warnings.warn(
                f"{table.label(default)} is taken as the {role}, although another is named "
                f"{role!r}. Set {role}_col to the name of the right one.",
                stacklevel=2,
            )
    return _from_table(table, y, layout.positions, workers), layout


def read_like(
    X: Any, y: Any, layout: Layout, roles: list[str], owner: str, workers: Workers = SERIAL
) -> Log:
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


def _from_table(table: Table, y: Any, positions: dict[str, int], workers: Workers) -> Log:
    users, items = (table.ids(positions[role], workers) for role in PAIR)
    signal = np.broadcast_to(1.0, len(table)) if y is None else read_signal(y, len(table))
    extras = read_extras(table, {role: n for role, n in positions.items() if role not in PAIR})
    maps = IdMap.of_sorted(users.ids), IdMap.of_sorted(items.ids)
    return Log(users.codes, items.codes, signal, *maps, extras, counted=y is None)


def read_extras(table: Table, positions: dict[str, int]) -> dict[str, np.ndarray]:
    """Read known propensities, and a grader's columns: numbers as floats, the rest as it is."""
    extras = {}
    for role, position in positions.items():
        values = np.asarray(table.column(position))
        if role == "propensity":
            values = check_probabilities(table.numbers(position), table.label(position))
        elif pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float"):
            values = table.numbers(position)
        extras[role] = values
    return extras


def _from_matrix(matrix: Any, y: Any, roles: list[str]) -> Log:
    if roles != PAIR:
        raise ValueError(
            f"A sparse X has no column for {roles[2]}_col: pass a table with one row per pair."
        )
    if matrix.ndim != 2:
        raise ValueError(f"A sparse X must be users × items, not of shape {matrix.shape}.")
    if y is not None:
        warnings.warn("y is ignored: a sparse X holds the signal itself.", stacklevel=2)
    # Block and diagonal formats store zeros as padding, where others mean "shown, not wanted".
    entries = sparse.coo_array(matrix)
    keep = entries.data != 0 if matrix.format in ("bsr", "dia") else slice(None)
    users, items, signal = entries.row[keep], entries.col[keep], entries.data[keep]
    if len(signal) == 0:
        raise ValueError(f"The sparse X of shape {matrix.shape} has no entries (0 samples).")
    maps = (IdMap.of_sorted(np.arange(size)) for size in matrix.shape)
    signal = read_signal(signal, len(signal), "The sparse X, read entry by entry,")
    return Log(users.astype(np.int32), items.astype(np.int32), signal, next(maps), next(maps))


def _refuse_dense_matrix(table: Table, layout: Layout) -> None:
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
        warnings.warn(advice, stacklevel=2)
