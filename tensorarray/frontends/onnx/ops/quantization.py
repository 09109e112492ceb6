"""Linear quantisation to integers of 8 bits or more."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import FLOAT32
from ....base.errors import ShapeError
from ....graph.composites.quantized import UINT8, as_stored
from ....graph.ir import Value
from ....transforms.quantized import dequantized
from ...integers import Integers, real_product
from ...table import OpTable
from ..call import Call
from .windows import conv_operands

op = OpTable()

op("DynamicQuantizeLinear")(lambda c, x: c("dynamic_quantize", x))


def _laid_out(c: Call, parameter: Value | None, x: Value, axis: int) -> Any:
    """Make a scale or a zero point broadcast. It is for all of `x`, for an axis, or for blocks."""
    if parameter is None:
        return None
    if block := c["block_size"]:
        return c("take", parameter, c("floor_div", c.arange(c.b.dim(x, axis)), block), axis=axis)
    if parameter.shape == (1,):
        return c.scalar(parameter)
    return c.along(parameter, axis, c.rank(x)) if c.rank(parameter) == 1 else parameter


@op("QuantizeLinear com.microsoft.QuantizeLinear", ignores="saturate")
def _quantize(c: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = c.dtype("output_dtype", UINT8)
    precision = c.dtype("precision", FLOAT32 if scale.dtype.kind == "i" else scale.dtype)
    parameters = (_laid_out(c, p, x, c.get("axis", 1)) for p in (c.cast(scale, precision), zero))
    return c("quantize", x, *parameters, dtype=zero.dtype if zero else dtype)


@op("DequantizeLinear com.microsoft.DequantizeLinear")
def _dequantize(c: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    axis, dtype = c.get("axis", 1), c.dtype("output_dtype", scale.dtype)
    if (block := c["block_size"]) and x.constant is not None:
        return in_blocks(c, x, scale, zero, c.axis(x, axis), block, dtype)
    return dequantized(c.b, x, _laid_out(c, scale, x, axis), _laid_out(c, zero, x, axis), dtype)


def in_blocks(
    c: Call, x: Value, scale: Value, zero: Value | None, axis: int, block: int, dtype: np.dtype
) -> Value:
    """Dequantise stored weights. The blocks get an axis, so that no scale is repeated."""
    if block < 1:
        raise ShapeError(f"block_size must be positive, but it is {block}")
    values = c.known(x, "weights")
    before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    block = min(block, max(length, 1))
    count = -(-length // block)
    if spare := count * block - length:
        values = np.pad(values, [(0, spare * (k == axis)) for k in range(values.ndim)], "edge")
    blocks = c.b.constant(values.reshape(*before, count, block, *after), name=x.name)

    def each(parameter: Value) -> Value:
        return c.expand(c("ensure_shape", parameter, [*before, count, *after]), axis + 1)

    real = dequantized(c.b, blocks, each(scale), zero and each(zero), dtype)
    real = c("reshape", real, [*before, count * block, *after])
    return c.pick(real, axis, slice(length)) if spare else real


@op("MatMulInteger")
def _matmul(
    c: Call, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    y, y_zero = as_stored(c.b, y, _laid_out(c, y_zero, y, -1))
    return c("integer_matmul", x, y, _laid_out(c, x_zero, x, -2), y_zero)


def by_column(c: Call, y: Value, scale: Value, zero: Value | None) -> Integers:
    return Integers(y, *(_laid_out(c, parameter, y, -1) for parameter in (scale, zero)))


@op("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(
    c: Call, x: Value, y: Value, scale: Value, zero: Value | None = None, bias: Value | None = None
) -> Value:
    return dynamic_product(c, by_column(c, y, scale, zero), x, bias)


def dynamic_product(c: Call, y: Integers, x: Value, bias: Value | None = None) -> Value:
    return real_product(c, Integers(*c("dynamic_quantize", x)), y, bias)


@op("com.microsoft.MatMulIntegerToFloat")
def _matmul_to_float(
    c: Call, x: Value, y: Value, x_scale: Value, y_scale: Value, *rest: Any
) -> Value:
    x_zero, y_zero, bias = (*rest, None, None, None)[:3]
    return real_product(c, by_column(c, x, x_scale, x_zero), by_column(c, y, y_scale, y_zero), bias)


@op("ConvInteger")
def _conv(
    c: Call, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    x, kernel, sliding = conv_operands(c, x, w)
    kernel, w_zero = as_stored(c.b, kernel, _laid_out(c, w_zero, kernel, -1))
    zeros = _laid_out(c, x_zero, x, -1), w_zero
    return c.move_axis(c("integer_conv", x, kernel, *zeros, **sliding), -1, 1)


@op("QLinearMatMul QLinearConv")
def quantized_product(c: Call, *inputs: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    is_conv = c.node.op == "QLinearConv"
    total = (_conv if is_conv else _matmul)(c, x, w, x_zero, w_zero)
    if any(bias):
        total = c("add", total, _laid_out(c, bias[0], total, 1))
    x_scale, w_scale, scale = (
        c.cast(_laid_out(c, parameter, total, axis), FLOAT32)
        for parameter, axis in ((x_scale, -2), (w_scale, 1 if is_conv else -1), (scale, -2))
    )
    # The three scales are combined first, so that the total is rounded by one product only.
    steps = c("dequantize", total, c("div", c("mul", x_scale, w_scale), scale), dtype=FLOAT32)
    return c("quantize", steps, c.like(steps, 1), _laid_out(c, zero, total, -2), dtype=zero.dtype)
