"""Functions that join, repeat and pad arrays."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ... import formulas
from ...unsupported import Unsupported
from ..comprehensions import collect, emit
from ..sequences import SEQUENCES, array_of, is_open
from ..stand_ins import (
    index_of,
    known,
    present,
    value_of,
)
from ..trace import current
from .array import alike, as_array, as_value, result, stacked
from .layout import (
    along,
    arange,
    array,
    at_least,
    axes_of,
    broadcast_to,
    full,
    moveaxis,
    reshape,
    sizes,
)
from .places import take
from .table import call, function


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
    arrays = _each(partial(at_least, 1), tup)
    rank = current().rank(array_of(arrays)) if is_open(arrays) else arrays[0].ndim
    return concatenate(arrays, int(rank > 1))


function("vstack")(lambda tup: concatenate(_each(partial(at_least, 2), tup)))
function("column_stack")(
    lambda tup: concatenate(_each(lambda x: x if x.ndim > 1 else at_least(2, x).T, tup), 1)
)
function("append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@function("tile")
def tile(A: Any, reps: Any) -> Any:
    counts = sizes(reps)
    x = at_least(len(counts), A).value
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
    x, axes, shifts = a.value, axes_of(axis, a.ndim), sizes(shift)
    for k, by in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        x = formulas.rolled(current(), x, by, k)
    return result(x)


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


@function("block")
def block(arrays: Any) -> Any:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) else 0

    def joined(part: Any, level: int) -> Any:
        if not level:
            return at_least(depth(arrays), part)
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
