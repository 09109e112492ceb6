"""Slicing, gathering and scattering."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from ....graph.ir import Value
from ....graph.ops.indexing import set_index
from ....graph.ops.sizes import is_stacked
from ....graph.types import is_float
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()


def _key(c: Call, begin: Value, end: Value, strides: Value) -> list[Any]:
    """Return StridedSlice's operands and masks as a NumPy index."""
    lengths = [x.shape[0] for x in (begin, end, strides) if x.shape and isinstance(x.shape[0], int)]
    columns = (c.items(x, lengths[0] if lengths else None) for x in (begin, end, strides))
    names = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    masks = [c[f"{name}_mask"] for name in names]
    key: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(*columns)):
        ellipsis, new, shrink, from_start, to_end = (mask >> position & 1 for mask in masks)
        span = slice(None if from_start else start, None if to_end else stop, step)
        key.append(... if ellipsis else None if new else start if shrink else span)
    return key


@op("StridedSlice")
def _strided_slice(c: Call, x: Value, *bounds: Value) -> Value:
    key = _key(c, *bounds)
    if x.is_array:
        if len(key) != 1 or not isinstance(key[0], Value):
            raise Unsupported("a slice of a vector of lists")
        return c("read", x, key[0])
    return c.b.index(x, *key)


@op("StridedSliceGrad")
def _strided_slice_gradient(
    c: Call, shape: Value, begin: Value, end: Value, strides: Value, dy: Value
) -> Value:
    return set_index(c.b, c("fill", shape, c.like(dy, 0)), _key(c, begin, end, strides), dy)


@op("TensorStridedSliceUpdate")
def update_slice(c: Call, x: Value, begin: Value, end: Value, strides: Value, new: Value) -> Value:
    return set_index(c.b, x, _key(c, begin, end, strides), new)


@op("Slice")
def _slice(c: Call, x: Value, begin: Value, size: Value) -> Value:
    starts = c.items(c.cast(begin), x.rank)
    sizes = c.items(c.cast(size), len(starts))
    x = c.ranked(x, len(starts))
    key, lengths = [], []
    for start, length, dim in zip(starts, sizes, c.dims(x)):
        rest = c("sub", dim, start)
        if length.as_dim is None:
            length = c("where", c("equal", length, -1), rest, length)
        is_rest = length.as_dim == -1
        inside = c("and", c("greater_equal", start, 0), c("greater_equal", rest, 0))
        if start.as_dim != 0:
            c("assert", inside, message=f"the slice {c.b.origin!r} starts outside its tensor")
        key.append(slice(start, None if is_rest else c("add", start, length)))
        lengths.append(length)
    return c("ensure_shape", c.b.index(x, *key), lengths)


def gather(c: Call, x: Value, indices: Value, axis: int, batch_dims: int) -> Value:
    batch_dims += c.rank(indices) if batch_dims < 0 else 0
    if not batch_dims:
        return c("take", x, indices, axis=axis)
    axis, extra = c.axis(x, axis), c.rank(indices) - batch_dims
    x = c.move_axis(x, axis, batch_dims)
    result = c("gather_nd", x, c.expand(indices, -1), batch_dims=batch_dims, wrap=False)
    picked, between = range(batch_dims, batch_dims + extra), range(batch_dims + extra, axis + extra)
    order = (*range(batch_dims), *between, *picked, *range(axis + extra, c.rank(result)))
    return c("transpose", result, axes=order)


op("Gather")(lambda c, x, indices: gather(c, x, indices, 0, 0))
op("GatherV2")(lambda c, x, indices, axis: gather(c, x, indices, c.integer(axis), c["batch_dims"]))
op("Where")(lambda c, x: c("argwhere", x))


def _strict(c: Call) -> None:
    if c.node.get("bad_indices_policy", "") not in ("", "DEFAULT", "ERROR"):
        raise Unsupported(f"bad_indices_policy={c['bad_indices_policy']!r}")


@op("GatherNd")
def _gather_nd(c: Call, x: Value, indices: Value) -> Value:
    _strict(c)
    return c("gather_nd", x, indices, batch_dims=0, wrap=False)


