"""What every `fit` shares: a progress bar, a seed for the kernels, and scikit-learn's tags."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sklearn.utils import Tags, check_random_state
from tqdm import tqdm

OnEpoch = Callable[[float], None]
_listener: ContextVar[OnEpoch | None] = ContextVar("listener", default=None)


def progress(estimator: Any, n_epochs: int) -> tqdm:
    """Return a bar over epochs, shown only under the estimator's `verbose`."""
    name = type(estimator).__name__
    return tqdm(total=n_epochs, desc=name, unit="epoch", disable=not estimator.verbose)


@contextmanager
def listening(listener: OnEpoch) -> Iterator[None]:
    """Have fits in this thread pass each epoch's loss to a function."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def reporting(estimator: Any) -> Iterator[OnEpoch]:
    """Yield a function that takes each epoch's loss to a `progress` bar, and to any listener."""
    with progress(estimator, estimator.max_iter) as bar:

        def on_epoch(loss: float) -> None:
            bar.set_postfix(loss=f"{loss:.5g}", refresh=False)
            bar.update()
            if listener := _listener.get():
                listener(loss)

        yield on_epoch
        bar.total = bar.n


def draw_seed(random_state: Any) -> int:
    """Draw a positive 31-bit seed from scikit-learn's `random_state`."""
    return int(check_random_state(random_state).randint(1, 2**31 - 1))


def pair_tags(tags: Tags) -> Tags:
    """Declare the input of the user–item estimators: ids or a sparse matrix, and y ≥ 0."""
    tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.sparse = True
    tags.target_tags.positive_only = True
    return tags


def impression_tags(tags: Tags) -> Tags:
    """Declare that X holds ids and that y, the clicks, is required."""
    tags.input_tags.categorical = tags.input_tags.string = True
    tags.target_tags.required = tags.target_tags.positive_only = True
    return tags
