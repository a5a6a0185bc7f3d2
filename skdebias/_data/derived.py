"""Remember what is derived from an immutable value, without changing or enlarging the value."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

NOT_STORED = {"stored": False}
"""The metadata of a dataclass's field that a model file leaves out."""

Owner = TypeVar("Owner")
Result = TypeVar("Result")


def derived(method: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """Compute a method's result once per object, which must be hashed by its identity."""
    results: WeakKeyDictionary[Owner, Result] = WeakKeyDictionary()

    @wraps(method)
    def remembered(owner: Owner) -> Result:
        if (result := results.get(owner)) is None:
            result = results[owner] = method(owner)
        return result

    return remembered
