"""numba's cache of compiled kernels, made to use read-only folders and to survive damaged files."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching


def _cache_in(locator: type) -> type:
    """A cache in one of numba's places. numba itself passes over any that it cannot write to."""
    unchecked = type("Locator", (locator,), {"ensure_cache_path": lambda self: None})
    kind = type("Kind", (caching.CompileResultCacheImpl,), {"_locator_classes": [unchecked]})
    return type("Cache", (caching.FunctionCache,), {"_impl_class": kind})


# In numba's order: $NUMBA_CACHE_DIR, beside the package, and the user's cache folder.
_PLACES = [
    _cache_in(caching.UserProvidedCacheLocator),
    _cache_in(caching.InTreeCacheLocator),
    _cache_in(caching.UserWideCacheLocator),
]


class KernelCache(caching.NullCache):
    """Loads from the first place that has a kernel, and saves to the first that can be written."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for cache in self._caches():
            try:
                if (compiled := cache.load_overload(signature, context)) is not None:
                    return compiled
            except Exception:  # Unpickling a damaged file can raise anything.
                with suppress(OSError):
                    cache.flush()
            if _is_writable(Path(cache.cache_path)):
                break  # This place is to have the kernel, even if a later one has it too.
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for cache in self._caches():
            with suppress(Exception):  # The place is read-only or full, or has a damaged index.
                cache.save_overload(signature, compiled)
                return

    def _caches(self) -> Iterator[Any]:
        for place in _PLACES:
            try:
                cache = place(self._function)
            except RuntimeError:  # $NUMBA_CACHE_DIR is not set.
                continue
            yield cache


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)
