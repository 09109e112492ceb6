"""Primitives that make, rearrange, join or pad tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE, set_index
from ...table import OpTable
from ..call import Call

op = OpTable()

op("dim_as_value")(lambda c: c.cast(c.size(c["dim"]), c.dtype))
op("empty")(lambda c: c("fill", c.result_shape(), c.b.constant(0, c.dtype)))
op("empty2")(lambda c: c.b.constant(0, c.dtype))
op("concatenate")(lambda c, *xs: c("concat", *xs, axis=int(c["dimension"])))
op("stack")(lambda c, *xs: c("stack", *xs, axis=int(c["axis"])))
op("split")(lambda c, x: c("split", x, *map(c.size, c["sizes"]), axis=int(c["axis"])))
op("squeeze")(lambda c, x: c("squeeze", x, axes=c.axes("dimensions")))
op("transpose")(lambda c, x: _reordered(c, x, c["permutation"]))
op("pad")(lambda c, x, value: pad(c, x, value, c["padding_config"]))


def _reordered(c: Call, x: Value, axes: Sequence[int]) -> Value:
    """The words of random keys are on one more axis, which stays last."""
    return c.transpose(x, [*axes, *range(len(axes), c.rank(x))])


@op("reshape")
def _reshape(c: Call, x: Value) -> Value:
    return c("reshape", _reordered(c, x, c["dimensions"] or ()), c.result_shape())


@op("broadcast_in_dim")
def _broadcast(c: Call, x: Value) -> Value:
    shape, axes = c.result_shape(), c.axes("broadcast_dimensions")
    if x.rank or [dim.as_dim for dim in shape] == [1]:
        places = [*axes, *range(len(c["shape"]), len(shape))]
        x = c.spread(_reordered(c, x, np.argsort(axes).tolist()), places, len(shape))
    return c("broadcast_to", x, shape)


@op("tile")
def _tile(c: Call, x: Value) -> Value:
    counts = [c.size(count) for count in c["reps"]]
    return c("tile", x, counts + [1] * (c.rank(x) - len(counts)))


@op("unstack")
def _unstack(c: Call, x: Value) -> list[Value]:
    return [c.pick(x, int(c["axis"]), position) for position in range(len(c.equation.outvars))]


@op("iota")
def _iota(c: Call) -> Value:
    shape, axis = c.result_shape(), int(c["dimension"])
    line = c.along(c.cast(c.arange(shape[axis]), c.dtype), axis, len(shape))
    return c("broadcast_to", line, shape)


@op("rev")
def _reverse(c: Call, x: Value) -> Value:
    axes = c.axes("dimensions")
    return c.b.index(x, *(slice(None, None, -1) if i in axes else WHOLE for i in range(c.rank(x))))


@op("slice")
def _slice(c: Call, x: Value) -> Value:
    steps = c["strides"] or [1] * len(c["start_indices"])
    bounds = zip(c["start_indices"], c["limit_indices"], steps)
    return c.b.index(x, *(slice(*map(c.size, each)) for each in bounds))


def pad(c: Call, x: Value, value: Value, widths: Sequence[tuple[Any, Any, Any]]) -> Value:
    """Each axis gains elements before, after and between its own. A negative width removes some."""
    before, after, gaps = ([c.size(each[k]) for each in widths] for k in range(3))
    if any(gap.as_dim != 0 for gap in gaps):
        steps = [c("add", gap, 1) for gap in gaps]
        spans = (c("sub", c("mul", *pair), gap) for *pair, gap in zip(c.dims(x), steps, gaps))
        blank = c("fill", [c("maximum", span, 0) for span in spans], value)
        x = set_index(c.b, blank, [slice(None, None, step) for step in steps], x)
    gains = [[c("maximum", width, 0) for width in side] for side in (before, after)]
    if any(gain.as_dim != 0 for side in gains for gain in side):
        x = c("pad", x, *gains, value, mode="constant")
    for axis, pair in enumerate(zip(before, after)):
        first, last = (c("maximum", c("neg", width), 0) for width in pair)
        if (first.as_dim, last.as_dim) != (0, 0):
            x = c.pick(x, axis, slice(first, c("sub", c.b.dim(x, axis), last)))
    return x
