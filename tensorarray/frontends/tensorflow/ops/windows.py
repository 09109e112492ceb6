"""Convolution and pooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....base.dtypes import FLOAT32, FLOAT64
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .indexing import scatter
from .neural import channels_first

op = OpTable()


def _spatial_rank(c: Call) -> int:
    return 3 if "3D" in c.node.op else 2


def _to_last(c: Call, x: Value) -> Value:
    x = c.ranked(x, _spatial_rank(c) + 2)
    return c.move_axis(x, 1, -1) if channels_first(c) else x


def _from_last(c: Call, y: Value) -> Value:
    return c.move_axis(y, -1, 1) if channels_first(c) else y


def _spatial(c: Call, values: Any, neutral: Any = 1) -> tuple[Any, ...]:
    """Return the items of a per-axis attribute that lie between the batch and the channels."""
    batch, *rest = values
    channel = rest.pop(0 if channels_first(c) else -1)
    if batch != neutral or channel != neutral:
        raise Unsupported("a window that moves across the batch or the channels")
    return tuple(rest)


def _settings(c: Call, strides: Any = None, rates: str = "dilations") -> dict[str, Any]:
    count = _spatial_rank(c)
    padding = c.choice("padding", {"SAME": "same", "VALID": ((0, 0),) * count, "EXPLICIT": None})
    if padding is None:
        widths = c["explicit_paddings"]
        padding = _spatial(c, zip(widths[::2], widths[1::2]), (0, 0))
    return {
        "strides": _spatial(c, strides or c["strides"]),
        "dilations": _spatial(c, c.node.get(rates) or (1,) * (count + 2)),
        "padding": padding,
    }


def _grouped(c: Call, kernel: Value) -> Value:
    """A depthwise kernel is that of a convolution with one group for each channel."""
    if not c.node.op.startswith("Depthwise"):
        return kernel
    height, width, channels, copies = c.dims(c.ranked(kernel, 4))
    return c("reshape", kernel, [height, width, 1, c("mul", channels, copies)])


@op("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(c: Call, x: Value, kernel: Value) -> Value:
    return _from_last(c, c("conv", _to_last(c, x), _grouped(c, kernel), **_settings(c)))


@op("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _convolve_transposed(c: Call, shape: Value, kernel: Value, y: Value) -> Value:
    y, dims = _to_last(c, y), c.items(shape)
    if len(dims) == _spatial_rank(c):
        dims = [c.b.dim(y, 0), *dims, c.b.dim(kernel, -2)]
    elif channels_first(c):
        dims.append(dims.pop(1))
    return _from_last(c, c("conv_transpose", y, _grouped(c, kernel), dims, **_settings(c)))


@op("Conv2DBackpropFilter Conv3DBackpropFilterV2")
def _kernel_gradient(c: Call, x: Value, shape: Value, dy: Value) -> Value:
    *window, inputs, _ = c.integers(shape, "a kernel shape")
    x = _to_last(c, x)
    if c.b.dim(x, -1).as_dim != inputs:
        raise Unsupported("groups")
    patches = c("patches", x, window=tuple(window), **_settings(c))
    places, taps = "xyz"[: len(window)], "uvw"[: len(window)]
    return c("einsum", patches, _to_last(c, dy), equation=f"n{places}{taps}i,n{places}o->{taps}io")


def _pool(c: Call, name: str, x: Value, given: Any, **options: Any) -> Value:
    window, strides = [c.integers(v, "a window") for v in given] or (c["ksize"], c["strides"])
    sliding = _settings(c, strides) | {"window": _spatial(c, window)}
    return _from_last(c, c(name, _to_last(c, x), **sliding, **options))


op("AvgPool AvgPool3D")(lambda c, x: _pool(c, "average_pool", x, ()))


@op("MaxPool MaxPool3D MaxPoolV2")
def _max_pool(c: Call, x: Value, *given: Value) -> Value:
    """A maximum starts as the lowest finite number, which NaN never beats.

    For 16-bit floats that is float32's, which they round to an infinity.
    """
    pooled = _pool(c, "max_pool", x, given, skips_nan=True)
    if x.dtype in (FLOAT32, FLOAT64):
        return c.at_least(pooled, np.finfo(x.dtype).min)
    return pooled


@op("ExtractImagePatches")
def _patches(c: Call, x: Value) -> Value:
    window = _spatial(c, c["ksizes"])
    patches = c("patches", _to_last(c, x), window=window, **_settings(c, rates="rates"))
    *places, _, _, channels = c.dims(patches)
    return c("reshape", patches, [*places, c("mul", channels, window[0] * window[1])])


@op("AvgPoolGrad AvgPool3DGrad")
def _mean_pool_gradient(c: Call, shape: Value, dy: Value) -> Value:
    dy, window, settings = _to_last(c, dy), _spatial(c, c["ksize"]), _settings(c)
    ones = _to_last(c, c("fill", shape, c.like(dy, 1)))
    shares = c("div", dy, c("pool", ones, kind="sum", window=window, **settings))
    kernel = c("fill", [*window, 1, c.b.dim(dy, -1)], c.like(dy, 1))
    return _from_last(c, c("conv_transpose", shares, kernel, c.dims(ones), **settings))


@op("MaxPoolGrad MaxPool3DGrad")
def _max_pool_gradient(c: Call, x: Value, y: Value, dy: Value) -> Value:
    """Number the inputs from 1, so that padding is 0, and find each window's first maximum."""
    x, y, dy = (_to_last(c, value) for value in (x, y, dy))
    window, count = _spatial(c, c["ksize"]), c.product(c.dims(x))
    *places, channels = c.dims(y)

    def by_window(value: Value) -> Value:
        patches = c("patches", value, window=window, **_settings(c))
        return c("reshape", patches, [*places, math.prod(window), channels])

    numbers = by_window(c("reshape", c("add", c.arange(count), 1), c.dims(x)))
    is_best = c("and", c("equal", by_window(x), c.expand(y, -2)), c("greater", numbers, 0))
    first = c.reduce("min", c("where", is_best, numbers, count), -2)
    flat = c("fill", [count], c.like(dy, 0))
    flat = scatter(c, flat, c.expand(c("sub", first, 1), -1), dy, "add")
    return _from_last(c, c("reshape", flat, c.dims(x)))
