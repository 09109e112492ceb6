"""Ops that find values among others."""

from __future__ import annotations

from ...base.dtypes import INT64
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import common_dtype, runtime_op, same_type


def _search_type(rows: Value, values: Value, *, side: str) -> TensorType:
    common_dtype(rows, values)
    return TensorType(INT64, values.shape)


def _search_axes(node: Node, axis: int) -> Axes:
    return [0 if node.inputs[0].rank == 2 and not axis else None, axis]


def _lookup_type(keys: Value, values: Value, wanted: Value, default: Value) -> TensorType:
    common_dtype(keys, wanted)
    shape = None if wanted.shape is None or not values.shape else wanted.shape + values.shape[1:]
    return TensorType(common_dtype(values, default), shape)


def _repeat_type(x: Value, counts: Value) -> TensorType:
    return TensorType(common_dtype(x), x.shape and (None, *x.shape[1:]))


OPS = [
    runtime_op("search_sorted", "rows values", "side", _search_type, axes=_search_axes),
    runtime_op("lookup", "keys values wanted default", "", _lookup_type),
    runtime_op("trace_beams", "ids parents lengths end", "", same_type),
    runtime_op(
        "broadcast_axes",
        "shape other",
        "",
        lambda shape, other: TensorType(INT64, (None,)),
        shape_operands=[0, 1],
    ),
    Op("repeat", "x counts", _repeat_type, "np.repeat({x}, {counts}, 0)"),
]
