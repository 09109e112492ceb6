"""Functions that pick and place elements by position."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from ....base.dtypes import BOOL, INT64
from ....graph.ops.indexing import WHOLE
from ... import matrices, picking
from ..stand_ins import known, scalar, value_of
from ..trace import current
from .array import as_array, as_value, result
from .layout import arange, axes_of, eye, moveaxis, reshape, sizes
from .table import call, function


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


def _triangle(upper: bool, m: Any, k: Any = 0) -> Any:
    return result(matrices.triangle(current(), as_value(m), upper=upper, edge=value_of(k)))


function("tril")(partial(_triangle, False))
function("triu")(partial(_triangle, True))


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
    return call("pad", square, ((below, above), (above, below))) if k else square


@function("ix_")
def open_mesh(*vectors: Any) -> tuple[Any, ...]:
    places = (call("flatnonzero", x) if as_array(x).dtype == BOOL else x for x in vectors)
    return tuple(
        as_array(x)[(WHOLE, *[None] * (len(vectors) - 1 - k))] for k, x in enumerate(places)
    )


@function("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, widths = as_array(x), list(map(scalar, sizes(window_shape)))
    for k, width in zip(
        range(x.ndim) if axis is None else axes_of(axis, x.ndim), widths, strict=True
    ):
        places = arange(x.shape[k] - width + 1)[:, None] + arange(width)
        x = moveaxis(take(x, places, k), k + 1, -1)
    return x
