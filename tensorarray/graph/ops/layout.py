"""Ops that rearrange or repeat elements without looking at them."""

from __future__ import annotations

import numpy as np

from ...base.errors import DTypeError, ShapeError
from ...base.shape import broadcast, format_shape, merge, normal_axis, product, quotient, same_shape
from ..emitter import Emitter
from ..expression import literal
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import (
    all_but_new_axis,
    all_but_reduced_axes,
    common_dtype,
    full_shape,
    items,
    runtime_op,
)
from .sizes import is_stacked


def _reshape_type(x: Value, shape: Value) -> TensorType:
    dims = items(shape)
    if dims is None:
        return TensorType(common_dtype(x), None)
    count = None if x.shape is None else product(x.shape)
    given = product(dim for dim in dims if dim != -1)
    problem = dims.count(-1) > 1 or any(isinstance(dim, int) and dim < -1 for dim in dims)
    if isinstance(count, int) and isinstance(given, int):
        problem |= (given != 0 and count % given != 0) if -1 in dims else count != given
    if problem:
        raise ShapeError(f"cannot reshape {format_shape(x.shape)} to {format_shape(dims)}")
    rest = quotient(count, given)
    return TensorType(common_dtype(x), tuple(rest if dim == -1 else dim for dim in dims))


def _simplify_reshape(b: Emitter, x: Value, shape: Value) -> Value | None:
    result = _reshape_type(x, shape).shape
    if same_shape(x.shape, result):
        return x
    if x.rank == 0 and result == (1,):
        return b("stack", x, axis=0)
    if is_stacked(x) and result == ():
        return b.index(x, 0)
    dims = b.scalars(shape)
    if result and dims and -1 in (items(shape) or ()) and None not in result:
        return b("reshape", x, b.shape_of_dims(result))  # NumPy cannot work out -1 when empty.
    inner = x.made_by("reshape")
    return b("reshape", inner.inputs[0], shape) if inner else None


def _reshape_source(node: Node, x: str, shape: str) -> str:
    return f"{x}.reshape({shape})" if node.inputs[0].rank else f"np.reshape({x}, {shape})"


def _transpose_type(x: Value, *, axes: tuple[int, ...]) -> TensorType:
    shape = (None,) * len(axes) if x.shape is None else x.shape
    if sorted(axes) != list(range(len(shape))):
        raise ShapeError(f"axes {list(axes)} are no order for the shape {format_shape(x.shape)}")
    return TensorType(common_dtype(x), tuple(shape[axis] for axis in axes))


def _simplify_transpose(b: Emitter, x: Value, *, axes: tuple[int, ...]) -> Value | None:
    if x.shape is not None and list(axes) == sorted(axes):
        return x
    if inner := x.made_by("transpose"):
        first = inner.attributes["axes"]
        return b("transpose", inner.inputs[0], axes=tuple(first[axis] for axis in axes))
    return None


def _permute_type(x: Value, axes: Value) -> TensorType:
    return TensorType(common_dtype(x), x.shape and (None,) * len(x.shape))


