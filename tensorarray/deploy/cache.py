"""Where compiled models are kept between processes, and for how long."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 2**31
_SMALL_BYTES = 2**17  # No file counts as less, so that listing the folder stays quick.


def cache_folder() -> Path:
    named = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")  # Windows's.
    home = named or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or Path(home, "numba"), "tensorarray-models")


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def store(entry: Path, write: Callable[[Path], object]) -> None:
    """Make an entry whole or not at all."""
    with suppress(OSError):  # A full or read-only disk only costs time.
        entry.parent.mkdir(parents=True, exist_ok=True)
        new = entry.with_name(f"{os.urandom(8).hex()}.new")
        try:
            new.touch(0o600)  # Others may not be allowed to see weights, and code holds some too.
            write(new)
            new.replace(entry)
        finally:
            new.unlink(missing_ok=True)
        # Names are digests, so one small entry in 16 pays for the listing.
        if entry.stat().st_size > _SMALL_BYTES or entry.name.startswith("0"):
            _trim(entry.parent)


def _trim(folder: Path) -> None:
    """Delete what was used longest ago, until the rest fits."""
    found, total = [], 0
    for item in os.scandir(folder):
        with suppress(OSError):  # Another process may be trimming too.
            found.append((item.stat().st_mtime, item.stat().st_size, item.path))
    for _, size, path in sorted(found, reverse=True):
        if (total := total + max(size, _SMALL_BYTES)) > MOST_BYTES:
            with suppress(OSError):
                os.unlink(path)
