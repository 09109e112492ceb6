"""Fourier transforms."""

from __future__ import annotations

import numpy as np

from ...base.shape import dim_of, merge
from ..ir import Axes, Node, Value
from ..types import TensorType
from .rules import full_shape, runtime_op


def fft_dtype(dtype: np.dtype, kind: str) -> np.dtype:
    return np.finfo(dtype).dtype if kind == "irfft" else np.result_type(dtype, 1j)


def _fft_type(x: Value, lengths: Value, *, kind: str) -> TensorType:
    dtype, dims = fft_dtype(x.dtype, kind), full_shape(lengths)
    if x.shape is None or not dims:
        return TensorType(dtype, None)
    if kind == "rfft":
        dims = (*dims[:-1], None if dims[-1] is None else dim_of(dims[-1] // 2 + 1))
    merge(x.shape[-len(dims) :], (None,) * len(dims))
    return TensorType(dtype, x.shape[: -len(dims)] + dims)


def _leading_axes(node: Node, axis: int) -> Axes | None:
    return (
        [axis] if axis < (node.output.rank or 0) - len(full_shape(node.inputs[1]) or ()) else None
    )


OPS = [
    runtime_op("fft", "x lengths", "kind out", _fft_type, shape_operands=[1], axes=_leading_axes)
]
