"""Array operations as the sources define them: the reading op may say what shape a hole has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..array.tensor_array import TensorArray
from ..base.errors import OutOfRangeError, ShapeError
from ..base.shape import Shape, format_shape, merge, static_shape
from .checks import check_indices, ensure_shape


def partial_shape(shape: Any) -> Shape:
    """Read a shape tensor: -1 is a free dim, and a scalar an unknown rank."""
    return None if np.ndim(shape) == 0 else tuple(None if dim == -1 else int(dim) for dim in shape)


def within(indices: Any, size: int) -> Any:
    check_indices(indices, size, False)
    return indices


def extend(array: TensorArray, elements: Iterable[Any]) -> TensorArray:
    for element in elements:
        array = array.append(element)
    return array


def _hole(array: TensorArray, slot: int, shape: Shape) -> np.ndarray:
    known = merge(shape, array.element_shape)
    dims = static_shape(known)
    if dims is None:
        raise ShapeError(
            f"slot {slot} was never written, and its shape is only {format_shape(known)}"
        )
    return np.full(dims, b"", object) if array.dtype == object else np.zeros(dims, array.dtype)


def read_as(array: TensorArray, index: int, shape: Any) -> Any:
    if 0 <= index < len(array) and array._is_hole(index):
        return _hole(array, index, partial_shape(shape))[()]
    return ensure_shape(array.read(index), shape)


def pop_as(array: TensorArray, shape: Any) -> tuple[TensorArray, Any]:
    if not len(array):
        raise OutOfRangeError("pop: the array is empty")
    return array.resize(len(array) - 1), read_as(array, len(array) - 1, shape)


def _picked(array: TensorArray, indices: Iterable[int], shape: Any) -> TensorArray:
    """Return those elements. A hole's shape comes from `shape` and from the written ones."""
    wanted = partial_shape(shape)
    elements = [(i, None if array._is_hole(i) else read_as(array, i, shape)) for i in indices]
    shapes = {np.shape(element) for _, element in elements if element is not None}
    if len(shapes) == 1:
        wanted = merge(wanted, shapes.pop())
    empty = TensorArray(array.dtype, infer_shape=False, element_shape=None)
    if not elements:
        empty = TensorArray(array.dtype, element_shape=merge(wanted, array.element_shape))
    return extend(empty, (_hole(array, i, wanted) if x is None else x for i, x in elements))


def _settled(array: TensorArray, shape: Any) -> TensorArray:
    """Return `array` itself where it already has the one shape that is asked for."""
    own = static_shape(array.element_shape)
    if own is not None and len(array) and merge(own, partial_shape(shape)) == own:
        return array
    return _picked(array, range(len(array)), shape)


def stack_as(array: TensorArray, shape: Any, axis: int = 0) -> np.ndarray:
    return _settled(array, shape).stack(axis)


def concat_as(array: TensorArray, shape: Any, axis: int = 0) -> np.ndarray:
    return _settled(array, shape).concat(axis)


def concat_filled(array: TensorArray, axis: int) -> np.ndarray:
    """Join the elements, leaving out empty ones, whose other dims may be anything."""
    return drop_empty(array).concat(axis)


def drop_empty(array: TensorArray) -> TensorArray:
    """Return the elements that hold something, or all if none does."""
    filled = [slot for slot in range(len(array)) if array.read(slot).size]
    if not 0 < len(filled) < len(array):
        return array
    kept = array.resize(0)
    for slot in filled:
        kept = kept.append(array.read(slot))
    return kept


def gather_as(array: TensorArray, indices: np.ndarray, shape: Any) -> np.ndarray:
    return _picked(array, within(indices, len(array)).tolist(), shape).stack()


def add_arrays(first: TensorArray, second: TensorArray) -> TensorArray:
    if len(first) != len(second):
        raise ShapeError(f"cannot add arrays of {len(first)} and {len(second)} elements")
    for slot in range(len(first)):
        if second._is_hole(slot):
            continue
        term = second.read(slot)
        if not first._is_hole(slot):
            other = first.read(slot)
            term = add_arrays(other, term) if isinstance(term, TensorArray) else other + term
        first = first.write(slot, term)
    return first


def accumulate(array: TensorArray, indices: np.ndarray, rows: np.ndarray) -> TensorArray:
    """Add each row to the slot that its index names; a hole counts as zero."""
    for slot, row in zip(indices.tolist(), rows, strict=True):
        array = array.write(slot, row + array.read(slot) if _is_written(array, slot) else row)
    return array


def read_or(array: TensorArray, index: int, default: Any) -> Any:
    return array.read(index) if _is_written(array, index) else default


def zero_array(array: TensorArray) -> TensorArray:
    for slot in range(len(array)):
        if _is_written(array, slot):
            item: Any = array.read(slot)
            is_nested = isinstance(item, TensorArray)
            array = array.write(slot, zero_array(item) if is_nested else np.zeros_like(item))
    return array


def bounded(array: TensorArray, limit: int) -> TensorArray:
    if 0 <= limit < len(array):
        raise OutOfRangeError("an array of at most {} elements was given {}", limit, len(array))
    return array


def element_lengths(array: TensorArray, shape: Any) -> np.ndarray:
    """Return the first dim of each element that `concat_as` joins."""
    return np.array([len(element) for element in _settled(array, shape)], np.int64)


def _is_written(array: TensorArray, slot: int) -> bool:
    return 0 <= slot < len(array) and not array._is_hole(slot)


def join_arrays(first: TensorArray, second: TensorArray) -> TensorArray:
    """Return the elements of both, holes included."""
    start = len(first)
    first = first.resize(start + len(second))
    for slot in range(len(second)):
        if _is_written(second, slot):
            first = first.write(start + slot, second.read(slot))
    return first


def fill_holes(array: TensorArray, lengths: np.ndarray, shape: Any) -> TensorArray:
    """Return the elements, with zeros of `lengths[slot]` rows in each hole that has a length."""
    known = merge(_any_rows(partial_shape(shape)), _any_rows(array.element_shape))
    result = TensorArray(array.dtype, len(array), infer_shape=False, element_shape=known)
    for slot in range(len(array)):
        if _is_written(array, slot) or slot >= len(lengths):
            result = result.write(slot, read_as(array, slot, -1))
        elif (dims := static_shape(known and (int(lengths[slot]), *known[1:]))) and dims[0] >= 0:
            result = result.write(slot, np.zeros(dims, array.dtype))
        else:
            raise ShapeError(f"slot {slot} was never written, and its shape is not known")
    return result


def _any_rows(shape: Shape) -> Shape:
    return shape and (None, *shape[1:])
