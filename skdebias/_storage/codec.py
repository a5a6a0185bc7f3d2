"""Turn a model's state into JSON and plain arrays, and back."""

import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

# The only classes that a file can name. Names are part of the format; modules may move.
CLASSES = {
    "CoClickEmbedding": "._coclick",
    "PositionBiasEstimator": "._coclick",
    "GradedIPSMF": "._graded.estimator",
    "GradedIPSMFCV": "._graded.cv",
    "PropensityEstimator": "._propensity",
    "PairKFold": ".model_selection",
    "ImplicitAdapter": ".compat",
    **dict.fromkeys(["ExpoMF", "ItemPop", "NaiveMF", "RelMF"], ".baselines"),
    **dict.fromkeys(
        ["QuantileGrader", "RatingGrader", "SaturatingGrader", "WatchTimeGrader"], ".preprocessing"
    ),
    "Encoding": "._data.features",
    "History": "._data.history",
    "IdMap": "._data.ids",
    "Layout": "._data.table",
    "Link": "._serving.link",
    "Percentiles": ".preprocessing._percentiles",
    "Side": "._graded.debiased",
    "Terms": "._graded.weighted",
    "Weighting": "._graded.weights",
}
_NOT_STATE = {"_metadata_request"}  # scikit-learn's routing wishes, which only a search reads


def _class(name: str) -> type:
    if name not in CLASSES:
        raise ValueError(f"it names the class {name!r}, which is not one of skdebias's")
    return getattr(import_module(CLASSES[name], "skdebias"), name)


class Encoder:
    """Encode values as JSON, collecting each distinct array once in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """Return JSON for a value; `where` names it in an error."""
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
            return {"dict": [self.encode([key, item], where) for key, item in value.items()]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), where)}
        name = type(value).__name__
        if name not in CLASSES or type(value) is not _class(name):
            raise TypeError(
                f"Cannot save {where}: {name} is not one of the classes that skdebias.load will "
                "build. Save the skdebias estimator inside it (best_estimator_, a Pipeline's last "
                "step, or to_local()), or use pickle, joblib or skops for your own classes."
            )
        state = {key: item for key, item in vars(value).items() if key not in _NOT_STATE}
        return {
            "class": name,
            "state": {key: self.encode(item, f"{where}.{key}") for key, item in state.items()},
        }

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
    """Rebuild a value; `array` fetches an array by its number."""
    match node:
        case list():
            return [decode(item, array) for item in node]
        case {"float": text}:
            return float(text)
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
            result: Any = object.__new__(_class(name))
            vars(result).update({key: decode(item, array) for key, item in state.items()})
            return result
        case dict():
            raise ValueError(f"it holds an unknown kind of value, with keys {list(node)}")
    return node
