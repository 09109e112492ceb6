"""Indexing by arrays and masks, as NumPy and PyTorch share it.

`indices` has an int64 array, a mask or None for each leading axis. A mask takes as many as it has.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ..base.dtypes import BOOL
from ..graph.ir import Value
from ..graph.ops.indexing import WHOLE
from .call import Call
from .unsupported import Unsupported

Indices = Sequence[Value | None]


def _coordinates(c: Call, indices: list[Value]) -> Value:
    shape = c("shape", reduce(partial(c, "add"), indices))
    return c("stack", *(c("broadcast_to", index, shape) for index in indices), axis=-1)


def coordinates_along(c: Call, indices: Value, axis: int) -> Value:
    """Return each index with its own position along the other axes, as the last axis."""
    dims = c.dims(indices)
    grids = [c.along(c.arange(dim), k, len(dims)) for k, dim in enumerate(dims)]
    grids[c.axis(indices, axis)] = indices
    return c("stack", *(c("broadcast_to", grid, dims) for grid in grids), axis=-1)


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def picked(c: Call, x: Value, indices: Indices) -> Value:
    axes, values = _without_masks(c, x, indices)
    if len(axes) == 1:
        return c("take", x, values[0], axis=axes[0], wrap=True)
    places = _coordinates(c, values)
    first, order = _orders(c, x, axes, c.rank(places) - 1)
    found = c("gather_nd", c("transpose", x, axes=first), places, batch_dims=0, wrap=True)
    return c("transpose", found, axes=order)


def placed(c: Call, x: Value, indices: Indices, updates: Value, combine: str) -> Value:
    mask = indices[0] if len(indices) == 1 else None
    if mask and mask.dtype == BOOL and updates.rank == 0 and combine == "set":
        mask = c("ensure_shape", mask, c.dims(x)[: c.rank(mask)])
        return c("where", c.b.index(mask, ..., *[None] * (c.rank(x) - c.rank(mask))), updates, x)
    axes, values = _without_masks(c, x, indices)
    places = _coordinates(c, values)
    first, order = _orders(c, x, axes, c.rank(places) - 1)
    moved = c("transpose", x, axes=first)
    sizes = [*c.dims(places)[:-1], *c.dims(moved)[len(axes) :]]
    while c.rank(updates) > len(sizes):
        updates = c("squeeze", updates, axes=(0,))
    updates = c("broadcast_to", updates, [sizes[axis] for axis in order])
    updates = c("transpose", updates, axes=inverse(order))
    result = c("scatter_nd", moved, places, updates, combine=combine, wrap=True)
    return c("transpose", result, axes=inverse(first))


def _without_masks(c: Call, x: Value, indices: Indices) -> tuple[list[int], list[Value]]:
    """Return the indexed axes and an integer index for each."""
    axes: list[int] = []
    values, axis = [], 0
    for index in indices:
        if index is None:
            axis += 1
            continue
        columns = [index]
        if index.dtype == BOOL:
            if c.rank(index) == 0:
                raise Unsupported("with a mask that has no dims")
            places = c("argwhere", c("ensure_shape", index, c.dims(x)[axis : axis + c.rank(index)]))
            columns = [c.b.index(places, WHOLE, i) for i in range(c.rank(index))]
        axes += range(axis, axis + len(columns))
        values += columns
        axis += len(columns)
    return axes, values


def _orders(c: Call, x: Value, axes: list[int], depth: int) -> tuple[tuple[int, ...], ...]:
    """Return the order that brings `axes` first, and the one that places what they select."""
    others = [axis for axis in range(c.rank(x)) if axis not in axes]
    lead = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0  # Adjacent ones stay in place.
    order = (*range(depth, depth + lead), *range(depth), *range(depth + lead, depth + len(others)))
    return (*axes, *others), order
