"""How every kernel is compiled: lazily, serially, without the GIL, cached where possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba import extending

from .cache import KernelCache
from .compiler import QuickCompiler

intrinsic: Any = extending.intrinsic  # its stubs keep the typing context as an argument

# Without "nnan" and "ninf": a diverged fit must stay detectable, and top-k starts from -inf.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": QuickCompiler,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    # Kernels allocate nothing, and counting references costs more than the tightest loops do.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = KernelCache(function)
    return compiled


def _refuse(*arguments: Any) -> None:
    raise RuntimeError(
        "skdebias cannot run under NUMBA_DISABLE_JIT: its kernels use vector instructions that "
        "exist only in compiled code. Unset that variable."
    )


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(**options)(function)
