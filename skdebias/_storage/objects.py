"""The present format: how objects become plain fields, and come back.

An estimator is stored under its public name, as its parameters and its other attributes. It is
rebuilt by its constructor, so a parameter that a file lacks gets its default. Any other object is a
dataclass, stored as its fields. Its class is not named: the annotation of the field that holds it
says which it is, and a part of a model adds its `kind`. So the names of fields are the format.
"""

import dataclasses
import inspect
from functools import cache
from importlib import import_module
from typing import Any, get_args

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._data.derived import NOT_STORED
from .._data.patched import whole
from .._methods.protocol import Part
from .._state import SNAPSHOT, is_fitted, publish, snapshot_of
from ..model_selection import PairKFold
from .codec import Record

VERSION = 4
_MODULES = "skdebias", "skdebias.baselines", "skdebias.compat", "skdebias.preprocessing"
_FOR_THIS_PROCESS = "_metadata_request", "fit_callback"


@cache
def public_classes() -> dict[str, type]:
    """Return the classes that a file may name."""
    members = (
        vars(module)[name] for module in map(import_module, _MODULES) for name in module.__all__
    )
    estimators = (own for own in members if inspect.isclass(own) and issubclass(own, BaseEstimator))
    return {kind.__name__: kind for kind in (*estimators, FrozenEstimator, PairKFold)}


def describe(value: Any, where: str) -> Record:
    """Return the record of an object; `where` names it in an error."""
    kind = type(value)
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("skdebias."):
        names = [field.name for field in dataclasses.fields(kind) if field.metadata != NOT_STORED]
        tag = {"kind": value.kind} if isinstance(value, Part) else {}
        return Record(None, tag | {name: whole(vars(value)[name]) for name in names})
    if public_classes().get(kind.__name__) is not kind:
        raise TypeError(
            f"Cannot save {where}: {kind.__name__} is not one of the classes that "
            "skdebias.load will build. Save the skdebias estimator inside it (best_estimator_, a "
            "Pipeline's last step, or to_local()), or use pickle, joblib or skops for your own "
            "classes. A new class of skdebias itself must be in its __all__."
        )
    parameters = {name: getattr(value, name) for name in inspect.signature(kind).parameters}
    derived = snapshot_of(value).attributes() if is_fitted(value) else {}
    others = vars(value).keys() - {*parameters, *derived, *_FOR_THIS_PROCESS}
    attributes = {name: vars(value)[name] for name in sorted(others)}
    return Record(kind.__name__, {"parameters": parameters, "attributes": attributes})


def build(value: Any, annotation: Any = Any) -> Any:
    """Make the objects within a decoded value, which belongs where there is this annotation."""
    if isinstance(value, Record):
        return _estimator(value)
    if isinstance(value, list | tuple):
        return type(value)(build(item, annotation) for item in value)
    if not isinstance(value, dict):
        return value
    if (kind := _class_in(annotation)) is None:
        return {key: build(item) for key, item in value.items()}
    if kind is Part:
        public_classes()  # whose modules define the parts
        kind, value = Part.kinds[value["kind"]], {k: v for k, v in value.items() if k != "kind"}
    return getattr(kind, "restored", kind)(**_built(kind, value))  # which derives further fields


def _estimator(record: Record) -> Any:
    if (kind := public_classes().get(str(record.kind))) is None:
        raise ValueError(f"it names the class {record.kind!r}, which is not one of skdebias's")
    estimator = kind(**build(record.fields["parameters"]))
    attributes = _built(kind, record.fields["attributes"])
    if SNAPSHOT in attributes:
        publish(estimator, attributes.pop(SNAPSHOT))
    vars(estimator).update(attributes)
    return estimator


def _built(kind: type, fields: dict[str, Any]) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        annotations |= inspect.get_annotations(base, eval_str=True)
    return {name: build(value, annotations.get(name)) for name, value in fields.items()}


def _class_in(annotation: Any) -> Any:
    """Return the first dataclass that an annotation mentions, or `Part`; otherwise None."""
    if annotation is Part or (inspect.isclass(annotation) and dataclasses.is_dataclass(annotation)):
        return annotation
    return next(filter(None, map(_class_in, get_args(annotation))), None)
