"""Ops on tensor arrays, which are values here: a change gives a new array.

An op that reads may take a `shape` operand (-1 for a free dim), which gives holes their shape.
An op that writes goes past the end only if it has `grow=True`. Indices are never negative.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...base.dtypes import INT64
from ...base.errors import DTypeError, ShapeError
from ...base.shape import Dim, Shape, merge, normal_axis, product, static_shape, total
from ..emitter import Emitter
from ..expression import literal
from ..ir import Node, Op, Value
from ..types import ANYTHING, ArrayType, TensorType, Type, join_arrays
from .rules import (
    items,
    partial_shape,
    require_index,
    require_integers,
    runtime_op,
    with_dim,
    without_cast,
)
from .sizes import is_whole_range


def array_type(array: Value) -> ArrayType:
    if not isinstance(array.type, ArrayType):
        raise DTypeError(f"expected a tensor array, but got {array.type}")
    return array.type


def _checked_size(size: Value) -> Dim:
    require_index(size)
    if isinstance(size.as_dim, int) and size.as_dim < 0:
        raise ShapeError(f"an array's size cannot be negative, but it is {size.as_dim}")
    return size.as_dim


def _new_type(size: Value, shape: Value | None = None, *, dtype: np.dtype, **_: bool) -> ArrayType:
    declared = partial_shape(shape)
    return ArrayType(np.dtype(dtype), declared, _checked_size(size), False, declared)


def holding(array: Value, element: Type, size: Dim) -> ArrayType:
    """Return the type of `array` once it also holds `element`."""
    before = array_type(array)
    if isinstance(element, ArrayType):
        added = replace(before, dtype=np.dtype(object), shape=(), item=element, written=True)
    else:
        shape = merge(element.shape, before.declared)
        added = replace(before, dtype=element.dtype, shape=shape, item=None, written=True)
    return replace(join_arrays(before, added), size=size)


def _write_type(array: Value, index: Value, value: Value, *, grow: bool = False) -> ArrayType:
    require_index(index)
    size, position = array_type(array).size, index.as_dim
    if grow:
        known = isinstance(size, int) and isinstance(position, int)
        size = max(size, position + 1) if known else None  # type: ignore[type-var, operator]
    return holding(array, value.type, size)


def _one_more(array: Value, *operands: Value) -> ArrayType:
    return holding(array, operands[-1].type, total([array_type(array).size, 1]))


def _one_less(array: Value, *_operands: Value) -> ArrayType:
    size = array_type(array).size
    return replace(array_type(array), size=size - 1 if isinstance(size, int) and size else None)


def _row(value: Value, axis: int = 0) -> tuple[Dim, TensorType]:
    if value.shape is None:
        return None, TensorType(value.dtype, None)
    axis = normal_axis(axis, len(value.shape))
    return value.shape[axis], TensorType(value.dtype, with_dim(value.shape, axis))


def _scatter_type(array: Value, indices: Value, value: Value, *, grow: bool = False) -> ArrayType:
    require_integers(indices)
    size = array_type(array).size
    if grow:
        known = static_shape(items(indices))
        fixed = known is not None and isinstance(size, int)
        size = max([size, *(i + 1 for i in known or ())]) if fixed else None  # type: ignore[type-var]
    return holding(array, _row(value)[1], size)


def _simplify_scatter(b: Emitter, array: Value, indices: Value, value: Value, **_: bool) -> Any:
    created = array.made_by("new_array")
    if not created or not value.rank:
        return None
    rows = b.dim(value, 0)
    if not is_whole_range(indices, rows) or not is_whole_range(indices, created.inputs[0]):
        return None
    if (declared := array_type(array).declared) is not None:
        value = b("ensure_shape", value, b.shape_of_dims((None, *declared)))
    with b.at(created.origin):
        return b("unstack", value, axis=0)


def _unstack_type(value: Value, shape: Value | None = None, *, axis: int, **_: bool) -> ArrayType:
    size, row = _row(value, axis)
    return ArrayType(row.dtype, row.shape, size)


def _split_type(
    value: Value, lengths: Value, shape: Value | None = None, *, axis: int, **_: bool
) -> ArrayType:
    require_integers(lengths)
    count = lengths.shape[0] if lengths.shape else None
    if value.shape is None:
        return ArrayType(value.dtype, None, count)
    sizes = set(items(lengths) or [None])
    length = sizes.pop() if len(sizes) == 1 else None
    axis = normal_axis(axis, len(value.shape))
    return ArrayType(value.dtype, with_dim(value.shape, axis, length), count)


def element_shape(array: Value, shape: Value | None) -> Shape:
    """Return the shape of what a reading op gives. Its operand is checked when it runs."""
    return merge(partial_shape(shape), array_type(array).shape)


def _read_type(array: Value, index: Value, shape: Value | None = None) -> Type:
    require_index(index)
    return array_type(array).item or TensorType(array.dtype, element_shape(array, shape))


def _pop_type(array: Value, shape: Value | None = None) -> tuple[Type, Type]:
    element = array_type(array).item or TensorType(array.dtype, element_shape(array, shape))
    return _one_less(array), element


def _stacked(array: Value, count: Dim, shape: Value | None, axis: int) -> TensorType:
    element = element_shape(array, shape)
    if element is None:
        return TensorType(array.dtype, None)
    axis = normal_axis(axis, len(element) + 1)
    return TensorType(array.dtype, element[:axis] + (count,) + element[axis:])


def _stack_type(array: Value, shape: Value | None = None, *, axis: int) -> TensorType:
    return _stacked(array, array_type(array).size, shape, axis)


def _gather_type(array: Value, indices: Value, shape: Value | None = None) -> TensorType:
    require_integers(indices)
    return _stacked(array, indices.shape[0] if indices.shape else None, shape, 0)


def _simplify_gather(b: Emitter, array: Value, indices: Value, *shape: Value) -> Value | None:
    whole = is_whole_range(indices, b("size", array))
    return b("stack_array", array, *shape, axis=0) if whole else None


def _concat_type(array: Value, shape: Value | None = None, *, axis: int) -> TensorType:
    element = element_shape(array, shape)
    if element is None:
        return TensorType(array.dtype, None)
    axis = normal_axis(axis, len(element))
    length = product([array_type(array).size, element[axis]])
    return TensorType(array.dtype, with_dim(element, axis, length))


def _concat_filled_type(array: Value, *, axis: int) -> TensorType:
    shape = _concat_type(array, axis=axis).shape
    return TensorType(array.dtype, shape and with_dim(shape, axis % len(shape), None))


def _simplify_size(b: Emitter, array: Value) -> Value | None:
    size = array_type(array).size
    return None if size is None else b.dim_value(size)


def _add_type(first: Value, second: Value) -> ArrayType:
    return join_arrays(array_type(first), array_type(second))


def _joined_type(first: Value, second: Value) -> ArrayType:
    size = total([array_type(first).size, array_type(second).size])
    return replace(_add_type(first, second), size=size)


def _filled_type(array: Value, lengths: Value, shape: Value) -> ArrayType:
    rows = [dims and (None, *dims[1:]) for dims in (array.shape, partial_shape(shape))]
    return replace(array_type(array), shape=merge(*rows), declared=None)


def _plain(b: Emitter, number: Value) -> Value:
    """Return an index or a size as the int64 that it is or came from, which reads best."""
    return b.constant(number.as_dim) if number.made_by("constant") else without_cast(number)


def _plain_index(
    name: str, b: Emitter, array: Value, index: Value, *rest: Value, **flags: bool
) -> Any:
    plain = _plain(b, index)
    return None if plain is index else b(name, array, plain, *rest, **flags)


def _simplify_new(b: Emitter, size: Value, *shape: Value, **attributes: Any) -> Value | None:
    plain = _plain(b, size)
    return None if plain is size else b("new_array", plain, *shape, **attributes)


def _empty_source(node: Node, size: str | None, shape: str | None) -> str:
    arguments = [literal(node.output.dtype)]
    if size is not None and size != "0":
        arguments.append(f"size={size}")
        arguments += ["dynamic_size=True"] if node.attributes.get("grow", True) else []
    elif not node.attributes.get("grow", True) and size is not None:
        arguments.append("size=0")
    if shape is None or node.inputs[-1].rank == 0:
        arguments.append("infer_shape=False")
    elif node.inputs[-1].made_by("dims"):
        arguments.append(f"element_shape={shape}")
    else:
        arguments.append(f"infer_shape=False, element_shape=rt.partial_shape({shape})")
    return f"TensorArray({', '.join(arguments)})"


def _new_source(node: Node, size: str, shape: str | None = None) -> str:
    return _empty_source(node, size, shape)


def _cut_source(node: Node, *operands: str) -> str:
    """Emit `unstack` or `split`. With a `shape` operand, other shapes are written later."""
    name, count = ("unstack", 1) if node.op.name == "unstack" else ("split", 2)
    axis = node.attributes["axis"]
    arguments = ", ".join(operands[:count])
    if len(operands) == count:
        return f"{name}({arguments}, {f'axis={axis}, ' if axis else ''}borrow=True)"
    empty = _empty_source(node, None, operands[-1])
    if not axis:
        return f"{empty}.{name}({arguments})"
    return f"rt.extend({empty}, {name}({arguments}, axis={axis}, borrow=True))"


def _copy_source(node: Node, array: str, shape: str) -> str:
    return f"rt.extend({_empty_source(node, None, shape)}, {array})"


def _box_source(_node: Node, *value: str) -> str:
    return "TensorArray()" + "".join(f".append({text})" for text in value)


def _reading(method: str, count: int) -> Any:
    """Emit a method of the array, or where there is a `shape` operand its runtime twin."""

    def source(node: Node, array: str, *operands: str) -> str:
        axis = [f"axis={node.attributes['axis']}"] if node.attributes.get("axis") else []
        if len(operands) == count:
            return f"{array}.{method}({', '.join([*operands, *axis])})"
        return f"rt.{method}_as({', '.join([array, *operands, *axis])})"

    return source


def _writing(method: str) -> Any:
    def source(node: Node, array: str, index: str, value: str) -> str:
        if node.attributes.get("guard"):  # Another op grows this array; this one must not.
            index = f"rt.within({index}, len({array}))"
        return f"{array}.{method}({index}, {value})"

    return source


def _without_guard(infer: Any) -> Any:
    return lambda *operands, guard=False, **attributes: infer(*operands, **attributes)


def _resize_type(array: Value, size: Value) -> ArrayType:
    return replace(array_type(array), size=_checked_size(size))


def _op(name: str, operands: str, infer: Any, source: Any, simplify: Any = None) -> Op:
    """An operand named `shape` is a shape. With no `source`, it calls its namesake in `rt`."""
    names = operands.split()
    options = {"simplify": simplify}
    options["shape_operands"] = [names.index("shape")] if "shape" in names else []
    if source is None:
        return runtime_op(name, operands, "", infer, **options)
    return Op(name, operands, infer, source, **options)


OPS = [
    _op("new_array", "size shape", _new_type, _new_source, _simplify_new),
    _op("unstack", "value shape", _unstack_type, _cut_source),
    _op("split_array", "value lengths shape", _split_type, _cut_source),
    # The same elements, in an array that accepts whatever fits `shape`.
    _op("copy_array", "array shape", lambda array, _: array.type, _copy_source),
    _op(
        "write",
        "array index value",
        _without_guard(_write_type),
        _writing("write"),
        partial(_plain_index, "write"),
    ),
    _op(
        "scatter",
        "array indices value",
        _without_guard(_scatter_type),
        _writing("scatter"),
        _simplify_scatter,
    ),
    _op("append", "array value", _one_more, "{array}.append({value})"),
    _op("insert", "array index value", _one_more, "{array}.insert({index}, {value})"),
    _op("erase", "array index", _one_less, "{array}.erase({index})"),
    _op("resize", "array size", _resize_type, "{array}.resize({size})"),
    _op(
        "read", "array index shape", _read_type, _reading("read", 1), partial(_plain_index, "read")
    ),
    _op("pop", "array shape", _pop_type, _reading("pop", 0)),
    _op("gather", "array indices shape", _gather_type, _reading("gather", 1), _simplify_gather),
    _op("stack_array", "array shape", _stack_type, _reading("stack", 0)),
    _op("concat_array", "array shape", _concat_type, _reading("concat", 0)),
    _op("concat_filled", "array", _concat_filled_type, "rt.concat_filled({array}, {axis})"),
    _op("add_arrays", "first second", _add_type, None),  # Slot by slot.
    _op("accumulate", "array indices rows", partial(_scatter_type, grow=True), None),
    _op("read_or", "array index default", lambda a, i, default: default.type, None),
    _op("join_arrays", "first second", _joined_type, None),
    _op("fill_holes", "array lengths shape", _filled_type, None),
    _op("zero_array", "array", array_type, None),
    _op("bounded", "array limit", lambda array, limit: array_type(array), None),
    _op(
        "element_lengths",
        "array shape",
        lambda array, shape: TensorType(INT64, (array_type(array).size,)),
        None,
    ),
    _op("size", "array", lambda _: TensorType(INT64, ()), "len({array})", _simplify_size),
    Op("box", "*value", lambda *_: ArrayType(ANYTHING, None, None), _box_source),
    Op("unbox", "box", lambda box, *, types: types[0], lambda _, box: f"{box}.read(0)"),
]
