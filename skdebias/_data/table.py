"""Read columns, one at a time and by position, from any frame or 2-d array."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from .._threads import SERIAL, Workers
from .arrow import plain_arrow
from .checks import refuse_rows, unmasked
from .ids import Coded, factorize

Column = int | str
NUMBER_KINDS = "integer", "floating", "mixed-integer-float", "decimal"  # in pandas's infer_dtype
_HEAD_ROWS = 100


class Table:
    """A pandas or polars frame, an Arrow table or an array. It never copies or writes to it."""

    def __init__(self, X: Any, name: str = "X") -> None:
        self.name = name
        if sparse.issparse(X):
            raise TypeError(
                f"{name} must be a table with one row per pair here, not a sparse matrix; "
                "skdebias.preprocessing.pairs_from_matrix converts one."
            )
        X = X.to_frame(index=False) if isinstance(X, pd.MultiIndex) else plain_arrow(X)
        # pandas is read directly: narwhals refuses the repeated column names that it allows.
        data = X if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
        if isinstance(data, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy frame: collect it first, or use skdebias.dask.")
        self.names: list[Any] | None = None
        if isinstance(data, pd.DataFrame | nw.DataFrame):
            self.names = list(data.columns)
        else:
            # Objects keep a list's integer column from turning into strings or floats.
            data = np.array(X, dtype=object) if isinstance(X, list | tuple) else unmasked(X, name)
            if data.ndim != 2 and data.size > 0:
                raise ValueError(
                    f"{name} must be a table with one row per pair, but it has {data.ndim} "
                    "dimension(s). Reshape your data, or select the columns as frame[[a, b]]."
                )
            if data.shape[0] > 0:
                data = check_array(data, dtype=None, ensure_all_finite=False, input_name=name)
        self.data: Any = data
        if len(data) == 0:
            raise ValueError(f"{name} has no rows (0 samples); at least one is needed.")
        self.n_rows, self.n_columns = data.shape

    def __len__(self) -> int:
        return self.n_rows

    def position(self, column: Column, option: str) -> int:
        """Find a column by name or position; `option` is the parameter that asked for it."""
        if isinstance(column, Integral):
            if -self.n_columns <= int(column) < self.n_columns:
                return int(column) % self.n_columns
            raise ValueError(
                f"{option}={column} is out of range: {self.name} has {self.n_columns} feature(s)."
            )
        if self.names is None:
            raise ValueError(
                f"{option}={column!r} is a name, but {self.name} is an array: give a position."
            )
        if (count := self.names.count(column)) != 1:
            raise ValueError(
                f"{option}={column!r} names {count or 'no'} columns of {self.name}, "
                f"whose columns are {self.names}."
            )
        return self.names.index(column)

    def label(self, position: int) -> str:
        """Name a column for an error message."""
        return f"Column {self.names[position] if self.names else position!r} of {self.name}"

    def column(self, position: int) -> Any:
        """Return a column as an array, or a pandas or narwhals series."""
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, position]
        return self.data[:, position]

    def series(self, position: int) -> pd.Series:
        """Return a column as pandas would hold it, with any time zone and its integers exact."""
        column = self.column(position)
        if not isinstance(column, nw.Series):
            return pd.Series(column, copy=False).reset_index(drop=True)
        kind = column.dtype
        if kind.is_nested() or kind == nw.Decimal:
            return pd.Series(column.to_list(), dtype=object)
        if column.null_count() and (kind.is_integer() or kind == nw.Boolean):
            return pd.Series(pd.array(column.to_list()))  # NumPy would make them floats
        if kind in (nw.Categorical, nw.Enum):
            return pd.Series(column.to_list(), dtype="category")
        values = pd.Series(column.to_numpy())
        if isinstance(kind, nw.Datetime) and kind.time_zone is not None:  # the values are in UTC
            return values.dt.tz_localize("UTC").dt.tz_convert(kind.time_zone)
        return values

    def head(self) -> "Table":
        """Return the first few rows."""
        return Table(self.data[:_HEAD_ROWS], self.name)

    def to_pandas(self) -> pd.DataFrame:
        """Return all the columns, as `series` does."""
        if isinstance(self.data, pd.DataFrame):
            return self.data.reset_index(drop=True)
        names = self.names or range(self.n_columns)
        return pd.DataFrame({name: self.series(n) for n, name in enumerate(names)})

    def gathered(self, rows: list[np.ndarray]) -> Any:
        """Return a table of the same kind in which each column takes its own rows."""
        if isinstance(self.data, np.ndarray):
            return np.column_stack([self.data[own, n] for n, own in enumerate(rows)])
        if isinstance(self.data, pd.DataFrame):
            parts = [self.data.iloc[own, n].reset_index(drop=True) for n, own in enumerate(rows)]
            return pd.concat(parts, axis=1)
        frames = [self.data[own, [n]] for n, own in enumerate(rows)]
        return nw.concat(frames, how="horizontal").to_native()

    def ids(self, position: int, workers: Workers = SERIAL) -> Coded:
        """Read a column of ids or labels."""
        return factorize(self.column(position), self.label(position), workers)

    def numbers(self, position: int) -> np.ndarray:
        """Read a column of finite numbers as float64."""
        return read_numbers(self.column(position), self.label(position))


@dataclass(frozen=True)
class Layout:
    """Where `fit` found each role's column, so that later tables are read the same way."""

    positions: dict[str, int]
    names: list[str] | None
    n_columns: int
    n_matrix_rows: int | None = None  # if `fit` was given a sparse matrix
    optional: tuple[str, ...] = ()  # the roles that "auto" found, which later rows may lack

    @classmethod
    def of(cls, table: Table, columns: dict[str, Column | None]) -> "Layout":
        """Resolve the ``<role>_col`` parameters; a role given as None is left out."""
        positions = {
            role: table.position(column, f"{role}_col")
            for role, column in columns.items()
            if column is not None
        }
        first, second = [*positions, ""][:2]
        if positions[first] == positions.get(second):
            raise ValueError(f"{first}_col and {second}_col point at the same column.")
        named = table.names is not None and all(isinstance(name, str) for name in table.names)
        return cls(positions, table.names if named else None, table.n_columns)

    def find(self, table: Table, roles: list[str], owner: str) -> list[int]:
        """Return the positions of these roles in a table given after `fit`.

        A frame is read by the fitted names, or failing that by the roles' own. Anything else must
        have the fitted width, or hold exactly these roles in order.
        """
        if self.names and table.names and any(isinstance(name, str) for name in table.names):
            names = [self.names_of(role)[-1] for role in roles]
            if not set(names) <= set(table.names) and set(roles) <= set(table.names):
                names = roles
            return [table.position(n, f"{role}_col") for n, role in zip(names, roles, strict=True)]
        if table.names and set(roles) <= set(table.names):
            return [table.position(role, f"{role}_col") for role in roles]
        if table.n_columns == self.n_columns or (
            table.n_columns == len(roles) > max(1, *(self.positions[role] for role in roles))
        ):
            return [self.positions[role] for role in roles]
        if table.n_columns == len(roles) > 1:
            return list(range(len(roles)))
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting {self.n_columns} "
            f"features as input, or just those of {', '.join(f'{role}_col' for role in roles)}."
        )

    def lacks(self, table: Table, role: str) -> bool:
        """Tell whether a table given after `fit` has no column for one of the fitted roles."""
        if self.names and table.names and any(isinstance(name, str) for name in table.names):
            return not set(self.names_of(role)) & set(table.names)
        if table.names and role in table.names:
            return False
        return table.n_columns < len(self.positions) or self.positions[role] >= self.n_columns

    def names_of(self, role: str) -> list[str]:
        """Return what a column in this role is likely to be called."""
        return [role, *(self.names or [])[self.positions[role] :][:1]]

    def with_role(self, role: str) -> "Layout":
        """Add a role that `fit` had no column for, which later frames may have under its name."""
        positions = self.positions | {role: self.n_columns}
        return replace(self, positions=positions, optional=(*self.optional, role))

    def attributes(self) -> dict[str, Any]:
        """Return scikit-learn's ``n_features_in_`` and, if there are any, ``feature_names_in_``."""
        names = {"feature_names_in_": np.array(self.names, dtype=object)} if self.names else {}
        return {"n_features_in_": self.n_columns, **names}


