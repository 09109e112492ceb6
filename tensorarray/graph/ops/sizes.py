"""Ops that measure tensors, and the arithmetic on what they give.

A shape vector of known length is kept as a `stack` of scalars, and ops on it act on the scalars.
That is how sizes flow through Shape, StridedSlice, Pack and the like.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...base.dtypes import INT64
from ...base.errors import ShapeError
from ...base.limits import MAX_DIM
from ...base.shape import Axis, Symbol, normal_axis, product, quotient, total
from ..emitter import Emitter
from ..expression import tuple_source
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import MAX_VECTOR, items, require_index, require_integers, without_cast


def scalars(b: Emitter, vector: Value) -> list[Value] | None:
    if vector.shape is None or len(vector.shape) != 1:
        return None
    (length,) = vector.shape
    if not isinstance(length, int) or length > MAX_VECTOR:
        return None
    if node := vector.made_by("stack", "dims"):
        return list(node.inputs)
    if vector.constant is not None and vector.made_by("constant"):
        return [b.constant(item, vector.dtype) for item in vector.constant]
    return [b.index(vector, position) for position in range(length)]


def is_stacked(value: Value) -> bool:
    """Whether `value` is a short vector of integers or flags that was put together from scalars."""
    stacked = value.rank == 1 and value.dtype.kind in "ib" and value.made_by("stack", "dims")
    return bool(stacked) and len(stacked.inputs) <= MAX_VECTOR  # type: ignore[union-attr]


def item_by_item(b: Emitter, op: str, operands: Sequence[Value], **attributes: Any) -> Value | None:
    """Apply an elementwise op to each scalar of stacked vectors."""
    if not any(map(is_stacked, operands)):
        return None
    if not all(is_stacked(x) or x.rank == 0 or x.made_by("constant") for x in operands):
        return None
    columns = [[x] if x.rank == 0 else scalars(b, x) or [] for x in operands]
    if not all(columns):
        return None
    length = max(map(len, columns))
    rows = zip(*(column * (length // len(column)) for column in columns))
    return b("stack", *(b(op, *row, **attributes) for row in rows), axis=0)


def shape_operand(b: Emitter, shape: Value) -> Value:
    """Return `shape` as a `dims` tuple, where its length is known."""
    require_integers(shape)
    if (shape.rank or 0) > 1:
        raise ShapeError(f"a shape must be a vector, but it is {shape.type}")
    dims = None if shape.made_by("dims") else scalars(b, shape)
    return shape if dims is None else b("dims", *dims)


def symbol_of(node: Node) -> Symbol | None:
    """Return the free size that an integer scalar equals."""
    name, result = node.op.name, node.output
    if result.shape != () or result.dtype.name not in ("int32", "int64"):
        return None
    first = node.inputs[0] if node.inputs else result
    found = None
    if name == "dim" and first.shape is not None:
        found = first.shape[node.attributes["axis"]]
    elif name == "cast":
        found = first.symbol
    elif name in ("mul", "floor_div", "trunc_div", "add"):
        x, y = (operand.as_dim for operand in node.inputs)
        found = total([x, y]) if name == "add" else product([x, y]) if name == "mul" else None
        if name.endswith("div") and isinstance(y, int):  # A free divisor may be 0.
            found = quotient(x, y)
    # A large multiple of a size is a hash, which is meant to wrap round.
    most = 2 ** (4 * result.dtype.itemsize)
    return found if isinstance(found, Symbol) and found.scale <= most else None


def gives_size(node: Node) -> bool:
    """Whether a node's integer scalar is sure to be neither negative nor wrapped round."""
    result, symbol = node.output, node.output.symbol
    if node.op.name in ("dim", "size"):
        return True
    if symbol is None or not all(x.is_size or x.constant is not None for x in node.inputs):
        return False
    if node.op.name in ("cast", "floor_div", "trunc_div"):
        return True
    return result.dtype == INT64 and len(symbol.axes) == 1 and symbol.scale * MAX_DIM < 2**63


def _dim_type(x: Value, *, axis: int) -> TensorType:
    if x.shape is not None:
        normal_axis(axis, len(x.shape))
    return TensorType(INT64, ())


def _simplify_dim(b: Emitter, x: Value, *, axis: int) -> Value | None:
    if x.shape is None or x.shape[axis] is None:
        return None
    if not x.node and x.shape[axis] == Symbol((Axis(x.name, axis),)) and b.is_input(x):
        return None
    return b.dim_value(x.shape[axis])


def _dim_source(node: Node, x: str) -> str:
    shape = f"{x}.shape" if node.inputs[0].rank else f"np.shape({x})"
    return f"{shape}[{node.attributes['axis']}]"


def _simplify_shape(b: Emitter, x: Value) -> Value | None:
    if not x.shape:
        return None if x.shape is None else b.constant([], INT64)
    return b("stack", *(b.dim(x, axis) for axis in range(len(x.shape))), axis=0)


def _dims_type(*dims: Value) -> TensorType:
    for dim in dims:
        require_index(dim)
    return TensorType(INT64, (len(dims),))


def _simplify_dims(b: Emitter, *dims: Value) -> Value | None:
    plain = [
        b.dim_value(dim.symbol)
        if dim.symbol and dim.dtype != INT64
        else b("cast", without_cast(dim), dtype=INT64)
        for dim in dims
    ]
    return None if all(x is y for x, y in zip(plain, dims)) else b("dims", *plain)


def _range_type(start: Value, stop: Value, step: Value) -> TensorType:
    known = [x.constant.item() for x in (start, stop, step) if x.constant is not None]
    length = None
    if len(known) == 3 and known[2] and start.dtype.kind in "iu":
        length = max(0, -((known[0] - known[1]) // known[2]))
    elif start.dtype.kind == "i" and start.as_dim == 0 and step.as_dim == 1:
        length = stop.as_dim
    return TensorType(start.dtype, (length,))


def is_whole_range(indices: Value, length: Value) -> bool:
    """Whether `indices` is sure to be 0, 1, ... up to the scalar `length`."""
    if indices.constant is not None:
        size = indices.constant.size
        return size == length.as_dim and items(indices) == tuple(range(size))
    node = indices.made_by("range")
    if not node or node.inputs[0].as_dim != 0 or node.inputs[2].as_dim != 1:
        return False
    stop = without_cast(node.inputs[1])
    return stop is without_cast(length) or (
        stop.as_dim is not None and stop.as_dim == length.as_dim
    )


OPS = [
    Op("dim", "x", _dim_type, _dim_source, _simplify_dim),
    Op(
        "shape",
        "x",
        lambda x: TensorType(INT64, (x.rank,)),
        "np.array(np.shape({x}), np.int64)",
        _simplify_shape,
    ),
    # A tuple, which only a shape operand may be. The builder makes these as needed.
    Op("dims", "*dims", _dims_type, lambda _, *dims: tuple_source(dims), _simplify_dims),
    Op("range", "start stop step", _range_type, "rt.arange({start}, {stop}, {step}, {out})"),
]
