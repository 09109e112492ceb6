"""A store, which is one block of rows and perhaps a log, and the handles that see it.

A version counts the writes that a handle sees. The first `prefix` writes went to slots 0, 1, 2, ...
and lie in order from `data`, so that stacking is a view. Any later one is in the log. No byte that
a handle or a view can see is ever changed; see `settling` for when nothing else can.
"""

from __future__ import annotations

from ...kernels.address_space import Range, commit, reserve, unreserve
from ...kernels.binding import Kernel
from ...kernels.buffers import MAX_BYTES, allocate_with_destructor, data_of, release
from ...kernels.faults import NO_MEMORY, Shape, fault, set_shape
from ...kernels.native import Pointer, Words, address, fetch_add, inline, inlined, local
from ...kernels.strided import count_of
from ...kernels.system import free, memcpy, memset, prefer_huge_pages
from .rules import (
    BAD_DIM,
    BAD_INDEX,
    BAD_MAXLEN,
    BAD_RANK,
    BAD_SIZE,
    HUGE_SHAPE,
    MAX_RANK,
    MAX_SIZE,
    PAST_FIXED_SIZE,
    PAST_LIMIT,
    Rules,
    default_rules,
    is_static,
)

HOLE = 0  # In place of an element's address.
FIXED, UNBOUNDED = -1, MAX_SIZE  # In place of a window's length.
BAD_WINDOW = "TensorArray: a window must grow, so maxlen cannot go with dynamic_size=False"
BORROWED = -1  # In place of the bytes to allocate.
NOBODY = -1  # In place of the newest version: no other writer can claim the next one.
# From these sizes a store reserves addresses to grow into. Below the larger, `malloc` hands out
# pages again with no faults, which is worth more to an array that has not been growing.
_GROWING_BYTES, _LARGE_BYTES = 2**22, 2**25


class Entry(Pointer):
    address: int
    slot: int
    previous: int  # The version that wrote this slot before, or 0.
    shape: Shape = inline(1)  # Only where shapes differ.


class Log(Pointer):
    """A block of entries and of spare bytes. A larger one takes over the entries, not the bytes."""

    older: Log
    length: int
    spare: int  # The address of the first free byte,
    stop: int  # and of the end.
    entries: Words = inline(0)


class Request:
    """What a kernel asks of a file. Each comes with a store and a count."""

    START, GROW, FLUSH, CLOSE, FIT = range(5)


class File(Pointer):
    """Its kernels are reached by their addresses, so an exported library links none of them."""

    ask: int
    write: int
    owner: int  # The Python object that answers requests,
    errors: int  # and the list that takes what it raises.
    is_open: int  # For appends: 1, 0 if it never was, or -1 if it no longer is.
    store: Words = inline(1)  # The store that has its rows, or 0,
    rows: int  # and how many the last one had.
    flushed: int  # So many rows stay whatever happens,
    sealed: int  # and so many can no longer be written where they are.
    dtype: int  # For a file with none yet, the address of a pickle of the one that is written.
    is_left: int  # Whether a change has moved its array to memory since the last `flush`.


class Store(Pointer):
    claimed: Words = inline(1)  # The newest version. A writer claims the next ones atomically.
    prefix: int
    slots: int
    row: int  # Bytes from one element to the next, or -1 where they differ or nothing is stored.
    data: int
    meminfo: int  # Numba's counted reference to this block.
    itemsize: int  # 0 until something is stored.
    capacity: int
    used: int  # Bytes of the prefix, where shapes differ.
    table: Words  # Likewise, an entry for each slot of the prefix.
    width: int  # Words in an entry.
    log: Words = inline(1)
    heads: Words = inline(1)  # For a long log: the version that last wrote each slot, or 0.
    finished: Words = inline(1)  # The newest version whose entry is complete.
    lowest: int  # No slot below this is in the log.
    spent: int  # Spare bytes in use.
    retry: int  # The length of log at which settling is worth another try.
    is_borrowed: int
    lender: int  # The meminfo of borrowed data.
    file: File
    rows: Range = inline(Range.words)  # For a large store, where `data` grows,
    entries: Range = inline(Range.words)  # and `table`.
    rules: Rules = inline(Rules.words)


