"""Finds elements, and stacks, concatenates and gathers them."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import data_of, new_buffer, release, zeros
from ...kernels.faults import NO_MEMORY, Shape, define, fault, set_shape
from ...kernels.joining import check_out, extend_join, join_into, mismatch_fault, start_join
from ...kernels.native import View, Words, inlined, local
from ...kernels.pieces import Pieces, set_pieces
from ...kernels.strided import count_of, packed_strides
from ...kernels.system import free, malloc
from .layout import HOLE, Handle, is_dense, table_entry
from .log import element, is_in_order, written_bound
from .rules import BAD_INDEX, element_shape, is_static

UNSHARED = 2**62  # In place of an address: the result is not one run of the store's bytes.

SHAPELESS_HOLE = define(
    "shape",
    "slot {0} was never written, and its shape is only known to be {first}. "
    "Write it first, or declare a full element_shape to read it as zeros.",
)
SHAPELESS = define(
    "shape",
    "the array is empty and its element shape is unknown. Write to it first, "
    "or declare element_shape.",
)
COPY_ADVICE = (
    "copy=False needs axis 0, no `out`, and each slot written once (in order, if shapes differ), "
    "but this result must be copied. Pass copy=None."
)
NEEDS_COPY = define("shape", COPY_ADVICE)
MUST_SHARE = 2


@inlined
def bounds(indices: Words, count: int) -> tuple[int, int]:
    lowest, highest = 0, -1
    for position in range(count):
        lowest, highest = min(lowest, indices[position]), max(highest, indices[position])
    return lowest, highest


@Kernel
def locate(a: Handle, index: int, result: Shape) -> int:
    """Set an element's shape and return its address, or UNSHARED for a hole's zeros."""
    if not 0 <= index < a.size:
        return fault(BAD_INDEX, index, a.size, 0, 0, 0)
    at, shape = element(a, index)
    if at == HOLE:
        at, shape = UNSHARED, element_shape(a.store.rules)
        if not is_static(shape):
            return fault(SHAPELESS_HOLE, index, 0, 0, shape, 0)
    set_shape(result, shape.rank, shape.dims)
    return at


@Kernel
def read(a: Handle, index: int, result: Shape, itemsize: int) -> int:
    """As `locate`, but a hole has an address too."""
    at = locate(a, index, result)
    return zeros(count_of(result.rank, result.dims) * itemsize) if at == UNSHARED else at


@Kernel
def list_written(a: Handle, slots: View) -> int:
    """Count the slots that are not holes, and list them in an int64 vector if one is given."""
    count = 0
    for index in range(min(a.size, written_bound(a))):
        if element(a, index)[0] != HOLE:
            if slots:
                Words(slots.data)[count] = index
            count += 1
    return count


@Kernel
def is_hole(a: Handle, index: int) -> int:
    return index < 0 or element(a, index)[0] == HOLE


@inlined
def _slot(indices: View, number: int) -> int:
    return Words(indices.data)[number] if indices else number


@inlined
def _row_bytes(a: Handle) -> int:
    """Return the bytes for each step of the first dim, if no other dim differs, or else 0."""
    seen = a.store.rules.seen
    count = a.store.itemsize * (seen.rank > 0)
    for axis in range(1, seen.rank):
        count *= max(seen.dims[axis], 0)
    return count


@Kernel
def _describe_ragged_join(
    a: Handle, count: int, indices: View, axis: int, stacking: int, result: Shape
) -> int:
    start, first = element(a, _slot(indices, 0))
    unit, expected = _row_bytes(a), start
    if unit and is_in_order(a) and not (stacking or bool(indices)) and axis in (0, -first.rank):
        last = table_entry(a.store, a.start + count - 1)
        set_shape(result, first.rank, first.dims)
        result.dims[0] = (last.address - start) // unit + last.shape.dims[0]
        return start
    for number in range(count):
        at, shape = element(a, _slot(indices, number))
        if at == HOLE:
            known = element_shape(a.store.rules)
            return fault(SHAPELESS_HOLE, _slot(indices, number), 0, 0, known, 0)
        if number == 0:
            axis = start_join(result, shape.rank, shape.dims, axis, stacking)
            if axis < 0:
                return axis
        if not extend_join(result, shape.rank, shape.dims, axis, stacking):
            return mismatch_fault(number, first, shape, axis, stacking)
        start = start if at == expected else UNSHARED
        expected = at + count_of(shape.rank, shape.dims) * a.store.itemsize
    return start if axis == 0 else UNSHARED


@Kernel
def describe_join(
    a: Handle, indices: View, axis: int, stacking: int, result: Shape, rank: int
) -> int:
    """Set the shape of a join of all elements, or of a packed int64 vector of them.

    Return the address where the result already lies, or UNSHARED. `rank` is the elements', if the
    caller knows it though none was written, or else -1.
    """
    store = a.store
    count, shape = indices.dims[0] if indices else a.size, element_shape(store.rules)
    if indices:
        lowest, highest = bounds(Words(indices.data), count)
        if lowest < 0 or highest >= a.size:
            return fault(BAD_INDEX, lowest if lowest < 0 else highest, a.size, 0, 0, 0)
    if count and not is_static(shape):
        return _describe_ragged_join(a, count, indices, axis, stacking, result)
    if shape.rank < 0:
        if rank < 0:
            return fault(SHAPELESS, 0, 0, 0, 0, 0)
        shape = local(Shape)
        shape.rank = rank
        for position in range(rank):
            shape.dims[position] = 0
    axis = start_join(result, shape.rank, shape.dims, axis, stacking)
    if axis < 0 or count == 0:
        return axis if axis < 0 else store.data
    result.dims[axis] = count * (1 if stacking else shape.dims[axis])
    if axis or indices or a.size > written_bound(a) or not is_dense(store):
        return UNSHARED
    first = store.data + a.start * store.row
    for index in range(0 if is_in_order(a) else a.size):
        if element(a, index)[0] != first + index * store.row:
            return UNSHARED
    return first


@Kernel
def first_of_rows(a: Handle) -> int:
    """Return the first element's address if each other lies one row further, or else 0."""
    store = a.store
    return store.data + a.start * store.row if store.row >= 0 and is_in_order(a) else 0


