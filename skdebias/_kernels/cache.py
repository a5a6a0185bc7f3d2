"""Numba's cache of compiled code, made to compile afresh whenever an entry cannot be trusted."""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

_SHARED_SOURCES = "jit.py", "scalars.py", "simd.py"  # Numba watches only a kernel's own file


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
