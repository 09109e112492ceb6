"""Padding."""

from __future__ import annotations

from ...base.errors import ShapeError
from ...base.shape import format_shape, total
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import common_dtype, full_shape


def _pad_type(x: Value, before: Value, after: Value, value: Value, *, mode: str) -> TensorType:
    common_dtype(x, value)
    first, last = full_shape(before), full_shape(after)
    if x.shape is None or first is None or last is None:
        return TensorType(x.dtype, None if x.shape is None else (None,) * len(x.shape))
    if not len(first) == len(last) == len(x.shape):
        raise ShapeError(f"cannot pad {format_shape(x.shape)} on {len(first)} axes")
    return TensorType(x.dtype, tuple(map(total, zip(first, x.shape, last))))


def _unpadded_axes(node: Node, axis: int) -> Axes | None:
    ends = [full_shape(x) for x in node.inputs[1:3]]
    return [axis] if all(widths and widths[axis] == 0 for widths in ends) else None


OPS = [
    # `mode` is one of np.pad's: constant, reflect, symmetric, edge or wrap.
    Op(
        "pad",
        "x before after value",
        _pad_type,
        "rt.pad({x}, {before}, {after}, {value}, {mode})",
        shape_operands=[1, 2],
        axes=_unpadded_axes,
    )
]
