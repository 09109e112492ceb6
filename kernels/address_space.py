"""Memory that grows where it is: a long range of addresses, of which only the start is usable.

Growing copies nothing, and what points into the range stays good. Addresses are free, but not
endless, so each range takes a small share of those that are left.
"""

from __future__ import annotations

import ctypes

from .binding import Kernel
from .native import Pointer, Words, external, fetch_add, inlined, symbol
from .system import HIGHEST_ADDRESS, commit_pages, free_pages, prefer_huge_pages, reserve_pages
from .systems import HUGE_PAGE

_AMPLE = 2**36  # Few arrays outgrow this, and one that does is copied once.
_SHARES = 64
_DOMAIN = 0x7A7A  # Of `tracemalloc`, which so sees this memory as it does `malloc`'s.

# The bytes that may still be reserved. An exported library has none, and keeps to its heap.
_budget = ctypes.c_int64(HIGHEST_ADDRESS // 4)
_left = symbol("addresses", ctypes.addressof(_budget))
_track, _untrack = external("PyTraceMalloc_Track"), external("PyTraceMalloc_Untrack")
# Those two may wait for the GIL, which the caller of one of the pool's threads may hold.
_python_thread = external("PyGILState_GetThisThreadState")


class Range(Pointer):
    start: int  # 0 if there is none.
    usable: int
    length: int
    mapped: int  # The system's own address, which may lie below the first huge page.


@inlined
def _whole_pages(count: int) -> int:
    return (count + HUGE_PAGE - 1) & -HUGE_PAGE


@Kernel
def commit(memory: Range, count: int) -> int:
    """Make at least `count` bytes usable, and return whether that worked."""
    if count > memory.length:
        return 0
    if count > memory.usable:
        usable = _whole_pages(count)
        if not commit_pages(memory.start + memory.usable, usable - memory.usable):
            return 0
        memory.usable = usable
        if _python_thread():
            _track(_DOMAIN, memory.start, usable)
    return 1


@Kernel
def unreserve(memory: Range) -> None:
    if memory.start:
        if _python_thread():
            _untrack(_DOMAIN, memory.start)
        free_pages(memory.mapped, memory.length + HUGE_PAGE)
        fetch_add(_left(), memory.length)
    memory.start = 0


@Kernel
def reserve(memory: Range, count: int, most: int) -> int:
    """Make `count` bytes usable, of a range that may grow to `most`. Return whether that worked."""
    share = Words(_left())[0] // _SHARES & -HUGE_PAGE
    length = min(_whole_pages(min(most, max(_AMPLE, 16 * count))), share)
    memory.start = memory.usable = 0
    memory.mapped = reserve_pages(length + HUGE_PAGE) if count < length else 0
    if not memory.mapped:
        return 0
    fetch_add(_left(), -length)
    memory.start, memory.length = _whole_pages(memory.mapped), length
    prefer_huge_pages(memory.start, length)
    if not commit(memory, count):
        unreserve(memory)
    return memory.start != 0
