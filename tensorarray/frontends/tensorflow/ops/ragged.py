"""Ragged tensors, which are flat values and a vector of row splits for each ragged axis.

To pass through a list, one becomes a variant. Here that is a plain tensor, so that machine code can
hold it: its values if it has no ragged axis, and else all its parts as bytes. A vector of variants
is a tensor array.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ....base.dtypes import INT64
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .indexing import scatter
from .lists import VECTOR, concatenated
from .segments import unsorted

op = OpTable()
_BYTE = np.dtype(np.uint8)


def _lengths(c: Call, splits: Value) -> Value:
    splits = c.cast(c.ranked(splits, 1))
    return c("sub", c.b.index(splits, slice(1, None)), c.b.index(splits, slice(-1)))


def _splits(c: Call, lengths: Value) -> Value:
    ends = c("cumsum", c.cast(lengths, c["Tsplits"]), axis=0, exclusive=False, reverse=False)
    return c("pad", ends, [1], [0], c.like(ends, 0), mode="constant")


def ragged_places(c: Call, lengths: Value) -> tuple[Value, Value]:
    """Return the row and the column of each value of a ragged matrix."""
    rows = c("repeat", c.arange(c.b.dim(lengths, 0)), lengths)
    starts = c("cumsum", lengths, axis=0, exclusive=True, reverse=False)
    return rows, c("sub", c.arange(c.b.dim(rows, 0)), c("take", starts, rows, axis=0))


def _coordinates(c: Call, levels: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """From the row lengths of each ragged axis, return the values' indices and their bounds."""
    indices, bounds = [c.arange(c.b.dim(levels[0], 0))], [c.b.dim(levels[0], 0)]
    for lengths in levels:
        rows, columns = ragged_places(c, lengths)
        indices = [*(c("take", index, rows, axis=0) for index in indices), columns]
        bounds.append(c("maximum", c.reduce("max", lengths, 0), 0))
    return indices, bounds


@op("RaggedTensorToTensor")
def _to_dense(c: Call, shape: Value, values: Value, default: Value, parts: list[Value]) -> Value:
    levels, count = [], None
    for kind, part in zip(c["row_partition_types"], map(c.cast, parts), strict=True):
        if kind == "ROW_SPLITS":
            levels.append(_lengths(c, part))
            count = c.b.index(part, -1)
        elif kind == "VALUE_ROWIDS" and count:
            levels.append(unsorted("add", c, c.full_like(part, 1), part, count))
            count = c.b.dim(part, 0)
        elif kind == "FIRST_DIM_SIZE":
            count = part
        else:
            raise Unsupported(f"rows given as {kind}")
    indices, own = _coordinates(c, levels)
    asked = own if shape.rank == 0 else c.items(c.cast(shape))[: len(own)]
    final = [c("where", c("less", given, 0), dim, given) for given, dim in zip(asked, own)]
    inner = c.dims(values)[1:]
    whole = c("broadcast_to", default, [*map(partial(c, "maximum"), own, final), *inner])
    dense = scatter(c, whole, c("stack", *indices, axis=1), values, "set")
    return c("ensure_shape", c.b.index(dense, *map(slice, final)), [*final, *inner])


@op("RaggedTensorToSparse")
def _to_sparse(c: Call, splits: list[Value], values: Value) -> list[Value]:
    levels, (count, *inner) = [_lengths(c, level) for level in splits], c.dims(values)
    for size in inner:
        levels.append(c("fill", [count], size))
        count = c("mul", count, size)
    indices, bounds = _coordinates(c, levels)
    shape = c.vector(*bounds[: len(splits) + 1], *inner)
    return [c("stack", *indices, axis=1), c("reshape", values, [-1]), shape]


@op("RaggedRange")
def _range(c: Call, *bounds: Value) -> list[Value]:
    if bounds[0].dtype.kind != "i":
        raise Unsupported("floats")
    zeros = c.full_like(c("reshape", reduce(partial(c, "add"), bounds), [-1]), 0)
    starts, stops, steps = (c.cast(c("add", x, zeros)) for x in bounds)  # A span may not fit int32.
    lengths = c("maximum", c("neg", c("floor_div", c("sub", starts, stops), steps)), 0)
    rows, columns = ragged_places(c, lengths)
    first, step = (c("take", x, rows, axis=0) for x in (starts, steps))
    values = c("add", first, c("mul", columns, step))
    return [_splits(c, lengths), c.cast(values, bounds[0].dtype)]