def scatter(c: Call, x: Value, indices: Value, updates: Value, combine: str) -> Value:
    _strict(c)
    return c("scatter_nd", x, indices, updates, combine=combine, wrap=False)


def update_rows(c: Call, x: Value, indices: Value, updates: Value, combine: str) -> Value:
    """Scatter as the ops of that name do: an update of NaN is neither a minimum nor a maximum."""
    if combine in ("min", "max") and is_float(updates.dtype):
        loser = math.inf if combine == "min" else -math.inf
        updates = c("where", c("isnan", updates), loser, updates)
    return scatter(c, x, indices, updates, combine)


for _name in ("Update", "Add", "Sub", "Min", "Max"):
    op(f"TensorScatter{_name}")(
        partial(update_rows, combine=_name.lower().replace("update", "set"))
    )


@op("ScatterNd")
def _scatter_nd(c: Call, indices: Value, updates: Value, shape: Value) -> Value:
    return scatter(c, c("fill", shape, c.like(updates, 0)), indices, updates, "add")


@op("InplaceUpdate InplaceAdd InplaceSub")
def _change_rows(c: Call, x: Value, rows: Value, updates: Value) -> Value:
    combine = c.node.op.removeprefix("Inplace").lower().replace("update", "set")
    rows = c("mod", c.cast(rows), c("maximum", c.b.dim(x, 0), 1))
    return scatter(c, x, c.expand(rows, -1), updates, combine)


@op("SparseToDense")
def _sparse_to_dense(c: Call, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = indices if c.rank(indices) == 2 else c("reshape", indices, [-1, 1])
    return scatter(c, c("fill", shape, default), indices, values, "set")


@op("OneHot")
def _one_hot(c: Call, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    hot = c("equal", c.expand(c.cast(indices), -1), c.arange(c.cast(depth)))
    hot = c("ensure_shape", hot, [*c.dims(indices), depth]) if indices.rank is not None else hot
    result = c("where", hot, on, off)
    return result if c["axis"] == -1 else c.move_axis(result, -1, c["axis"])


@op("DynamicPartition")
def _partition(c: Call, x: Value, owners: Value) -> list[Value]:
    count = c["num_partitions"]
    valid = c("and", c("greater_equal", owners, 0), c("less", owners, count))
    c("assert", valid, message=f"a partition of {c.b.origin!r} is not below {count}")
    places = (c("argwhere", c("equal", owners, number)) for number in range(count))
    return [c("gather_nd", x, own, batch_dims=0, wrap=False) for own in places]


@op("DynamicStitch ParallelDynamicStitch")
def _stitch(c: Call, indices: list[Value], parts: list[Value]) -> Value:
    places = [c("reshape", own, [-1]) for own in indices]
    rows = [
        c("reshape", part, [c.b.dim(flat, 0), *c.dims(part)[c.rank(own) :]])
        for flat, own, part in zip(places, indices, parts)
    ]
    where, data = c("concat", *places, axis=0), c("concat", *rows, axis=0)
    if where.constant is not None and is_stacked(data):  # A shape is being put together.
        slots = dict(zip(c.integers(where), c.items(data)))
        if sorted(slots) == list(range(len(slots))):
            return c("stack", *(slots[slot] for slot in sorted(slots)), axis=0)
    count = c("add", c("maximum", c.reduce("max", where, 0), -1), 1)
    zeros = c("fill", [count, *c.dims(data)[1:]], c.like(data, 0))
    return scatter(c, zeros, c.expand(where, 1), data, "set")


@op("UnravelIndex")
def _unravel(c: Call, indices: Value, dims: Value) -> Value:
    inside = c("and", c("greater_equal", indices, 0), c("less", indices, c.reduce("prod", dims, 0)))
    c("assert", inside, message=f"an index of {c.b.origin!r} is outside its shape")
    strides = c("cumprod", dims, axis=0, exclusive=True, reverse=True)
    strides, dims = (c.expand(x, *[1] * c.rank(indices)) for x in (strides, dims))
    return c("mod", c("floor_div", indices, strides), dims)
