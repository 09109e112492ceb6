"""Array operations as the sources define them: the reading op may say what shape a hole has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..array import TensorArray
from ..errors import OutOfRangeError, ShapeError
from ..shape import Shape, format_shape, merge, static_shape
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
