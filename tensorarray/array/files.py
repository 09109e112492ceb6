"""The `.npy` file behind an array: who may write it, and when its rows and its header are saved.

The header counts only rows that are on the disk, so the file is whole at every moment.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import errno
import io
import math
import os
import pickle
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from ..base.errors import FileError
from ..kernels.system import on_fork
from ..kernels.systems import maps
from . import npy
from .block import Header, shape_at
from .storage.failure import RAISED_ERRORS, AllocationError
from .storage.layout import NOBODY, File, Request, Store
from .storage.rules import MAX_SIZE, Rules

# What an empty file says until its first row tells more. No value is of a lower kind.
UNKNOWN = np.dtype(bool)
_SEEN = Store.offsets["rules"] + Rules.offsets["seen"]
_SURELY_FITS = 2**26
_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


class ExistingFileError(FileError, FileExistsError):
    """A new array would overwrite a file."""


class _FileWords(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in File.offsets)


def dtype_text(dtype: np.dtype) -> bytes:
    """Return what `File.dtype` points at."""
    return pickle.dumps(dtype, 0) + b"\0"


class Reader:
    """A mapped file. Kernels call this object with a `Request`, and its stores keep it alive."""

    def __init__(self, path: str, rows: np.memmap | None) -> None:
        self.path, self.rows = path, rows
        self.words = _FileWords(owner=id(self), errors=id(RAISED_ERRORS))

    def __call__(self, request: int, store: int, count: int) -> None:
        if request == Request.FIT:
            self.check_fits(count)

    def check_fits(self, count: int) -> None:
        if count > _SURELY_FITS and count > maps.available_memory():
            raise AllocationError(
                f"this would copy {count:,} bytes of {self.path} into memory, and they do "
                "not fit. A file only takes appends, to the newest array of a writer: "
                "TensorArray(file=path), or from_file(path, append=True)."
            )


class Writer(Reader):
    """Holds the file's lock until it is closed, or until no array or view is left."""

    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, path: str, *, is_new: bool) -> None:
        super().__init__(path, None)
        self._lock, self._why_closed = threading.RLock(), "it could not be opened"
        self._dtype, self._element_shape, self._most = UNKNOWN, tuple[int, ...](), MAX_SIZE
        self._header_bytes = self._row_bytes = 0
        self._file: io.FileIO | None = None
        self._memory: maps.FileMemory | None = None
        try:
            file = io.FileIO(path, "x+" if is_new else "r+")
        except FileExistsError:
            advice = "the file exists. To add to it, write from_file(path, append=True)"
            raise ExistingFileError(errno.EEXIST, advice, path) from None
        with contextlib.ExitStack() as on_failure, self._naming_the_file():
            on_failure.callback(file.close)
            if not maps.try_to_lock(file):
                cause = "another writer has the file open. It must first close() its array, or end"
                raise FileError(errno.EBUSY, cause, path)
            if is_new:
                on_failure.callback(os.unlink, path)
                on_failure.callback(file.close)  # First, or Windows would not delete it.
                self._begin(file, UNKNOWN, ())
                maps.sync_folder(Path(path).absolute().parent)
            else:
                self._resume(file)
            on_failure.pop_all()
        self._file, self.words.is_open = file, 1
        _writers.add(self)
        _close_at_the_end_of_a_worker()

    def __del__(self) -> None:
        if not self._is_finalizing():  # By then it is closed, and this module's names may be gone.
            self.close_unasked(is_unseen=True)

    def __call__(self, request: int, store: int, count: int) -> None:
        with self._lock, self._naming_the_file():
            if request == Request.START:
                dtype = pickle.loads(ctypes.string_at(self.words.dtype))
                self._begin(self._opened(), dtype, shape_at(Header.from_address(store), _SEEN))
            elif request == Request.GROW:
                self._grow(Header.from_address(store), count)
            elif request == Request.FLUSH:
                self.words.is_left = 0
                if self._file or count > self.words.flushed:
                    self._flush(self._opened(), count)
            elif request == Request.CLOSE:
                self.close()
        super().__call__(request, store, count)

    def expect(self, dtype: np.dtype) -> None:
        """Note the dtype that is about to be written."""
        npy.check_storable(dtype)
        self._expected = ctypes.create_string_buffer(dtype_text(dtype))
        self.words.dtype = ctypes.addressof(self._expected)

    def declare(self, dtype: np.dtype, element_shape: tuple[int, ...]) -> None:
        """Say what a file that stays empty is of."""
        with self._naming_the_file():
            self._begin(self._opened(), dtype, element_shape)

    def _flush_all(self) -> None:
        """Save the newest array, or on a full disk as much of it as was written."""
        with self._lock, self._naming_the_file():
            file, store = self._file, self.words.store
            rows = Header.from_address(store)[Store.offsets["prefix"]] if store else self.words.rows
            if file is None or rows <= self.words.flushed:
                return
            try:
                self._flush(file, rows)
            except OSError:
                saved = self._memory.saved - self._header_bytes if self._memory else 0
                with contextlib.suppress(OSError):
                    self._flush(file, min(saved // max(self._row_bytes, 1), rows))
                raise

    def close(self, *, is_unseen: bool = False) -> None:
        with self._lock:
            is_saved = False
            try:
                self._flush_all()
                is_saved = True
            finally:
                if is_unseen:  # First, since Windows cannot shorten a file that is mapped.
                    self._unmap()
                    self.rows = None
                if file := self._file:
                    if is_saved:  # Otherwise the array may map rows that the header lacks.
                        with contextlib.suppress(OSError):
                            maps.cut_off(file, self._end(self.words.flushed))
                    maps.unlock(file)
                    self._let_go("it was closed. Open it again with from_file(path, append=True)")

    def close_unasked(self, *, is_unseen: bool = False) -> None:
        """A copy's `flush` and `close` would raise, but this program has called neither."""
        is_left = self._file and self.words.is_left
        self.close(is_unseen=is_unseen)
        if is_left:
            message = (
                f"{self.path} ends after {self.words.flushed:,} rows, and its array went on as a "
                "copy in memory, which is not saved. A file only takes appends to its newest "
                "array. If the copy was meant, flush() or close() the array that is in the file."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _let_go(self, reason: str) -> None:
        """Stop writing, and leave the file as it is."""
        file, self._file, self._why_closed = self._file, None, reason
        self.words.is_open = -1
        if self.words.store:
            Header.from_address(self.words.store)[Store.offsets["claimed"]] = NOBODY
        if file:
            file.close()

    def after_fork(self) -> None:
        self._lock = threading.RLock()  # Another thread may have held it.
        if self._file:
            self._let_go("its writer is the parent of this process, and a file has one writer")

    def _opened(self) -> io.FileIO:
        if self._file is None:
            raise FileError(f"cannot write to {self.path}: {self._why_closed}.")
        return self._file

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno and not error.filename:
                error.filename = self.path
            raise

    def _end(self, rows: int) -> int:
        return self._header_bytes + rows * self._row_bytes

    def _header(self, rows: int) -> bytes | None:
        return npy.header_for(self._dtype, (rows, *self._element_shape), self._header_bytes)

    def _describe(self, dtype: np.dtype, element_shape: tuple[int, ...], header_bytes: int) -> None:
        self._dtype, self._element_shape, self._header_bytes = dtype, element_shape, header_bytes
        self._row_bytes = math.prod(element_shape) * dtype.itemsize

    def _begin(self, file: io.FileIO, dtype: np.dtype, element_shape: tuple[int, ...]) -> None:
        """Write the header of no rows. NumPy leaves room in it for any number of them."""
        header = npy.header_for(dtype, (0, *element_shape)) or b""
        self.words.rows = self.words.sealed = 0
        self._unmap()
        maps.write_at(file, 0, header)
        self._describe(dtype, element_shape, len(header))
        self._most = MAX_SIZE
        maps.cut_off(file, len(header))

    def _resume(self, file: io.FileIO) -> None:
        self.rows = rows = npy.mapped(self.path)
        self._describe(rows.dtype, rows.shape[1:], rows.offset)
        file.seek(self._end(len(rows)))
        if file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX:
            raise FileError(
                f"{self.path} holds a second array after its first, which appends would "
                "overwrite. Save each to a file of its own."
            )
        self.words.flushed = self.words.rows = len(rows)
        # Other programs, and NumPy before 1.24, leave room in the header for few more digits.
        self._most = next((10**n - 1 for n in range(10, 0, -1) if self._header(10 ** (n - 1))), 0)
        maps.cut_off(file, self._end(len(rows)))  # What a crash has left.

    def _grow(self, store: ctypes.Array[ctypes.c_int64], rows: int) -> None:
        file = self._opened()
        if rows >= self._most:
            raise FileError(
                f"the header of {self.path} has no room to count more than {rows:,} rows. "
                "Save it again, as np.save(path, np.load(path)), which leaves room."
            )
        self._memory = self._memory or maps.file_memory(file, self._end(rows))
        self.words.sealed = max(self.words.sealed, rows)
        start, stop = self._memory.make_room(self._end(rows), self._end(rows + 1))
        self.words.sealed = rows
        room = (stop - self._header_bytes) // self._row_bytes if self._row_bytes else MAX_SIZE
        slots = min(room, self._most, MAX_SIZE)
        store[Store.offsets["data"]] = start + self._header_bytes
        store[Store.offsets["capacity"]] = slots * self._row_bytes
        store[Store.offsets["slots"]] = store[Store.offsets["lowest"]] = slots

    def _flush(self, file: io.FileIO, rows: int) -> None:
        if rows > self.words.flushed:
            self.words.sealed = max(self.words.sealed, rows)
            if self._memory:
                self._memory.save(self._end(rows))
            maps.sync(file)  # The rows reach the disk before the header that counts them.
            maps.write_at(file, 0, self._header(rows) or b"")
            self.words.flushed = rows
        maps.sync(file)

    def _unmap(self) -> None:
        memory, self._memory = self._memory, None
        if memory:
            memory.unmap()


def writer_of(address: int) -> Writer:
    """Return the owner of a `File` that is open for appends."""
    owner: Writer = ctypes.cast(_FileWords.from_address(address).owner, ctypes.py_object).value
    return owner


def _close_every_file() -> None:
    """Each is closed as it dies, but Python does not promise that at its exit."""
    with contextlib.ExitStack() as each:
        for writer in list(_writers):
            each.callback(writer.close_unasked)


def _close_at_the_end_of_a_worker() -> None:
    """A process of `multiprocessing` runs no `atexit` handlers."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process() and len(_writers) == 1:
        from multiprocessing.util import Finalize

        Finalize(None, _close_every_file, exitpriority=0)


def _after_fork() -> None:
    for writer in list(_writers):
        writer.after_fork()
    _writers.clear()


atexit.register(_close_every_file)
on_fork(after_in_child=_after_fork)
