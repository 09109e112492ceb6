"""Ops on strings."""

from __future__ import annotations

import numpy as np

from ...base.dtypes import INT64
from ...base.shape import broadcast, normal_axis
from ..ir import Op, Value
from ..types import STRING, TensorType
from .rules import ranked, runtime_op, with_dim


def _map_type(*operands: Value, function: str, dtype: np.dtype) -> TensorType:
    return TensorType(dtype, broadcast(*(operand.shape for operand in operands)))


def _join_type(x: Value, *, axis: int, separator: bytes) -> TensorType:
    shape = None if x.shape is None else with_dim(x.shape, normal_axis(axis, len(x.shape)))
    return TensorType(STRING, shape)


def _split_type(x: Value, separator: Value, *, limit: int) -> tuple[TensorType, TensorType]:
    return TensorType(STRING, (None,)), TensorType(INT64, ranked(x, 1))


OPS = [
    Op("map_strings", "*operands", _map_type, "rt.map_strings({function}, {dtype}, {operands})"),
    runtime_op("join_strings", "x", "axis separator", _join_type),
    runtime_op("split_strings", "x separator", "limit", _split_type),
]
