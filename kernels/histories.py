"""Gives a stream's history room in its block. `lowering.histories` does the rest in place."""

from __future__ import annotations

from .binding import Kernel
from .faults import NO_MEMORY, fault, set_shape
from .frames import Frame, port_at
from .kept import Kept, copy_items, head_bytes, place_data, with_capacity
from .native import Words, address, dim_at
from .system import free

AXIS_BITS = 4  # `order` holds the axes, with the fastest in its lowest bits.
_AXIS_MASK = 2**AXIS_BITS - 1
_MOST_BYTES = 2.0**47  # A process's address space.
_FIRST_OFFSET = 8 * Kept.offsets["first"]


@Kernel
def lay_out(
    frame: Frame, number: int, order: int, axis: int, first: int, needed: int, wanted: int
) -> int:
    """Copy the history in a port to the spare table, and give the port that block.

    It gets room for `wanted` steps, unless the spare block holds those `needed`. The window starts
    at `first`, which is -1 for a history that only grows. The port has the shape that the piece
    calls for, and a history with no elements becomes zeros.
    """
    port = port_at(frame, number)
    place = frame.spare + (number - frame.code.inputs - frame.code.is_stream)
    old, spare, rank, dims = Kept(port.kept), Kept(place[0]), port.shape.rank, port.shape.dims
    step, rough = port.itemsize, float(port.itemsize) * wanted
    for other in range(rank):
        step *= 1 if other == axis else dim_at(dims, other)
        rough *= 1 if other == axis else dims[other]
    if rough >= _MOST_BYTES:
        return fault(NO_MEMORY, 2**62, 1, 0, 0, 0)
    head, room = head_bytes(2 * rank), wanted
    if bool(spare) and step > 0 and spare.capacity >= head + needed * step:
        room = min(wanted, (spare.capacity - head) // step)
    kept = with_capacity(spare, head + room * step)
    if not kept:
        return fault(NO_MEMORY, room * step, 1, 0, 0, 0)
    place[0] = port.kept = address(kept)
    if address(kept) != address(spare):
        free(spare)
    place_data(kept, 2 * rank, room * step)
    set_shape(kept.shape, rank, dims)
    kept.room, kept.axis, kept.first, kept.itemsize = room, axis, max(first, 0), port.itemsize
    kept.mark = kept.shape.dims + axis if first < 0 else Words(address(kept) + _FIRST_OFFSET)
    strides, stride = kept.shape.dims + rank, port.itemsize
    for position in range(rank):
        own = order >> AXIS_BITS * position & _AXIS_MASK
        strides[own] = stride
        stride *= room if own == axis else dim_at(dims, own)
    is_blank = False
    for other in range(rank):
        is_blank = is_blank or dim_at(old.shape.dims, other) == 0
    copy_items(kept, Kept(0) if is_blank else old, port.itemsize)
    return 0
