"""Compile kernels with Numba. Its cache on disk only saves time, so no fault of the cache stops a computation."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CheckedFiles(IndexDataCacheFile):
    """Numba's cache files, where a damaged one is a miss and is written again.

    Numba runs whatever machine code it finds. So each entry carries a checksum, and says what it was compiled from:
    after a failed save, the index can point to an older entry.
    """

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # damage to a pickle surfaces as many kinds of error
            return dict(super()._load_index())
        return {}

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            entry, checksum = super().load(key)
            if crc32(entry) == checksum:
                origin, code = pickle.loads(entry)
                if origin == (self._version, self._source_stamp, key):
                    return code
        return None

    def save(self, key: Any, data: Any) -> None:
        entry = dumps(((self._version, self._source_stamp, key), data))
        super().save(key, (entry, crc32(entry)))


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Use as `@kernel`, or with more of `numba.njit`'s options as `@kernel(fastmath=True)`."""
    if function is None:
        return partial(kernel, **options)
    compiled: Any = numba.njit(**_OPTIONS | options)(function)
    if JIT_ENABLED:
        with suppress(RuntimeError, OSError):  # Numba found no folder that it may write
            compiled._cache = _Cache(function)
    return compiled
