"""Copies what a handle sees into a new store: to grow, to branch, or to drop dead rows."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import release
from ...kernels.faults import Shape
from ...kernels.native import Pointer, View, Words, call_address, inline, inlined
from ...kernels.pieces import copy_bytes, pack
from ...kernels.strided import count_of
from ...kernels.system import PAGE, memcpy
from .layout import (
    FIXED,
    HOLE,
    RULES_BYTES,
    UNBOUNDED,
    Handle,
    Request,
    Store,
    adopt_store,
    allocate,
    is_dense,
    set_size,
)
from .log import element, place, written_bound
from .rules import MAX_SIZE, Rules, is_static

# At these sizes, doubling frees enough for malloc to give the pages back, and each new array
# faults them in again. Pages that are never written take no memory.
_QUICK_FROM, _QUICK_TO = 2**15, 2**22
_FORESEEN_BYTES = 2**26  # A store of this size grows where it is, so it need foresee no more.
_FIT = Request.FIT


class Plan(Pointer):
    size: int
    itemsize: int
    value: View  # Null, or what goes into `slot`.
    slot: int
    shift: int  # 1 to insert at `slot`, and -1 to erase it.
    picks: Words  # Null, or the old index of each new one.
    later: int  # Appends that are known to follow.
    rules: Rules = inline(Rules.words)


@inlined
def start_plan(plan: Plan, a: Handle, size: int) -> None:
    plan.size, plan.itemsize, plan.value, plan.slot = size, a.store.itemsize, View(0), -1
    plan.shift, plan.picks, plan.later = 0, Words(0), 0
    memcpy(plan.rules, a.store.rules, RULES_BYTES)


@inlined
def _source(a: Handle, plan: Plan, slot: int) -> tuple[int, Shape]:
    """The slot that is inserted has none, and its caller ignores the result."""
    shifted = max(slot - plan.shift * (slot >= plan.slot), 0)
    return element(a, plan.picks[slot] if plan.picks else shifted)


@inlined
def _slots_for(a: Handle, size: int, least: int) -> int:
    """Return a new store's slots: exact for a declared size, and geometric as it grows."""
    old = a.store
    if 0 <= a.limit < UNBOUNDED and 4 * size > a.limit:
        return max(a.limit + a.limit // 2 + least, size)
    if a.start:
        return max(2 * size, least)
    if size <= old.slots:
        return min(old.slots, max(2 * size, least))
    if size <= a.size and not old.itemsize:
        return size
    factor = 4 if _QUICK_FROM <= old.capacity < _QUICK_TO and old.row > 0 else 2
    return min(max(size, factor * min(a.size, old.slots), least), MAX_SIZE)


@Kernel
def move(a: Handle, plan: Plan) -> int:
    old, value, itemsize, seen = a.store, plan.value, plan.itemsize, plan.rules.seen
    uniform = is_static(seen)
    bound = min(a.size, written_bound(a))
    stop = plan.size if plan.picks else min(plan.size, bound + plan.shift * (plan.slot < bound))
    # Leading rows that move as one block.
    run = stop if uniform and a.version <= old.prefix and not plan.picks else 0
    run = min(run, plan.slot) if plan.shift else run
    run = run if run and is_dense(old) else 0
    target = plan.slot if value else -1
    incoming = count_of(value.rank, value.dims) * itemsize if value else 0
    live, rank = incoming, value.rank if value else 0
    for slot in range(0 if uniform else stop):
        source, shape = _source(a, plan, slot)
        if source != HOLE and slot != target:
            rank = max(rank, shape.rank)
            live += count_of(shape.rank, shape.dims) * itemsize

    row = count_of(seen.rank, seen.dims) * itemsize if uniform else 64
    # Start with a page of slots, but at most 64, so that short arrays skip the first few moves.
    least = max(min(PAGE // max(row, 1), 64), 1)
    slots = plan.size if plan.picks else _slots_for(a, plan.size, least)
    headroom = 0 if plan.picks else max(live if a.limit in (FIXED, UNBOUNDED) else live // 2, PAGE)
    room = 0 if uniform else live + max(headroom, 8 * slots)
    expected = min(plan.size + min(plan.later, _FORESEEN_BYTES // max(row, 1)), MAX_SIZE)
    grows = a.limit != FIXED and plan.size > a.size and not plan.picks
    if plan.later and expected > min(slots, 2 * plan.size):
        slots, grows = expected, False
    result = call_address(old.file.ask, old.file, _FIT, 0, stop * row) if old.file else 0
    result = result or allocate(plan.rules, itemsize, slots, room, rank, grows)
    if result < 0:
        return result

    new, at = Store(result), 0
    new.prefix = new.claimed[0] = run
    copy_bytes(new.data, old.data + a.start * row, run * row)
    for slot in range(run, stop):
        source, shape = _source(a, plan, slot)
        if slot == target:
            at = place(new, slot, incoming, value.rank, value.dims)
            if at > 0:
                pack(at, value)
        elif source != HOLE:
            count = count_of(shape.rank, shape.dims) * itemsize
            at = place(new, slot, count, shape.rank, shape.dims)
            copy_bytes(at, source, count if at > 0 else 0)
        if at < 0:
            break
    if at >= 0 and (target >= stop or 0 <= target < run):
        at = new.data + target * row
        at = at if target < run else place(new, target, incoming, value.rank, value.dims)
        if at > 0:
            pack(at, value)
    if at < 0:
        release(new.meminfo)
        return at
    if bool(old.file) and not a.start and not plan.picks:
        old.file.is_left = 1
    adopt_store(a, new)
    set_size(a, plan.size)
    return 0
