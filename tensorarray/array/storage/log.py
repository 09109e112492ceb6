"""The writes that are not in a store's prefix, and how a version finds its elements.

Each has an entry, chained to its slot's entry before it. Where all elements have one shape, a
slot's first write still goes to its own row.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import NO_MEMORY, Shape, fault, set_shape
from ...kernels.native import Words, address, inlined, load_acquire, store_release
from ...kernels.system import calloc, free, malloc, memcpy
from .layout import HOLE, Entry, Handle, Log, Store, table_entry

_SHORT = 8  # A log this short is searched, which saves a word for every slot.
_LOG_BYTES = 8 * Log.words


@inlined
def entry_at(store: Store, stamp: int) -> Entry:
    return Entry(Log(load_acquire(store.log)).entries + (stamp - 1 - store.prefix) * store.width)


@Kernel
def stamp_of(store: Store, version: int, slot: int) -> int:
    """Return the logged write that this version sees in `slot`, or 0."""
    if version <= store.prefix or slot >= store.slots:
        return 0
    heads = Words(load_acquire(store.heads))
    stamp = load_acquire(heads + slot) if heads else version
    while stamp > store.prefix:
        entry = entry_at(store, stamp)
        if stamp <= version and entry.slot == slot:
            return stamp
        stamp = entry.previous if heads else stamp - 1
    return 0


@inlined
def find(store: Store, version: int, slot: int) -> tuple[int, Shape]:
    """Return an element's address, or HOLE, and its shape."""
    stamp = stamp_of(store, version, slot) if version > store.prefix else 0
    if not stamp and slot >= min(version, store.prefix):
        return HOLE, store.rules.seen
    if store.row >= 0:
        own = store.data + slot * store.row
        return entry_at(store, stamp).address if stamp else own, store.rules.seen
    entry = entry_at(store, stamp) if stamp else table_entry(store, slot)
    return entry.address, entry.shape


@inlined
def element(a: Handle, index: int) -> tuple[int, Shape]:
    return find(a.store, a.version, a.start + index)


@inlined
def written_bound(a: Handle) -> int:
    """Return an index from which all are holes, whatever the size."""
    return max((a.version if a.version <= a.store.prefix else a.store.slots) - a.start, 0)


@inlined
def is_in_order(a: Handle) -> bool:
    """Whether all its elements are in the prefix."""
    return a.start + a.size <= a.version <= a.store.prefix


@Kernel
def reserve(store: Store, version: int, entries: int, count: int) -> int:
    """Make room for more entries and spare bytes. The caller has claimed what follows `version`."""
    old, length = Log(store.log[0]), version - store.prefix
    if bool(old) and length + entries <= old.length and old.spare + count <= old.stop:
        return 0
    room, wanted = count + store.spent, 2 * length + entries
    log = Log(malloc(_LOG_BYTES + 8 * wanted * store.width + room + 64))
    needs_heads = wanted > _SHORT and not store.heads[0]
    heads = Words(calloc(store.slots + 1, 8) if needs_heads else 0)
    if not log or (needs_heads and not heads):
        free(log)
        free(heads)
        return fault(NO_MEMORY, wanted + store.slots, 8 + count, 0, 0, 0)
    log.older, log.length = old, wanted
    log.spare = (address(log.entries + wanted * store.width) + 63) & -64
    log.stop = log.spare + room
    if length:
        memcpy(log.entries, old.entries, 8 * length * store.width)
    store_release(store.log, log)
    for stamp in range(store.prefix + 1, version + 1 if heads else 0):
        entry = entry_at(store, stamp)
        entry.previous, heads[entry.slot] = heads[entry.slot], stamp
    if heads:
        store_release(store.heads, heads)
    return 0


@inlined
def spare_bytes(store: Store, count: int) -> int:
    log = Log(store.log[0])
    log.spare += count
    store.spent += count
    return log.spare - count


@Kernel
def record(store: Store, stamp: int, slot: int, at: int, rank: int, dims: Words) -> None:
    """Log the write that makes the version `stamp`."""
    entry, heads = entry_at(store, stamp), Words(store.heads[0])
    entry.address, entry.slot, entry.previous = at, slot, heads[slot] if heads else 0
    if store.row < 0:
        set_shape(entry.shape, rank, dims)
    store.lowest = min(store.lowest, slot)
    if heads:
        store_release(heads + slot, stamp)
    store_release(store.finished, stamp)


@inlined
def add_to_prefix(store: Store, count: int, rank: int, dims: Words) -> int:
    """Return where the next slot's bytes go. The caller has claimed that version."""
    slot = store.prefix
    at = store.data + slot * store.row
    if store.row < 0:
        entry = table_entry(store, slot)
        at = entry.address = store.data + store.used
        set_shape(entry.shape, rank, dims)
        store.used += count
    store.prefix = slot + 1
    return at


@Kernel
def place(store: Store, slot: int, count: int, rank: int, dims: Words) -> int:
    """Return where a hole's bytes go, or a fault, in a store that no handle has seen yet."""
    version = store.claimed[0]
    store.claimed[0] = version + 1
    if slot == version == store.prefix:
        return add_to_prefix(store, count, rank, dims)
    status = reserve(store, version, 1, count * (store.row < 0))
    if status:
        return status
    at = spare_bytes(store, count) if store.row < 0 else store.data + slot * store.row
    record(store, version + 1, slot, at, rank, dims)
    return at
