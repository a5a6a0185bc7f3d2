"""What every `fit` shares: all-or-nothing state, a progress bar, and a seed for the kernels."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from sklearn.utils import Tags, check_random_state
from tqdm import tqdm

Estimator = TypeVar("Estimator")
_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def staged(estimator: Estimator) -> Iterator[Estimator]:
    """Yield a shallow copy to fit, whose state replaces the estimator's only if all goes well.

    The copy shares its arrays with the original: assign new ones, never write into them.
    """
    draft = copy.copy(estimator)
    yield draft
    estimator.__dict__ = draft.__dict__


def progress(estimator: Any, n_epochs: int) -> tqdm:
    """Return a bar over epochs, shown only under the estimator's `verbose`."""
    name = type(estimator).__name__
    return tqdm(total=n_epochs, desc=name, unit="epoch", disable=not estimator.verbose)


@contextmanager
def listening(listener: Callable[[float], None]) -> Iterator[None]:
    """Have fits in this thread pass each epoch's loss to a function."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_epoch(bar: tqdm, loss: float) -> None:
    """Advance a `progress` bar, and tell whoever is `listening`."""
    bar.set_postfix(loss=f"{loss:.5g}", refresh=False)
    bar.update()
    if listener := _listener.get():
        listener(loss)


def draw_seed(random_state: Any) -> int:
    """Draw a positive 31-bit seed from scikit-learn's `random_state`."""
    return int(check_random_state(random_state).randint(1, 2**31 - 1))


def pair_tags(tags: Tags) -> Tags:
    """Declare the input of the user–item estimators: ids or a sparse matrix, and y ≥ 0."""
    tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.sparse = True
    tags.target_tags.positive_only = True
    return tags