@Kernel
def _collect_each(a: Handle, count: int, indices: View, axis: int, stacking: int, out: View) -> int:
    table = Words(malloc(16 * count + 8))
    if not table:
        return fault(NO_MEMORY, count, 16, 0, 0, 0)
    starts, status = table + count, 0
    unit = count_of(out.rank - axis - 1, out.dims + (axis + 1)) * out.itemsize
    chunk = unit * out.dims[axis] // count
    ragged = a.store.row < 0 and a.store.itemsize != 0 and not stacking
    starts[0] = 0
    for number in range(count):
        at, shape = element(a, _slot(indices, number))
        table[number] = at or zeros(count_of(axis, out.dims) * chunk)
        status = min(status, table[number])
        if ragged:
            starts[number + 1] = starts[number] + unit * shape.dims[axis]
    if status == 0:
        job = local(Pieces)
        set_pieces(job, count, 0, 1, table, chunk)
        job.starts = starts if ragged else Words(0)
        status = join_into(out, job, axis)
    free(table)
    return status


@Kernel
def collect(a: Handle, indices: View, axis: int, stacking: int, out: View) -> int:
    """Copy the join that `describe_join` describes into `out`, which has the elements' dtype."""
    store, shape, stored = a.store, local(Shape), local(View)
    status = describe_join(a, indices, axis, stacking, shape, out.rank - stacking)
    if status < 0:
        return status
    stored.data, stored.itemsize, stored.rank = store.data, store.capacity, 0
    status = check_out(out, shape, stored, 1)
    if status < 0 or count_of(out.rank, out.dims) == 0:
        return status
    axis += out.rank * (axis < 0)
    count = indices.dims[0] if indices else a.size
    if store.row < 0 or not is_in_order(a):
        return _collect_each(a, count, indices, axis, stacking, out)
    job, picks = local(Pieces), Words(indices.data if indices else 0)
    first = store.data + a.start * store.row
    chunk = count_of(out.rank - axis, out.dims + axis) * out.itemsize // count
    set_pieces(job, count, first, store.row, picks, chunk)
    return join_into(out, job, axis)


@Kernel
def joined(
    a: Handle, indices: View, axis: int, stacking: int, may_share: int, result: View, owner: Words
) -> int:
    """Point `result` at a join, given its rank, its item size and room for its dims and strides.

    `owner[0]` is a new meminfo if it had to be copied, and otherwise 0.
    """
    shape, owner[0] = local(Shape), 0
    at = describe_join(a, indices, axis, stacking, shape, result.rank - stacking)
    if at < 0:
        return at
    for position in range(result.rank):
        result.dims[position] = shape.dims[position]
    packed_strides(result.strides, result.rank, result.dims, result.itemsize)
    result.data = at
    if may_share and at != UNSHARED:
        return 0
    if may_share == MUST_SHARE:
        return fault(NEEDS_COPY, 0, 0, 0, 0, 0)
    meminfo = new_buffer(shape, result.itemsize, 0)
    if meminfo < 0:
        return meminfo
    result.data = data_of(meminfo)
    status = collect(a, indices, axis, stacking, result)
    if status:
        release(meminfo)
    owner[0] = meminfo
    return status
