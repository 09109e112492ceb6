"""Orthogonal factors of real matrices. The loop forms work in double precision."""

from __future__ import annotations

from typing import Any

from ...base.dtypes import FLOAT32, FLOAT64
from ...base.errors import DTypeError, ShapeError
from ..ir import Node, Op, Value
from ..types import TensorType


def _dims(x: Value) -> tuple[Any, ...]:
    if x.dtype not in (FLOAT32, FLOAT64):
        raise DTypeError(f"expected float32 or float64, but got {x.type}")
    if x.shape is None or len(x.shape) < 2:
        raise ShapeError(f"expected matrices, but got {x.type}")
    return x.shape


def _qr_type(x: Value, *, complete: bool) -> tuple[TensorType, ...]:
    *outer, rows, columns = _dims(x)
    is_known = isinstance(rows, int) and isinstance(columns, int)
    inner = rows if complete or rows == columns else min(rows, columns) if is_known else None
    return tuple(TensorType(x.dtype, (*outer, *own)) for own in ((rows, inner), (inner, columns)))


def _qr_source(node: Node, x: str) -> str:
    return f"np.linalg.qr({x}, {'complete' if node.attributes['complete'] else 'reduced'!r})"


def _vectors_type(x: Value) -> TensorType:
    *outer, _, columns = _dims(x)
    return TensorType(x.dtype, (*outer, columns, columns))


OPS = [
    Op("qr", "x", _qr_type, _qr_source),
    # The right singular vectors as columns, in any order and of either sign.
    Op(
        "singular_vectors",
        "x",
        _vectors_type,
        "np.linalg.svd(np.nan_to_num({x}, True, 0, 0, 0))[2].mT",
    ),
]
