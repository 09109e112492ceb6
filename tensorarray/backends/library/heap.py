"""The memory of tensor arrays in an exported library, where numba's runtime is missing.

An instance keeps the blocks that its calls free, by size, so that a later call allocates nothing.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.native import Words, address, call_address, fetch_add
from ...kernels.system import HEAP_IN_USE, c_free, c_malloc, get_local, memset, release_pages

CLASSES = 48  # A block of class k has 2**k bytes.
_HEAD = 16  # Its class, and while it is free the next free one.
_INFO = 32  # A meminfo's count and destructor, ahead of its data.


@Kernel
def take(count: int) -> int:
    size, heap = 6, Words(get_local(HEAP_IN_USE))  # The smallest block is a cache line.
    while size < CLASSES and 1 << size < count + _HEAD:
        size += 1
    for larger in range(size, CLASSES if heap else 0):
        if heap[larger]:
            block = Words(heap[larger])
            heap[larger] = block[1]
            return address(block) + _HEAD
    block = Words(c_malloc(1 << size) if size < CLASSES else 0)
    if not block:
        return 0
    block[0] = size
    return address(block) + _HEAD


@Kernel
def take_zeroed(count: int, itemsize: int) -> int:
    start = take(count * itemsize)
    if start:
        memset(start, 0, count * itemsize)
    return start


@Kernel
def give(start: int) -> int:
    block, heap = Words(start - _HEAD), Words(get_local(HEAP_IN_USE))
    if start and heap:
        block[1], heap[block[0]] = heap[block[0]], address(block)
    elif start:
        c_free(block)
    return 0


@Kernel
def drain(heap: Words) -> int:
    for size in range(CLASSES):
        while heap[size]:
            block = Words(heap[size])
            heap[size] = block[1]
            c_free(block)
    return 0


@Kernel
def release_heap(heap: Words) -> int:
    """Hand the system the pages of the large free blocks."""
    for size in range(CLASSES):
        block = Words(heap[size])
        while block:
            release_pages(address(block) + _HEAD, (1 << size) - _HEAD)
            block = Words(block[1])
    return 0


@Kernel
def new_meminfo(count: int, destructor: int) -> int:
    info = Words(take(count + _INFO))
    if info:
        info[0], info[1] = 1, destructor
    return address(info)


@Kernel
def meminfo_data(info: int) -> int:
    return info + _INFO


@Kernel
def release_meminfo(info: Words) -> int:
    if fetch_add(info, -1) == 1:
        call_address(info[1], address(info) + _INFO, 0, 0)
        give(info)
    return 0
