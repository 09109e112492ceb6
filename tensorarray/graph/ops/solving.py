"""Dense linear algebra on the last two axes. The loop forms work in double precision."""

from __future__ import annotations

import numpy as np

from ...base.shape import merge
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .linalg import matmul_type
from .rules import common_dtype


def _square_type(x: Value) -> TensorType:
    if x.shape is not None:
        merge(x.shape[-1:], (None,))
        merge(x.shape[-2:-1], x.shape[-1:])
    return TensorType(common_dtype(x), x.shape)


def _determinant_type(x: Value) -> TensorType:
    return TensorType(x.dtype, _square_type(x).shape and (x.shape or ())[:-2])


def _logarithm_type(x: Value) -> tuple[TensorType, TensorType]:
    sign = _determinant_type(x)
    return sign, TensorType(np.finfo(x.dtype).dtype, sign.shape)


def _batch_axes(node: Node, axis: int) -> Axes | None:
    ranks = {x.rank or 0 for x in node.inputs}
    return [axis] * len(node.inputs) if len(ranks) == 1 and axis < min(ranks) - 2 else None


OPS = [
    Op("inverse", "x", _square_type, "np.linalg.inv({x})", axes=_batch_axes),
    Op("cholesky", "x", _square_type, "np.linalg.cholesky({x})", axes=_batch_axes),
    Op("solve", "x y", matmul_type, "np.linalg.solve({x}, {y})", axes=_batch_axes),
    Op("determinant", "x", _determinant_type, "np.linalg.det({x})", axes=_batch_axes),
    # Gives the determinant's sign, and the logarithm of its size.
    Op("log_determinant", "x", _logarithm_type, "np.linalg.slogdet({x})", axes=_batch_axes),
]
