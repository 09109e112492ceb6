"""A growing file as memory, and the other calls that a file-backed array makes of the system."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import io
import mmap
import os
import sys
from pathlib import Path
from typing import Protocol

from . import HUGE_PAGE

_LEAST_ROOM = 2**16


class FileMemory(Protocol):
    """Addresses at which a file's bytes can be read, and past them room to write the next ones.

    An address stays readable until `unmap`. A full disk is an `OSError`, and never a signal.
    """

    saved: int  # So many bytes are in the file.

    def make_room(self, used: int, wanted: int) -> tuple[int, int]:
        """Return the address of the file's start, and how far it is writable from `used` on.

        `used` may be less than it was, if nothing will read what lies past it.
        """
        ...

    def save(self, used: int) -> None: ...

    def unmap(self) -> None: ...


def write_at(file: io.FileIO, position: int, data: bytes | memoryview) -> None:
    file.seek(position)
    while data:
        data = data[file.write(data) :]


def _rounded(count: int, unit: int) -> int:
    return -(-count // unit) * unit


if sys.platform == "win32":
    import msvcrt

    class _Mapped:
        """Windows gives a file its blocks as it is mapped, but cannot lengthen a view.

        So each step maps the whole file again, and the earlier views show the same pages.
        """

        def __init__(self, file: io.FileIO, saved: int) -> None:
            self.saved, self._file = saved, file
            self._views: list[mmap.mmap] = []

        def make_room(self, used: int, wanted: int) -> tuple[int, int]:
            if not self._views or len(self._views[-1]) < wanted:
                try:
                    self._map(wanted + max(wanted // 4, _LEAST_ROOM))
                except OSError:
                    self._map(wanted)
            self.saved = used
            view = self._views[-1]
            return ctypes.addressof(ctypes.c_char.from_buffer(view)), len(view)

        def _map(self, length: int) -> None:
            self._views.append(mmap.mmap(self._file.fileno(), length))

        def save(self, used: int) -> None:
            for view in self._views:
                view.flush()
            self.saved = max(self.saved, used)

        def unmap(self) -> None:
            self._views.clear()

    def _lock(file: io.FileIO, mode: int = msvcrt.LK_NBLCK) -> None:
        file.seek(2**43)  # A lock stops readers too, so it lies past any likely file's end.
        msvcrt.locking(file.fileno(), mode, 1)

    def unlock(file: io.FileIO) -> None:
        """Closing is not enough while a view has a copy of the handle."""
        with contextlib.suppress(OSError):
            _lock(file, msvcrt.LK_UNLCK)

    def cut_off(file: io.FileIO, length: int) -> None:
        with contextlib.suppress(OSError):  # Not while it is mapped. NumPy ignores what is left.
            file.truncate(length)

    def sync(file: io.FileIO) -> None:
        os.fsync(file.fileno())

    def sync_folder(_folder: Path) -> None:
        """NTFS logs a new name by itself."""

    def available_memory() -> int:
        """Windows refuses to commit what does not fit."""
        return sys.maxsize

else:
    import fcntl

    _FIXED, _PRIVATE = 0x10, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    _WRITABLE = mmap.PROT_READ | mmap.PROT_WRITE

    @functools.cache
    def _c_library() -> ctypes.CDLL:
        library, word = ctypes.CDLL(None, use_errno=True), ctypes.c_int64
        library.mmap.argtypes, library.mmap.restype = [word] * 6, word
        library.munmap.argtypes, library.madvise.argtypes = [word] * 2, [word] * 3
        return library

    def _map(at: int, count: int, access: int, flags: int, file: int = -1, offset: int = 0) -> int:
        if count <= 0:
            return at
        address: int = _c_library().mmap(at, count, access, flags | _FIXED * bool(at), file, offset)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return address

    class _Mapped:
        """New bytes go to private pages, and from there by `write` to the file.

        The file's own pages then take their place. A store to a shared page would cost a fault for
        each, and would be a SIGBUS on a full disk.
        """

        def __init__(self, file: io.FileIO, saved: int) -> None:
            self.saved, self._file = saved, file
            self._ranges: list[tuple[int, int]] = []
            self._start = self._length = self._shared = 0

        def make_room(self, used: int, wanted: int) -> tuple[int, int]:
            before, file = self.saved, self._file.fileno()
            self.save(used)
            self.saved = used
            if used - before >= HUGE_PAGE // 2 and hasattr(os, "posix_fadvise"):
                # This starts the disk on those pages, so that it works while the next are filled.
                os.posix_fadvise(file, before, used - before, os.POSIX_FADV_DONTNEED)
            stop = _rounded(wanted + _LEAST_ROOM, HUGE_PAGE if used > HUGE_PAGE else _LEAST_ROOM)
            start, length, shared = self._start, self._length, self._shared
            if stop > length:
                (start, length), shared = self._reserve(stop), 0
            page = mmap.PAGESIZE
            whole, rest = used // page * page, _rounded(used, page)
            _map(start + shared, whole - shared, mmap.PROT_READ, mmap.MAP_SHARED, file, shared)
            _map(start + whole, rest - whole, _WRITABLE, mmap.MAP_PRIVATE, file, whole)
            _map(start + rest, stop - rest, _WRITABLE, _PRIVATE)
            if hasattr(mmap, "MADV_HUGEPAGE"):
                _c_library().madvise(start + rest, stop - rest, mmap.MADV_HUGEPAGE)
            self._start, self._length, self._shared = start, length, whole
            return start, stop

        def _reserve(self, count: int) -> tuple[int, int]:
            """The older ranges stay, since views may point into them."""
            length = _rounded(4 * count, 8 * HUGE_PAGE)
            self._ranges.append((_map(0, length + HUGE_PAGE, 0, _PRIVATE), length + HUGE_PAGE))
            return _rounded(self._ranges[-1][0], HUGE_PAGE), length

        def save(self, used: int) -> None:
            while self.saved < used:
                rest = (ctypes.c_char * min(used - self.saved, 2**30)).from_address
                address = self._start + self.saved
                self.saved += os.pwrite(self._file.fileno(), rest(address), self.saved)

        def unmap(self) -> None:
            while self._ranges:
                _c_library().munmap(*self._ranges.pop())

    def _lock(file: io.FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(file: io.FileIO) -> None:
        """Closing is not enough while a new child process still has the descriptor."""
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)

    def cut_off(file: io.FileIO, length: int) -> None:
        file.truncate(length)

    def sync(file: io.FileIO) -> None:
        if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, `fsync` stops at the drive's cache.
            with contextlib.suppress(OSError):
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
        os.fsync(file.fileno())

    def sync_folder(folder: Path) -> None:
        with contextlib.suppress(OSError):  # Not every folder can be opened, or synced.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def available_memory() -> int:
        """Return the bytes that can be filled. These systems promise more, and then kill."""
        amounts = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
        with contextlib.suppress(OSError, KeyError):
            lines = Path("/proc/meminfo").read_text().splitlines()
            kilobytes = {line.split()[0]: int(line.split()[1]) for line in lines}
            amounts.append(1024 * (kilobytes["MemAvailable:"] + kilobytes["SwapFree:"]))
        with contextlib.suppress(OSError, ValueError):  # A container's limit, or "max".
            amounts.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return min(amounts)


def file_memory(file: io.FileIO, saved: int) -> FileMemory:
    return _Mapped(file, saved)


def try_to_lock(file: io.FileIO) -> bool:
    """Return False if another writer has it. The lock ends with the process."""
    try:
        _lock(file)
    except OSError as error:
        if error.errno not in (errno.EWOULDBLOCK, errno.EACCES):
            raise
        return False
    return True
