"""Ops that join tensors, or cut one into several."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

from ...base.errors import ShapeError
from ...base.shape import Dim, Shape, format_shape, merge, normal_axis, total
from ..emitter import Emitter
from ..expression import literal, tuple_source
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import all_but_new_axis, all_but_own_axis, common_dtype, require_index, with_dim
from .sizes import is_stacked


def _stack_type(*values: Value, axis: int) -> TensorType:
    dtype, shape = common_dtype(*values), reduce(merge, (value.shape for value in values), None)
    if shape is None:
        return TensorType(dtype, None)
    axis = normal_axis(axis, len(shape) + 1)
    return TensorType(dtype, shape[:axis] + (len(values),) + shape[axis:])


def _stack_source(node: Node, *values: str) -> str:
    if node.output.rank == 1:
        return f"np.array({tuple_source(values)}, {literal(node.output.dtype)})"
    return f"np.stack({tuple_source(values)}, {node.attributes['axis']})"


def _concat_type(*values: Value, axis: int) -> TensorType:
    dtype = common_dtype(*values)
    shapes = [value.shape for value in values if value.shape is not None]
    if not shapes:
        return TensorType(dtype, None)
    axis = normal_axis(axis, min(map(len, shapes)))
    common: Shape = reduce(merge, (with_dim(shape, axis, None) for shape in shapes), None)
    length = total(shape[axis] for shape in shapes) if len(shapes) == len(values) else None
    return TensorType(dtype, with_dim(common or (), axis, length))


def _simplify_concat(b: Emitter, *values: Value, axis: int) -> Value | None:
    if len(values) == 1:
        return values[0]
    if values[0].dtype.kind != "i" or not any(map(is_stacked, values)):
        return None
    parts = [b.scalars(value) for value in values]
    if None in parts:
        return None
    return b("stack", *(item for part in parts for item in part or ()), axis=0)


def _split_type(x: Value, *lengths: Value, axis: int) -> tuple[TensorType, ...]:
    for length in lengths:
        require_index(length)
    if x.shape is None:
        return (TensorType(x.dtype, None),) * len(lengths)
    axis = normal_axis(axis, len(x.shape))
    dims: list[Dim] = [length.as_dim for length in lengths]
    whole = total(dims)
    negative = any(isinstance(dim, int) and dim < 0 for dim in dims)
    if negative or (
        isinstance(whole, int) and isinstance(x.shape[axis], int) and whole != x.shape[axis]
    ):
        raise ShapeError(f"cannot split axis {axis} of {format_shape(x.shape)} into {dims}")
    return tuple(TensorType(x.dtype, with_dim(x.shape, axis, dim)) for dim in dims)


def _simplify_split(b: Emitter, x: Value, *lengths: Value, axis: int) -> tuple[Value, ...] | None:
    if x.rank is None:
        return None
    axis = normal_axis(axis, x.rank)
    stops = [b.constant(0)]
    for length in lengths:
        b("assert", b("greater_equal", length, 0), message="a split length is negative")
        stops.append(b("add", stops[-1], b("cast", length, dtype=stops[0].dtype)))
    x = b("ensure_shape", x, [stops[-1] if i == axis else -1 for i in range(x.rank)])
    skipped = [slice(None)] * axis
    return tuple(b.index(x, *skipped, slice(*bounds)) for bounds in pairwise(stops))


def _split_source(node: Node, x: str, *lengths: str) -> str:
    pieces = f"rt.split({x}, {tuple_source(lengths)}, {node.attributes['axis']})"
    return f"{pieces}[0]" if len(lengths) == 1 else pieces


OPS = [
    Op("stack", "*values", _stack_type, _stack_source, axes=all_but_new_axis),
    Op(
        "concat",
        "*values",
        _concat_type,
        "np.concatenate(({values}), {axis})",
        _simplify_concat,
        axes=all_but_own_axis,
    ),
    Op("split", "x *lengths", _split_type, _split_source, _simplify_split),
]
