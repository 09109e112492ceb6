"""Helpers that the shape rules share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...base.errors import DTypeError, ShapeError
from ...base.shape import Dims, Shape, merge
from ..ir import Axes, Node, Op, Value
from ..types import TensorType, dtype_name

T = TypeVar("T")
MAX_VECTOR = 64  # Longer vectors are data, not shapes, and are not followed item by item.


def runtime_op(
    name: str, operands: str, attributes: str, infer: Callable[..., Any], **options: Any
) -> Op:
    """Return the op that calls its namesake in the runtime, which also documents it."""
    arguments = ", ".join(f"{{{field}}}" for field in f"{operands} {attributes}".split())
    return Op(name, operands, infer, f"rt.{name}({arguments})", **options)


def ranked(x: Value, rank: int) -> Dims:
    """Return the shape of an operand that must have `rank` dimensions."""
    return merge(x.shape, (None,) * rank) or ()


def common_dtype(*values: Value) -> np.dtype:
    dtypes = [value.type.dtype for value in values if isinstance(value.type, TensorType)]
    if not values or len(dtypes) < len(values):
        raise DTypeError("expected tensors, but got " + (", ".join(map(repr, values)) or "none"))
    if dtypes.count(dtypes[0]) < len(dtypes):
        names = ", ".join(dtype_name(value.dtype) for value in values)
        raise DTypeError(f"operands must have one dtype, but they are {names}")
    return dtypes[0]


def same_type(x: Value, *_operands: Value, **_attributes: object) -> TensorType:
    return TensorType(common_dtype(x), x.shape)


def require_integers(value: Value) -> None:
    if value.is_array or value.dtype.kind not in "iu":
        raise DTypeError(f"expected integers, but got {value.type}")


def require_index(value: Value) -> None:
    require_integers(value)
    if value.rank:
        raise ShapeError(f"expected a scalar, but got {value.type}")


def items(vector: Value) -> Shape:
    """Return what is known of each item of an integer vector; None if its length is unknown."""
    if vector.constant is not None:
        return tuple(vector.constant.tolist()) if vector.rank == 1 else None
    if vector.shape is None or len(vector.shape) != 1:
        return None
    if node := vector.made_by("dims", "stack"):
        return tuple(item.as_dim for item in node.inputs)
    (length,) = vector.shape
    return (None,) * length if isinstance(length, int) and length <= MAX_VECTOR else None


def partial_shape(vector: Value | None) -> Shape:
    """Read a shape operand in which -1 is a free dim and a scalar is an unknown rank."""
    dims = None if vector is None else items(vector)
    if dims is not None and any(isinstance(dim, int) and dim < -1 for dim in dims):
        raise ShapeError(f"a dim must be -1 or more, but the shape is {list(dims)}")
    return None if dims is None else tuple(None if dim == -1 else dim for dim in dims)


def full_shape(vector: Value) -> Shape:
    dims = items(vector)
    if dims is not None and any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ShapeError(f"a dim cannot be negative, but the shape is {list(dims)}")
    return dims


def with_dim(shape: tuple[T, ...], axis: int, *dims: T) -> tuple[T, ...]:
    """Return `shape` with the dim at `axis` replaced by any number of `dims`."""
    return shape[:axis] + dims + shape[axis + 1 :]


def without_cast(index: Value) -> Value:
    """Return the counter or size behind a cast between int32 and int64."""
    node = index.made_by("cast")
    if not node or index.dtype.name not in ("int32", "int64") or index.rank != 0:
        return index
    (inner,) = node.inputs
    small = inner.is_size or inner.is_counter
    return (
        inner if inner.dtype.name == "int32" or (inner.dtype.name == "int64" and small) else index
    )


def broadcast_axes(node: Node, axis: int) -> Axes:
    """The axis rule of an op whose operands broadcast."""

    def own(value: Value) -> int | None:
        place = axis - (node.output.rank or 0) + (value.rank or 0)
        return None if place < 0 or (value.shape or ())[place] == 1 else place

    return list(map(own, node.inputs))


def all_but_own_axis(node: Node, axis: int) -> Axes | None:
    """The axis rule of an op that keeps its rank, and works along the axis that it is given."""
    is_own = node.attributes["axis"] % (node.output.rank or 1) == axis
    return None if is_own else [axis] * len(node.inputs)


def all_but_new_axis(node: Node, axis: int) -> Axes | None:
    new = node.attributes["axis"] % (node.output.rank or 1)
    return None if new == axis else [axis - (new < axis)] * len(node.inputs)


def all_but_reduced_axes(node: Node, axis: int) -> Axes | None:
    given, rank = node.attributes.get("axes", [node.attributes.get("axis")]), node.inputs[0].rank
    if given is None or not rank:
        return None
    gone = {k % rank for k in given}
    kept = [k for k in range(rank) if k not in gone or node.output.rank == rank]
    return None if kept[axis] in gone else [kept[axis]]
