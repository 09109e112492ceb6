"""Functions that make, view, join and pick from arrays."""

from __future__ import annotations

import math
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, FLOAT64, INT64
from ....base.shape import normal_axis
from ....graph.ir import Value
from ... import matrices, picking
from ...call import WHOLE
from ...imperative.values import Tensor
from ...unsupported import Unsupported
from ..comprehensions import collect, emit
from ..sequences import SEQUENCES, array_of, is_open
from ..stand_ins import (
    StandIn,
    Tensorial,
    holds_stand_ins,
    index_of,
    known,
    present,
    scalar,
    value_of,
)
from ..trace import current
from .array import Array, alike, as_array, as_value, result, shared, stacked
from .table import call, function
from .ufuncs import promoted


def sizes(shape: Any) -> list[Value]:
    shape = present(current().adopt(shape))
    is_many = isinstance(shape, SEQUENCES) or (isinstance(shape, Tensorial) and shape.ndim)
    return [value_of(index_of(x)) for x in (shape if is_many else [shape])]


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    axis = known(axis)
    return tuple(normal_axis(int(k), rank) for k in (axis if np.iterable(axis) else [axis]))


# New arrays.


@function("asarray asanyarray", always=True)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    x = as_array(a) if dtype is None or isinstance(a, Tensorial | np.ndarray) else None
    return x if x is not None and (dtype is None or dtype == x.dtype) else array(a, dtype)


