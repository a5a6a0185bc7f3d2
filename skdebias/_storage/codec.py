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
    """An object as a file holds it: its fields, and the name of its class if that is public."""

    kind: str | None
    fields: dict[str, Any]


class Encoder:
    """Encode values as JSON, collecting each distinct array once in `arrays`, by its place.

    `describe` gives the record of any value that is not plain.
    """

    def __init__(self, describe: Callable[[Any, str], Record]) -> None:
        self.describe = describe
        self.arrays: dict[str, np.ndarray] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any, where: str) -> Any:
        """Return JSON for a value; `where` is its place, as a dotted name."""
        if isinstance(value, timedelta | np.timedelta64):
            return {"duration": _iso_duration(value)}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return {"array": self._name(value, where)}
        if isinstance(value, list | tuple | range):
            items = [self.encode(item, f"{where}.{n}") for n, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping | pd.Series):
            pairs = []
            for n, (key, item) in enumerate(value.items()):
                name = key if isinstance(key, str) and key.isidentifier() else n
                pairs.append([self.encode(key, where), self.encode(item, f"{where}.{name}")])
            return {"dict": pairs}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), where)}
        record = self.describe(value, where)
        state = {key: self.encode(item, f"{where}.{key}") for key, item in record.fields.items()}
        return state if record.kind is None else {"class": record.kind, "state": state}

    def _name(self, array: np.ndarray, where: str) -> str:
        if id(array) not in self._names:
            if array.dtype == object and not (
                array.ndim == 1 and all(isinstance(item, str) for item in array)
            ):
                raise TypeError(f"Cannot save {where}: it holds objects other than strings.")
            self._names[id(array)], self.arrays[where] = where, array
        return self._names[id(array)]


def decode(node: Any, array: Callable[[Any], np.ndarray]) -> Any:
    """Rebuild a value, with records for objects of a named class; `array` fetches one by name."""
    match node:
        case list():
            return [decode(item, array) for item in node]
        case {"float": text}:
            return float(text)
        case {"duration": text}:
            return _read_duration(text)
        case {"array": name}:
            return array(name)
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
            return {key: decode(item, array) for key, item in node.items()}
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
