"""Copies between arrays with any strides."""

from __future__ import annotations

from collections.abc import Callable

from .binding import Kernel, family
from .faults import MAX_DIMS
from .moves import fixed_move, move, parts_for
from .native import Pointer, View, Words, call_address, dim_at, inline, inlined, local
from .threads import run_parts

_TILE = 64  # Rows. A line from each stays in the first cache while a tile is transposed.
_ROW_BYTES = 65536  # A longer row is cut into tiles, so that threads can share it.
_WIDTHS = (0, 1, 2, 4, 8, 16)  # 0 stands for any other.


class Walk(Pointer):
    """At least two axes, the last two of which are copied tile by tile."""

    target: int
    source: int
    item: int
    rank: int
    tile_columns: int
    dims: Words = inline(MAX_DIMS)
    target_strides: Words = inline(MAX_DIMS)
    source_strides: Words = inline(MAX_DIMS)


@inlined
def count_of(rank: int, dims: Words) -> int:
    count = 1
    for axis in range(rank):
        count *= dim_at(dims, axis)
    return count


@inlined
def is_packed(view: View) -> bool:
    """Whether `view` is C-contiguous."""
    expected = view.itemsize
    packed = True
    for axis in range(view.rank - 1, -1, -1):
        packed &= view.dims[axis] == 1 or view.strides[axis] == expected
        expected *= view.dims[axis]
    return packed or expected == 0


@inlined
def packed_strides(strides: Words, rank: int, dims: Words, itemsize: int) -> None:
    for axis in range(rank - 1, -1, -1):
        strides[axis] = itemsize
        itemsize *= dims[axis]


@inlined
def width_variant(item: int) -> int:
    return (item == 1) + 2 * (item == 2) + 3 * (item == 4) + 4 * (item == 8) + 5 * (item == 16)


def item_mover(variant: int) -> Callable[[int, int, int], None]:
    """Return `move`, specialised for the width that `width_variant` chose."""
    if not variant:
        return move
    fixed = fixed_move(_WIDTHS[variant])

    def move_item(target: int, source: int, _count: int) -> None:
        fixed(target, source)

    move_item.__qualname__ = f"move_item_{variant}"
    return inlined(move_item)


def run_mover(variant: int) -> Callable[[int, int, int, int, int, int], None]:
    """Return a function that moves `count` items, each side advancing by its own step."""
    move_item = item_mover(variant)

    def move_run(to: int, to_step: int, at: int, at_step: int, count: int, item: int) -> None:
        while variant and count >= 4:  # LLVM does not unroll this for itself.
            for k in range(4):
                move_item(to + k * to_step, at + k * at_step, item)
            to, at, count = to + 4 * to_step, at + 4 * at_step, count - 4
        for k in range(count):
            move_item(to + k * to_step, at + k * at_step, item)

    move_run.__qualname__ = f"move_run_{variant}"
    return inlined(move_run)


def width_family(make: Callable[[int], Callable[..., None]]) -> Callable[[int], int]:
    return family(len(_WIDTHS))(make).address


@width_family
def _tiles(variant: int) -> Callable[..., None]:
    move_run = run_mover(variant)

    def task(walk: Walk, part: int, parts: int) -> None:
        last = walk.rank - 1
        item, width = walk.item, walk.tile_columns
        rows, columns = walk.dims[last - 1], walk.dims[last]
        target_row, target_column = walk.target_strides[last - 1], walk.target_strides[last]
        source_row, source_column = walk.source_strides[last - 1], walk.source_strides[last]
        down, across = (rows + _TILE - 1) // _TILE, (columns + width - 1) // width
        tiles = count_of(last - 1, walk.dims) * down * across
        for tile in range(tiles * part // parts, tiles * (part + 1) // parts):
            plane, place = divmod(tile, down * across)
            top, left = place // across * _TILE, place % across * width
            target = walk.target + left * target_column
            source = walk.source + left * source_column
            for axis in range(last - 2, -1, -1):
                plane, index = divmod(plane, walk.dims[axis])
                target += index * walk.target_strides[axis]
                source += index * walk.source_strides[axis]
            for row in range(top, min(top + _TILE, rows)):
                to, at = target + row * target_row, source + row * source_row
                move_run(to, target_column, at, source_column, min(width, columns - left), item)

    return task


@inlined
def _swap_axes(walk: Walk, a: int, b: int) -> None:
    dims, to, at = walk.dims, walk.target_strides, walk.source_strides
    dims[a], dims[b] = dims[b], dims[a]
    to[a], to[b] = to[b], to[a]
    at[a], at[b] = at[b], at[a]


@Kernel
def copy_strided(target: int, strides: Words, source: View) -> None:
    """Copy `source` to `target`, which has the same dims. Null `strides` mean packed."""
    total = count_of(source.rank, source.dims) * source.itemsize
    if total == 0:
        return
    if not strides:
        strides = local(MAX_DIMS)
        packed_strides(strides, source.rank, source.dims, source.itemsize)
    walk = local(Walk)
    dims, to, at = walk.dims, walk.target_strides, walk.source_strides
    dims[0] = dims[1] = 1
    to[0] = to[1] = at[0] = at[1] = 0
    rank = 2
    for axis in range(source.rank):
        dim = source.dims[axis]
        if dim > 1:
            if to[rank - 1] == strides[axis] * dim and at[rank - 1] == source.strides[axis] * dim:
                rank -= 1
                dim *= dims[rank]
            dims[rank], to[rank], at[rank] = dim, strides[axis], source.strides[axis]
            rank += 1
    item = source.itemsize
    if rank > 2 and to[rank - 1] == item and at[rank - 1] == item:
        rank -= 1
        item *= dims[rank]
    walk.tile_columns = 1 + _ROW_BYTES // item
    for axis in range(2, rank - 1):
        if 0 < abs(at[axis]) < abs(at[rank - 1]) and abs(at[axis]) <= abs(at[rank - 2]):
            _swap_axes(walk, axis, rank - 2)  # A transposition: keep both sides' lines in cache.
            walk.tile_columns = _TILE // 4
    if dims[rank - 1] < 8 and dims[rank - 2] > dims[rank - 1]:
        _swap_axes(walk, rank - 1, rank - 2)  # So short an inner loop would be all overhead.
        walk.tile_columns = 4 * _TILE
    walk.target, walk.source, walk.item, walk.rank = target, source.data, item, rank
    task, parts = _tiles(width_variant(item)), parts_for(total)
    if parts == 1:
        call_address(task, walk, 0, 1)
    else:
        run_parts(task, walk, parts)


_copy_address, _VARIANTS = copy_strided.address, len(_WIDTHS)


@inlined
def compile_strided_copies() -> None:
    """Let a task call `copy_strided`: a worker cannot compile what it needs."""
    _copy_address()
    for variant in range(_VARIANTS):
        _tiles(variant)
