"""`shape`, `ndim`, `nbytes` and NumPy's functions for them, in compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import overload, overload_attribute, register_jitable

from ..storage import reading
from ..storage.rules import element_shape, is_static
from .arguments import Impl, tensor_type
from .datatype import TensorArrayType


@register_jitable
def is_readable(array: Any, index: int) -> bool:
    """A hole is not, unless its shape is known."""
    return is_static(element_shape(array._store.rules)) or not reading.is_hole(array, index)


@overload_attribute(TensorArrayType, "shape", strict=False)
def _shape(array: Any) -> Impl:
    array.tensor()  # It must have a rank.
    return lambda array: (array._size,) + array.element_shape


@overload_attribute(TensorArrayType, "ndim", strict=False)
def _ndim(array: Any) -> Impl:
    rank = array.tensor(1).ndim
    return lambda array: rank


@overload_attribute(TensorArrayType, "nbytes", strict=False)
def _nbytes(array: Any) -> Impl:
    itemsize = tensor_type(array.tensor())[0].itemsize
    return lambda array: np.size(array) * itemsize


@overload(np.shape, strict=False)
def _np_shape(a: Any) -> Impl | None:
    return (lambda a: a.shape) if isinstance(a, TensorArrayType) else None


@overload(np.ndim, strict=False)
def _np_ndim(a: Any) -> Impl | None:
    return (lambda a: a.ndim) if isinstance(a, TensorArrayType) else None


@overload(np.size, strict=False)
def _np_size(a: Any) -> Impl | None:
    if not isinstance(a, TensorArrayType):
        return None
    if not a.tensor().ndim:
        return lambda a: a._size

    def impl(a: Any) -> int:
        if a._size and is_static(element_shape(a._store.rules)):
            return a._size * a.read(0).size
        count = 0
        for index in range(a._size):
            if is_readable(a, index):
                count += a.read(index).size
        return count

    return impl
