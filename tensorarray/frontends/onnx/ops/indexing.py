"""Ops that pick or place elements by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import FLOAT64, INT64
from ....base.errors import ShapeError
from ....base.limits import MAX_DIM
from ....graph.ir import Value
from ... import matrices, picking
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call, never_negative

op = OpTable()

_TO_THE_END = 2**31 - 1  # onnxruntime takes this one stop so, however long the axis is.
_COMBINERS = {None: "set", "none": "set"} | {x: x for x in ("add", "sub", "mul", "min", "max")}


@op("Gather")
def _gather(c: Call, x: Value, indices: Value) -> Value:
    return c("take", x, indices, axis=c["axis"], wrap=not never_negative(indices))


@op("Slice")
def _slice(c: Call, x: Value, *operands: Any) -> Value:
    starts, stops, axes, steps = (*operands, *[None] * 4)[:4]
    starts, stops, axes = map(c.operand, (starts, stops, axes), ("starts", "ends", "axes"))
    places = c.integers(axes) if axes else range(len(c.items(starts)))
    if len({c.axis(x, axis) if x.rank else axis for axis in places}) < len(places):
        raise ShapeError(f"the axes to slice must differ, but they are {list(places)}")
    bounds = [c.items(c.cast(v), len(places)) for v in (starts, stops, steps) if v]
    for axis, start, stop, *step in zip(places, *bounds):
        if step and not never_negative(step[0]):
            # Going backwards from before the first element, ONNX still takes that element.
            if not never_negative(start) and start.as_dim != -1:
                start = c("maximum", start, c("neg", c.b.dim(x, axis)))
            is_far = isinstance(stop.as_dim, int) and stop.as_dim <= -MAX_DIM
            if is_far and step[0].constant is not None:
                stop = None
        elif stop.as_dim == _TO_THE_END:
            stop = None
        x = c.pick(x, axis, slice(start, stop, *step))
    return x


def _coordinates(c: Call, x: Value, indices: Value) -> Value:
    indices = c.cast(c.ranked(indices, c.rank(x)) if x.rank else indices)
    return picking.coordinates_along(c, indices, c["axis"])


@op("GatherElements")
def _gather_elements(c: Call, x: Value, indices: Value) -> Value:
    where = _coordinates(c, x, indices)
    return c("gather_nd", c.ranked(x, c.rank(where) - 1), where, batch_dims=0, wrap=True)


@op("GatherND")
def _gather_nd(c: Call, x: Value, indices: Value) -> Value:
    return c("gather_nd", x, indices, batch_dims=c.get("batch_dims", 0), wrap=True)


@op("ScatterND")
def _scatter_nd(c: Call, x: Value, indices: Value, updates: Value) -> Value:
    if c["reduction"] != "mean":
        combine = c.choice("reduction", _COMBINERS)
        return c("scatter_nd", x, indices, updates, combine=combine, wrap=True)

    def total(own: Value, more: Value) -> Value:
        return c("scatter_nd", own, indices, more, combine="add", wrap=True)

    wide = {"i": INT64, "u": np.dtype(np.uint64)}.get(x.dtype.kind, FLOAT64)
    own, more = c.cast(x, wide), c.cast(updates, wide)
    count = total(*(c.full_like(term, 1) for term in (own, more)))
    if wide == FLOAT64:
        return c.cast(c("div", total(own, more), count), x.dtype)
    # No dtype holds a sum of 64-bit integers, so each is divided first.
    counts = c("gather_nd", count, indices, batch_dims=0, wrap=True)
    whole, rest = (
        total(c(name, own, count), c(name, more, counts)) for name in ("floor_div", "mod")
    )
    return c.cast(c("add", whole, c("floor_div", rest, count)), x.dtype)


@op("Scatter ScatterElements")
def _scatter_elements(c: Call, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter_nd(c, x, _coordinates(c, x, indices), updates)


@op("TensorScatter")
def _update_cache(c: Call, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = c.axis(cache, c["axis"])
    rows, news = (c.move_axis(x, axis, 1) for x in (cache, update))
    dims = c.dims(news)[:2]
    places = c.arange(dims[1])
    places = c("add", c.along(starts, 0, 2), places) if starts else places
    if c.choice("mode", {"linear": False, "circular": True}):
        places = c("mod", places, c.b.dim(rows, 1))
    grids = (c("broadcast_to", grid, dims) for grid in (c.along(c.arange(dims[0]), 0, 2), places))
    result = c("scatter_nd", rows, c("stack", *grids, axis=-1), news, combine="set", wrap=False)
    return c.move_axis(result, 1, axis)


@op("NonZero")
def _nonzero(c: Call, x: Value) -> Value:
    if x.dtype.hasobject:
        raise Unsupported("strings")
    return c("transpose", c("argwhere", c("reshape", x, [1]) if x.rank == 0 else x), axes=(1, 0))


@op("Compress")
def _compress(c: Call, x: Value, condition: Value) -> Value:
    kept = c.pick(c("argwhere", c.ranked(condition, 1)), 1, 0)
    return c("take", c("reshape", x, [-1]) if c["axis"] is None else x, kept, axis=c["axis"] or 0)


@op("Trilu")
def _triangle(c: Call, x: Value, k: Value | None = None) -> Value:
    return matrices.triangle(c, x, upper=c["upper"], edge=c.scalar(k) if k else 0)


@op("ReverseSequence")
def _reverse(c: Call, x: Value, lengths: Value) -> Value:
    if {c["batch_axis"], c["time_axis"]} != {0, 1}:
        raise ShapeError("batch_axis and time_axis must be 0 and 1, in either order")
    rows = c.move_axis(x, c["batch_axis"], 0)
    times, ends = c.arange(c.b.dim(rows, 1)), c.along(c.ranked(lengths, 1), 0, 2)
    sources = c("where", c("less", times, ends), c("sub", c("sub", ends, 1), times), times)
    picked = c("gather_nd", rows, c("expand_dims", sources, axis=2), batch_dims=1, wrap=False)
    return c.move_axis(c("ensure_shape", picked, c("shape", rows)), 0, c["batch_axis"])
