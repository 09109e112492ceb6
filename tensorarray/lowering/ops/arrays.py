"""Ops on tensor arrays, which call the kernels of the library's store."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from ...base.dtypes import INT64
from ...loops import expressions as e
from ...loops.expressions import Scalar, Size
from ...loops.folds import fold
from ...loops.tensors import Tensor, astype
from ...loops.views import integer, mapped, pick
from ..context import Context
from ..form import Forms
from ..items import AnyTensor, Array, elements, ranked, shape_of, with_elements
from ..store import changed, fetched, is_written, kernel, new_array, partial_shape, size_of_array
from .indexing import OUTSIDE

form = Forms()
array_form = partial(form, any_rank=True, any_shape=True)


def _result_rank(n: Context, position: int = 0) -> int | None:
    return n.node.outputs[position].rank


def _element_rank(n: Context, position: int = 0) -> int | None:
    return n.node.inputs[position].rank


def _indices(n: Context, indices: AnyTensor) -> Tensor:
    return astype(ranked(n, indices, 1), INT64)


def _integer(n: Context, x: AnyTensor) -> Size:
    return integer(n, elements(x))


def _element(n: Context, array: Array, index: Size, position: int = 0) -> AnyTensor:
    return fetched(n, "read", array, _element_rank(n, position), index, 0)


@array_form("new_array")
def _new(
    n: Context, size: AnyTensor, shape: Tensor | None = None, *, dtype: np.dtype, grow: bool = True
) -> Array:
    return new_array(n, dtype, _integer(n, size), grow, shape)


@array_form("unstack")
def _unstack(
    n: Context, value: AnyTensor, shape: Tensor | None = None, *, axis: int, **_: bool
) -> Array:
    return _split(n, value, None, shape, axis=axis)


@array_form("split_array")
def _split(
    n: Context,
    value: AnyTensor,
    lengths: AnyTensor | None,
    shape: Tensor | None = None,
    *,
    axis: int,
    **_: bool,
) -> Array:
    rules = shape and new_array(n, value.dtype, 0, True, shape)
    return changed(n, "cut", value.dtype, rules, value, axis, lengths and _indices(n, lengths))


def _extend(
    n: Context,
    target: Array,
    source: Array,
    keeps: Callable[[AnyTensor], Scalar] = lambda item: True,
) -> Array:
    with n.range(size_of_array(n, source)) as slot:
        item = _element(n, source, slot)
        with n.when(keeps(item)):
            kernel(n, "write", target, target, size_of_array(n, target), item)
    return target


@array_form("copy_array")
def _copy(n: Context, array: Array, shape: Tensor) -> Array:
    return _extend(n, new_array(n, array.dtype, 0, True, shape), array)


@array_form("write")
def _write(
    n: Context, array: Array, index: AnyTensor, value: AnyTensor, *, guard: bool = False, **_: bool
) -> Array:
    at = _integer(n, index)
    if guard:
        n.check(e.below(at, size_of_array(n, array)), "range", OUTSIDE, at, size_of_array(n, array))
    return changed(n, "write", value.dtype, array, at, value)


@array_form("scatter")
def _scatter(
    n: Context,
    array: Array,
    indices: AnyTensor,
    value: AnyTensor,
    *,
    guard: bool = False,
    **_: bool,
) -> Array:
    slots = _indices(n, indices)
    if guard:
        highest, size = n.let(fold(n, "maximum", slots, [0])[()]), size_of_array(n, array)
        n.check(highest < size, "range", OUTSIDE, highest, size)
    return changed(n, "scatter", value.dtype, array, slots, value)


@array_form("append")
def _append(n: Context, array: Array, value: AnyTensor) -> Array:
    return changed(n, "write", value.dtype, array, size_of_array(n, array), value)


@array_form("insert")
def _insert(n: Context, array: Array, index: AnyTensor, value: AnyTensor) -> Array:
    return changed(n, "insert", value.dtype, array, _integer(n, index), value)


@array_form("erase")
def _erase(n: Context, array: Array, index: AnyTensor) -> Array:
    return changed(n, "erase", array.dtype, array, _integer(n, index))


@array_form("resize")
def _resize(n: Context, array: Array, size: AnyTensor) -> Array:
    return changed(n, "resize", array.dtype, array, _integer(n, size))


@array_form("size")
def _size(n: Context, array: Array) -> Tensor:
    return n.full([], size_of_array(n, array))


@array_form("read")
def _read(n: Context, array: Array, index: AnyTensor, shape: Tensor | None = None) -> AnyTensor:
    return fetched(n, "read", array, _result_rank(n), _integer(n, index), partial_shape(n, shape))


@array_form("pop")
def _pop(n: Context, array: Array, shape: Tensor | None = None) -> tuple[Array, AnyTensor]:
    last = size_of_array(n, array) - 1
    n.check(last >= 0, "range", "pop: the array is empty")
    item = fetched(n, "read", array, _result_rank(n, 1), last, partial_shape(n, shape))
    return changed(n, "resize", array.dtype, array, last), item


def _settled(n: Context, array: Array, indices: Tensor | None, shape: Tensor | None) -> Array:
    if shape is None:
        return array
    wanted = partial_shape(n, shape)
    return changed(n, "settle", array.dtype, array, indices, wanted, array.dtype.itemsize)


@array_form("gather")
def _gather(n: Context, array: Array, indices: AnyTensor, shape: Tensor | None = None) -> AnyTensor:
    slots = _indices(n, indices)
    return fetched(n, "join", _settled(n, array, slots, shape), _result_rank(n), slots, 0, True)


@array_form("stack_array")
def _stack(n: Context, array: Array, shape: Tensor | None = None, *, axis: int) -> AnyTensor:
    return fetched(n, "join", _settled(n, array, None, shape), _result_rank(n), None, axis, True)


@array_form("concat_array")
def _concat(n: Context, array: Array, shape: Tensor | None = None, *, axis: int) -> AnyTensor:
    return fetched(n, "join", _settled(n, array, None, shape), _result_rank(n), None, axis, False)


@array_form("concat_filled")
def _concat_filled(n: Context, array: Array, *, axis: int) -> AnyTensor:
    kept, empties = changed(n, "copy", array.dtype, array), n.variable(0)
    with n.range(size_of_array(n, array)) as slot:
        n.set(
            empties, empties + e.cast(e.equal(elements(_element(n, array, slot)).count, 0), INT64)
        )
    with n.when((empties > 0) & (empties < size_of_array(n, array))):
        kernel(n, "create", kept, 0, True, partial_shape(n, n.full([], -1)))
        _extend(n, kept, array, lambda item: elements(item).count > 0)
    return _concat(n, kept, axis=axis)


def _add_to(n: Context, target: Array, slot: Size, term: AnyTensor) -> None:
    """A hole counts as zero. The term's rank is known."""
    assert isinstance(term, Tensor)
    with n.when(is_written(n, target, slot)):
        old = ranked(n, fetched(n, "read", target, term.rank, slot, 0), term.rank)
        kernel(n, "write", target, target, slot, mapped(n, operator.add, old, term))
    with n.otherwise():
        kernel(n, "write", target, target, slot, term)


