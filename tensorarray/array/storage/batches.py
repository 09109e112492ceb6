"""Changes to many elements at once: scattering, extending, slicing and selecting."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import MAX_DIMS, NO_MEMORY, Shape, define, fault, set_shape
from ...kernels.native import View, Words, address, compare_and_swap, inlined, load_byte, local
from ...kernels.pieces import Pieces, copy_bytes, set_pieces, transfer
from ...kernels.strided import count_of, is_packed, packed_strides
from ...kernels.system import calloc, free, malloc
from .layout import FIXED, HOLE, UNBOUNDED, Handle, given_up_at, is_writable, set_size, unwritable
from .log import element, find, is_in_order, place
from .moving import Plan, move, start_plan
from .reading import bounds, read
from .rules import BAD_INDEX, INFER_SHAPE, admit, covers, is_static
from .writing import resize, write

WRONG_ROWS = define(
    "shape", "expected one row of the value for each of {0} indices, but the value is {first}"
)
WRONG_MASK = define("range", "a mask must have the array's size, {1}, but it has {0} items")
UNLIKE_RANKS = define("shape", "the arrays must have one rank; reshape them, or use map_fn")


@inlined
def _is_permutation(indices: Words, count: int) -> bool:
    """The indices are known to be below `count`."""
    marks = Words(calloc(count // 64 + 1, 8))
    if not marks:
        return False
    repeated = 0
    for position in range(count):
        index = indices[position]
        repeated |= marks[index >> 6] & (1 << (index & 63))
        marks[index >> 6] |= 1 << (index & 63)
    free(marks)
    return repeated == 0


@Kernel
def _scatter_moved(a: Handle, plan: Plan, indices: Words, value: View) -> int:
    """Until a handle sees the new store, its rows can be overwritten where they are."""
    count = value.dims[0]
    replaces_all = count == plan.size and _is_permutation(indices, count)
    a.version *= not replaces_all  # Then there is nothing to copy.
    status = move(a, plan)
    if status or count == 0:
        return status
    new, job = a.store, local(Pieces)
    set_pieces(job, count, new.data, new.row, indices, new.row)
    job.whole, job.joining = value.data, 0
    transfer(job, not replaces_all)
    if replaces_all:
        new.prefix = new.claimed[0] = count
    for position in range(0 if replaces_all else count):
        if not status and find(new, new.claimed[0], indices[position])[0] == HOLE:
            status = min(place(new, indices[position], new.row, 0, indices), 0)
    a.version = new.claimed[0]
    return status


@Kernel
def _scatter_each(a: Handle, indices: Words, value: View) -> int:
    row, limit, status = local(View), a.limit, 0
    row.itemsize, row.rank = value.itemsize, value.rank - 1
    row.dims, row.strides = value.dims + 1, value.strides + 1
    a.limit = FIXED if limit == FIXED else UNBOUNDED  # A window slides once, at the end.
    for position in range(value.dims[0]):
        row.data = value.data + position * value.strides[0]
        status = status or write(a, indices[position], row)
    a.limit = limit
    set_size(a, a.size)
    return status


@Kernel
def scatter(a: Handle, indices: View, value: View) -> int:
    """`indices` is a packed int64 vector."""
    count, slots = indices.dims[0], Words(indices.data)
    if value.rank == 0 or value.dims[0] != count:
        shape = local(Shape)
        set_shape(shape, value.rank, value.dims)
        return fault(WRONG_ROWS, count, 0, 0, shape, 0)
    lowest, highest = bounds(slots, count)
    if lowest < 0 or (count and not is_writable(a, highest)):
        return unwritable(a, lowest if lowest < 0 else highest)
    plan, seen = local(Plan), a.store.rules.seen
    start_plan(plan, a, max(a.size, highest + 1))
    plan.itemsize = value.itemsize
    status = admit(plan.rules, value.rank - 1, value.dims + 1, -1)
    is_known = a.store.itemsize == value.itemsize and covers(seen, value.rank - 1, value.dims + 1)
    if status or (count == 0 and is_known):
        return status
    # From a quarter of the slots on, one copy of the store beats a log entry for each row.
    if a.store.file:  # It takes appends alone.
        status = move(a, plan)
        return status or _scatter_each(a, slots, value)
    if count == 0 or (4 * count >= plan.size and is_static(plan.rules.seen) and is_packed(value)):
        return _scatter_moved(a, plan, slots, value)
    return _scatter_each(a, slots, value)


@inlined
def _append_rows(a: Handle, source: int, most: int) -> int:
    """Append as many rows as there is room for in order, and return their number."""
    store, end = a.store, a.start + a.size
    count = min(most, store.slots - end, UNBOUNDED - a.size)
    if count < 1 or store.row < 0 or not end == a.version == store.prefix:
        return 0
    if not compare_and_swap(store.claimed, end, end + count):
        return 0
    copy_bytes(store.data + end * store.row, source, count * store.row)
    a.version = store.prefix = end + count
    set_size(a, a.size + count)
    return count


@Kernel
def _extend(a: Handle, other: Handle, itemsize: int) -> int:
    if other.size and not is_writable(a, a.size + other.size - 1):
        return unwritable(a, a.size + other.size - 1)
    value, index, status = local(View), 0, 0
    value.strides = local(MAX_DIMS)
    while index < other.size and not status:
        value.data, shape = element(other, index)
        index += 1
        if value.data == HOLE and bool(a.store.file):  # A file has no holes.
            shape = local(Shape)
            value.data = read(other, index - 1, shape, itemsize)
            status = min(value.data, 0)
            if status:
                break
        if value.data == HOLE:
            status = resize(a, a.size + 1)
            continue
        value.rank, value.dims, value.itemsize = shape.rank, shape.dims, itemsize
        if a.store.itemsize and not count_of(shape.rank, shape.dims):
            value.itemsize = a.store.itemsize  # An empty one may date from before the dtype.
        packed_strides(value.strides, shape.rank, shape.dims, value.itemsize)
        status = write(a, a.size, value)
        if not status and other.store.row == a.store.row and is_in_order(other):
            index += _append_rows(a, value.data + other.store.row, other.size - index)
    return status


@Kernel
def extend(a: Handle, other: Handle, itemsize: int) -> int:
    """Append the elements of another array, which has the same dtype. Holes stay holes."""
    store, version = a.store, a.version
    status = _extend(a, other, other.store.itemsize or itemsize)
    if status and bool(store.file) and address(store) == address(a.store) and a.version > version:
        compare_and_swap(store.claimed, a.version, given_up_at(version))
    return status


@Kernel
def allow_what_is_seen(a: Handle) -> int:
    """Fix the shape of an array that was just made, leaving free the dims that differ."""
    rules = a.store.rules
    if rules.written and rules.seen.rank < 0:
        return fault(UNLIKE_RANKS, 0, 0, 0, 0, 0)
    set_shape(rules.allowed, rules.seen.rank, rules.seen.dims)
    rules.inference, rules.inferred = INFER_SHAPE, rules.written
    return 0


@Kernel
def _pick(a: Handle, picks: Words, count: int) -> int:
    plan = local(Plan)
    start_plan(plan, a, count)
    plan.picks, a.limit = picks, UNBOUNDED
    status = move(a, plan)
    free(picks)
    return status


@Kernel
def slice_(a: Handle, first: int, count: int, step: int) -> int:
    """The caller has fitted the slice to the size."""
    if step == 1 or count < 2:
        a.start, a.size, a.limit = a.start + max(first, 0), count, UNBOUNDED
        return 0
    picks = Words(malloc(8 * count))
    if not picks:
        return fault(NO_MEMORY, count, 8, 0, 0, 0)
    for position in range(count):
        picks[position] = first + position * step
    return _pick(a, picks, count)


@Kernel
def select(a: Handle, key: View) -> int:
    """`key` is a packed vector: of int64 indices, which may count from the end, or of bools."""
    count, is_mask, kept = key.dims[0], key.itemsize == 1, 0
    lowest, highest = bounds(Words(key.data), 0 if is_mask else count)
    if is_mask and count != a.size:
        return fault(WRONG_MASK, count, a.size, 0, 0, 0)
    if lowest < -a.size or highest >= a.size:
        return fault(BAD_INDEX, highest if highest >= a.size else lowest, a.size, 0, 0, 0)
    picks = Words(malloc(8 * count + 8))
    if not picks:
        return fault(NO_MEMORY, count, 8, 0, 0, 0)
    for position in range(count):
        index = position if is_mask else Words(key.data)[position]
        picks[kept] = index + a.size * (index < 0)
        kept += not is_mask or load_byte(key.data + position) != 0
    return _pick(a, picks, kept)
