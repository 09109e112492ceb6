"""What Python asks of this process's system: a target, C's functions, and locks and swaps."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ...targets import ARCHITECTURE, SYSTEM, Target, supported_targets
from ...targets.systems import ANDROID, LINUX, MACOS, WINDOWS

_HOSTS = {system.name: system for system in (LINUX, WINDOWS, MACOS, ANDROID)}
AT_FDCWD, RENAME_EXCHANGE, RENAME_SWAP = -100, 2, 2  # Linux's, and the last is macOS's.


@functools.cache
def own_target() -> Target:
    """Return one whose code runs on any CPU like this, or raise if no kernel can run here."""
    if SYSTEM not in _HOSTS:
        raise ImportError(f"tensorarray runs on Linux, Windows and macOS, but this is {SYSTEM}")
    if ctypes.sizeof(ctypes.c_void_p) != 8:
        raise ImportError("tensorarray needs a 64-bit Python. `export` serves 32-bit machines.")
    if hasattr(sys, "_is_gil_enabled") and object.__basicsize__ != 16:
        raise ImportError(
            "tensorarray does not run on a free-threaded Python. Its kernels read objects' "
            "reference counts to know when memory may be reused, and need the GIL for that. "
            "Use the ordinary build: a model's calls release the GIL, so threads run in parallel."
        )
    plain = Target("generic", _HOSTS[SYSTEM], ARCHITECTURE, 8, vector_bytes=16, registers=16)
    return (supported_targets() or [plain])[-1]


def highest_address(mapped: int) -> int:
    """Linux maps from the top down, and its top is as low as 2**39 on some aarch64 boards."""
    return 1 << mapped.bit_length() if SYSTEM in (LINUX.name, ANDROID.name) else 2**47


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if WINDOWS.name == SYSTEM else None)


def preferred_address(name: str) -> int | None:
    """Return where C's function is, if LLVM's own search may find a worse one.

    A Windows process has several `memcpy` and `pow`, of which ntdll's and msvcrt's are old.
    """
    function = getattr(_c_library(), name, None) if WINDOWS.name == SYSTEM else None
    return function and ctypes.cast(function, ctypes.c_void_p).value


@contextlib.contextmanager
def locked_folder(folder: Path) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that worked. The lock ends with the process."""
    with contextlib.ExitStack() as stack:
        try:
            if sys.platform == "win32":  # The system deletes such a file when it is closed.
                flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
                stack.callback(os.close, os.open(folder / "lock", flags))
            else:
                import fcntl

                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = True
        except OSError:
            is_held = False
        yield is_held


def exchange_paths(first: Path, second: Path) -> bool:
    """Swap two files or folders in one step, and return whether the system could."""
    if swap := getattr(_c_library(), "renameat2", None):
        return swap(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE) == 0
    if swap := getattr(_c_library(), "renamex_np", None):
        return swap(bytes(first), bytes(second), RENAME_SWAP) == 0
    return False