@op("RaggedGather")
def _gather(c: Call, splits: list[Value], values: Value, indices: Value) -> list[Value]:
    dims, picked = c.dims(indices), c("reshape", c.cast(indices), [-1])
    levels = [c("fill", [c.product(dims[:axis])], dims[axis]) for axis in range(1, len(dims))]
    for level in splits:
        levels.append(c("take", _lengths(c, level), picked, axis=0))
        rows, columns = ragged_places(c, levels[-1])
        picked = c(
            "add", c("take", c("take", c.cast(level), picked, axis=0), rows, axis=0), columns
        )
    return [*(_splits(c, lengths) for lengths in levels), c("take", values, picked, axis=0)]


def _as_bytes(c: Call, x: Value) -> Value:
    return c("reshape", c("bitcast", x, dtype=_BYTE), [-1])


def _from_bytes(c: Call, data: Value, dtype: np.dtype) -> Value:
    grouped = data if dtype.itemsize == 1 else c("reshape", data, [-1, dtype.itemsize])
    return c("bitcast", grouped, dtype=dtype)


def _encoded(c: Call, levels: Sequence[Value], values: Value) -> Value:
    """The bytes are the parts' sizes and then the parts. Added dims of 1 give the values' rank."""
    if not levels:
        return values
    if values.dtype.hasobject:
        raise Unsupported("ragged rows of strings")
    sizes = c.vector(*(c.b.dim(lengths, 0) for lengths in levels), *c.dims(values))
    data = c("concat", *(_as_bytes(c, part) for part in (sizes, *levels, values)), axis=0)
    return c.expand(data, *[1] * (c.rank(values) - 1))


def _decoded(c: Call, variant: Value, depth: int) -> list[Value]:
    """Return the row lengths of each of `depth` ragged axes, and then the values."""
    if not depth:
        return [variant]
    data, count = c("reshape", variant, [-1]), depth + c.rank(variant)
    sizes = c.items(_from_bytes(c, c.b.index(data, slice(8 * count)), INT64), count)
    widths = (c("mul", size, 8) for size in sizes[:depth])
    edges = list(accumulate(widths, partial(c, "add"), initial=c.b.constant(8 * count)))
    levels = [_from_bytes(c, c.b.index(data, slice(*span)), INT64) for span in pairwise(edges)]
    values = _from_bytes(c, c.b.index(data, slice(edges[-1], None)), c["Tvalues"])
    return [*levels, c("reshape", values, sizes[depth:])]


@op("RaggedTensorToVariant")
def _to_variant(c: Call, splits: list[Value], values: Value) -> Value:
    levels = [_lengths(c, level) for level in splits]
    if not c["batched_input"]:
        return _encoded(c, levels, values)
    with c.b.at(c.b.origin + VECTOR):
        return _encoded_rows(c, splits, levels, values)


def _encoded_rows(c: Call, splits: list[Value], levels: list[Value], values: Value) -> Value:
    if len(levels) < 2:
        return c("split_array", values, *levels, axis=0) if levels else c("unstack", values, axis=0)

    def add_row(row: Value, rows: Value) -> list[Any]:
        span, parts = (row, c("add", row, 1)), []
        for level, inner in zip(splits, [*levels[1:], values]):
            span = tuple(c.cast(c("take", level, edge, axis=0)) for edge in span)  # type: ignore[assignment]
            parts.append(c.b.index(inner, slice(*span)))
        return [True, c("append", rows, _encoded(c, parts[:-1], parts[-1]))]

    return c.b.loop(add_row, [c("new_array", 0, dtype=_BYTE)], trips=c.b.dim(levels[0], 0))[0]


@op("RaggedTensorFromVariant")
def _from_variant(c: Call, variants: Value) -> list[Value]:
    depth = c["output_ragged_rank"] - variants.is_array
    held = _BYTE if depth else c["Tvalues"]
    if c["input_ragged_rank"] not in (-1, depth) or depth < 0 or variants.dtype != held:
        raise Unsupported("anything but a scalar or a vector that the model itself made")
    if not variants.is_array:
        *levels, values = _decoded(c, variants, depth)
        return [*(_splits(c, lengths) for lengths in levels), values]

    def add_parts(row: Value, *columns: Value) -> list[Any]:
        parts = _decoded(c, c("read", variants, row), depth)
        return [True, *map(partial(c, "append"), columns, parts)]

    columns = [variants]
    if depth:
        empty = []
        for position, dtype in enumerate([*[INT64] * depth, c["Tvalues"]]):
            with c.b.at(f"{c.b.origin}/{position}"):
                empty.append(c("new_array", 0, dtype=dtype))
        columns = c.b.loop(add_parts, empty, trips=c("size", variants))
    joined = [concatenated(c, column, c.b.shape_of_dims(_open(column))) for column in columns]
    *levels, values = joined[0][1], *(whole for whole, _ in joined)
    return [*(_splits(c, lengths) for lengths in levels), values]


def _open(array: Value) -> Any:
    """Return the shape of an array's elements, but for their length."""
    return array.shape and (None, *array.shape[1:])
