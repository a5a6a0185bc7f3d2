"""Map the user's own ids, integers or strings, to row numbers and back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._threads import SERIAL, Workers
from .arrow import plain_arrow
from .checks import refuse_rows, unmasked
from .derived import derived

NOBODY = np.arange(0)
"""The rows of no ids."""
_FEW = 32
_INT64 = 2**63
_CHUNK = 1 << 16  # ids that stay in cache between two passes


class Coded(NamedTuple):
    """A column as int32 codes into its sorted, distinct ids."""

    codes: np.ndarray
    ids: np.ndarray

    def values(self) -> np.ndarray:
        """Return the id of each row."""
        return self.ids[self.codes]

    def take(self, rows: np.ndarray | slice) -> "Coded":
        """Keep some rows, and every id."""
        return Coded(self.codes[rows], self.ids)


@dataclass(frozen=True, eq=False)
class IdMap:
    """Distinct ids in row order, as integers or Python strings, with the order that sorts them."""

    ids: np.ndarray
    sorter: np.ndarray

    @classmethod
    def of_sorted(cls, ids: np.ndarray) -> Self:
        """Build the map of ids that are sorted and distinct, as `factorize` returns them."""
        return cls(ids, np.arange(len(ids)))

    @classmethod
    def of_strangers(cls, n_rows: int) -> Self:
        """Give a matrix's rows ids that no fitted matrix has, so that no grader knows them."""
        return cls.of_sorted(np.arange(-n_rows, 0))

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: np.ndarray, name: str) -> np.ndarray:
        """Return the int32 row of each id, or -1; ids of the other kind are an error."""
        if len(ids) == 0 or len(self) == 0:
            return np.full(len(ids), -1, dtype=np.int32)
        if _kind(ids) != _kind(self.ids):
            raise IdTypeError(
                f"Type mismatch: {name} has {_kind(ids)} ids, such as {ids[:1].tolist()[0]!r}, "
                f"but the known ids are of {_kind(self.ids)} type, such as "
                f"{self.ids[:1].tolist()[0]!r}. Convert them to the same type."
            )
        # A cast may wrap around; the exact comparison below then rejects the match.
        slots = self.ids.searchsorted(ids.astype(self.ids.dtype, copy=False), sorter=self.sorter)
        rows = self.sorter[np.minimum(slots, len(self) - 1)]
        return np.where(self.ids[rows] == ids, rows, -1).astype(np.int32)

    def find_listed(self, values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read a collection of ids; return the known ones' rows, and the others. Both are sorted.

        Strings are looked up in a dictionary, which is many times faster than sorting them.
        """
        if self.ids.dtype == object and (listed := as_list(values)) is not None:
            with suppress(TypeError):  # a value that cannot be hashed, for `read_ids` to name
                rows = np.fromiter(map(self._rows().get, listed, repeat(-1)), np.int32, len(listed))
                others = [listed[place] for place in np.flatnonzero(rows < 0)]
                if all(type(other) is str for other in others):
                    return _distinct(rows, len(self)), _objects(sorted(set(others)))
        ids = read_ids(values, name)
        rows = self.find(ids, name)
        return _distinct(rows, len(self)), np.unique(ids[rows < 0])

    @derived
    def _rows(self) -> dict[str, int]:
        return {known: row for row, known in enumerate(self.ids.tolist())}

    def locate(self, column: Coded, name: str) -> np.ndarray:
        """Return the row of each entry of a column, or -1."""
        return self.find(column.ids, name)[column.codes]

    def renumber(self, rows: np.ndarray, source: "IdMap", name: str) -> np.ndarray:
        """Return the row, or -1, of the id that each of these rows has in another map."""
        return rows if source is self else self.find(source.ids, name)[rows]

    def extended(self, ids: np.ndarray, name: str) -> Self:
        """Append those of the sorted, distinct ids that are new; known ids keep their rows."""
        new = ids[self.find(ids, name) < 0]
        if len(new) == 0:
            return self
        joined = concatenate_ids([self.ids, new])
        slots = joined[: len(self)].searchsorted(joined[len(self) :], sorter=self.sorter)
        return type(self)(joined, np.insert(self.sorter, slots, np.arange(len(self), len(joined))))

    def only(self, kept: np.ndarray) -> Self:
        """Keep the marked ids, in their order."""
        rows = np.cumsum(kept) - 1
        return type(self)(self.ids[kept], rows[self.sorter[kept[self.sorter]]])


class IdTypeError(TypeError, ValueError):
    """Integer ids were given where strings are known, or the reverse."""


def concatenate_ids(parts: list[np.ndarray]) -> np.ndarray:
    """Join ids of one kind without the detour through floats that int64 with uint64 takes."""
    if np.result_type(*parts).kind == "f":
        return _exact_integers([value for part in parts for value in part.tolist()], "The ids")
    return np.concatenate(parts)


def factorize(column: Any, name: str, workers: Workers = SERIAL) -> Coded:
    """Validate a 1-d array or series of ids, and code it."""
    if isinstance(column, nw.Series):
        refuse_rows(column.is_null().to_numpy(), name, "a missing id")
        if column.dtype == nw.Unknown or column.dtype.is_nested():
            kind = getattr(column.to_native(), "type", column.dtype)
            raise ValueError(f"{name} must hold integer or string ids, not {kind}: cast it.")
        if not column.dtype.is_numeric() and len(column):
            column = column.cast(nw.String) if _is_text(column) else column
            distinct = column.unique()
            ids = distinct.to_list()
            codes = column.replace_strict(ids, list(range(len(ids))), return_dtype=nw.Int32)
            return _sorted(codes.to_numpy(), _objects(ids), name)
        column = column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column):
        labels = pd.Categorical(column)
        refuse_rows(labels.codes < 0, name, "a missing id (NaN or None)")
        used = _factorize_dense(labels.codes, np.int32(0), len(labels.categories), workers)
        return _sorted(used.codes, np.asarray(labels.categories)[used.ids], name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column):
        values = np.asarray(column)
        ends = workers.slices(lambda at: (values[at].min(), values[at].max()), len(values), _CHUNK)
        low, high = np.min(ends), np.max(ends)
        if int(high) - int(low) < 2 * len(values) and values.itemsize >= 4:
            return _factorize_dense(values, low, int(high) - int(low) + 1, workers)
    try:
        if column.dtype == object:  # pandas 2 hashes a column of only strings up to the first NUL
            codes, distinct = pd.factorize(np.append(column, _objects([None])))
            codes = codes[:-1]
        else:
            codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise ValueError(f"{name} must hold integer or string ids: {error}.") from error
    refuse_rows(codes < 0, name, "a missing id (NaN or None)")
    return _sorted(codes, np.asarray(distinct), name)


def read_ids(values: Any, name: str) -> np.ndarray:
    """Read one id, or any collection of ids, keeping order and repeats."""
    if type(values) is int and -_INT64 <= values < _INT64:  # the commonest query
        return np.array([values])
    listed = [values] if isinstance(values, str | np.integer) else values
    if type(values) is np.ndarray and values.dtype == object and values.shape <= (_FEW,):
        listed = values.tolist()
    if isinstance(listed, list) and listed:  # and the next, without pandas
        kinds = set(map(type, listed))
        if len(listed) <= _FEW and all(issubclass(kind, str) for kind in kinds):
            return _objects([str(value) for value in listed])
        if all(kind is int or issubclass(kind, np.integer) for kind in kinds):
            return _exact_integers(listed, name)
    column = _as_column(values, name)
    if len(column) and _is_mask(column):
        raise TypeError(
            f"{name} holds True and False, but must hold the ids themselves, as in ids[mask]."
        )
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        return column
    return factorize(column, name).values()


def as_list(values: Any) -> list[Any] | None:
    """Copy the values of an ordinary, flat collection; None for anything else."""
    if isinstance(values, list | tuple | set | frozenset):
        return list(values)
    is_flat = type(values) is np.ndarray or isinstance(values, pd.Series | pd.Index)
    return values.tolist() if is_flat and values.ndim == 1 else None


def _distinct(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Sort rows, without repeats and without -1."""
    if _FEW * len(rows) < n_rows:
        return np.unique(rows[rows >= 0])
    marks = np.zeros(n_rows + 1, dtype=bool)
    marks[rows] = True
    return np.flatnonzero(marks[:-1]).astype(np.int32)


def _as_column(values: Any, name: str) -> Any:
    """Return a 1-d array or series; refuse what can be iterated but is no list of ids."""
    if isinstance(values, bytes | bytearray):
        raise TypeError(f"{name} is {values[:20]!r}, but ids are integers or strings: decode it.")
    if isinstance(values, Mapping):
        raise TypeError(f"{name} must be one id or a list of ids, not a mapping.")
    if isinstance(values, str) or not (hasattr(values, "__iter__") or hasattr(values, "__len__")):
        return _objects([values])
    if len(shape := getattr(values, "shape", ())) > 1:
        raise ValueError(f"{name} must be one id or a list of ids, not a table of shape {shape}.")
    if isinstance(values, pd.MultiIndex):
        raise ValueError(f"{name} must be one id or a list of ids: take one level of this index.")
    if isinstance(values, np.ndarray):
        return np.atleast_1d(unmasked(values, name))
    if isinstance(values, pd.Series | pd.Index):
        return plain_arrow(pd.Series(values, copy=False))
    if hasattr(values, "to_pylist"):  # Arrow's arrays yield its own scalars
        return _objects(values.to_pylist())
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else _objects(list(values))


def _is_mask(column: Any) -> bool:
    if isinstance(column, nw.Series):
        return column.dtype == nw.Boolean
    return pd.api.types.infer_dtype(column) == "boolean"


def known_rows(ids: Any, known: IdMap, role: str) -> np.ndarray:
    """Return the rows of ids that must all be known; `role` is "user" or "item"."""
    ids = read_ids(ids, f"{role}s")
    rows = known.find(ids, f"{role}s")
    if (rows < 0).any():
        unknown = ids[rows < 0]
        raise ValueError(
            f"{len(unknown)} unknown {role}(s), which the model has no vector for; "
            f"the first is {unknown[:1].tolist()[0]!r}."
        )
    return rows


def _factorize_dense(values: np.ndarray, low: np.integer, span: int, workers: Workers) -> Coded:
    """Code integers from a narrow range through a table, which beats hashing severalfold."""
    present = np.zeros(span, dtype=bool)
    codes = np.empty(len(values), dtype=np.int32)

    def mark(part: slice) -> None:
        codes[part] = places = values[part] - low
        present[places] = True

    workers.slices(mark, len(values), _CHUNK)
    if not present.all():
        table = np.cumsum(present, dtype=np.int32) - 1
        workers.fill(codes, lambda part: table.take(codes[part]))
    return Coded(codes, np.flatnonzero(present).astype(values.dtype) + low)


def _sorted(codes: np.ndarray, distinct: np.ndarray, name: str) -> Coded:
    ids = _normalise(codes, distinct, name)
    # Python's sort compares strings several times faster than NumPy's does on objects.
    order = (
        np.array(sorted(range(len(ids)), key=ids.tolist().__getitem__), dtype=np.intp)
        if ids.dtype == object
        else np.argsort(ids)
    )
    if codes.dtype == np.int32 and codes.flags.writeable and (np.diff(order) > 0).all():
        return Coded(codes, ids)
    rank = np.empty(len(ids), dtype=np.int32)
    rank[order] = np.arange(len(ids))
    return Coded(rank[codes], ids[order])


def _normalise(codes: np.ndarray, distinct: np.ndarray, name: str) -> np.ndarray:
    """Turn distinct values into integers or Python strings, or name the rows that are neither."""
    if distinct.dtype.kind in "iu":
        return distinct
    if len(distinct) == 0:
        return np.empty(0, dtype=np.int64)
    values = distinct.tolist() if distinct.dtype.kind in "fbUTO" else list(distinct)

    def refuse(bad: Any, problem: str) -> None:
        if np.any(bad):
            refuse_rows(np.asarray(bad)[codes], name, problem, distinct[codes])

    text = np.array([isinstance(value, str) for value in values])
    if text.all():
        return _objects([str(value) for value in values])
    numeric = np.array([isinstance(v, Real) and not isinstance(v, np.timedelta64) for v in values])
    refuse(~text & ~numeric, "an id that is neither an integer nor a string")
    if text.any():
        rarer = text if text[codes].mean() < 0.5 else ~text
        refuse(rarer, "an id of another type than the rest, so that integers and strings mix")
    floats = np.array([v if isinstance(v, float | np.floating) else 0.0 for v in values])
    refuse(~np.isfinite(floats), "a missing or infinite id (NaN or inf)")
    refuse(floats != np.floor(floats), "a fractional id")
    exact = 2.0 ** (np.finfo(distinct.dtype if distinct.dtype.kind == "f" else float).nmant + 1)
    refuse(np.abs(floats) > exact, "a float id too large to be exact (read ids as integers)")
    return _exact_integers(values, name)


def _exact_integers(values: list[Any], name: str) -> np.ndarray:
    integers = list(map(int, values))
    try:
        return np.array(integers, dtype=np.int64 if max(integers) < _INT64 else np.uint64)
    except OverflowError as error:
        raise ValueError(f"{name} has integers beyond 64 bits; pass them as strings.") from error


def _objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


def _is_text(column: nw.Series) -> bool:
    return column.dtype in (nw.Categorical, nw.Enum) and isinstance(column[0], str)


def _kind(ids: np.ndarray) -> str:
    return "string" if ids.dtype == object else "integer"
