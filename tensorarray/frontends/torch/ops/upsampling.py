"""Nearest and linear interpolation to a new size."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import FLOAT32, FLOAT64
from ....base.errors import ShapeError
from ....graph.ir import Value
from ...imperative.values import known
from ...table import OpTable
from ..call import Call
from .arguments import in_full_precision
from .windows import spatial_rank

op = OpTable()
_SMALL_IMAGE = 128  # Up to this height plus width, PyTorch has another kernel for "nearest".


def _new_sizes(c: Call, x: Value, sizes: Any, scale_factors: Any) -> list[Value]:
    if len(known(scale_factors) or c.as_ints(sizes)) != c.rank(x) - 2:
        raise ShapeError(f"expected {c.rank(x) - 2} size(s)")
    if not scale_factors:
        return c.as_ints(sizes)
    pairs = zip(c.dims(x)[2:], scale_factors)
    return [c.cast(c("floor", c("mul", c.as_float(old), factor))) for old, factor in pairs]


def _ratio(c: Call, old: Value, new: Value, factor: float | None, dtype: np.dtype) -> Value:
    """Return the distance in the input between two neighbours of the output."""
    if factor:
        return c.value(1 / factor, dtype)
    return c("div", c.cast(old, dtype), c.cast(new, dtype))


def _takes_other_kernel(c: Call, x: Value, sizes: list[Value], matters: Value) -> Value:
    """PyTorch takes it for a small image, and for one with over 3 channels that lie last."""
    is_small = c("less_equal", c("add", *sizes), _SMALL_IMAGE)
    is_deep, channels_last = c("greater", c.b.dim(x, 1), 3), c.node.attributes.get("channels_last")
    if channels_last is None:
        c.require(
            c("or", is_small, c("not", c("and", is_deep, matters))),
            "at this size, the result depends on the image's memory format; give size= instead",
        )
    return c("and", matters, c("or", is_small, is_deep) if channels_last else is_small)


@op("upsample_nearest1d upsample_nearest2d")
def nearest(c: Call, x: Value, sizes: Any, /, scale_factors: Any = None) -> Value:
    x = c.ranked(x, spatial_rank(c) + 2)
    sizes = _new_sizes(c, x, sizes, scale_factors)
    for axis, (new, factor) in enumerate(zip(sizes, scale_factors or [None] * len(sizes)), 2):
        old = c.b.dim(x, axis)
        ratio = _ratio(c, old, new, factor, FLOAT32)
        if len(sizes) == 2 and factor and factor % 1 and 1 < factor < 3:
            # That kernel ignores the factor where the size stays the same or doubles.
            is_multiple = c("equal", new, c("mul", old, int(factor)))
            matters = c("and", is_multiple, c("greater", old, 1))
            ratio = c("where", _takes_other_kernel(c, x, sizes, matters), 1 / int(factor), ratio)
        places = c.cast(c("mul", c.cast(c.arange(new), FLOAT32), ratio))
        x = c("take", x, c("minimum", places, c("sub", old, 1)), axis=axis)
    return x


@op("upsample_linear1d upsample_bilinear2d")
@in_full_precision
def linear(
    c: Call, x: Value, sizes: Any, /, scale_factors: Any = None, align_corners: Any = False
) -> Value:
    x = c.ranked(x, spatial_rank(c) + 2)
    sizes = _new_sizes(c, x, sizes, scale_factors)
    dtype = FLOAT64 if x.dtype == np.uint8 else c.inexact(x).dtype
    for axis in reversed(range(2, c.rank(x))):
        old, new = c.b.dim(x, axis), sizes[axis - 2]
        steps, last = c.cast(c.arange(new), dtype), c("sub", old, 1)
        if known(align_corners):
            places = c(
                "mul", steps, _ratio(c, last, c("maximum", c("sub", new, 1), 1), None, dtype)
            )
        else:
            factor = scale_factors[axis - 2] if scale_factors else None
            ratio = _ratio(c, old, new, factor, dtype)
            if factor and 1 < factor < 2:  # The factor is ignored where the size stays the same.
                ratio = c("where", c("equal", old, new), 1, ratio)
            places = c("maximum", c("sub", c("mul", c("add", steps, 0.5), ratio), 0.5), 0)
        low = c("minimum", c.cast(places), last)
        high = c("minimum", c("add", low, 1), last)
        share = c("sub", places, c.cast(low, dtype))
        if x.dtype == np.uint8:
            share = c("where", c("equal", low, high), 0, share)
        below, above = (c("take", x, index, axis=axis) for index in (low, high))
        x = _mixed(c, below, above, c.along(share, axis, c.rank(x)))
    return x


def _mixed(c: Call, below: Value, above: Value, share: Value) -> Value:
    shares = c("sub", 1, share), share
    if below.dtype != np.uint8:
        return c("add", c("mul", below, shares[0]), c("mul", above, shares[1]))
    # PyTorch mixes bytes in fixed point, with the largest unit that keeps each weight an int16.
    largest = c("max", c("maximum", *shares), axes=None, keepdims=False)
    unit = c("where", c("less", largest, 1 - 2.0**-16), c.as_float(2**15), 2**14)
    total = c("mul", unit, 0.5)
    for side, part in zip((below, above), shares):
        weight = c("floor", c("add", c("mul", part, unit), 0.5))
        total = c("add", total, c("mul", c.as_float(side), weight))
    return c.cast(c("minimum", c("div", total, unit), 255), below.dtype)
