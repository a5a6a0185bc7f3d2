"""How every kernel is compiled: lazily, serially, without the GIL, cached where possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from .cache import KernelCache

# Without "nnan" and "ninf": a diverged fit must stay detectable, and top-k starts from -inf.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
# Counting references to arrays costs more than the arithmetic in the tightest loops.
_BARE: dict[str, Any] = _OPTIONS | {"_nrt": False}


def kernel(function: Callable[..., Any], options: dict[str, Any] = _OPTIONS) -> Callable[..., Any]:
    """Compile a function on its first call."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = KernelCache(function)
    return compiled


def _refuse(*arguments: Any) -> None:
    raise RuntimeError(
        "skdebias cannot run under NUMBA_DISABLE_JIT: its kernels use vector instructions that "
        "exist only in compiled code. Unset that variable."
    )


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that allocates nothing, and so need not count references."""
    return kernel(function, _BARE)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that allocates nothing."""
    options: dict[str, Any] = _BARE | {"no_cpython_wrapper": True}
    return numba.njit(**options)(function)


@helper
def scramble(seed: int, index: int) -> np.uint32:
    """Hash a seed and an index to 32 random bits, which no thread schedule can change."""
    x = (np.uint64(seed) << np.uint64(32)) + np.uint64(index) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32(x >> np.uint64(32))