@form("add_arrays", knows_ranks=lambda node: node.inputs[1].rank is not None)
def _add(n: Context, first: Array, second: Array) -> Array:
    sizes = size_of_array(n, first), size_of_array(n, second)
    n.check(e.equal(*sizes), "shape", "cannot add arrays of {} and {} elements", *sizes)
    total = changed(n, "copy", n.node.output.dtype, first)
    with n.range(sizes[0]) as slot, n.when(is_written(n, second, slot)):
        _add_to(n, total, slot, _element(n, second, slot, 1))
    return total


@form("accumulate")
def _accumulate(n: Context, array: Array, indices: AnyTensor, rows: Tensor) -> Array:
    slots, total = _indices(n, indices), changed(n, "copy", rows.dtype, array)
    n.check_dims(rows.dims[:1], slots.dims)
    with n.range(slots.count) as k:
        _add_to(n, total, n.let(slots[k]), pick(n, rows, 0, k))
    return total


@array_form("read_or")
def _read_or(n: Context, array: Array, index: AnyTensor, default: AnyTensor) -> AnyTensor:
    at = n.variable(_integer(n, index))
    source = changed(n, "copy", default.dtype, array)
    with n.when(e.not_(is_written(n, array, at))):
        kernel(n, "write", source, new_array(n, default.dtype, 0, True, None), 0, default)
        n.set(at, 0)
    return fetched(n, "read", source, _result_rank(n), at, 0)


@array_form("join_arrays")
def _join(n: Context, first: Array, second: Array) -> Array:
    start = size_of_array(n, first)
    joined = changed(n, "resize", n.node.output.dtype, first, start + size_of_array(n, second))
    with n.range(size_of_array(n, second)) as slot, n.when(is_written(n, second, slot)):
        kernel(n, "write", joined, joined, start + slot, _element(n, second, slot, 1))
    return joined


@array_form("fill_holes")
def _fill_holes(n: Context, array: Array, lengths: AnyTensor, shape: Tensor) -> Array:
    counts, wanted = _indices(n, lengths), partial_shape(n, shape)
    filled = new_array(n, array.dtype, size_of_array(n, array), False, None)
    with n.range(size_of_array(n, array)) as slot:
        with n.when(is_written(n, array, slot) | (slot >= counts.count)):
            kernel(n, "write", filled, filled, slot, _element(n, array, slot))
        with n.otherwise():
            kernel(n, "fill_rows", filled, array, slot, counts[slot], wanted, array.dtype.itemsize)
    return filled


@array_form("zero_array")
def _zeros(n: Context, array: Array) -> Array:
    result = changed(n, "copy", array.dtype, array)
    with n.range(size_of_array(n, array)) as slot, n.when(is_written(n, array, slot)):
        item = _element(n, array, slot)
        zero = n.full(elements(item).dims, 0, array.dtype)
        kernel(n, "write", result, result, slot, with_elements(item, zero))
    return result


@array_form("bounded")
def _bounded(n: Context, array: Array, limit: AnyTensor) -> Array:
    most, count = _integer(n, limit), size_of_array(n, array)
    fits = (most < 0) | (count <= most)
    n.check(fits, "range", "an array of at most {} elements was given {}", most, count)
    return array


@array_form("element_lengths")
def _lengths(n: Context, array: Array, shape: Tensor) -> Tensor:
    array = _settled(n, array, None, shape)
    result = n.new(INT64, [size_of_array(n, array)])
    with n.range(result.count) as slot:
        dims = shape_of(n, fetched(n, "read", array, None, slot, 0))
        n.check(dims.count > 0, "shape", "a scalar has no length")
        n.store(result[slot], dims[0])
    return result
