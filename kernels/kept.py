"""Tensors that outlast a call, each in one block: a model's state, and a library's outputs."""

from __future__ import annotations

import ctypes

from ..base.memory import CACHE_LINE
from .binding import Kernel
from .faults import NO_MEMORY, Shape, fault, set_shape
from .native import Pointer, Words, address, dim_at, inline, inlined, store_release
from .system import calloc, free, malloc, memcpy, memset, prefer_huge_pages, release_pages


class Kept(Pointer):
    """The head of a block. The shape has only as many dims as its rank, and the data follows it.

    The data is in C order, unless it has `room`. Then it is a stream's history: a window on a
    longer axis, with a stride in bytes for each axis after the dims.
    """

    capacity: int  # Bytes of the whole block.
    data: int
    size: int  # Bytes of the data.
    room: int  # Steps along `axis`.
    first: int  # The step at which the window starts.
    mark: Words  # What a call advances: `first`, or the dim of a history that only grows,
    settled: int  # and what that was as the call began.
    axis: int
    itemsize: int
    shape: Shape = inline(1)


_HEAD_BYTES = 8 * Kept.words


def layout_of(block: int) -> tuple[int, list[int], list[int] | None]:
    """For Python: return a block's first element, its shape, and its strides unless in C order."""
    head = dict(zip(Kept.offsets, (ctypes.c_int64 * Kept.words).from_address(block)))
    rank = head["shape"]
    words = (ctypes.c_int64 * (rank * (2 if head["room"] else 1))).from_address(block + _HEAD_BYTES)
    if not head["room"]:
        return head["data"], words[:], None
    strides = words[rank:]
    return head["data"] + head["first"] * strides[head["axis"]], words[:rank], strides


@inlined
def head_bytes(words: int) -> int:
    """Return the most bytes ahead of the data, with this many words after the rank."""
    return _HEAD_BYTES + 8 * words + CACHE_LINE


@inlined
def place_data(kept: Kept, words: int, size: int) -> None:
    kept.data, kept.size, kept.room = (address(kept) + head_bytes(words) - 1) & -CACHE_LINE, size, 0


@inlined
def with_capacity(old: Kept, capacity: int) -> Kept:
    """Return `old` if it is this large, and otherwise a new block or null."""
    if bool(old) and old.capacity >= capacity:
        return old
    kept = Kept(malloc(capacity))
    if kept:
        prefer_huge_pages(address(kept), capacity)
        kept.capacity = capacity
    return kept


@inlined
def _replace(place: Words, kept: Kept) -> None:
    old = place[0]
    if address(kept) != old:
        store_release(place, kept)
        free(old)


@Kernel
def keep(place: Words, data: int, shape: Shape, size: int, least: int) -> int:
    """Copy a tensor to the `Kept` at `place`, which may be null, of `least` bytes or more.

    A block that is too small is replaced by one store, and stays as it was if that fails.
    Null data stands for zeros.
    """
    old, needed = Kept(place[0]), max(head_bytes(shape.rank) + size, least)
    if bool(old) and old.capacity < needed and not least:
        # A state that each call lengthens would otherwise be allocated at each call.
        needed = max(needed, 2 * old.capacity)
    kept = with_capacity(old, needed)
    if not kept:
        return fault(NO_MEMORY, size, 1, 0, 0, 0)
    place_data(kept, shape.rank, size)
    set_shape(kept.shape, shape.rank, shape.dims)
    if data:
        memcpy(kept.data, data, size)
    else:
        memset(kept.data, 0, size)
    _replace(place, kept)
    return 0


@inlined
def _stride(kept: Kept, axis: int, plain: int) -> int:
    return kept.shape.dims[kept.shape.rank + axis] if kept.room else plain


@inlined
def _address_of(kept: Kept, number: int, itemsize: int) -> int:
    """Return where an element is, given its number in C order."""
    if not kept.room:
        return kept.data + number * itemsize
    at = kept.data + kept.first * _stride(kept, kept.axis, 0)
    for axis in range(kept.shape.rank - 1, -1, -1):
        at += number % dim_at(kept.shape.dims, axis) * _stride(kept, axis, 0)
        number //= kept.shape.dims[axis]
    return at


@Kernel
def copy_items(target: Kept, source: Kept, itemsize: int) -> None:
    """Copy between two of one shape, however each lies. A null source gives zeros."""
    count, run = 1, 1
    for axis in range(target.shape.rank - 1, -1, -1):
        dim, plain = dim_at(target.shape.dims, axis), run * itemsize
        is_joined = _stride(target, axis, plain) == plain and (
            not source or _stride(source, axis, plain) == plain
        )
        run *= dim if is_joined and run == count else 1
        count *= dim
    for number in range(0, count, max(run, 1)):
        to = _address_of(target, number, itemsize)
        if source:
            memcpy(to, _address_of(source, number, itemsize), run * itemsize)
        else:
            memset(to, 0, run * itemsize)


@Kernel
def keep_copy(place: Words, source: Kept, least: int) -> int:
    """As `keep`, from another block. The copy is in C order."""
    if not source.room:
        return keep(place, source.data, source.shape, source.size, least)
    shape = source.shape
    size = source.size // source.room * shape.dims[source.axis]
    kept = with_capacity(Kept(place[0]), max(head_bytes(shape.rank) + size, least))
    if not kept:
        return fault(NO_MEMORY, size, 1, 0, 0, 0)
    place_data(kept, shape.rank, size)
    set_shape(kept.shape, shape.rank, shape.dims)
    copy_items(kept, source, source.itemsize)
    _replace(place, kept)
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
