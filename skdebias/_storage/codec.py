"""Turn plain values, arrays and records into JSON, and back. No class is named here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Record:
    """An object as a file holds it: a name from the format's schema, and its fields."""

    kind: str
    fields: dict[str, Any]


class Encoder:
    """Encode values as JSON, collecting each distinct array once in `arrays`.

    `describe` gives the record of any value that is not plain.
    """

    def __init__(self, describe: Callable[[Any, str], Record]) -> None:
        self.describe = describe
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """Return JSON for a value; `where` names it in an error."""
        if isinstance(value, timedelta | np.timedelta64):
            return {"duration": _iso_duration(value)}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return {"array": self._number(value, where)}
        if isinstance(value, list | tuple | range):
            items = [self.encode(item, where) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping | pd.Series):
            return {"dict": [self.encode([k, item], f"{where}.{k}") for k, item in value.items()]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), where)}
        record = self.describe(value, where)
        state = {key: self.encode(item, where) for key, item in record.fields.items()}
        return {"class": record.kind, "state": state}

    def _number(self, array: np.ndarray, where: str) -> int:
        if id(array) not in self._numbers:
            if array.dtype == object and not (
                array.ndim == 1 and all(isinstance(item, str) for item in array)
            ):
                raise TypeError(f"Cannot save {where}: it holds objects other than strings.")
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]


def decode(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    """Rebuild a value, with objects as records; `array` fetches an array by its number."""
    match node:
        case list():
            return [decode(item, array) for item in node]
        case {"float": text}:
            return float(text)
        case {"duration": text}:
            return _read_duration(text)
        case {"array": number}:
            return array(number)
        case {"tuple": items}:
            return tuple(decode(items, array))
        case {"dict": pairs}:
            return dict(decode(pairs, array))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state, array))
            return generator
        case {"class": name, "state": state}:
            return Record(name, {key: decode(item, array) for key, item in state.items()})
        case dict():
            raise ValueError(f"it holds an unknown kind of value, with keys {list(node)}")
    return node


def map_records(value: Any, function: Callable[[Record], Any]) -> Any:
    """Replace every record within a decoded value, innermost first."""
    match value:
        case Record(kind, fields):
            return function(Record(kind, map_records(fields, function)))
        case dict():
            return {key: map_records(item, function) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map_records(item, function) for item in value)
    return value


def _iso_duration(value: timedelta | np.timedelta64) -> str:
    if isinstance(value, timedelta) and abs(value.days) > pd.Timedelta.max.days:
        return f"P{value.days}D"
    return pd.Timedelta(value).isoformat()


def _read_duration(text: str) -> timedelta:
    """Read ISO 8601. pandas parses only what fits in nanoseconds; longer spans keep their days."""
    days = int(text[1 : text.index("D")])
    return timedelta(days) if abs(days) > pd.Timedelta.max.days else pd.Timedelta(text)
