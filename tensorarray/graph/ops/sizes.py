"""Ops that measure tensors, and the arithmetic on what they give.

A shape vector of known length is kept as a `stack` of scalars, and ops on it act on the scalars.
That is how sizes flow through Shape, StridedSlice, Pack and the like.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...base.dtypes import INT32, INT64
from ...base.errors import ShapeError
from ...base.limits import MAX_DIM
from ...base.shape import dim_of, normal_axis
from ...base.symbols import Formula, Symbol, is_size, positive
from ..emitter import Emitter
from ..expression import tuple_source
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import MAX_VECTOR, items, require_index, require_integers, without_cast

_DEEPEST = 6  # Steps that may each be negative, on the way from one size to another.
_ARITHMETIC: dict[str, Callable[[Formula, Formula], Formula]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "maximum": lambda a, b: a + positive(b - a) if isinstance(a, int) else b + positive(a - b),
    "minimum": lambda a, b: a - positive(a - b),
}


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


def _formula(x: Value, depth: int = 0) -> Formula | None:
    """Return what an integer scalar equals, which may be negative."""
    if x.as_dim is not None or x.shape != () or x.dtype not in (INT32, INT64):
        return x.as_dim if x.shape == () and x.dtype.kind == "i" else None
    if node := x.made_by("dim"):
        shape = node.inputs[0].shape
        return shape[node.attributes["axis"]] if shape else None
    node = x.made_by("cast", "floor_div", "trunc_div", *_ARITHMETIC)
    if not node or depth > _DEEPEST or (a := _formula(node.inputs[0], depth + 1)) is None:
        return None
    if node.op.name == "cast":
        return a if node.inputs[0].dtype in (INT32, INT64) else None
    if (b := _formula(node.inputs[1], depth + 1)) is None:
        return None
    if node.op.name in _ARITHMETIC:
        return _ARITHMETIC[node.op.name](a, b)
    # A free divisor may be 0.
    rounds_down = node.op.name == "floor_div" or is_size(a)
    return a // b if isinstance(b, int) and b > 0 and rounds_down else None


def _largest(x: Formula) -> int:
    if isinstance(x, int):
        return x
    return x.evaluate(
        lambda k: k if isinstance(k, int) else MAX_DIM,
        lambda op, a, b: a * b if op == "mul" else a + b,
    )


def symbol_of(node: Node) -> Symbol | None:
    """Return the free size that an integer scalar equals."""
    found = dim_of(_formula(node.output))
    if not isinstance(found, Symbol):
        return None
    # A large multiple of a size is a hash, which is meant to wrap round.
    most = 2 ** (4 * node.output.dtype.itemsize)
    return found if all(k <= most for atoms, k in found.monomials if atoms) else None


def gives_size(node: Node) -> bool:
    """Whether a node's integer scalar is sure to be neither negative nor wrapped round."""
    result, symbol = node.output, node.output.symbol
    if node.op.name in ("dim", "size"):
        return True
    if symbol is None or not all(x.is_size or x.constant is not None for x in node.inputs):
        return False
    return node.op.name not in ("add", "mul") or (
        result.dtype == INT64 and _largest(symbol) < 2**63
    )


def _dim_type(x: Value, *, axis: int) -> TensorType:
    if x.shape is not None:
        normal_axis(axis, len(x.shape))
    return TensorType(INT64, ())


def _simplify_dim(b: Emitter, x: Value, *, axis: int) -> Value | None:
    """A longer formula reads worse than the tensor's own `shape`, and is not put in its place."""
    dim = x.shape[axis] if x.shape else None
    if dim is None or (isinstance(dim, Symbol) and not dim.is_product):
        return None
    if isinstance(dim, Symbol) and dim.axis == (x.name, axis) and b.is_input(x):
        return None
    return b.dim_value(dim)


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
        if dim.symbol and dim.symbol.is_product and dim.dtype != INT64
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
