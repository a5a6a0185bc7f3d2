"""The one thread scheduler. Work is cut by the data alone, so results never depend on `n_jobs`.

Kernels are serial and release the GIL, and the pool lives only as long as one call. Unlike
Numba's ``prange``, that survives ``fork`` and calls from several threads at once.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
import numba
import numpy as np
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")
_FILLED_AT_ONCE = 1 << 16


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every core allowed to this process, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    allowed = _allowed_cores()
    if n_jobs is None:
        return allowed
    return int(n_jobs) if n_jobs > 0 else max(1, allowed + 1 + int(n_jobs))


@cache
def _allowed_cores() -> int:
    """joblib honours a container's quota, and Numba its own environment variable."""
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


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

        helpers = [self._submit(drain) for _ in range(min(self.count, len(queue)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():  # one that has not begun is queued behind a `meanwhile` task
                helper.result()
        return results

    def meanwhile(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Start a task on another thread, if there is one; return a call that awaits its result.

        The caller and the task may both use these workers, and so fill each other's serial steps.
        """
        if self.count > 1:
            return self._submit(task).result
        result = task()
        return lambda: result

    def slices(
        self, function: Callable[[slice], Result], length: int, size: int = 1 << 18
    ) -> list[Result]:
        """Run a function on consecutive slices of ``range(length)``."""
        if 0 < length <= size:
            return [function(slice(0, length))]
        return self.map(function, (slice(a, min(a + size, length)) for a in range(0, length, size)))

    def fill(self, out: np.ndarray, values: Callable[[slice], Any]) -> np.ndarray:
        """Fill and return an array, by slices whose temporary arrays stay in cache."""

        def fill_part(part: slice) -> None:
            out[part] = values(part)

        self.slices(fill_part, len(out), _FILLED_AT_ONCE)
        return out

    def _submit(self, task: Callable[[], Result]) -> Future[Result]:
        self._pool = self._pool or ThreadPoolExecutor(self.count - 1)
        return self._pool.submit(task)


SERIAL = Workers(1)


class _BlasLimit:
    """BLAS's thread count is process-wide: the first holder lowers it, and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._holders: list[int] = []  # thread identifiers, once for each level of nesting
        self._controller = cache(ThreadpoolController)

    def acquire(self) -> None:
        with self.lock:
            if not self._holders:
                self._limiter = self._controller().limit(limits=1, user_api="blas")
                self._hand_over()
            self._holders.append(threading.get_ident())

    def release(self) -> None:
        with self.lock:
            self._holders.remove(threading.get_ident())
            if not self._holders:
                self._restore()

    def after_fork(self) -> None:
        """Forget the holders that did not come along into the child."""
        inherited = self._holders
        self._holders = [holder for holder in inherited if holder == threading.get_ident()]
        if inherited and not self._holders:
            self._restore()
        self.lock.release()

    def _restore(self) -> None:
        self._limiter.restore_original_limits()
        self._hand_over()

    def _hand_over(self) -> None:
        """Let other threads set limits: threadpoolctl ignores them until this one exits a block."""
        with self._controller().limit(limits=None):
            pass


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_blas_limit.lock.acquire,
        after_in_parent=_blas_limit.lock.release,
        after_in_child=_blas_limit.after_fork,
    )


@contextmanager
def serial_blas(needed: bool = True) -> Iterator[None]:
    """Keep BLAS on one thread, so that it neither competes with `Workers` nor reorders sums.

    It is not `needed` for a single query, which has no workers and would notice the cost.
    """
    if not needed:
        yield
        return
    _blas_limit.acquire()
    try:
        yield
    finally:
        _blas_limit.release()
