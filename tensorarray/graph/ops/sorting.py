"""Ops that put elements in order. NaN counts as the largest, and of equals the earlier is first."""

from __future__ import annotations

from ...base.dtypes import INT64
from ...base.shape import normal_axis
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import common_dtype, ranked, require_index, runtime_op, with_dim


def _top_k_type(x: Value, k: Value, *, axis: int, largest: bool) -> tuple[TensorType, TensorType]:
    require_index(k)
    shape = x.shape and with_dim(x.shape, normal_axis(axis, len(x.shape)), k.as_dim)
    return TensorType(x.dtype, shape), TensorType(INT64, shape)


def _unique_type(x: Value) -> tuple[TensorType, ...]:
    places = TensorType(INT64, ranked(x, 1))
    return TensorType(common_dtype(x), (None,)), places, TensorType(INT64, (None,))


def _other_axes(node: Node, axis: int) -> Axes | None:
    return None if axis == node.attributes["axis"] % (node.inputs[0].rank or 1) else [axis]


OPS = [
    # Gives values and their positions, best first.
    Op("top_k", "x k", _top_k_type, "rt.top_k({x}, {k}, {axis}, {largest})", axes=_other_axes),
    runtime_op("unique", "x", "", _unique_type),
]
