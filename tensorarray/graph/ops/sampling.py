"""Ops that draw random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ir import Value
from ..types import TensorType
from .rules import common_dtype, full_shape, require_index, runtime_op


def _random_type(shape: Value, *, distribution: str, dtype: np.dtype) -> TensorType:
    return TensorType(dtype, full_shape(shape))


def _integers_type(shape: Value, low: Value, high: Value) -> TensorType:
    return TensorType(common_dtype(low, high), full_shape(shape))


def _seed_type(number: Value) -> tuple[()]:
    require_index(number)
    return ()


_OPTIONS: dict[str, Any] = {"shape_operands": [0], "pure": False}

OPS = [
    runtime_op("seed", "number", "", _seed_type, effect=True, pure=False),
    runtime_op("random", "shape", "distribution dtype", _random_type, **_OPTIONS),
    runtime_op("random_integers", "shape low high", "out", _integers_type, **_OPTIONS),
]
