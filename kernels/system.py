"""All that differs by operating system: memory, the clock, threads, locks, `fork` and files.

What is `inlined` or made by `_c_function` is for kernels, and the rest is for Python.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..targets import SYSTEM
from . import internals
from .native import Words, external, inlined, local

_IS_LINUX, _IS_POSIX = SYSTEM == "linux", os.name == "posix"
_LIBC = ctypes.cdll.msvcrt if SYSTEM == "win32" else ctypes.CDLL(None)


def c_address(name: str) -> int:
    """Return where the C library has `name`, or 0 if this system lacks it."""
    return ctypes.cast(getattr(_LIBC, name, 0), ctypes.c_void_p).value or 0


def _c_function(name: str) -> Callable[..., int]:
    return external(name, c_address(name))


# Memory. Python's allocator needs no GIL, and `tracemalloc` sees it.
malloc, calloc, free = (external(f"PyMem_Raw{name}") for name in ("Malloc", "Calloc", "Free"))
c_malloc, c_free = _c_function("malloc"), _c_function("free")
memset, memcpy, memmove = map(_c_function, ("memset", "memcpy", "memmove"))
PAGE, _LARGEST_PAGE = 4096, 64 * 1024  # The larger is that of some aarch64 systems.
_HUGE_BYTES = 4 * 1024 * 1024  # NumPy's threshold: a whole huge page fits at any alignment.
_RELEASED_BYTES = 2 * 1024 * 1024  # A smaller buffer is not worth its page faults to get back.
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0) if _IS_LINUX else 0
_DONT_NEED = getattr(mmap, "MADV_DONTNEED", 0) if _IS_LINUX else 0
_madvise = _c_function("madvise")


@inlined
def prefer_huge_pages(start: int, count: int) -> None:
    """Ask for fewer page faults in a large new buffer, as NumPy does."""
    if _HUGE_PAGES and count >= _HUGE_BYTES:
        skipped = -start & (PAGE - 1)
        _madvise(start + skipped, count - skipped, _HUGE_PAGES)


@inlined
def release_pages(start: int, count: int) -> None:
    """Let the system take back a large buffer's memory. It stays usable, and loses its contents."""
    if _DONT_NEED and count >= _RELEASED_BYTES:
        skipped = -start & (_LARGEST_PAGE - 1)
        _madvise(start + skipped, (count - skipped) & -_LARGEST_PAGE, _DONT_NEED)


def drop_pages(maps: Iterable[mmap.mmap]) -> None:
    """Take mapped files' pages out of this process's memory. They are read again when touched."""
    for mapped in maps if hasattr(mmap, "MADV_DONTNEED") else ():
        mapped.madvise(mmap.MADV_DONTNEED)


_MONOTONIC, _clock = 1, _c_function("clock_gettime")


@inlined
def nanoseconds() -> int:
    time = local(2)
    _clock(_MONOTONIC, time)
    return time[0] * 1_000_000_000 + time[1]


# Threads and locks. A mutex or a condition fits in LOCK_WORDS.
LOCK_WORDS = _CPU_SET_WORDS = 16
_HAS_AFFINITY = _IS_LINUX and bool(c_address("sched_getaffinity"))
_affinity, yield_core = _c_function("sched_getaffinity"), _c_function("sched_yield")
_create, _join = _c_function("pthread_create"), _c_function("pthread_join")
_init_mutex, _init_condition = _c_function("pthread_mutex_init"), _c_function("pthread_cond_init")
lock, unlock = _c_function("pthread_mutex_lock"), _c_function("pthread_mutex_unlock")
wait, wake_all = _c_function("pthread_cond_wait"), _c_function("pthread_cond_broadcast")
process_id = _c_function("getpid")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if _HAS_AFFINITY else os.cpu_count() or 1


@inlined
def usable_cores(most: int) -> int:
    """Return on how many cores, up to `most`, this thread could start others."""
    mask = local(_CPU_SET_WORDS)
    if not _HAS_AFFINITY or _affinity(0, 8 * _CPU_SET_WORDS, mask) & 0xFFFFFFFF:
        return most if _IS_POSIX else 1
    cores = 0
    for bit in range(64 * _CPU_SET_WORDS):
        cores += (mask[bit // 64] >> (bit % 64)) & 1
    return min(cores, most)


@inlined
def start_thread(handle: Words, function: int, argument: int) -> bool:
    return _create(handle, 0, function, argument) & 0xFFFFFFFF == 0


@inlined
def join_thread(handle: int) -> None:
    _join(handle, 0)


@inlined
def init_condition(condition: Words, mutex: Words) -> None:
    _init_mutex(mutex, 0)
    _init_condition(condition, 0)


def on_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, on any system."""
    if _IS_POSIX:
        os.register_at_fork(**hooks)


on_fork(
    before=internals.lock_compilers,
    after_in_parent=internals.unlock_compilers,
    after_in_child=internals.unlock_compilers,
)


@contextlib.contextmanager
def locked_folder(folder: Path) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that worked."""
    with contextlib.ExitStack() as stack:
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = True
        except (ImportError, OSError):
            is_held = False
        yield is_held


def exchange_paths(first: Path, second: Path) -> bool:
    """Swap two files or folders in one step, and return whether the system could."""
    rename, current_folder, exchange = getattr(_LIBC, "renameat2", None), -100, 2
    paths = (current_folder, bytes(first), current_folder, bytes(second))
    return rename is not None and rename(*paths, exchange) == 0


# An exported library calls these functions of C for those of Python.
WITHOUT_PYTHON = {
    "PyMem_RawMalloc": "malloc",
    "PyMem_RawCalloc": "calloc",
    "PyMem_RawFree": "free",
    "PyThread_get_thread_ident": "pthread_self",
}
# What a C compiler adds to a shared library for glibc: handlers for `fork` that end with `dlclose`.
SHARED_LIBRARY_START = """
@handle = internal global ptr @handle
@finalizer = hidden global ptr @finalize, section ".fini_array", align 8
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)
declare void @__cxa_finalize(ptr)
define hidden i32 @pthread_atfork(ptr %before, ptr %parent, ptr %child) {
  %status = call i32 @__register_atfork(ptr %before, ptr %parent, ptr %child, ptr @handle)
  ret i32 %status
}
define internal void @finalize() {
  call void @__cxa_finalize(ptr @handle)
  ret void
}
"""


def library_hooks(constructor: str, destructor: str, pointer_bytes: int) -> str:
    """Return the IR that has the system call a library's `on_load`, `on_fork` and `on_unload`."""
    return f"""
@{constructor} = hidden global ptr @start, section ".init_array", align {pointer_bytes}
@{destructor} = hidden global ptr @on_unload, section ".fini_array", align {pointer_bytes}
declare i32 @pthread_atfork(ptr, ptr, ptr)
define internal void @start() {{
  call void @on_load()
  call i32 @pthread_atfork(ptr null, ptr null, ptr @on_fork)
  ret void
}}
"""
