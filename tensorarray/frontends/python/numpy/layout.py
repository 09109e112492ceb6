"""Functions that make arrays, and views of them."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ....base.dtypes import FLOAT64
from ....base.limits import MAX_OUTPUTS
from ....base.shape import normal_axis
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ... import picking
from ...imperative.values import Tensor
from ...unsupported import Unsupported
from ..comprehensions import collect, emit
from ..sequences import SEQUENCES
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
from .array import Array, alike, as_array, as_value, result, shared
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
    return shared(as_value(at_least(1, a), dtype), as_array(a))


@function("array copy", always=True)
def array(a: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0) -> Any:
    if not copy and isinstance(a, Array | np.ndarray) and (dtype is None or dtype == a.dtype):
        return at_least(ndmin, a)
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


for _name in """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32
    float64 complex64 complex128""".split():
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
    is_whole = np.dtype(dtype or kind).kind in "iu"
    return astype(call("floor", values) if is_whole else values, dtype or kind)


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


def at_least(rank: int, a: Any) -> Any:
    a = as_array(a)
    return a[(None,) * (rank - a.ndim)] if a.ndim < rank else a


function("atleast_1d", always=True)(partial(at_least, 1))
function("atleast_2d", always=True)(partial(at_least, 2))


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
        if edges > MAX_OUTPUTS:
            raise Unsupported(f"{edges:,} pieces are more than the limit of {MAX_OUTPUTS:,}")
        width, spare = length // int(edges), length % int(edges)
        if is_even:
            t.flow.require(value_of(spare == 0), f"np.split does not divide evenly at {t.line}")
        longer = (scalar(t("minimum", value_of(spare), k)) for k in range(1, edges))
        edges = [width * k + (0 if is_even else more) for k, more in enumerate(longer, 1)]
    return [along(ary, axis, slice(*bounds)) for bounds in pairwise([None, *edges, None])]


function("split", always=True)(partial(_split, True))
function("array_split", always=True)(partial(_split, False))
function("unstack", always=True)(lambda x, *, axis=0: tuple(collect(moveaxis(x, axis, 0), emit)))
