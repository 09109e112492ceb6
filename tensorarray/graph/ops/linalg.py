"""Matrix products."""

from __future__ import annotations

from ...errors import ShapeError
from ...shape import broadcast, format_shape, merge_dim
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import common_dtype


def _matmul_type(x: Value, y: Value) -> TensorType:
    """NumPy's rule: a vector counts as one row or column, and batch dims broadcast."""
    dtype = common_dtype(x, y)
    if x.shape is None or y.shape is None:
        return TensorType(dtype, None)
    try:
        merge_dim(x.shape[-1], y.shape[-2 if len(y.shape) > 1 else 0])
    except (ShapeError, IndexError):
        shapes = f"{format_shape(x.shape)} by {format_shape(y.shape)}"
        raise ShapeError(f"cannot multiply {shapes}: the inner dims must match") from None
    columns = y.shape[-1:] if len(y.shape) > 1 else ()
    batch = broadcast(x.shape[:-2], y.shape[:-2]) or ()
    return TensorType(dtype, batch + x.shape[-2:-1] + columns)


def _matmul_source(node: Node, x: str, y: str) -> str:
    if node.output.dtype.name == "bfloat16":  # NumPy multiplies these in float32.
        return f"({x} @ {y}).astype(rt.bfloat16)"
    return f"{x} @ {y}"


OPS = [Op("matmul", "x y", _matmul_type, _matmul_source)]