class Handle(Pointer):
    """An array: `size` slots of a store from `start` on, as they were at `version`."""

    store: Store
    version: int
    start: int
    size: int
    limit: int  # A window's length, FIXED or UNBOUNDED.
    owns: int  # Whether it has a reference of its own, as it does once a kernel has moved it.


RULES_BYTES = 8 * Rules.words
_STORE_BYTES, _HANDLE_BYTES, _RANGE_BYTES = 8 * Store.words, 8 * Handle.words, 8 * Range.words
_ENTRY_WORDS = Entry.offsets["shape"]


@inlined
def table_entry(store: Store, slot: int) -> Entry:
    return Entry(store.table + slot * store.width)


@inlined
def given_up_at(version: int) -> int:
    """In place of a file's newest version: nothing sees those after this one."""
    return NOBODY - 1 - version


@inlined
def is_dense(store: Store) -> bool:
    """Whether its rows touch, as those of a record's field do not."""
    return store.row == count_of(store.rules.seen.rank, store.rules.seen.dims) * store.itemsize


@inlined
def references(store: Store) -> int:
    return Words(store.meminfo)[0]  # A meminfo starts with its count.


@inlined
def copy_handle(target: Handle, source: Handle) -> None:
    memcpy(target, source, _HANDLE_BYTES)
    target.owns = 0


@inlined
def drop_reference(a: Handle) -> None:
    if a.owns:
        release(a.store.meminfo)
    a.owns = 0


@inlined
def adopt_store(a: Handle, store: Store) -> None:
    """Make `a` the handle of a new store."""
    drop_reference(a)
    a.store, a.version, a.start, a.owns = store, store.claimed[0], 0, 1


@inlined
def set_size(a: Handle, size: int) -> None:
    """Past a window's length, the oldest elements go."""
    excess = max(size - a.limit, 0) if a.limit >= 0 else 0
    a.start, a.size = a.start + excess, size - excess


@inlined
def is_writable(a: Handle, index: int) -> bool:
    return 0 <= index < (a.size if a.limit == FIXED else MAX_SIZE)


@Kernel
def unwritable(a: Handle, index: int) -> int:
    if index < 0:
        return fault(BAD_INDEX, index, a.size, 0, 0, 0)
    if a.limit == FIXED:
        return fault(PAST_FIXED_SIZE, index, a.size, 0, 0, 0)
    return fault(PAST_LIMIT, index, MAX_SIZE, 0, 0, 0)


@Kernel
def free_log(store: Store) -> None:
    log = Log(store.log[0])
    while log:
        older = log.older
        free(log)
        log = older
    free(store.heads[0])
    store.log[0] = store.heads[0] = 0


@Kernel
def _destroy(store: Store, _size: int, _info: int) -> None:
    free_log(store)
    if store.rows.start:
        unreserve(store.rows)
        unreserve(store.entries)
    if bool(store.file) and store.file.store[0] == address(store):
        store.file.rows, store.file.store[0] = store.prefix, 0
    if store.lender:
        release(store.lender)


_destructor = _destroy.address


@inlined
def borrow(store: Store, data: int, meminfo: int) -> None:
    store.data, store.lender = data, meminfo
    if meminfo:
        fetch_add(meminfo, 1)


@Kernel
def _reserve(rows: Range, entries: Range, capacity: int, table: int, row: int) -> None:
    most = int(min(float(MAX_SIZE) * row, MAX_BYTES) if row >= 0 else MAX_BYTES)
    if reserve(rows, capacity, most) and table and not reserve(entries, table, most):
        unreserve(rows)


