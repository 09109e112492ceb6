"""Dense linear algebra on the last two axes. The loop forms work in double precision."""

from __future__ import annotations

import numpy as np

from ...base.shape import merge
from ..ir import Op, Value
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


OPS = [
    Op("inverse", "x", _square_type, "np.linalg.inv({x})"),
    Op("cholesky", "x", _square_type, "np.linalg.cholesky({x})"),
    Op("solve", "x y", matmul_type, "np.linalg.solve({x}, {y})"),
    Op("determinant", "x", _determinant_type, "np.linalg.det({x})"),
    # Gives the determinant's sign, and the logarithm of its size.
    Op("log_determinant", "x", _logarithm_type, "np.linalg.slogdet({x})"),
]
