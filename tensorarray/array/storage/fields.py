"""One field of an array's records, as a store that borrows their rows."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import release
from ...kernels.faults import Shape, set_shape
from ...kernels.native import local
from .layout import BORROWED, HOLE, NOBODY, UNBOUNDED, Handle, Store, adopt_store, allocate, borrow
from .log import entry_at, record, reserve
from .rules import Rules, admit, default_rules


@Kernel
def field(a: Handle, offset: int, itemsize: int, shape: Shape) -> int:
    """The elements are single records. The new store's rows are as far apart as those."""
    old, rules = a.store, local(Rules)
    default_rules(rules)
    set_shape(rules.allowed, shape.rank, shape.dims)
    slots = max(min(a.size, old.slots - a.start), 0) if old.row >= 0 else 0
    result = admit(rules, shape.rank, shape.dims, -1)
    result = result or allocate(rules, itemsize, slots, BORROWED, -1, 0)
    if result < 0:
        return result
    new = Store(result)
    borrow(new, old.data + (a.start * old.row + offset if slots else 0), old.meminfo)
    new.row = max(old.row, new.row)
    new.capacity = max(slots * new.row - offset, 0)
    version = new.prefix = max(min(min(a.version, old.prefix) - a.start, slots), 0)
    for stamp in range(old.prefix + 1, a.version + 1):
        entry = entry_at(old, stamp)
        if 0 <= entry.slot - a.start < slots:
            status = reserve(new, version, 1, 0)
            if status:
                release(new.meminfo)
                return status
            version += 1
            at = HOLE if entry.address == HOLE else entry.address + offset
            record(new, version, entry.slot - a.start, at, 0, shape.dims)
    adopt_store(a, new)
    a.version, a.limit, new.claimed[0] = version, UNBOUNDED, NOBODY
    return 0
