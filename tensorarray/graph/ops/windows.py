"""Ops that slide a window over the axes between the batch and the channels."""

from __future__ import annotations

from typing import Any

from ...base.dtypes import INT32
from ...base.errors import ShapeError
from ...base.shape import Dim, Dims, dim_of, format_shape
from ...base.symbols import positive
from ...runtime.windows import slide
from ..ir import Axes, Node, Value
from ..types import TensorType
from .rules import common_dtype, full_shape, ranked, runtime_op

Ints = tuple[int, ...]


def _count(size: Dim, window: Dim, stride: int, dilation: int, padding: Any) -> Dim:
    if min(stride, dilation) < 1 or (isinstance(window, int) and window < 1):
        raise ShapeError(f"window {window}, stride {stride} and dilation {dilation} must exceed 0")
    if not isinstance(window, int):
        return None
    if isinstance(size, int):
        return slide(size, window, stride, dilation, padding).places
    if size is None:
        return None
    if isinstance(padding, str):
        return dim_of((size + stride - 1) // stride)
    return dim_of(positive(size + sum(padding) - (window - 1) * dilation - 1 + stride) // stride)


def _positions(x: Value, window: Dims, *, strides: Ints, dilations: Ints, padding: Any) -> Dims:
    """Return the batch and the number of windows along each axis."""
    batch, *sizes, _ = ranked(x, len(strides) + 2)
    pads = [padding] * len(sizes) if isinstance(padding, str) else padding
    axes = zip(sizes, window, strides, dilations, pads, strict=True)
    return (batch, *(_count(*axis) for axis in axes))


def _channels(x: Value) -> Dim:
    return x.shape[-1] if x.shape else None


def _conv_type(x: Value, kernel: Value, **settings: Any) -> TensorType:
    *window, inputs, outputs = ranked(kernel, len(settings["strides"]) + 2)
    channels = _channels(x)
    if isinstance(channels, int) and isinstance(inputs, int) and (not inputs or channels % inputs):
        raise ShapeError(f"a kernel of {format_shape(kernel.shape)} does not fit {x.type}")
    return TensorType(common_dtype(x, kernel), (*_positions(x, tuple(window), **settings), outputs))


def _transposed_type(y: Value, kernel: Value, shape: Value, **settings: Any) -> TensorType:
    batch, *rest = ranked(y, len(settings["strides"]) + 2)
    dims = full_shape(shape) or (None,) * (len(rest) + 1)
    return TensorType(common_dtype(y, kernel), (dims[0] or batch, *dims[1:]))


def _pool_type(x: Value, *, kind: str, window: Ints, **settings: Any) -> TensorType:
    return TensorType(common_dtype(x), (*_positions(x, window, **settings), _channels(x)))


def _patches_type(x: Value, *, window: Ints, **settings: Any) -> TensorType:
    return TensorType(common_dtype(x), (*_positions(x, window, **settings), *window, _channels(x)))


def _byte_conv_type(x: Value, kernel: Value, fill: Value, **settings: Any) -> TensorType:
    return TensorType(
        INT32, _conv_type(x, Value(TensorType(x.dtype, kernel.shape)), **settings).shape
    )


_SETTINGS = "strides dilations padding"


def _batch_alone(_node: Node, axis: int) -> Axes | None:
    return None if axis else [0]


OPS = [
    runtime_op("conv", "x kernel", _SETTINGS, _conv_type, axes=_batch_alone),
    # uint8 by int8, with `fill` around `x`.
    runtime_op("byte_conv", "x kernel fill", _SETTINGS, _byte_conv_type, axes=_batch_alone),
    runtime_op("conv_transpose", "y kernel shape", _SETTINGS, _transposed_type, shape_operands=[2]),
    runtime_op("pool", "x", f"kind window {_SETTINGS}", _pool_type, axes=_batch_alone),
    runtime_op("patches", "x", f"window {_SETTINGS}", _patches_type, axes=_batch_alone),
]
