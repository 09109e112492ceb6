"""Writes by a compiled loop that keeps its array to itself, as `njit.leases` has proved.

Such a loop claims all of the store's next rows at once. It then fills them with no check but that
of their end, and hands back the rest before anything else can see its array.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.native import View, compare_and_swap
from .layout import NOBODY, UNBOUNDED, Handle
from .writing import write_moved, write_over


@Kernel
def write_ahead(a: Handle, index: int, value: View, later: int) -> int:
    """As `write_over`, by a loop that will append `later` more elements."""
    store = a.store
    is_full = index == a.size < a.limit == UNBOUNDED and a.start + index >= store.slots
    if is_full and later > 0 and not store.file and not store.rows.start:
        return write_moved(a, index, value, 0, later)
    return write_over(a, index, value)


@Kernel
def lease(a: Handle, index: int, stop: int) -> int:
    """After a write to `index`, return the slot up to which `a` alone may write, or 0.

    For a file it is negated.
    """
    is_next = a.start + index + 1 == a.version < stop
    if not is_next or not compare_and_swap(a.store.claimed, a.version, NOBODY):
        return 0
    return -stop if a.store.file else stop
