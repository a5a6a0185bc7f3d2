"""The few ways in which a fit talks to the cluster."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import dask
from distributed import Future, get_client

_FAN_IN = 8
_CANCELLED = (
    "The cluster has dropped this model's tasks: its client was closed or restarted, or they were "
    "cancelled. Fit again, and call to_local() to keep a model beyond its cluster."
)


class Cluster:
    """Runs functions over lists of futures on the current client."""

    def __init__(self) -> None:
        try:
            self.client = get_client()
        except ValueError as error:
            raise RuntimeError("Start a dask.distributed.Client first.") from error

    def partitions(self, frame: Any) -> list[Future]:
        """Start computing a Dask DataFrame, and return its partitions."""
        return self.client.compute(frame.to_delayed())

    def share(self, value: Any) -> Future:
        """Send a value once. As a task, unlike scattered data, it outlives any worker."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.run(_Constant(value))

    def run(self, function: Callable[..., Any], *args: Any) -> Future:
        """Run one task."""
        return self.client.submit(function, *args, pure=False)

    def each(self, function: Callable[..., Any], *args: Any) -> list[Future]:
        """Run a function per shard: list arguments are zipped, and the others repeated."""
        n = len(args[0])
        columns = [arg if isinstance(arg, list) else [arg] * n for arg in args]
        return self.client.map(function, *columns, pure=False)

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Fetch the results of `each`."""
        return self.fetch(self.each(function, *args))

    def fetch(self, futures: Any) -> Any:
        """Wait for a future, or a list of them."""
        try:
            return self.client.gather(futures)
        except CancelledError as error:
            raise RuntimeError(_CANCELLED) from error

    def check_held(self, futures: list[Future]) -> None:
        """Refuse to build on results that the cluster has dropped."""
        if any(future.cancelled() or future.client.status != "running" for future in futures):
            raise RuntimeError(_CANCELLED)

    def total(self, function: Callable[..., tuple], *args: Any) -> tuple:
        """Add up the results of `each` on the workers, in a fixed order."""
        parts = self.each(function, *args)
        while len(parts) > 1:
            parts = [self.run(add, *parts[n : n + _FAN_IN]) for n in range(0, len(parts), _FAN_IN)]
        return self.fetch(parts[0])


def add(*parts: tuple) -> tuple:
    """Add up tuples of arrays and numbers, place by place."""
    return tuple(sum(values[1:], values[0]) for values in zip(*parts, strict=True))


class _Constant:
    """Hides a value from Dask, which would search its containers for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value
