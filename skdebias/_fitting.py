"""What every `fit` shares: a progress bar, a seed for the kernels, and scikit-learn's tags."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sklearn.utils import Tags, check_random_state
from tqdm import tqdm

from ._threads import Workers

OnEpoch = Callable[[float], None]
_listener: ContextVar[OnEpoch | None] = ContextVar("listener", default=None)


def progress(estimator: Any, total: int | None = None, unit: str = "epoch") -> tqdm:
    """Return a bar that is shown only under the estimator's `verbose`."""
    name = type(estimator).__name__
    return tqdm(total=total, desc=name, unit=unit, disable=not estimator.verbose)


@dataclass(frozen=True)
class Run:
    """What the steps of one fit share: threads, a seed, and any progress bar."""

    workers: Workers
    seed: int
    bar: tqdm | None = None
    listener: OnEpoch | None = field(default_factory=_listener.get)

    def expect(self, n_steps: int) -> None:
        """Lengthen the bar."""
        if self.bar is not None:
            self.bar.total = (self.bar.total or 0) + n_steps

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Show what is going on, and then move the bar on."""
        if self.bar is not None:
            self.bar.set_postfix_str(name)
        yield
        if self.bar is not None:
            self.bar.update()

    def on_epoch(self, epoch: int, most: int, loss: float) -> None:
        """Report an epoch of a final fit."""
        if self.bar is not None:
            self.bar.set_postfix_str(f"epoch {epoch}/{most}, loss={loss:.5g}")
        if self.listener is not None:
            self.listener(loss)

    def silent(self) -> "Run":
        """Return the run for a trial, which reports nothing."""
        return Run(self.workers, self.seed, None, None)


@contextmanager
def listening(listener: OnEpoch) -> Iterator[None]:
    """Have fits in this thread pass each epoch's loss to a function."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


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
