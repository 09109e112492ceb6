"""Makes an array's contents by unstacking or splitting a value."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import release
from ...kernels.faults import BAD_AXIS, MAX_DIMS, NO_MEMORY, Shape, define, fault, set_shape
from ...kernels.native import View, Words, inlined, local
from ...kernels.pieces import Pieces, pack, set_pieces, transfer
from ...kernels.strided import copy_strided, count_of, is_packed
from ...kernels.system import free, malloc, memcpy
from .layout import (
    BORROWED,
    FIXED,
    RULES_BYTES,
    UNBOUNDED,
    Handle,
    Store,
    adopt_store,
    allocate,
    borrow,
    set_size,
)
from .log import place
from .rules import BAD_SIZE, MAX_SIZE, Rules, admit, default_rules, is_static

SCALAR = define("shape", "a scalar has no axis to cut; give a value with at least one dimension")
BAD_LENGTH = define("shape", "lengths must be from 0 to {2}, but lengths[{0}] is {1}")
WRONG_SUM = define(
    "shape",
    "lengths must sum to {1}, the size of axis {2} of {first}, but they sum to {0}. "
    "Give each piece's length, not the places to cut.",
)
TOO_MANY = define(
    "range",
    "{0} pieces do not fit an array of fixed size {1}. "
    "Give it a larger size, or create it with dynamic_size=True.",
)


@inlined
def _piece_shape(piece: Shape, value: View, axis: int, lengths: View) -> int:
    """Set the shape true of all the pieces, and return their number or a fault."""
    set_shape(piece, value.rank, value.dims)
    whole = value.dims[axis]
    if not lengths:
        piece.rank -= 1
        for position in range(axis, piece.rank):
            piece.dims[position] = value.dims[position + 1]
        return whole
    count, each = lengths.dims[0], Words(lengths.data)
    total, shortest, longest = 0, whole, 0
    for number in range(count):
        total += each[number]
        shortest, longest = min(shortest, each[number]), max(longest, each[number])
    if shortest >= 0 and total != whole:
        return fault(WRONG_SUM, total, whole, axis, piece, 0)
    if shortest < 0 or longest > whole:
        for number in range(count):
            if not 0 <= each[number] <= whole:
                return fault(BAD_LENGTH, number, each[number], whole, 0, 0)
    piece.dims[axis] = longest if count and shortest == longest else -1
    return count


@Kernel
def _cut_strided(target: int, value: View, axis: int, lengths: View) -> None:
    part, dims, strides = local(View), local(MAX_DIMS), local(MAX_DIMS)
    part.data, part.itemsize, part.rank = value.data, value.itemsize, value.rank
    part.dims, part.strides = dims, strides
    for position in range(value.rank):
        # Unstacking is a copy with `axis` moved to the front.
        old = position if lengths or position > axis else position - 1 if position else axis
        dims[position], strides[position] = value.dims[old], value.strides[old]
    for number in range(lengths.dims[0] if lengths else 1):
        if lengths:
            dims[axis] = Words(lengths.data)[number]
        copy_strided(target, 0, part)
        target += count_of(part.rank, dims) * part.itemsize
        part.data += dims[axis] * strides[axis]


@Kernel
def _cut_rows(target: int, value: View, axis: int, count: int, lengths: Words) -> int:
    unit = count_of(value.rank - axis - 1, value.dims + (axis + 1)) * value.itemsize
    rows, chunk = count_of(axis, value.dims), unit * value.dims[axis] // count
    job = local(Pieces)
    set_pieces(job, count, target, rows * chunk, Words(0), chunk)
    job.whole, job.rows, job.joining = value.data, rows, 0
    if lengths:
        job.starts = job.picks = Words(malloc(8 * count + 8))
        if not job.starts:
            return fault(NO_MEMORY, count, 8, 0, 0, 0)
        job.step, job.starts[0] = rows, 0
        for number in range(count):
            job.starts[number + 1] = job.starts[number] + unit * lengths[number]
    transfer(job, 0)
    free(job.starts)
    return 0


@Kernel
def cut(a: Handle, value: View, axis: int, lengths: View, may_borrow: int, lender: int) -> int:
    """Unstack `value`, or split it by a packed int64 vector. `a` may have no store yet."""
    if value.rank == 0:
        return fault(SCALAR, 0, 0, 0, 0, 0)
    if not -value.rank <= axis < value.rank:
        return fault(BAD_AXIS, axis, value.rank, 0, 0, 0)
    axis += value.rank * (axis < 0)
    rules, piece = local(Rules), local(Shape)
    default_rules(rules)
    if a.store:
        memcpy(rules, a.store.rules, RULES_BYTES)
    else:
        a.limit = UNBOUNDED
    count = _piece_shape(piece, value, axis, lengths)
    if count < 0:
        return count
    if count > MAX_SIZE:
        return fault(BAD_SIZE, count, MAX_SIZE, 0, 0, 0)
    if count > a.size and a.limit == FIXED:
        return fault(TOO_MANY, count, a.size, 0, 0, 0)
    if lengths and count == 0 and not rules.inferred and axis < rules.allowed.rank:
        piece.dims[axis] = rules.allowed.dims[axis]
    alike = is_static(piece)
    status = admit(rules, piece.rank, piece.dims, axis if lengths else -1)
    if status < 0:
        return status

    uniform, packed = is_static(rules.seen), is_packed(value)
    in_order = count_of(axis, value.dims) <= 1 or count <= 1
    total = count_of(value.rank, value.dims) * value.itemsize
    borrowing = may_borrow != 0 and packed and in_order
    room = BORROWED if borrowing else 0 if uniform else total
    result = allocate(rules, value.itemsize, count, room, piece.rank, 0)
    if result < 0:
        return result
    new = Store(result)
    if borrowing:
        borrow(new, value.data, lender)
        new.capacity = total
    elif in_order:
        pack(new.data, value)
    elif not packed:
        _cut_strided(new.data, value, axis, lengths)
    else:
        status = _cut_rows(new.data, value, axis, count, 0 if alike else lengths.data)
    if status < 0:
        release(new.meminfo)
        return status
    if uniform:
        new.prefix = new.claimed[0] = count
    unit = total // max(value.dims[axis], 1)
    for slot in range(0 if uniform else count):
        length = 1
        if lengths:
            length = piece.dims[axis] = Words(lengths.data)[slot]
        place(new, slot, length * unit, piece.rank, piece.dims)
    adopt_store(a, new)
    set_size(a, count)
    return 0