@Kernel
def grow(store: Store, slot: int, count: int) -> int:
    """Try to make room where the store is, for `count` bytes in a slot that the caller has claimed.

    A long log has a word for each slot, and so fixes their number.
    """
    rows, entries, width = store.rows, store.entries, 8 * store.width
    if store.heads[0] or slot >= MAX_SIZE:
        return 0
    if store.row >= 0:
        if not commit(rows, (slot + 1) * store.row):
            return 0
        slots = min(rows.usable // store.row, MAX_SIZE)
        store.capacity = slots * store.row
    else:
        if not (commit(rows, store.used + count) and commit(entries, (slot + 1) * width)):
            return 0
        slots, store.capacity = min(entries.usable // width, MAX_SIZE), rows.usable
    store.slots = store.lowest = slots
    return 1


@Kernel
def allocate(rules: Rules, itemsize: int, slots: int, room: int, rank: int, grows: int) -> int:
    """Return a new store with no writes.

    Elements of one shape get a row each. Others, of up to `rank` dims, get `room` bytes in all.
    """
    row = -1
    if itemsize and is_static(rules.seen):
        row = count_of(rules.seen.rank, rules.seen.dims) * itemsize
    if float(slots) * row + room > MAX_BYTES:
        return fault(NO_MEMORY, slots if row > 0 else room, max(row, 1), 0, 0, 0)
    capacity = slots * row if row >= 0 else room
    width = _ENTRY_WORDS if row >= 0 else _ENTRY_WORDS + 1 + max(rank, 0)
    table = 0 if row >= 0 else 8 * slots * width
    own = table + (0 if room == BORROWED else capacity)
    rows, entries = local(Range), local(Range)
    rows.start = entries.start = 0
    if itemsize and room != BORROWED and own >= (_GROWING_BYTES if grows else _LARGE_BYTES):
        _reserve(rows, entries, capacity, table, row)
    total = _STORE_BYTES + 64 + (0 if rows.start else own)
    meminfo = allocate_with_destructor(total, _destructor())
    if not meminfo:
        unreserve(rows)
        unreserve(entries)
        return fault(NO_MEMORY, slots, total // max(slots, 1), 0, 0, 0)
    start = data_of(meminfo)
    prefer_huge_pages(start, total)
    memset(start, 0, _STORE_BYTES - RULES_BYTES)
    store = Store(start)
    store.slots, store.row, store.itemsize, store.lowest = slots, row, itemsize, slots
    store.capacity, store.meminfo, store.width = capacity, meminfo, width
    store.table, store.is_borrowed = Words(start + _STORE_BYTES), room == BORROWED
    store.data = (start + _STORE_BYTES + table + 63) & -64
    if rows.start:
        store.data, store.table = rows.start, Words(entries.start)
        memcpy(store.rows, rows, _RANGE_BYTES)
        memcpy(store.entries, entries, _RANGE_BYTES)
    memcpy(store.rules, rules, RULES_BYTES)
    return start


@Kernel
def create(a: Handle, size: int, limit: int, inference: int, declared: Shape) -> int:
    """Make `a`, which holds nothing yet, an array of holes."""
    a.owns = 0
    if not 0 <= size <= MAX_SIZE:
        return fault(BAD_SIZE, size, MAX_SIZE, 0, 0, 0)
    if limit != FIXED and not size <= limit <= MAX_SIZE:
        return fault(BAD_MAXLEN, size, MAX_SIZE, 0, 0, 0)
    if declared.rank > MAX_RANK:
        return fault(BAD_RANK, declared.rank, MAX_RANK, 0, 0, 0)
    items = 1.0
    for axis in range(declared.rank):
        if declared.dims[axis] < -1:
            return fault(BAD_DIM, declared.dims[axis], 0, 0, 0, 0)
        items *= max(declared.dims[axis], 1)
    if items > MAX_BYTES:
        return fault(HUGE_SHAPE, 0, 0, 0, declared, 0)
    rules = local(Rules)
    default_rules(rules)
    rules.inference = inference
    set_shape(rules.allowed, declared.rank, declared.dims)
    result = allocate(rules, 0, 0, 0, -1, 0)
    if result > 0:
        adopt_store(a, Store(result))
        a.size, a.limit = size, limit
    return min(result, 0)
