"""Linear quantisation, and products of quantised integers.

An integer q stands for `(q - zero) * scale`. A scale or a zero point broadcasts against its tensor,
and a zero point that is left out is 0. The operands keep their narrow dtypes, so that a back end
can give these ops to integer kernels.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from ...base.dtypes import FLOAT32, INT32
from ..emitter import Emitter
from ..ir import Value
from .family import Family

composite = Family()
UINT8, INT8 = np.dtype(np.uint8), np.dtype(np.int8)
ROUNDER = 1.5 * 2**23  # Adding it leaves a small number's nearest integer in the low bits.


def _less_zero(b: Emitter, x: Value, zero: Value | None, dtype: np.dtype) -> Value:
    x = b("cast", x, dtype=dtype)
    return x if zero is None else b("sub", x, b("cast", zero, dtype=dtype))


@composite.as_given
def quantize(
    b: Emitter, x: Value, scale: Value, zero: Value | None = None, *, dtype: np.dtype
) -> Value:
    """Divides in the dtype of `scale`, rounds ties to even, and saturates to 8 or 16 bits."""
    ratio = b("cast", b("div", b("cast", x, dtype=scale.dtype), scale), dtype=FLOAT32)
    zero, limits = b("cast", zero or b.constant(0), dtype=INT32), np.iinfo(dtype)
    low, high = (b("cast", b("sub", k, zero), dtype=FLOAT32) for k in (limits.min, limits.max))
    ratio = b("where", b("greater", ratio, low), ratio, low)  # NaN gives the lowest.
    ratio = b("where", b("less", ratio, high), ratio, high)
    return b(
        "cast", b("add", b("bitcast", b("add", ratio, ROUNDER), dtype=INT32), zero), dtype=dtype
    )


@composite.as_given
def dequantize(
    b: Emitter, x: Value, scale: Value, zero: Value | None = None, *, dtype: np.dtype
) -> Value:
    real = b("mul", _less_zero(b, x, zero, FLOAT32), b("cast", scale, dtype=FLOAT32))
    return b("cast", real, dtype=dtype)


@composite.as_given
def dynamic_quantize(b: Emitter, x: Value) -> tuple[Value, Value, Value]:
    """Gives uint8 values, and the scalar scale and zero point that cover both `x` and 0."""
    low = b("minimum", b("min", x, axes=None, keepdims=False), 0)
    high = b("maximum", b("max", x, axes=None, keepdims=False), 0)
    scale = b("where", b("equal", low, high), 1, b("div", b("sub", high, low), 255))
    zero = quantize(b, b("neg", low), scale, dtype=UINT8)
    return quantize(b, x, scale, zero, dtype=UINT8), scale, zero


def _as_bytes(b: Emitter, x: Value, zero: Value | None, dtype: np.dtype) -> tuple[Value, Value]:
    """Return the same numbers in the other 8-bit dtype if need be, and an int32 zero point."""
    zero = b("cast", b.constant(0) if zero is None else zero, dtype=INT32)
    if x.dtype == dtype:
        return x, zero
    shift = 128 if dtype == UINT8 else -128
    flipped = b("bitwise_xor", b("bitcast", x, dtype=UINT8), b.constant(128, UINT8))
    return b("bitcast", flipped, dtype=dtype), b("add", zero, shift)


def as_stored(b: Emitter, weights: Value, zero: Value | None) -> tuple[Value, Value | None]:
    """Return constant weights as a product's kernel takes them, so that they are stored once."""
    is_flipped = weights.constant is not None and weights.dtype == UINT8
    return _as_bytes(b, weights, zero, INT8) if is_flipped else (weights, zero)


def _is_zero(x: Value) -> bool:
    return x.constant is not None and not x.constant.any()


def _total(b: Emitter, x: Value, axes: tuple[int, ...], *, keepdims: bool) -> Value:
    if x.constant is not None:  # Without a wide copy of the weights.
        return b.constant(x.constant.sum(axes, INT32, keepdims=keepdims))
    return b("sum", b("cast", x, dtype=INT32), axes=axes, keepdims=keepdims)


def _column_totals(b: Emitter, y: Value) -> Value:
    """Those of computed matrices are a product, so that they lie in memory as the others do."""
    if (y.rank or 0) < 3 or y.constant is not None or y.from_weights:
        return _total(b, y, (-2,), keepdims=True)
    return b("byte_matmul", b("fill", [1, b.dim(y, -2)], b.constant(1, UINT8)), y)


@composite.as_given
def integer_matmul(
    b: Emitter, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    """`(x - x_zero) @ (y - y_zero)` in int32, for 8-bit operands."""
    if min(x.rank or 2, y.rank or 2) < 2:
        return b("matmul", _less_zero(b, x, x_zero, INT32), _less_zero(b, y, y_zero, INT32))
    (x, x_zero), (y, y_zero) = _as_bytes(b, x, x_zero, UINT8), _as_bytes(b, y, y_zero, INT8)
    total = b("byte_matmul", x, y)
    if not _is_zero(y_zero):
        total = b("sub", total, b("mul", _total(b, x, (-1,), keepdims=True), y_zero))
    if not _is_zero(x_zero):
        depth = b("cast", b.dim(y, -2), dtype=INT32)
        columns = b("sub", _column_totals(b, y), b("mul", depth, y_zero))
        total = b("sub", total, b("mul", x_zero, columns))
    return total


@composite.as_given
def integer_conv(
    b: Emitter,
    x: Value,
    kernel: Value,
    x_zero: Value | None = None,
    kernel_zero: Value | None = None,
    **sliding: Any,
) -> Value:
    """The `conv` op in int32, for 8-bit operands less their zero points. It pads with `x_zero`."""
    x, x_zero = _as_bytes(b, x, x_zero, UINT8)
    kernel, kernel_zero = _as_bytes(b, kernel, kernel_zero, INT8)
    fill, axes = (
        b("cast", b("reshape", x_zero, ()), dtype=UINT8),
        range(len(sliding["strides"]) + 1),
    )
    total, dims = b("byte_conv", x, kernel, fill, **sliding), [b.dim(kernel, k) for k in axes]
    columns = _total(b, kernel, tuple(axes), keepdims=False)
    if not _is_zero(kernel_zero):
        groups, outputs = b("floor_div", b.dim(x, -1), dims[-1]), b.dim(kernel, -1)
        sums = b("byte_conv", x, b("fill", [*dims, groups], b.constant(1, INT8)), fill, **sliding)
        if groups.as_dim != 1:
            own = b("floor_div", b("range", 0, outputs, 1), b("floor_div", outputs, groups))
            sums = b("take", sums, own, axis=-1)
        depth = b("cast", reduce(partial(b, "mul"), dims), dtype=INT32)
        total = b("sub", total, b("mul", sums, kernel_zero))
        columns = b("sub", columns, b("mul", depth, kernel_zero))
    return b("sub", total, b("mul", x_zero, columns))
