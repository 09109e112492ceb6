"""Puts a store back in order, in place, once one handle and no view is left to see it.

This is what keeps rings, rollbacks and rejected trials cheap: their log is folded into the rows,
what was popped is forgotten, and a window that has reached the end goes back to the front.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import set_shape
from ...kernels.native import inlined
from ...kernels.pieces import copy_bytes
from ...kernels.strided import count_of
from ...kernels.system import memmove
from .layout import HOLE, Handle, Log, Store, free_log, given_up_at, table_entry
from .log import entry_at, find, stamp_of


@inlined
def _written_end(a: Handle) -> int:
    """Return the slot after the last written one, or -1 if a hole lies below it."""
    store, end = a.store, a.start + a.size
    top, hole = min(store.prefix, end), end
    for stamp in range(store.prefix + 1, a.version + 1):
        slot = entry_at(store, stamp).slot
        if a.start <= slot < end:
            if find(store, a.version, slot)[0] == HOLE:
                hole = min(hole, slot)
            else:
                top = max(top, slot + 1)
    for slot in range(max(store.prefix, a.start), top):
        if not stamp_of(store, a.version, slot):
            return -1
    return -1 if hole < top else top


@inlined
def _fold_rows(a: Handle, top: int) -> None:
    store = a.store
    for stamp in range(store.prefix + 1, a.version + 1):
        entry = entry_at(store, stamp)
        own = store.data + entry.slot * store.row
        if a.start <= entry.slot < top and entry.address != own:
            if stamp_of(store, a.version, entry.slot) == stamp:
                copy_bytes(own, entry.address, store.row)


@Kernel
def _fold_tail(a: Handle, top: int, applies: int) -> int:
    """Pack the ragged elements from the lowest logged one on. Give 0 if that would be unsafe."""
    store = a.store
    first = min(max(a.start, min(store.lowest, store.prefix)), top)
    if top - first > 2 * (a.version - store.prefix):
        return 0
    at = table_entry(store, first).address if first < store.prefix else store.data + store.used
    for slot in range(first, top):
        source, shape = find(store, a.version, slot)
        count = count_of(shape.rank, shape.dims) * store.itemsize
        is_inside = store.data <= source <= store.data + store.capacity
        if (is_inside and source != at) or at + count > store.data + store.capacity:
            return 0
        if applies:
            copy_bytes(at, source, 0 if is_inside else count)
            table_entry(store, slot).address = at
            set_shape(table_entry(store, slot).shape, shape.rank, shape.dims)
        at += count
    if applies:
        store.used = at - store.data
    return 1


@inlined
def _clear_log(store: Store) -> None:
    """A log of one short block is kept, since a ring needs it again at once."""
    log = Log(store.log[0])
    if bool(log) and not log.older and not store.heads[0]:
        log.spare -= store.spent
    elif log:
        free_log(store)
    store.lowest, store.spent, store.retry, store.finished[0] = store.slots, 0, 0, 0


@Kernel
def settle(a: Handle) -> None:
    """The caller knows that nothing but `a` sees its store. What `a` holds stays the same."""
    store, end = a.store, a.start + a.size
    length, top = a.version - store.prefix, min(a.version, end)
    if bool(store.file) and length < 0 and a.start == 0 and a.size == a.version:
        store.claimed[0] = given_up_at(a.version)
    if store.is_borrowed or 0 < length < store.retry:
        return
    if length > 0:
        top = _written_end(a)
        if top < 0 or (store.row < 0 and not _fold_tail(a, top, 0)):
            # Wait for the log to grow by an eighth, so that failed tries take linear time.
            store.retry = length + length // 8 + 1
            return
        if store.row < 0:
            _fold_tail(a, top, 1)
        else:
            _fold_rows(a, top)
    elif store.row < 0 and top < store.prefix:
        store.used = table_entry(store, top).address - store.data
    _clear_log(store)
    # Move a window to the front only if that frees a quarter of the slots, to amortise the copy.
    if store.row >= 0 and top == end == store.slots and 0 < a.size <= 3 * a.start:
        memmove(store.data, store.data + a.start * store.row, a.size * store.row)
        a.start, top = 0, a.size
    a.version = store.prefix = store.claimed[0] = top


@inlined
def is_settled(a: Handle) -> bool:
    store, end = a.store, a.start + a.size
    is_at_the_end = a.start > 0 and end == store.slots
    return a.version == store.prefix == store.claimed[0] <= end and not is_at_the_end