def read_numbers(column: Any, name: str) -> np.ndarray:
    """Read a 1-d array, list or series of finite numbers as float64."""
    if isinstance(column, str):
        raise ValueError(f"{name} must be the numbers themselves, as in frame[{column!r}].")
    values = unmasked(plain_arrow(column), name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must be one column of numbers, not of shape {values.shape}.")
    raw = values
    if values.dtype.kind not in "biuf":
        series = pd.Series(values).infer_objects()
        if series.dtype.kind in "cmM":
            raise ValueError(
                f"{name} must hold real numbers, not {series.dtype}: convert it first, as "
                ".dt.total_seconds() does durations."
            )
        values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
    values = values.astype(np.float64, copy=False)
    if raw.dtype.kind not in "biu":
        refuse_rows(~np.isfinite(values), name, "NaN, infinity or no number", raw)
    return values


def read_signal(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Read one finite, non-negative number per row."""
    title = getattr(y, "name", None)
    name = f"{name} (column {title!r})" if isinstance(title, str) and title else name
    values = read_numbers(y, name)
    if len(values) != n_rows:
        raise ValueError(
            f"{name} has {len(values)} rows but X has {n_rows}: these inconsistent numbers of "
            f"samples leave row {min(len(values), n_rows)} as the first without a partner."
        )
    refuse_rows(values < 0, name, "a negative value", values)
    return values


def has_no_rows(X: Any) -> bool:
    """Tell whether a table has no rows, or a sparse matrix no entries."""
    return X.nnz == 0 if sparse.issparse(X) else isinstance(X, Sized) and len(X) == 0
