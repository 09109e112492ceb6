"""Memory that numba's runtime counts references to."""

from __future__ import annotations

import ctypes

from .binding import Kernel
from .faults import NO_MEMORY, Shape, fault
from .internals import RUNTIME_FUNCTIONS
from .native import Words, external, symbol
from .strided import count_of
from .system import calloc, memset, prefer_huge_pages

MAX_BYTES = 2.0**47  # The address space. Sizes are checked as floats, which cannot overflow.

allocate_with_destructor, _allocate_aligned, data_of, release = (
    external(f"NRT_{name}", RUNTIME_FUNCTIONS[name])
    for name in ("MemInfo_alloc_dtor", "MemInfo_alloc_aligned", "MemInfo_data", "MemInfo_release")
)


@Kernel
def new_buffer(shape: Shape, itemsize: int, zeroed: int) -> int:
    """Return a meminfo with room for an array of this shape, or a fault."""
    items = 1.0
    for axis in range(shape.rank):
        items *= shape.dims[axis] if shape.dims[axis] >= 0 else MAX_BYTES
    count = count_of(shape.rank, shape.dims) * itemsize
    meminfo = _allocate_aligned(count, 64) if items * itemsize < MAX_BYTES else 0
    if not meminfo:
        return fault(NO_MEMORY, int(min(items, 2.0**62)), itemsize, 0, 0, 0)
    prefer_huge_pages(data_of(meminfo), count)
    if zeroed:
        memset(data_of(meminfo), 0, count)
    return meminfo


_zeros = (ctypes.c_int64 * 48)()
_zero_blocks = symbol("zeros", ctypes.addressof(_zeros))


@Kernel
def zeros(count: int) -> int:
    """Return the address of zeros that are never written or freed, and so take no real memory."""
    power = 12
    while power < 47 and 1 << power < count:
        power += 1
    block = Words(_zero_blocks()) + power
    if not block[0] and 0 <= count <= 1 << power:
        block[0] = calloc(1 << power, 1)
    fits = block[0] != 0 and 0 <= count <= 1 << power
    return block[0] if fits else fault(NO_MEMORY, count, 1, 0, 0, 0)
