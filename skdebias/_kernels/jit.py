"""How every kernel is compiled: lazily, serially, without the GIL, cached where possible."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Without "nnan" and "ninf": a diverged fit must stay detectable, and top-k starts from -inf.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


@helper
def scramble(seed: int, index: int) -> np.uint32:
    """Hash a seed and an index to 32 random bits, which no thread schedule can change."""
    x = (np.uint64(seed) << np.uint64(32)) + np.uint64(index) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32(x >> np.uint64(32))