def _bitcast_type(x: Value, *, dtype: np.dtype) -> TensorType:
    old, new = common_dtype(x).itemsize, dtype.itemsize
    if x.dtype.hasobject or dtype.hasobject:
        raise DTypeError("strings have no fixed bits to reinterpret")
    if x.shape is None or old == new:
        return TensorType(dtype, x.shape)
    if new > old:
        merge(x.shape[-1:], (new // old,))
    return TensorType(dtype, x.shape[:-1] if new > old else (*x.shape, old // new))


def _bitcast_axes(node: Node, axis: int) -> Axes | None:
    return [axis] if axis < (node.inputs[0].rank or 0) else None


def _expand_type(x: Value, *, axis: int) -> TensorType:
    if x.shape is None:
        return TensorType(x.dtype, None)
    axis = normal_axis(axis, len(x.shape) + 1)
    return TensorType(x.dtype, x.shape[:axis] + (1,) + x.shape[axis:])


def _simplify_expand(b: Emitter, x: Value, *, axis: int) -> Value | None:
    if not x.rank:
        return None if x.rank is None else b("stack", x, axis=0)
    return b.index(x, *[slice(None)] * normal_axis(axis, x.rank + 1), None)


def _squeeze_type(x: Value, *, axes: tuple[int, ...] | None) -> TensorType:
    if x.shape is None or (axes is None and not all(isinstance(d, int) for d in x.shape)):
        return TensorType(x.dtype, None)
    if axes is None:
        return TensorType(x.dtype, tuple(dim for dim in x.shape if dim != 1))
    gone = {normal_axis(axis, len(x.shape)) for axis in axes}
    if any(isinstance(x.shape[axis], int) and x.shape[axis] != 1 for axis in gone):
        raise ShapeError(f"cannot squeeze axes {list(axes)} of {format_shape(x.shape)}")
    return TensorType(x.dtype, tuple(dim for i, dim in enumerate(x.shape) if i not in gone))


def _simplify_squeeze(b: Emitter, x: Value, *, axes: tuple[int, ...] | None) -> Value | None:
    shape = _squeeze_type(x, axes=axes).shape
    if shape is None or x.shape is None:
        return None
    gone = [i for i, dim in enumerate(x.shape) if dim == 1] if axes is None else axes
    ones = {axis % len(x.shape) for axis in gone}
    checked = b("ensure_shape", x, [1 if i in ones else -1 for i in range(len(x.shape))])
    return b.index(checked, *(0 if i in ones else slice(None) for i in range(len(x.shape))))


def _broadcast_type(x: Value, shape: Value) -> TensorType:
    dims = full_shape(shape)
    broadcast(x.shape, dims)
    return TensorType(common_dtype(x), dims)


def _simplify_broadcast(b: Emitter, x: Value, shape: Value) -> Value | None:
    if same_shape(x.shape, items(shape)):
        return x
    return b("fill", shape, x) if x.rank == 0 else None


def _fill_type(shape: Value, value: Value) -> TensorType:
    merge(value.shape, ())
    return TensorType(common_dtype(value), full_shape(shape))


def _fill_source(node: Node, shape: str, value: str) -> str:
    contents, dtype = node.inputs[1].constant, literal(node.output.dtype)
    if contents is not None and contents.dtype != object and not any(contents.tobytes()):
        return f"np.zeros({shape}, {dtype})"
    return f"np.full({shape}, {value}, {dtype})"


def _tile_type(x: Value, repeats: Value) -> TensorType:
    counts = full_shape(repeats)
    if x.shape is None or counts is None:
        rank = x.rank if counts is None else len(counts)
        return TensorType(x.dtype, None if rank is None else (None,) * rank)
    if len(counts) != len(x.shape):
        raise ShapeError(f"cannot tile {format_shape(x.shape)} by {len(counts)} counts")
    return TensorType(x.dtype, tuple(product(pair) for pair in zip(x.shape, counts)))


def _simplify_tile(_b: Emitter, x: Value, repeats: Value) -> Value | None:
    return x if x.rank is not None and items(repeats) == (1,) * x.rank else None


OPS = [
    Op("reshape", "x shape", _reshape_type, _reshape_source, _simplify_reshape, [1]),
    Op(
        "transpose",
        "x",
        _transpose_type,
        "np.transpose({x}, {axes})",
        _simplify_transpose,
        axes=lambda node, axis: [node.attributes["axes"][axis]],
    ),
    # For axes that are known only at run time.
    Op("permute", "x axes", _permute_type, "np.transpose({x}, {axes})", shape_operands=[1]),
    runtime_op("bitcast", "x", "dtype", _bitcast_type, axes=_bitcast_axes),
    Op(
        "expand_dims",
        "x",
        _expand_type,
        "np.expand_dims({x}, {axis})",
        _simplify_expand,
        axes=all_but_new_axis,
    ),
    Op(
        "squeeze",
        "x",
        _squeeze_type,
        "np.squeeze({x}, {axes})",
        _simplify_squeeze,
        axes=all_but_reduced_axes,
    ),
    Op(
        "broadcast_to",
        "x shape",
        _broadcast_type,
        "np.broadcast_to({x}, {shape})",
        _simplify_broadcast,
        [1],
    ),
    Op("fill", "shape value", _fill_type, _fill_source, shape_operands=[0]),
    Op("tile", "x repeats", _tile_type, "np.tile({x}, {repeats})", _simplify_tile, [1]),
]
