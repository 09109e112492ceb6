"""Writes, inserts, erases and resizes."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import fault
from ...kernels.joining import extent
from ...kernels.native import (
    View,
    address,
    call_address,
    compare_and_swap,
    inlined,
    load_acquire,
    local,
    store_release,
)
from ...kernels.pieces import pack
from ...kernels.strided import count_of
from ...kernels.system import PAGE
from .layout import HOLE, Entry, Handle, Store, grow, is_writable, references, set_size, unwritable
from .log import (
    add_to_prefix,
    element,
    entry_at,
    find,
    record,
    reserve,
    spare_bytes,
    stamp_of,
    written_bound,
)
from .moving import Plan, move, start_plan
from .rules import BAD_INDEX, BAD_SIZE, MAX_SIZE, admit, covers
from .settling import is_settled, settle

_SHRINK_BYTES = 65536  # A smaller store is not worth a copy to get its memory back.
_CHEAP_ENTRIES = 64  # Logging or undoing this many writes costs little beside a new store.
_SHAPE = Entry.offsets["shape"]


@Kernel
def write_moved(a: Handle, index: int, value: View, shift: int, later: int) -> int:
    plan = local(Plan)
    start_plan(plan, a, max(a.size + shift, index + 1))
    plan.itemsize, plan.value, plan.slot, plan.shift = value.itemsize, value, index, shift
    plan.later = later
    return admit(plan.rules, value.rank, value.dims, -1) or move(a, plan)


@inlined
def _is_untouched(a: Handle) -> bool:
    """Whether all that was written since lies past its end, as a rejected `append` does."""
    store, end = a.store, a.start + a.size
    return store.lowest >= end and a.version >= min(store.prefix, end)


@Kernel
def _log_corrections(a: Handle, newest: int, slot: int, applies: int) -> int:
    """Count, or record, the entries that make the version `newest` look as `a` does below `slot`.

    They undo what others have written since, and blank what `pop` or `resize` dropped.
    """
    store, end, stamp = a.store, a.start + a.size, newest
    for later in range(a.version + 1, a.version if _is_untouched(a) else newest + 1):
        is_logged = later > store.prefix
        other = entry_at(store, later).slot if is_logged else later - 1
        if a.start <= other < end and stamp_of(store, newest, other) == later * is_logged:
            (old, shape), (new, now) = find(store, a.version, other), find(store, newest, other)
            if other != slot and (old != new or address(shape) != address(now)):
                stamp += 1
                if applies:
                    record(store, stamp, other, old, shape.rank if old else 0, shape.dims)
    for other in range(end, min(slot, newest if newest <= store.prefix else slot)):
        if find(store, newest, other)[0] != HOLE:
            stamp += 1
            if applies:
                record(store, stamp, other, HOLE, 0, store.rules.seen.dims)
    return stamp - newest


@inlined
def _is_worth_logging(a: Handle, entries: int, count: int) -> bool:
    """Copy instead if the log would outgrow its store, or if `a` is a short slice of that."""
    store = a.store
    if store.row < 0:
        fits = store.used + store.spent + count <= store.capacity
    else:
        fits = not (count and store.spent) or store.spent + count <= max(store.capacity // 2, PAGE)
    is_long = entries > store.slots + store.slots // 2 + _CHEAP_ENTRIES
    return (
        fits
        and not is_long
        and 4 * a.size + _CHEAP_ENTRIES > store.prefix
        and not store.is_borrowed
    )


@Kernel
def _write_logged(a: Handle, index: int, value: View, count: int) -> int:
    store, slot = a.store, a.start + index
    newest = load_acquire(store.claimed)
    is_complete = newest == store.prefix or newest == load_acquire(store.finished)
    if not is_complete or (newest - a.version > _CHEAP_ENTRIES and not _is_untouched(a)):
        return write_moved(a, index, value, 0, 0)
    entries = _log_corrections(a, newest, slot, 0) + 1
    uses_own_row = store.row >= 0 and slot >= store.prefix and not stamp_of(store, newest, slot)
    count = 0 if uses_own_row else count
    if not _is_worth_logging(a, newest - store.prefix + entries, count):
        return write_moved(a, index, value, 0, 0)
    if not compare_and_swap(store.claimed, newest, newest + entries):
        return write_moved(a, index, value, 0, 0)
    status = reserve(store, newest, entries, count)
    if status:
        store_release(store.claimed, newest)
        return status
    _log_corrections(a, newest, slot, 1)
    at = store.data + slot * store.row if uses_own_row else spare_bytes(store, count)
    pack(at, value)
    record(store, newest + entries, slot, at, value.rank, value.dims)
    a.version = newest + entries
    set_size(a, max(a.size, index + 1))
    return 0


@inlined
def _accepts(store: Store, value: View) -> bool:
    """A store that holds only empty elements may have been made before its dtype was known."""
    fits_entry = store.row >= 0 or _SHAPE + 1 + value.rank <= store.width
    fits = fits_entry and value.itemsize == store.itemsize
    return fits and covers(store.rules.seen, value.rank, value.dims)


@Kernel
def write(a: Handle, index: int, value: View) -> int:
    """`njit.writes` has the first case, the next row in order, without the call."""
    store, slot = a.store, a.start + index
    if store.file:
        return call_address(store.file.write, a, index, value)
    if not is_writable(a, index):
        return unwritable(a, index)
    if not _accepts(store, value):
        return write_moved(a, index, value, 0, 0)
    count = count_of(value.rank, value.dims) * value.itemsize
    is_next = slot == a.version == store.prefix and index <= a.size
    fits = slot < store.slots and (store.row >= 0 or store.used + count <= store.capacity)
    may_grow = store.rows.start != 0 and 2 * a.start < a.size  # Else a move drops the dead rows.
    if is_next and (fits or may_grow) and compare_and_swap(store.claimed, slot, slot + 1):
        if fits or grow(store, slot, count):
            pack(add_to_prefix(store, count, value.rank, value.dims), value)
            a.version += 1
            set_size(a, max(a.size, index + 1))
            return 0
        store_release(store.claimed, slot)
    if slot >= store.slots:
        return write_moved(a, index, value, 0, 0)
    return _write_logged(a, index, value, count)


@Kernel
def write_over(a: Handle, index: int, value: View) -> int:
    """As `write`, by a caller that gives up the old array. If nothing else sees it, it is reused.

    Numba may not have counted `value`, if that is a view of this very store.
    """
    store = a.store
    if references(store) != 1:
        return write(a, index, value)
    low, high = extent(value)
    if store.is_borrowed:
        if high <= store.data + a.version * store.row or low >= store.data + store.capacity:
            settle(a)  # A file then takes back the later rows.
        return write(a, index, value)
    if a.version <= store.prefix and (high <= store.data or low >= store.data + store.capacity):
        if not is_settled(a):
            settle(a)
        slot = a.start + index
        if store.row >= 0 and 0 <= index < a.size and slot < a.version:
            if _accepts(store, value):
                pack(store.data + slot * store.row, value)
                return 0
    status = write(a, index, value)
    if not status and not is_settled(a):
        settle(a)
    return status


@Kernel
def insert(a: Handle, index: int, value: View) -> int:
    if not 0 <= index <= a.size:
        return fault(BAD_INDEX, index, a.size, 0, 0, 0)
    if index == a.size or not is_writable(a, a.size):
        return write(a, a.size, value)
    return write_moved(a, index, value, 1, 0)


@Kernel
def resize(a: Handle, size: int) -> int:
    if not 0 <= size <= MAX_SIZE:
        return fault(BAD_SIZE, size, MAX_SIZE, 0, 0, 0)
    is_window = 0 <= a.limit <= a.store.slots
    moves = size < min(a.size, a.store.slots // 4) and a.store.capacity > _SHRINK_BYTES
    moves &= not (is_window or bool(a.store.file))
    for index in range(a.size, min(size, written_bound(a))):
        moves |= element(a, index)[0] != HOLE  # What was dropped must not come back.
    if not moves:
        set_size(a, size)
        return 0
    plan = local(Plan)
    start_plan(plan, a, size)
    return move(a, plan)


@Kernel
def erase(a: Handle, index: int) -> int:
    if not 0 <= index < a.size:
        return fault(BAD_INDEX, index, a.size, 0, 0, 0)
    if index + 1 == a.size or index >= written_bound(a):
        return resize(a, a.size - 1)
    if index == 0:
        a.start, a.size = a.start + 1, a.size - 1
        return 0
    plan = local(Plan)
    start_plan(plan, a, a.size - 1)
    plan.slot, plan.shift = index, -1
    return move(a, plan)
