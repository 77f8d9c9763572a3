"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counts, which would be in the inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


@cache
def _package_digest() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache, except that a full disk or a damaged entry only costs a compilation.

    numba watches a kernel's own file alone. Ours also use this package's helpers and constants.
    """

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _package_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba's own method also imports its whole compiler, which cached code does not need.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()  # so that the entry is written afresh
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            with suppress(OSError):
                self.flush()  # the index is written first, and may now name an older version's code


def kernel(function: F) -> F:
    """Compile on first use, and cache the result if any cache folder is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: F) -> F:
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def _popcount(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


popcount = intrinsic(_popcount)


@inlined
def trailing_zeros(word: int) -> int:
    return popcount((word & -word) - 1)
