"""Gathers and scatters along time, at places that follow from the position."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ....base.dtypes import INT64
from ....graph.builder import Builder
from ....graph.ir import Axes, Value
from ....graph.ops.rules import with_dim
from ..call import along
from ..counts import Count, maximum, minimum
from ..values import Extent, Span, Streamed, Timed
from ..views import gathered
from ..walk import Rules, Walk, paced_by
from .indexing import FROM_THE_END, picked
from .pointwise import Lined, any_op, lined_up, step_by_step

rule = Rules()


def _gather(w: Walk, x: Timed, positions: Streamed, lined: Lined, make: Any) -> Timed:
    """`make(window, offset, *operands)` gathers from the steps that start at `offset`."""
    if not (isinstance(positions, Timed) and positions.low and positions.high):
        w.refuse("the steps that it reads do not follow from the position alone")
    if positions.low.least < 0:
        w.refuse(FROM_THE_END)
    if len(lined.axes) > 1:
        w.refuse("it gathers along time for two time axes")
    ((axis, extent),), low = lined.axes.items(), positions.low
    if positions.is_clamped:
        low = minimum(low, maximum(low.least_ahead() - _overshoot(x, positions, extent), 0))
    reachable, span_after = gathered(w, x, low, positions.high)
    w.keep_pace((x.axes[w.time_of(x)[0]].total, x.inputs), *_pace_of(x, positions, extent))
    extent = Extent(minimum(extent.ready, reachable), extent.total)
    span = span_after(extent.span.first)
    window, offset = w.call.read(x, span), w.call.at_start(span.first)
    piece = make(window, offset, *lined.read(w, {axis: extent.span}))
    return w.call.kept(piece, axis, extent, x.inputs | positions.inputs)


def _pace_of(x: Timed, positions: Timed, extent: Extent) -> list[tuple[Count, frozenset[str]]]:
    """Positions that are counted off another input must end where `x` does."""
    assert positions.high
    is_other = positions.inputs.isdisjoint(x.inputs)
    return [(positions.high.of(extent.total), positions.inputs)] if is_other else []


def _overshoot(x: Timed, positions: Timed, extent: Extent) -> int:
    """Return how far past the end a clamped position may have been."""
    assert positions.high
    (own,) = x.axes.values()
    return max(int(min((positions.high.of(extent.total) - own.total).most, 2**20)) + 1, 0)


def relative(b: Builder, indices: Value, offset: Value) -> Value:
    """In the indices' own dtype, so that it stays right when a long stream wraps int32 round."""
    return b("sub", indices, b("cast", offset, dtype=indices.dtype))


@rule("take", "take_along")
def _take(w: Walk, x: Streamed, indices: Streamed, *, axis: int, **options: Any) -> Any:
    node, axis = w.node, axis % (w.node.inputs[0].rank or 1)
    if not isinstance(x, Timed) or axis not in x.axes:
        return any_op(w, x, indices, axis=axis, **options)
    if node.op.name == "take" and not node.inputs[1].rank:
        step = picked(w, x, indices)
        return replace(step, value=along(w.b, step.value, axis, 0))
    first = axis if node.op.name == "take" else 0
    labels: list[Axes | None] = [
        [k - first] if 0 <= k - first < (node.inputs[1].rank or 0) else None
        for k in range(node.output.rank or 0)
    ]

    def make(window: Value, offset: Value, places: Value) -> Value:
        return w.emit(window, relative(w.b, places, offset))

    return _gather(w, x, indices, lined_up(w, [indices], labels), make)


