"""Linear quantisation to integers of 8 bits or more."""

from __future__ import annotations

import numpy as np

from ....graph.ir import Value
from ....graph.types import FLOAT32, FLOAT64, INT32
from ..call import Call, OpTable
from .windows import convolve

op = OpTable()

_UINT8 = np.dtype(np.uint8)


def _spread(c: Call, parameter: Value, x: Value, axis: int) -> Value:
    """Lay out a scale or a zero point, given for all of `x`, along an axis, or by blocks."""
    if block := c["block_size"]:
        return c("take", parameter, c("floor_div", c.arange(c.b.dim(x, axis)), block), axis=axis)
    if parameter.shape == (1,):
        return c.scalar(parameter)
    return c.along(parameter, axis, c.rank(x)) if c.rank(parameter) == 1 else parameter


def _centred(c: Call, x: Value, zero: Value | None, axis: int, dtype: np.dtype) -> Value:
    wide = c.cast(x, dtype)
    return c("sub", wide, c.cast(_spread(c, zero, x, axis), dtype)) if zero else wide


def _rounded(c: Call, x: Value, zero: Value | None, dtype: np.dtype) -> Value:
    whole = c("rint", c.cast(x, FLOAT32))
    whole = c("add", whole, c.cast(zero, FLOAT32)) if zero else whole
    return c.cast(c.clamp(whole, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


@op("QuantizeLinear", ignores="saturate")
def _quantize(c: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    axis, dtype = c.get("axis", 1), c.dtype("output_dtype", _UINT8)
    precision = c.dtype("precision", FLOAT32 if scale.dtype.kind == "i" else scale.dtype)
    ratio = c("div", c.cast(x, precision), c.cast(_spread(c, scale, x, axis), precision))
    return _rounded(c, ratio, zero and _spread(c, zero, x, axis), zero.dtype if zero else dtype)


@op("DequantizeLinear")
def _dequantize(c: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    axis = c.get("axis", 1)
    factor = c.cast(_spread(c, scale, x, axis), FLOAT32)
    y = c("mul", _centred(c, x, zero, axis, FLOAT32), factor)
    return c.cast(y, c.dtype("output_dtype", scale.dtype))


@op("DynamicQuantizeLinear")
def _quantize_dynamically(c: Call, x: Value) -> list[Value]:
    low = c("minimum", c("min", x, axes=None, keepdims=False), 0)
    high = c("maximum", c("max", x, axes=None, keepdims=False), 0)
    scale = c("where", c("equal", low, high), c.like(x, 1), c("div", c("sub", high, low), 255))
    zero = _rounded(c, c("div", c("neg", low), scale), None, _UINT8)
    return [_rounded(c, c("div", x, scale), zero, _UINT8), scale, zero]


# Products are taken in float64, which is exact for these integers and has fast kernels.
@op("MatMulInteger")
def _matmul(
    c: Call, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    operands = _centred(c, x, x_zero, -2, FLOAT64), _centred(c, y, y_zero, -1, FLOAT64)
    return c.cast(c("matmul", *operands), INT32)


@op("ConvInteger")
def _conv(
    c: Call, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    operands = _centred(c, x, x_zero, 1, FLOAT64), _centred(c, w, w_zero, 0, FLOAT64)
    return c.cast(convolve(c, *operands), INT32)


@op("QLinearMatMul QLinearConv")
def _requantized(c: Call, *inputs: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    is_conv = c.node.op == "QLinearConv"
    total = (_conv if is_conv else _matmul)(c, x, w, x_zero, w_zero)
    if any(bias):
        total = c("add", total, _spread(c, bias[0], total, 1))
    scales = ((x_scale, -2), (w_scale, 1 if is_conv else -1), (scale, -2))
    first, second, last = (c.cast(_spread(c, s, total, axis), FLOAT32) for s, axis in scales)
    ratio = c("mul", c.cast(total, FLOAT32), c("div", c("mul", first, second), last))
    return _rounded(c, ratio, _spread(c, zero, total, -2), zero.dtype)
