"""Reading and writing windows at indices that are data.

No index is an error: a window that leaves its tensor is moved back inside, filled or dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE, set_index
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()

_COMBINERS = {"add": "add", "sub": "sub", "mul": "mul", "min": "minimum", "max": "maximum"}


def _inside(c: Call, start: Value, length: Any, size: Any) -> Value:
    """Return the nearest start at which a window of `size` fits an axis of `length`."""
    return c.clamp(c.cast(start), 0, c.size(length - size))


def _window(c: Call, starts: Sequence[Value], sizes: Sequence[Any]) -> list[slice]:
    key = []
    for start, length, size in zip(starts, c.operand_shape(0), sizes):
        first = _inside(c, start, length, size)
        key.append(WHOLE if size == length else slice(first, c("add", first, c.size(size))))
    return key


@op("dynamic_slice")
def _dynamic_slice(c: Call, x: Value, *starts: Value) -> Value:
    return c.b.index(x, *_window(c, starts, c["slice_sizes"]))


@op("dynamic_update_slice")
def _dynamic_update(c: Call, x: Value, update: Value, *starts: Value) -> Value:
    key = _window(c, starts, c.operand_shape(1))
    return update if all(part == WHOLE for part in key) else set_index(c.b, x, key, update)


@dataclass
class _Windows:
    """The windows that a gather reads or a scatter writes: one for each vector of the indices.

    Here they are laid out as [*batch, *the window's axes that move, *its other axes].
    """

    c: Call
    sizes: list[Any]  # The window's, on each of the operand's axes.
    dropped: set[int]  # The axes of size 1 that the window does not have.
    batch: list[Value]
    starts: dict[int, Value]  # For each axis that the window moves along; all are inside it.
    fits: Value | None  # Which windows were inside from the first, if the others are left out.

    @property
    def still(self) -> list[int]:
        return [axis for axis in range(len(self.sizes)) if axis not in self.starts]

    def key(self) -> list[Any]:
        """Return the index of a lone window, or else of the part that holds them all."""
        c, parts = self.c, list[Any]()
        for axis, (size, length) in enumerate(zip(self.sizes, c.operand_shape(0))):
            start = self.starts.get(axis, c.b.constant(0))
            if self.batch and axis in self.starts:
                parts.append(WHOLE)
            elif axis in self.dropped:
                parts.append(start)
            else:
                stop = c("add", start, c.size(size))
                parts.append(WHOLE if size == length else slice(start, stop))
        return parts

    def moving_first(self) -> list[int]:
        """Return the order that puts the moving axes first, in the part that `key` cuts out."""
        kept = [a for a in range(len(self.sizes)) if a in self.starts or a not in self.dropped]
        return [kept.index(axis) for axis in (*self.starts, *self.still) if axis in kept]

    def places(self) -> tuple[list[Value], list[Value]]:
        """Return the coordinates on each moving axis, and the shape that they broadcast to."""
        c, count = self.c, len(self.batch)
        wide = [axis for axis in self.starts if axis not in self.dropped]
        rank, columns = count + len(wide), []
        for axis, start in self.starts.items():
            column = c.spread(start, range(count), rank)
            if axis in wide:
                offsets = c.arange(c.size(self.sizes[axis]))
                column = c("add", column, c.along(offsets, count + wide.index(axis), rank))
            columns.append(column)
        return columns, [*self.batch, *(c.size(self.sizes[axis]) for axis in wide)]

    def layout(self, window_axes: Sequence[int]) -> list[int]:
        """Return where JAX has each axis of our layout, given where it has the window's axes."""
        own = [axis for axis in range(len(self.sizes)) if axis not in self.dropped]
        outer = [a for a in range(len(self.batch) + len(own)) if a not in window_axes]
        order = (*self.starts, *self.still) if self.batch else own
        return outer + [window_axes[own.index(axis)] for axis in order if axis in own]


def _windows(c: Call, indices: Value, sizes: Sequence[Any]) -> _Windows:
    _, collapsed, mapped, paired, partners = (list(map(int, x)) for x in c["dimension_numbers"])
    shape, batch = c.operand_shape(0), [c.size(dim) for dim in c.operand_shape(1)[:-1]]
    starts, tests = {}, []
    for position, axis in enumerate(mapped):
        given = c.cast(c.pick(indices, len(batch), position))
        starts[axis] = _inside(c, given, shape[axis], sizes[axis])
        tests.append(c("equal", starts[axis], given))
    for axis, partner in zip(paired, partners):
        starts[axis] = c.spread(c.arange(batch[partner]), [partner], len(batch))
    if not starts and batch:
        raise Unsupported("indices of depth 0")
    fits = reduce(partial(c, "and"), tests) if tests else None
    # JAX leaves a broken promise undefined. On the CPU it clamps a read, and drops a write.
    leaves_out = c["mode"].name == "FILL_OR_DROP" or (
        c["mode"].name != "CLIP" and c.equation.primitive.name != "gather"
    )
    if not leaves_out or (fits and fits.constant is not None and fits.constant.all()):
        fits = None
    sizes = [*sizes, *shape[len(sizes) :]]  # The words of random keys.
    return _Windows(c, sizes, {*collapsed, *paired}, batch, dict(sorted(starts.items())), fits)


def _window_axes(c: Call, rank: int) -> list[int]:
    """Return the axes of a gather's result or of a scatter's updates that lie within a window."""
    own = list(map(int, c["dimension_numbers"][0]))
    return own + list(range(len(own) + len(c.operand_shape(1)) - 1, rank))


def _coordinates(c: Call, columns: list[Value], shape: list[Value]) -> Value:
    return c("stack", *(c("broadcast_to", x, shape) for x in columns), axis=len(shape))


@op("gather")
def _gather(c: Call, x: Value, indices: Value) -> Value:
    windows = _windows(c, indices, c["slice_sizes"])
    result = c.b.index(x, *windows.key())
    if windows.batch:
        result, (columns, shape) = c.transpose(result, windows.moving_first()), windows.places()
        if len(columns) == 1:
            result = c("take", result, c("broadcast_to", columns[0], shape), axis=0)
        else:
            coordinates = _coordinates(c, columns, shape)
            result = c("gather_nd", result, coordinates, batch_dims=0, wrap=False)
    rank = c.rank(result)
    if windows.fits:
        fits = c.spread(windows.fits, range(len(windows.batch)), rank)
        filler = np.asarray(c["fill_value"])
        if filler.dtype.kind not in "biufcV":
            raise Unsupported("random keys that may be out of range")
        result = c("where", fits, result, c.b.constant(filler.astype(x.dtype)))
    return c.transpose(result, np.argsort(windows.layout(_window_axes(c, rank))).tolist())


@op("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max")
def _scatter(c: Call, x: Value, indices: Value, updates: Value) -> Value:
    combine = c.equation.primitive.name.partition("-")[2] or "set"
    if combine == "set" and c["update_jaxpr"] is not None:
        raise Unsupported("a function to apply")
    _, inserted, _, paired, _ = c["dimension_numbers"]
    axes = _window_axes(c, c.rank(updates))
    lengths = (c.operand_shape(2)[axis] for axis in axes)
    sizes = [1 if axis in (*inserted, *paired) else next(lengths) for axis in range(c.rank(x))]
    windows = _windows(c, indices, sizes)
    updates, key = c.transpose(updates, windows.layout(axes)), windows.key()
    old = c.b.index(x, *key)
    if windows.batch:
        new = _scatter_many(c, windows, old, updates, combine)
    else:
        new = updates if combine == "set" else c(_COMBINERS[combine], old, updates)
        new = c("where", windows.fits, new, old) if windows.fits else new
    return new if all(part == WHOLE for part in key) else set_index(c.b, x, key, new)


def _scatter_many(c: Call, windows: _Windows, x: Value, updates: Value, combine: str) -> Value:
    order, coordinates = windows.moving_first(), _coordinates(c, *windows.places())
    if windows.fits:
        kept = c("argwhere", c("broadcast_to", windows.fits, windows.batch))
        coordinates, updates = (
            c("gather_nd", each, kept, batch_dims=0, wrap=False) for each in (coordinates, updates)
        )
    x = c("scatter_nd", c.transpose(x, order), coordinates, updates, combine=combine, wrap=False)
    return c.transpose(x, np.argsort(order).tolist())
