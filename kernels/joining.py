"""The rules of stacking and concatenating, and both over any arrays."""

from __future__ import annotations

from .binding import Kernel
from .faults import BAD_AXIS, MAX_DIMS, NO_MEMORY, Shape, define, fault, set_shape
from .moves import parts_for
from .native import Pointer, View, Words, address, inline, inlined, local
from .pieces import Pieces, set_pieces, transfer
from .strided import compile_strided_copies, copy_strided, count_of, is_packed, packed_strides
from .system import free, malloc
from .threads import run_parts

VIEW_WORDS = View.words
_STACK_WORDS = 64  # A table this small lies on the stack, which saves a short join a malloc.

NOTHING = define("shape", "need at least one array to join, but got none")
SCALARS = define("shape", "scalars have no axis to concatenate along; stack them instead")
UNLIKE = define(
    "shape",
    "all elements must have one shape, but element 0 is {first} and element {0} is {second}. "
    "Pad them, or concatenate them along the axis that differs.",
)
UNLIKE_OFF_AXIS = define(
    "shape",
    "elements may differ only along axis {1}, but element 0 is {first} and element {0} is {second}",
)
WRONG_OUT = define("shape", "out must have the result's shape {first}, but it has {second}")
OVERLAP = define("shape", "out overlaps the memory of an input; pass a separate array")


@inlined
def start_join(result: Shape, rank: int, dims: Words, axis: int, stacking: int) -> int:
    """Set `result` to the join of no elements like this one. Return the axis from the front."""
    if rank + stacking == 0:
        return fault(SCALARS, 0, 0, 0, 0, 0)
    if not -rank - stacking <= axis < rank + stacking:
        return fault(BAD_AXIS, axis, rank + stacking, 0, 0, 0)
    axis += (rank + stacking) * (axis < 0)
    result.rank = rank + stacking
    for position in range(rank):
        result.dims[position + (stacking and position >= axis)] = max(dims[position], 0)
    result.dims[axis] = 0
    return axis


@inlined
def extend_join(result: Shape, rank: int, dims: Words, axis: int, stacking: int) -> bool:
    """Add one element to `result`, unless it does not fit."""
    if rank + stacking != result.rank:
        return False
    for position in range(rank):
        expected = result.dims[position + (stacking and position >= axis)]
        if dims[position] != expected and (stacking or position != axis):
            return False
    result.dims[axis] += 1 if stacking else dims[axis]
    return True


@inlined
def mismatch_fault(number: int, first: Shape, other: Shape, axis: int, stacking: int) -> int:
    return fault(UNLIKE if stacking else UNLIKE_OFF_AXIS, number, axis, 0, first, other)


@inlined
def view_at(views: Words, number: int) -> View:
    return View(views + number * VIEW_WORDS)


@Kernel
def joined_shape(result: Shape, views: Words, count: int, axis: int, stacking: int) -> int:
    """Check that the arrays can be joined. Set `result`, and return the axis from the front."""
    if count == 0:
        return fault(NOTHING, 0, 0, 0, 0, 0)
    first = View(views)
    axis = start_join(result, first.rank, first.dims, axis, stacking)
    if axis < 0:
        return axis
    for number in range(count):
        view = view_at(views, number)
        if not extend_join(result, view.rank, view.dims, axis, stacking):
            other = local(Shape)
            set_shape(result, first.rank, first.dims)
            set_shape(other, view.rank, view.dims)
            return mismatch_fault(number, result, other, axis, stacking)
    return axis


@inlined
def extent(view: View) -> tuple[int, int]:
    """Return the lowest address of `view` and the one after its highest."""
    low, high = view.data, view.data + view.itemsize
    for axis in range(view.rank):
        if view.dims[axis] == 0:
            return 0, 0
        reach = (view.dims[axis] - 1) * view.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@Kernel
def check_out(out: View, shape: Shape, views: Words, count: int) -> int:
    """Check that a caller's `out` has `shape` and lies apart from the arrays."""
    fits = out.rank == shape.rank
    for axis in range(min(out.rank, shape.rank)):
        fits &= out.dims[axis] == shape.dims[axis]
    if not fits:
        actual = local(Shape)
        set_shape(actual, out.rank, out.dims)
        return fault(WRONG_OUT, 0, 0, 0, shape, actual)
    start, stop = extent(out)
    for number in range(count):
        low, high = extent(view_at(views, number))
        if low < stop and start < high:
            return fault(OVERLAP, 0, 0, 0, 0, 0)
    return 0


@Kernel
def join_into(out: View, job: Pieces, axis: int) -> int:
    """Join packed pieces along `axis` of `out`, which may have any strides."""
    job.rows, job.whole = count_of(axis, out.dims), out.data
    if is_packed(out):
        transfer(job, 0)
        return 0
    items = count_of(out.rank, out.dims)
    whole = local(View)
    whole.data = job.whole = malloc(items * out.itemsize)
    if not whole.data:
        return fault(NO_MEMORY, items, out.itemsize, 0, 0, 0)
    transfer(job, 0)
    whole.itemsize, whole.rank, whole.dims = out.itemsize, out.rank, out.dims
    whole.strides = local(MAX_DIMS)
    packed_strides(whole.strides, out.rank, out.dims, out.itemsize)
    copy_strided(out.data, out.strides, whole)
    free(whole.data)
    return 0


class Scattered(Pointer):
    views: Words
    count: int
    targets: Words
    strides: Words = inline(MAX_DIMS)


@Kernel
def _copy_some(job: Scattered, part: int, parts: int) -> None:
    for number in range(job.count * part // parts, job.count * (part + 1) // parts):
        copy_strided(job.targets[number], job.strides, view_at(job.views, number))


_copy_some_task = _copy_some.address


@inlined
def _join_strided(
    out: View, views: Words, count: int, axis: int, stacking: int, targets: Words
) -> None:
    job, target = local(Scattered), out.data
    job.views, job.count, job.targets = views, count, targets
    for position in range(out.rank - stacking):
        job.strides[position] = out.strides[position + (stacking and position >= axis)]
    for number in range(count):
        targets[number] = target
        target += out.strides[axis] * (1 if stacking else view_at(views, number).dims[axis])
    # Gaps make each byte cost more. A few long pieces divide better on their own.
    parts = parts_for(2 * count_of(out.rank, out.dims) * out.itemsize) if count >= 8 else 1
    if parts > 1:
        compile_strided_copies()
    run_parts(_copy_some_task(), job, min(parts, count))


@Kernel
def join(out: View, views: Words, count: int, axis: int, stacking: int) -> int:
    """Copy arrays that `joined_shape` accepted into `out`."""
    few = local(_STACK_WORDS)
    table = few if 2 * count < _STACK_WORDS else Words(malloc(16 * count + 8))
    if not table:
        return fault(NO_MEMORY, count, 16, 0, 0, 0)
    starts = table + count
    unit = count_of(out.rank - axis - 1, out.dims + (axis + 1)) * out.itemsize
    starts[0], alike, packed = 0, True, True
    for number in range(count):
        view = view_at(views, number)
        chunk = unit if stacking else unit * view.dims[axis]
        table[number], starts[number + 1] = view.data, starts[number] + chunk
        alike &= chunk == starts[1]
        packed &= is_packed(view)
    status = 0
    if packed:
        job = local(Pieces)
        set_pieces(job, count, 0, 1, table, starts[1])
        job.starts = Words(0) if alike else starts
        status = join_into(out, job, axis)
    else:
        _join_strided(out, views, count, axis, stacking, table)
    if address(table) != address(few):
        free(table)
    return status
