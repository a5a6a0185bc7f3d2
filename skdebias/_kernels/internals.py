"""All our use of Numba's private names: a cache that can be trusted, and a quicker compiler.

If any of them is gone, importing this fails, and `jit` compiles by Numba's public route.
"""

import gc
import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler, cpu, serialize

# Numba watches only a kernel's own file.
_SHARED_SOURCES = "internals.py", "jit.py", "scalars.py", "simd.py"
# Kernels have no closures, context managers, array expressions or loops over mixed tuples.
# These are left out by name, so a Numba that renames one merely runs it again.
_NEEDLESS_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}
# What the classes below call or override, beyond their bases.
_NEEDED = [
    caching.CompileResultCacheImpl.reduce,
    caching.CompileResultCacheImpl.rebuild,
    caching.FunctionCache.load_overload,
    caching.FunctionCache.save_overload,
    caching.FunctionCache.flush,
    codegen.JITCodeLibrary.enable_object_caching,
    compiler.Compiler.compile_extra,
    compiler.Compiler.define_pipelines,
    serialize.dumps,
]


@cache
def _shared_source() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_SOURCES)


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(_shared_source() + code).digest()


class _CheckedCode(caching.CompileResultCacheImpl):
    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        code = serialize.dumps(super().reduce(result))
        return _checksum(code), code

    def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
        checksum, code = entry
        return super().rebuild(context, pickle.loads(code)) if checksum == _checksum(code) else None


class KernelCache(caching.FunctionCache):
    """Misses where an entry is damaged or stale, and does without a disk that is full."""

    _impl_class = _CheckedCode

    def load_overload(self, types: Any, context: Any) -> Any:
        """Return the compiled code for some argument types, or None."""
        try:
            result = super().load_overload(types, context)
        except Exception:  # a damaged pickle raises nearly any kind
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile at the same time may give one file name to different types.
        return result if result is not None and result.signature.args == tuple(types) else None

    def save_overload(self, types: Any, result: Any) -> None:
        """Store compiled code, if that can be done."""
        with suppress(Exception):  # the index may be damaged and read-only
            super().save_overload(types, result)


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leave it all to the passes over the whole module, which follow."""
        module.data_layout = str(self.codegen.target_data)


class QuickCompiler(compiler.Compiler):
    """Optimises each kernel once, and collects no garbage meanwhile."""

    def define_pipelines(self) -> list[Any]:
        """Return the usual passes, but for the needless ones."""
        managers = super().define_pipelines()
        for manager in managers:
            manager.passes = [p for p in manager.passes if p[0].__name__ not in _NEEDLESS_PASSES]
            manager.finalize()
        return managers

    def compile_extra(self, function: Any) -> Any:
        """Compile a function."""
        library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        collecting = gc.isenabled()  # collections would walk all of pandas and scikit-learn
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


# Kernels allocate nothing, and counting references costs more than the tightest loops do.
OPTIONS: dict[str, Any] = {"pipeline_class": QuickCompiler, "no_cfunc_wrapper": True, "_nrt": False}
HELPER_OPTIONS: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
if not HELPER_OPTIONS.keys() - {"pipeline_class"} <= set(dir(cpu.CPUTargetOptions)):
    raise ImportError("Numba has renamed an option.")


def cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """Compile a function on its first call, under a `KernelCache`."""
    compiled: Any = numba.njit(**options, **OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = KernelCache(function)
    return compiled
