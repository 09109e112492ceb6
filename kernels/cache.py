"""Numba's disk cache, keyed by all the source that a function may have compiled in."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys


@functools.cache
def source_digest(*folders: Path) -> str:
    digest = hashlib.sha256()
    for folder in (Path(__file__).parent, *folders):
        for path in sorted(folder.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class SafeCache(FunctionCache):
    """Never fails: a damaged entry is compiled again, and a full disk only costs time."""

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        super().__init__(function)
        # Numba's own stamp sees one file. An entry with another stamp is replaced, not kept.
        self._cache_file._source_stamp = digest

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first load its whole compiler, which takes longer than importing it.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def cache_for(function: Callable[..., Any], digest: str, kind: type = SafeCache) -> Any:
    try:
        return kind(function, digest)
    except (RuntimeError, OSError):  # No folder can be written.
        return NullCache()
