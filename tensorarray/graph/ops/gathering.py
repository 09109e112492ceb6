"""Ops that pick and place elements at indices that are data.

A negative index is an error, unless `wrap` counts it from the end.
"""

from __future__ import annotations

from ...base.dtypes import INT64
from ...base.errors import ShapeError
from ...base.shape import broadcast, format_shape, merge, normal_axis
from ..emitter import Emitter
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .indexing import WHOLE
from .rules import broadcast_axes, common_dtype, require_integers, same_type, with_dim, without_cast
from .sizes import is_stacked


def _take_type(x: Value, indices: Value, *, axis: int, wrap: bool = False) -> TensorType:
    require_integers(indices)
    if x.shape is None or indices.shape is None:
        return TensorType(common_dtype(x), None)
    axis = normal_axis(axis, len(x.shape))
    return TensorType(common_dtype(x), with_dim(x.shape, axis, *indices.shape))


def _simplify_take(
    b: Emitter, x: Value, indices: Value, *, axis: int, wrap: bool = False
) -> Value | None:
    known = indices.constant
    if known is not None and x.rank and (wrap or (known >= 0).all()):
        if known.ndim == 0:
            return b.index(x, *[WHOLE] * normal_axis(axis, x.rank), indices)
        if known.ndim == 1 and known.size and is_stacked(x):
            return b("stack", *(b.index(x, position) for position in known), axis=0)
    plain = without_cast(indices)
    return None if plain is indices else b("take", x, plain, axis=axis, wrap=wrap)


def _take_source(node: Node, x: str, indices: str) -> str:
    wrap = ", True" if node.attributes.get("wrap") else ""
    return f"rt.take({x}, {indices}, {node.attributes['axis']}{wrap})"


def _take_along_type(x: Value, indices: Value, *, axis: int, wrap: bool) -> TensorType:
    require_integers(indices)
    if x.shape is None or indices.shape is None:
        return TensorType(x.dtype, None)
    axis = normal_axis(axis, len(x.shape))
    return TensorType(x.dtype, broadcast(with_dim(x.shape, axis, 1), indices.shape))


def _gather_nd_type(x: Value, indices: Value, *, batch_dims: int, wrap: bool) -> TensorType:
    require_integers(indices)
    if x.shape is None or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return TensorType(x.dtype, None)
    if batch_dims + depth > len(x.shape):
        raise ShapeError(f"indices of depth {depth} do not fit the shape {format_shape(x.shape)}")
    merge(x.shape[:batch_dims], indices.shape[:batch_dims])
    return TensorType(x.dtype, indices.shape[:-1] + x.shape[batch_dims + depth :])


def _take_axes(node: Node, axis: int) -> Axes:
    along, added = node.attributes["axis"] % (node.inputs[0].rank or 1), node.inputs[1].rank or 0
    if along <= axis < along + added:
        return [None, axis - along]
    return [axis if axis < along else axis - added + 1]


def _take_along_axes(node: Node, axis: int) -> Axes:
    own, indices = broadcast_axes(node, axis)
    return [None if axis == node.attributes["axis"] % (node.output.rank or 1) else own, indices]


def _gather_nd_axes(node: Node, axis: int) -> Axes:
    x, indices = node.inputs
    if axis < (indices.rank or 0) - 1:
        return [axis if axis < node.attributes["batch_dims"] else None, axis]
    return [axis - (node.output.rank or 0) + (x.rank or 0)]


OPS = [
    Op("take", "x indices", _take_type, _take_source, _simplify_take, axes=_take_axes),
    Op(
        "take_along",
        "x indices",
        _take_along_type,
        "rt.take_along({x}, {indices}, {axis}, {wrap})",
        axes=_take_along_axes,
    ),
    Op(
        "gather_nd",
        "x indices",
        _gather_nd_type,
        "rt.gather_nd({x}, {indices}, {batch_dims}, {wrap})",
        axes=_gather_nd_axes,
    ),
    # `combine` is one of set, add, sub, mul, min and max.
    Op(
        "scatter_nd",
        "x indices updates",
        same_type,
        "rt.scatter_nd({x}, {indices}, {updates}, {combine}, {wrap})",
    ),
    Op("argwhere", "x", lambda x: TensorType(INT64, (None, x.rank)), "np.argwhere({x})"),
]
