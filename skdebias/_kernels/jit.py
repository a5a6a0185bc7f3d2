"""How every kernel is compiled: lazily, serially, without the GIL, cached where possible."""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending

try:
    from . import internals
except (ImportError, AttributeError):  # this Numba has moved a private name
    internals = None  # type: ignore[assignment]

intrinsic: Any = extending.intrinsic  # its stubs keep the typing context as an argument

# Without "nnan" and "ninf": a diverged fit must stay detectable, and top-k starts from -inf.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse
    if internals is not None:
        return internals.cached(function, _OPTIONS)
    function.__qualname__ += "_plain"  # which names its cache files, whose format differs
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    private = {} if internals is None else internals.HELPER_OPTIONS
    return numba.njit(**_OPTIONS, **private)(function)


def _refuse(*arguments: Any) -> None:
    raise RuntimeError(
        "skdebias cannot run under NUMBA_DISABLE_JIT: its kernels use vector instructions that "
        "exist only in compiled code. Unset that variable."
    )
