"""Tensors that outlast a call, each in one block: a model's state, and a library's outputs."""

from __future__ import annotations

from .binding import Kernel
from .faults import NO_MEMORY, Shape, fault, set_shape
from .native import Pointer, Words, address, inline, inlined, store_release
from .system import calloc, free, malloc, memcpy, prefer_huge_pages, release_pages

_LINE = 64


class Kept(Pointer):
    """The head of a block. The shape has only as many dims as its rank, and the data follows it."""

    capacity: int  # Bytes of the whole block.
    data: int
    size: int  # Bytes of the data.
    shape: Shape = inline(1)


_HEAD_BYTES = 8 * Kept.words


@Kernel
def keep(place: Words, data: int, shape: Shape, size: int, least: int) -> int:
    """Copy a tensor to the `Kept` at `place`, which may be null, of `least` bytes or more.

    A block that is too small is replaced by one store, and stays as it was if that fails.
    """
    kept = old = Kept(place[0])
    head = _HEAD_BYTES + 8 * shape.rank
    needed = max(head + _LINE + size, least)
    if not old or old.capacity < needed:
        # A state that each call lengthens would otherwise be allocated at each call.
        capacity = max(needed, 2 * old.capacity) if bool(old) and not least else needed
        kept = Kept(malloc(capacity))
        if not kept:
            return fault(NO_MEMORY, size, 1, 0, 0, 0)
        prefer_huge_pages(address(kept), capacity)
        kept.capacity = capacity
    kept.data, kept.size = (address(kept) + head + _LINE - 1) & -_LINE, size
    set_shape(kept.shape, shape.rank, shape.dims)
    memcpy(kept.data, data, size)
    if address(kept) != address(old):
        store_release(place, kept)
        free(old)
    return 0


@inlined
def new_table(count: int) -> Words:
    """Return room for this many `Kept`s, or null."""
    return Words(calloc(max(count, 1), 8))


@inlined
def table_bytes(table: Words, count: int) -> int:
    total = 0
    for number in range(count):
        total += Kept(table[number]).capacity if table[number] else 0
    return total


@inlined
def release_room(kept: Kept, used: int) -> None:
    """Hand the system the pages that lie past the first `used` bytes of the data."""
    if kept:
        release_pages(kept.data + used, address(kept) + kept.capacity - kept.data - used)


@Kernel
def empty_table(table: Words, count: int) -> int:
    for number in range(count if table else 0):
        release_room(Kept(table[number]), 0)
        free(table[number])
        table[number] = 0
    return 0
