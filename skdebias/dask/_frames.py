"""Read the columns of a Dask DataFrame, and bring each key's rows into one partition."""

from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import meta_nonempty

from .._data.columns import find_layout
from .._data.mistakes import warn_of_wrong_columns
from .._data.table import Column, Layout, Table


def header(frame: Any, name: str) -> Table:
    """Return a stand-in of the same types for a Dask DataFrame, to resolve columns with."""
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"{name} must be a Dask DataFrame, not {type(frame).__name__}; data that fits in "
            "memory is better served by the local estimators."
        )
    return Table(meta_nonempty(frame._meta), name)


def by_user(X: Any, y: Any, columns: dict[str, Column | None]) -> tuple[Any, Layout]:
    """Return one column per role, and "y", with all of a user's rows in the same partition."""
    table = header(X, "X")
    layout = find_layout(table, columns)
    warn_of_wrong_columns(table, columns)
    if isinstance(y, str):
        y = X[X.columns[table.position(y, "y")]]
    if y is not None and not (isinstance(y, dd.Series) and y.npartitions == X.npartitions):
        raise TypeError("y must be None, a column's name, or a Dask Series partitioned like X.")
    return by_key(X, layout.positions, "user", y), layout


def by_key(X: Any, positions: dict[str, int], key: str, y: Any = None) -> Any:
    """Name some columns by their roles, and bring the rows that share a `key` together."""
    roles = {role: X.columns[n] for role, n in positions.items()}
    parts = [X[list(dict.fromkeys(roles.values()))], *([] if y is None else [y])]
    meta = _select(*(part._meta for part in parts), roles=roles)
    rows = dd.map_partitions(_select, *parts, roles=roles, meta=meta, align_dataframes=False)
    return rows.shuffle(key, ignore_index=True)


def _select(X: pd.DataFrame, y: pd.Series | None = None, *, roles: dict) -> pd.DataFrame:
    if y is not None and len(y) != len(X):
        raise ValueError(f"A partition of y has {len(y)} rows, but that of X has {len(X)}.")
    columns = {role: X[name] for role, name in roles.items()} | ({} if y is None else {"y": y})
    for role, column in columns.items():
        if isinstance(column.dtype, pd.CategoricalDtype):  # categories differ by partition
            columns[role] = column.astype(column.cat.categories.dtype)
    return pd.DataFrame({role: column.array for role, column in columns.items()})