@function("ascontiguousarray", always=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return shared(as_value(_at_least(1, a), dtype), as_array(a))


@function("array copy", always=True)
def array(a: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0) -> Any:
    if not copy and isinstance(a, Array | np.ndarray) and (dtype is None or dtype == a.dtype):
        return _at_least(ndmin, a)
    if not isinstance(a, StandIn) and np.asarray(_sample(a), dtype).dtype.kind not in "biufc":
        return np.array(known(a), dtype, ndmin=ndmin)
    t, x = current(), as_value(a, dtype)
    return Array(Tensor(t.expand(x, *[0] * (ndmin - t.rank(x)))))


def _sample(a: Any) -> Any:
    while isinstance(a, SEQUENCES) and a:
        a = a[0]
    return 0 if isinstance(a, StandIn) else a


@function("astype", always=True)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return result(as_value(x, dtype)) if copy or x.dtype != dtype else x


for _name in [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]:
    function(_name)(lambda x, dtype=_name: result(as_value(x, dtype)))
for _name in ("complex64", "complex128"):
    function(_name)(lambda x, dtype=_name: result(as_value(x, dtype)))


@function("full", always=True)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if dtype is not None and np.dtype(dtype).kind not in "biufc":
        return np.full(known(shape), known(fill_value), dtype)
    return Array(Tensor(current()("broadcast_to", as_value(fill_value, dtype), sizes(shape))))


@function("full_like", always=True)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a = as_array(a)
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _filled(number: int, shape: Any, dtype: Any = None, order: Any = None) -> Any:
    return full(shape, number, FLOAT64 if dtype is None else dtype)


def _filled_like(number: int, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, number, dtype, shape=shape)


for _name, _number in (("zeros", 0), ("ones", 1), ("empty", 0)):
    function(_name, always=True)(partial(_filled, _number))
    function(f"{_name}_like", always=True)(partial(_filled_like, _number))


@function("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    bounds = alike(
        [as_value(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    )
    return result(current().cast(current()("range", *bounds), np.dtype(dtype or bounds[0].dtype)))


@function("linspace")
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    steps, last = arange(num), call("maximum", num - known(endpoint), 1)
    kind = promoted(start, stop, 1.0)[0].dtype
    places = steps.astype(kind)[(WHOLE, *[None] * as_array(start + stop).ndim)]
    values = places * ((stop - start) / last.astype(kind)) + start
    values = call("where", places == last, stop, values) if endpoint else values
    return astype(values, dtype or kind)


@function("eye identity")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (arange(N)[:, None] + k == arange(N if M is None else M)).astype(dtype)


function("shape", always=True)(lambda a: as_array(a).shape)
function("ndim", always=True)(lambda a: as_array(a).ndim)
function("size", always=True)(
    lambda a, axis=None: as_array(a).size if axis is None else as_array(a).shape[axis]
)
function("result_type", always=True)(
    lambda *items: np.result_type(*(x.dtype if isinstance(x, Array) else known(x) for x in items))
)
function("iscomplexobj", always=True)(lambda x: as_array(x).dtype.kind == "c")
function("isscalar", always=True)(
    lambda x: not getattr(x, "ndim", 0) if isinstance(x, StandIn) else np.isscalar(x)
)


# Views.


@function("reshape", always=True)
def reshape(a: Any, shape: Any) -> Any:
    a = as_array(a)
    return shared(current()("reshape", a.value, sizes(shape)), a)


function("ravel", always=True)(lambda a: reshape(a, -1))


@function("transpose permute_dims", always=True)
def transpose(a: Any, axes: Any = None) -> Any:
    t, a = current(), as_array(a)
    if holds_stand_ins(axes):
        return shared(t("permute", a.value, sizes(axes)), a)
    order = tuple(range(a.ndim))[::-1] if axes is None else axes_of(axes, a.ndim)
    return a.view_of(
        lambda base: t("transpose", base, axes=order),
        lambda _, new: t("transpose", new, axes=picking.inverse(order)),
    )


@function("swapaxes", always=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(as_array(a).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


function("matrix_transpose", always=True)(lambda x: swapaxes(x, -1, -2))


@function("moveaxis", always=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    rank = as_array(a).ndim
    moves = sorted(zip(axes_of(destination, rank), axes_of(source, rank), strict=True))
    order = [k for k in range(rank) if k not in axes_of(source, rank)]
    for place, axis in moves:
        order.insert(place, axis)
    return transpose(a, order)


@function("expand_dims", always=True)
def expand_dims(a: Any, axis: Any) -> Any:
    a = as_array(a)
    rank = a.ndim + np.size(known(axis))
    return a[tuple(None if k in axes_of(axis, rank) else WHOLE for k in range(rank))]


@function("squeeze", always=True)
def squeeze(a: Any, axis: Any = None) -> Any:
    t, a = current(), as_array(a)
    if axis is None and not all(isinstance(dim, int) for dim in a.shape):
        raise Unsupported("which axes `squeeze` drops depends on a free dim; name them with axis=")
    gone = None if axis is None else axes_of(axis, a.ndim)
    return a.view_of(
        lambda base: t("squeeze", base, axes=gone),
        lambda base, new: t("reshape", new, t.dims(base)),
    )


def _at_least(rank: int, a: Any) -> Any:
    a = as_array(a)
    return a[(None,) * (rank - a.ndim)] if a.ndim < rank else a


function("atleast_1d", always=True)(partial(_at_least, 1))
function("atleast_2d", always=True)(partial(_at_least, 2))


@function("flip", always=True)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    turned = range(m.ndim) if axis is None else axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1) if k in turned else WHOLE for k in range(m.ndim))]


function("flipud", always=True)(lambda m: flip(m, 0))
function("fliplr", always=True)(lambda m: flip(m, 1))


@function("broadcast_to", always=True)
def broadcast_to(array: Any, shape: Any) -> Any:
    dims = sizes(shape)
    return as_array(array).view_of(lambda base: current()("broadcast_to", base, dims), None)


def along(a: Any, axis: int, part: Any) -> Any:
    a = as_array(a)
    return a[(*[WHOLE] * normal_axis(axis, a.ndim), part)]


def _split(is_even: bool, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    t, length, edges = current(), as_array(ary).shape[axis], indices_or_sections
    if isinstance(edges, int | np.integer):
        width, spare = length // int(edges), length % int(edges)
        if is_even:
            t.flow.require(value_of(spare == 0), f"np.split does not divide evenly at {t.line}")
        longer = (scalar(t("minimum", value_of(spare), k)) for k in range(1, edges))
        edges = [width * k + (0 if is_even else more) for k, more in enumerate(longer, 1)]
    return [along(ary, axis, slice(*bounds)) for bounds in pairwise([None, *edges, None])]


function("split", always=True)(partial(_split, True))
function("array_split", always=True)(partial(_split, False))
function("unstack", always=True)(lambda x, *, axis=0: tuple(collect(moveaxis(x, axis, 0), emit)))


@function("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, widths = as_array(x), list(map(scalar, sizes(window_shape)))
    for k, width in zip(
        range(x.ndim) if axis is None else axes_of(axis, x.ndim), widths, strict=True
    ):
        places = arange(x.shape[k] - width + 1)[:, None] + arange(width)
        x = moveaxis(take(x, places, k), k + 1, -1)
    return x


# Joining.


def _members(arrays: Any) -> Any:
    arrays = present(current().adopt(arrays))
    return arrays if isinstance(arrays, SEQUENCES) else collect(arrays, emit)


def _filled_array(arrays: Any) -> Value:
    t, array = current(), array_of(arrays)
    t.flow.require(t("greater", t("size", array), 0), f"there is no array to join at {t.line}")
    return array


@function("stack")
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    if is_open(arrays := _members(arrays)):
        return array(result(stacked(_filled_array(arrays), known(axis))), dtype)
    return result(
        current()("stack", *alike([as_value(x, dtype) for x in arrays]), axis=known(axis))
    )


@function("concatenate concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    t, arrays = current(), _members(arrays)
    if axis is None:
        arrays, axis = collect(arrays, lambda out, x: out.append(reshape(x, -1))), 0
    if is_open(arrays):
        return array(result(t("concat_array", _filled_array(arrays), axis=known(axis))), dtype)
    return result(t("concat", *alike([as_value(x, dtype) for x in arrays]), axis=known(axis)))


def _each(change: Any, arrays: Any) -> list[Any]:
    return collect(_members(arrays), lambda out, x: out.append(change(as_array(x))))


@function("hstack")
def hstack(tup: Any) -> Any:
    arrays = _each(partial(_at_least, 1), tup)
    rank = current().rank(array_of(arrays)) if is_open(arrays) else arrays[0].ndim
    return concatenate(arrays, int(rank > 1))


function("vstack")(lambda tup: concatenate(_each(partial(_at_least, 2), tup)))
function("column_stack")(
    lambda tup: concatenate(_each(lambda x: x if x.ndim > 1 else _at_least(2, x).T, tup), 1)
)
function("append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@function("tile")
def tile(A: Any, reps: Any) -> Any:
    counts = sizes(reps)
    x = _at_least(len(counts), A).value
    return result(current()("tile", x, [*[1] * ((x.rank or 0) - len(counts)), *counts]))


@function("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    t, counts = current(), as_array(repeats)
    a, axis = (reshape(a, -1), 0) if axis is None else (as_array(a), known(axis))
    if not counts.ndim:
        return take(a, arange(a.shape[axis] * index_of(counts)) // call("maximum", counts, 1), axis)
    rows = t.move_axis(a.value, axis, 0)
    counts = t("broadcast_to", t.cast(counts.value), [t.b.dim(rows, 0)])
    return result(t.move_axis(t("repeat", rows, counts), 0, axis))


@function("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        return reshape(roll(reshape(a, -1), shift, 0), a.shape)
    axes, shifts = axes_of(axis, a.ndim), list(map(scalar, sizes(shift)))
    for k, by in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        length = a.shape[k]
        cut = length - by % scalar(current()("maximum", value_of(length), 1))
        parts = [along(a, k, slice(cut, None)), along(a, k, slice(cut))]
        a = result(current()("ensure_shape", concatenate(parts, k).value, sizes(a.shape)))
    return a


@function("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    t, x = current(), as_value(array)
    if mode not in ("constant", "reflect", "symmetric", "edge", "wrap"):
        raise Unsupported(f"np.pad is not supported with the mode {mode!r}")
    widths = np.broadcast_to(np.array(_boxed(pad_width), object), (t.rank(x), 2))
    before, after = ([box() for box in side] for side in widths.T)
    return result(
        t("pad", x, before, after, t.scalar(as_value(constant_values, x.dtype)), mode=mode)
    )


def _boxed(widths: Any) -> Any:
    """Hide each number in a function, so that NumPy can broadcast them without reading them."""
    if isinstance(widths, SEQUENCES) or len(getattr(widths, "shape", ())):
        return list(map(_boxed, widths))
    return lambda: value_of(index_of(widths))


@function("meshgrid")
def meshgrid(*vectors: Any, indexing: str = "xy") -> tuple[Any, ...]:
    order = list(range(len(vectors)))
    order[:2] = order[1::-1] if indexing == "xy" else order[:2]
    flat = [reshape(x, -1) for x in vectors]
    shape = [flat[k].size for k in order]
    spread = (x[(WHOLE, *[None] * (len(order) - 1 - k))] for x, k in zip(flat, order))
    return tuple(array(broadcast_to(x, shape)) for x in spread)


# Picking.


@function("take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    x = reshape(a, -1).value if axis is None else as_value(a)
    return result(current()("take", x, as_value(indices, INT64), axis=known(axis) or 0, wrap=True))


@function("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return take(arr, indices)
    places = as_value(indices, INT64)
    return result(current()("take_along", as_value(arr), places, axis=known(axis), wrap=True))


@function("put_along_axis", always=True)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr = as_array(arr)
    grid = [arange(n)[(WHOLE, *[None] * (arr.ndim - 1 - k))] for k, n in enumerate(arr.shape)]
    grid[axis] = indices
    arr[tuple(grid)] = values


@function("copyto", always=True)
def copyto(dst: Any, src: Any) -> None:
    as_array(dst)[...] = src


@function("fill_diagonal", always=True)
def fill_diagonal(a: Any, val: Any) -> None:
    a = as_array(a)
    a[(arange(reduce(partial(call, "minimum"), a.shape)),) * a.ndim] = val


def _at(combine: str, a: Any, indices: Any, b: Any) -> None:
    a = as_array(a)
    parts = [as_value(x, INT64) for x in (indices if isinstance(indices, tuple) else [indices])]
    a[...] = result(picking.placed(current(), a.value, parts, as_value(b, a.dtype), combine))


for _name in ("add", "subtract", "multiply", "minimum", "maximum"):
    function(f"{_name}.at", always=True)(partial(_at, _name[:3]))


function("argwhere")(lambda a: result(current()("argwhere", as_value(a, BOOL))))
function("flatnonzero")(lambda a: call("argwhere", reshape(a, -1))[:, 0])
function("nonzero")(lambda a: tuple(call("argwhere", a).T))


@function("unravel_index")
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    t, dims, flat = current(), list(map(scalar, sizes(shape))), as_array(indices).astype(INT64)
    fits = call("all", (flat >= 0) & (flat < math.prod(dims)))
    t.flow.require(value_of(fits), f"an index is out of bounds at {t.line}")
    return tuple(flat // math.prod(dims[k + 1 :]) % dim for k, dim in enumerate(dims))


def _triangle(test: str, m: Any, k: Any = 0) -> Any:
    t, x = current(), as_value(m)
    return result(
        t("where", t(test, matrices.diagonal_numbers(t, x), value_of(k)), x, t.like(x, 0))
    )


function("tril")(partial(_triangle, "less_equal"))
function("triu")(partial(_triangle, "greater_equal"))


@function("diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    offset = known(offset)
    x = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    return result(matrices.diagonal(current(), x.value))


@function("diag")
def diag(v: Any, k: int = 0) -> Any:
    v = as_array(v)
    if v.ndim == 2:
        return diagonal(v, k)
    square = call("where", eye(v.size, dtype=bool), v, v.dtype.type(0))
    above, below = max(known(k), 0), max(-k, 0)
    return pad(square, ((below, above), (above, below))) if k else square


@function("ix_")
def open_mesh(*vectors: Any) -> tuple[Any, ...]:
    places = (call("flatnonzero", x) if as_array(x).dtype == BOOL else x for x in vectors)
    return tuple(
        as_array(x)[(WHOLE, *[None] * (len(vectors) - 1 - k))] for k, x in enumerate(places)
    )


@function("block")
def block(arrays: Any) -> Any:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) else 0

    def joined(part: Any, level: int) -> Any:
        if not level:
            return _at_least(depth(arrays), part)
        return concatenate([joined(x, level - 1) for x in part], -level)

    return joined(arrays, depth(arrays))


@function("delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = (reshape(arr, -1), 0) if axis is None else (as_array(arr), axis)
    kept = full(arr.shape[axis], True)
    kept[obj] = False
    return along(arr, axis, kept)


@function("insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = (reshape(arr, -1), 0) if axis is None else (as_array(arr), axis)
    if isinstance(obj, slice) or as_array(obj).ndim:
        raise Unsupported("np.insert is supported at one place at a time")
    new = moveaxis(array(values, arr.dtype, ndmin=arr.ndim), 0, axis)
    shape = list(arr.shape)
    shape[axis] = new.shape[axis]
    ends = along(arr, axis, slice(obj)), along(arr, axis, slice(obj, None))
    return concatenate([ends[0], broadcast_to(new, shape), ends[1]], axis)
