"""The one thread scheduler. Work is cut by the data alone, so results never depend on `n_jobs`.

Kernels are serial and release the GIL, and the pool lives only as long as one call. Unlike
Numba's ``prange``, that survives ``fork`` and calls from several threads at once.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every core allowed to this process, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    allowed: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if n_jobs is None:
        return allowed
    return int(n_jobs) if n_jobs > 0 else max(1, allowed + 1 + int(n_jobs))


class Workers:
    """Threads that share out tasks; use as a context manager. They start on first need."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.count = thread_count(n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Run independent tasks, and return their results in order once all have ended."""
        queue = list(enumerate(tasks))[::-1]
        results: list[Any] = [None] * len(queue)

        def drain() -> None:
            try:
                while True:
                    try:
                        index, task = queue.pop()
                    except IndexError:
                        return
                    results[index] = function(task)
            finally:
                queue.clear()  # after an error or Ctrl-C, nobody starts another task

        helpers = []
        if (n_helpers := min(self.count, len(queue)) - 1) > 0:
            self._pool = self._pool or ThreadPoolExecutor(self.count - 1)
            helpers = [self._pool.submit(drain) for _ in range(n_helpers)]
        drain()
        for helper in helpers:
            helper.result()
        return results

    def slices(
        self, function: Callable[[slice], Result], length: int, size: int = 1 << 18
    ) -> list[Result]:
        """Run a function on consecutive slices of ``range(length)``."""
        return self.map(function, (slice(a, min(a + size, length)) for a in range(0, length, size)))


SERIAL = Workers(1)

_blas_lock = threading.Lock()
_blas_holders: list[Any] = []
_blas = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that it neither competes with `Workers` nor reorders sums.

    The limit is process-wide, so of several overlapping callers only the last one lifts it.
    """
    with _blas_lock:
        limit = _blas_holders[0] if _blas_holders else _blas().limit(limits=1, user_api="blas")
        _blas_holders.append(limit)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders.pop()
            if not _blas_holders:
                limit.restore_original_limits()