@rule("gather_nd")
def _gather_nd(w: Walk, x: Streamed, indices: Streamed, *, batch_dims: int, wrap: bool) -> Any:
    node = w.node
    axis = w.time_of(x)[0] - batch_dims if isinstance(x, Timed) else -1
    depth = (node.inputs[1].shape or ())[-1]
    if not (isinstance(x, Timed) and isinstance(depth, int) and 0 <= axis < depth):
        return any_op(w, x, indices, batch_dims=batch_dims, wrap=wrap)
    positions = _coordinate(w, axis)

    def make(window: Value, offset: Value, places: Value) -> Value:
        return w.emit(window, relative(w.b, places, _along_one(w.b, offset, axis, depth)))

    labels: list[Axes | None] = [[k] for k in range((node.inputs[1].rank or 1) - 1)]
    return _gather(w, x, positions, lined_up(w, [indices], labels), make)


def _coordinate(w: Walk, axis: int) -> Streamed:
    """Return the part of the node's indices that is for one axis."""
    indices = w.node.inputs[1]
    stacked = indices.made_by("stack")
    is_last = stacked and stacked.attributes["axis"] in (-1, (indices.rank or 0) - 1)
    return w.found[stacked.inputs[axis] if stacked and is_last else indices]


def _along_one(b: Builder, number: Value, axis: int, depth: int) -> Value:
    vector: Value = b("stack", *with_dim((b.constant(0),) * depth, axis, number), axis=0)
    return vector


@rule("scatter_nd")
def _scatter_nd(w: Walk, x: Streamed, indices: Streamed, updates: Streamed, **options: Any) -> Any:
    """Frames that overlap are added again in each call whose steps they reach."""
    node, call, b = w.node, w.call, w.b
    *leading, depth = node.inputs[1].shape or (None,)
    if not isinstance(x, Timed) or not isinstance(depth, int):
        return any_op(w, x, indices, updates, **options)
    axis, extent = w.time_of(x)
    spare = (node.inputs[2].rank or 0) - len(leading) - (node.output.rank or 0) + depth

    def of_updates(own: int) -> int | None:
        return (
            own + spare
            if own + spare >= 0 and (node.inputs[2].shape or ())[own + spare] != 1
            else None
        )

    if axis >= depth:
        labels = [axis, None, of_updates(len(leading) + axis - depth)]
        return step_by_step(
            w, x, indices, updates, axis_rule=lambda _, k: labels if k == axis else None
        )
    positions = _coordinate(w, axis)
    if not (isinstance(positions, Timed) and positions.low and positions.high):
        w.refuse("the steps that it writes do not follow from the position alone")
    low, high = positions.low, positions.high
    if low.least < 0 or low.gain <= 0 or positions.is_clamped:
        w.refuse("it does not write forward over time")
    lined = lined_up(w, [indices, updates], [[k, of_updates(k)] for k in range(len(leading))])
    if len(lined.axes) > 1:
        w.refuse("it writes along time for two time axes")
    ((own, frames),) = lined.axes.items()
    done = Extent(w.gated(frames.ready, lined.operands), frames.total)
    w.demand(
        extent.total.is_below(high.of(maximum(done.total - 1, 0)) + 1) * minimum(done.total, 1),
        "it writes past the end",
    )
    extent = Extent(minimum(extent.ready, low.least_ahead().of(done.ready)), extent.total)
    span = extent.span
    first = minimum(high.run_below().of(span.first), done.span.first)
    places, values = lined.read(w, {own: Span(first, *done)})
    places = b(
        "cast",
        relative(b, places, _along_one(b, call.at_start(span.first), axis, depth)),
        dtype=INT64,
    )
    # What falls outside the piece goes to one more step at its end.
    at, length = b.index(places, ..., slice(axis, axis + 1)), call.length(span)
    is_outside = b("or", b("less", at, 0), b("greater", at, length))
    places = b("where", b("and", is_outside, b.constant(np.arange(depth) == axis)), length, places)
    zeros, zero = (0,) * (node.output.rank or 0), b.constant(0, node.output.dtype)
    steps = b("pad", call.read(x, span), zeros, with_dim(zeros, axis, 1), zero, mode="constant")
    piece = along(b, w.emit(steps, places, values), axis, slice(-1))
    return call.kept(piece, axis, extent, paced_by([x, indices, updates]))
