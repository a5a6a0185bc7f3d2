"""An estimator's fitted state is one immutable snapshot. Only this module reads or replaces it.

A reader takes the snapshot once, and so sees one whole model whatever other threads do. A writer
builds a new snapshot during its turn and publishes it last, so a failure changes nothing.
"""

import copy
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
from sklearn.exceptions import NotFittedError

from ._threads import Workers, serial_blas

SNAPSHOT = "_snapshot"


class Publishable(Protocol):
    """What every kind of snapshot offers."""

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes, by name."""


def is_fitted(estimator: Any) -> bool:
    """Tell whether a snapshot has been published."""
    return SNAPSHOT in vars(estimator)


def snapshot_of(estimator: Any) -> Any:
    """Return the estimator's snapshot, or raise if it has none."""
    if not is_fitted(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' with "
            "appropriate arguments before using this estimator."
        )
    return vars(estimator)[SNAPSHOT]


def publish(estimator: Any, snapshot: Publishable) -> None:
    """Swap in a snapshot, along with the public attributes that describe it."""
    state, attributes = vars(estimator), snapshot.attributes()
    attributes = {name: handed_out(value) for name, value in attributes.items()}
    outdated = state[SNAPSHOT].attributes().keys() - attributes if is_fitted(estimator) else ()
    state.update(attributes | {SNAPSHOT: snapshot})
    for name in outdated:
        state.pop(name, None)


def handed_out(value: Any) -> Any:
    """Return a part of a snapshot in a form through which the snapshot cannot be changed."""
    if isinstance(value, np.ndarray):
        (view := value.view()).flags.writeable = False
        return view
    if isinstance(value, dict):
        return {key: handed_out(item) for key, item in value.items()}
    return list(value) if isinstance(value, list) else value


def copy_with(estimator: Any, snapshot: Publishable) -> Any:
    """Return a copy of the estimator that has this snapshot."""
    publish(result := copy.copy(estimator), snapshot)
    return result


class _Turns:
    """One lock per estimator that is being written. On the estimator it would prevent pickling."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def lock_of(self, estimator: Any) -> Any:
        with self._guard:
            return self._locks.setdefault(id(estimator), threading.RLock())


_turns = _Turns()
if hasattr(os, "register_at_fork"):  # a child has none of the threads that held the locks
    os.register_at_fork(after_in_child=_turns.reset)


def turn(estimator: Any) -> Any:
    """Return the re-entrant lock that the estimator's writers hold in turn."""
    return _turns.lock_of(estimator)


@contextmanager
def writing(estimator: Any) -> Iterator[Workers]:
    """Take the estimator's `turn`, and yield the threads to compute with."""
    with turn(estimator), Workers(estimator.n_jobs) as workers, serial_blas():
        yield workers
