"""The system as kernels and Python see it: memory, the clock, threads, locks and `fork`.

Kernels call the functions of `systems`, and importing this loads those of this process's system.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Callable, Iterable
from typing import Any, cast

from llvmlite import ir

from . import internals, prebuilt, systems
from .native import BYTE, WORD, external, inlined, pointer, primitive
from .systems.own import highest_address, own_target

_host = cast(systems.HostModule, systems.module_for(own_target()))
_loaded = prebuilt.load_text("system", _host.functions(own_target()) + _host.address_space())


def _function(name: str) -> Callable[..., int]:
    return external(f"system.{name}", _loaded.address(systems.PREFIX + name))


def _on_bytes(name: str) -> Callable[..., None]:
    """LLVM calls C's function of this name with the types that the target has."""

    def emit(builder: Any, target: Any, source: Any, count: Any) -> None:
        is_set = name == "memset"
        given = builder.trunc(source, BYTE) if is_set else pointer(builder, source, BYTE)
        operands = [pointer(builder, target, BYTE), given, count, ir.IntType(1)(0)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        symbol = f"llvm.{name}.p0{'' if is_set else '.p0'}.{WORD}"
        builder.call(
            internals.cgutils.get_or_insert_function(builder.module, kind, symbol), operands
        )

    return primitive("None")(emit)


# Memory. Python's allocator needs no GIL, and `tracemalloc` sees it.
malloc, calloc, free = (external(f"PyMem_Raw{name}") for name in ("Malloc", "Calloc", "Free"))
c_malloc, c_free = _function("malloc"), _function("free")
memset, memcpy, memmove = map(_on_bytes, ("memset", "memcpy", "memmove"))
PAGE, _LARGEST_PAGE = 4096, 64 * 1024  # The larger is that of some aarch64 systems.
_HUGE_BYTES = 4 * 1024 * 1024  # NumPy's threshold: a whole huge page fits at any alignment.
_RELEASED_BYTES = 2 * 1024 * 1024  # A smaller buffer is not worth its page faults to get back.
_prefer_huge_pages, _release_pages = _function("prefer_huge_pages"), _function("release_pages")
reserve_pages, commit_pages, free_pages = map(_function, systems.ADDRESS_SPACE)
HIGHEST_ADDRESS = highest_address(_loaded.address(systems.PREFIX + "malloc"))


@inlined
def prefer_huge_pages(start: int, count: int) -> None:
    """Ask for fewer page faults in a large new buffer, as NumPy does."""
    if count >= _HUGE_BYTES:
        skipped = -start & (PAGE - 1)
        _prefer_huge_pages(start + skipped, count - skipped)


@inlined
def release_pages(start: int, count: int) -> None:
    """Let the system take back a large buffer's memory. It stays usable, and loses its contents."""
    if count >= _RELEASED_BYTES:
        skipped = -start & (_LARGEST_PAGE - 1)
        _release_pages(start + skipped, (count - skipped) & -_LARGEST_PAGE)


def drop_pages(maps: Iterable[mmap.mmap]) -> None:
    """Take mapped files' pages out of this process's memory. They are read again when touched."""
    for mapped in maps if hasattr(mmap, "MADV_DONTNEED") else ():
        mapped.madvise(mmap.MADV_DONTNEED)


nanoseconds, process_id = _function("nanoseconds"), _function("process_id")
cores, yield_core = _function("cores"), _function("yield_core")
start_thread, join_thread = _function("start_thread"), _function("join_thread")
init_condition, lock, unlock = map(_function, ("init_condition", "lock", "unlock"))
wait, wake_all = _function("wait"), _function("wake_all")
get_local, set_local = _function("get_local"), _function("set_local")
THREAD_LIMIT, HEAP_IN_USE = range(systems.LOCALS)  # What each thread's own words hold.
core_count = ctypes.CFUNCTYPE(ctypes.c_int64)(_loaded.address(systems.PREFIX + "cores"))


def on_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, on any system."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


on_fork(
    before=internals.lock_compilers,
    after_in_parent=internals.unlock_compilers,
    after_in_child=internals.unlock_compilers,
)
