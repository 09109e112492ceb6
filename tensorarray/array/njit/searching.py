"""`x in a`, in compiled code."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .arguments import NUMBERS, Impl
from .datatype import CompiledDTypeError, TensorArrayType
from .measuring import is_readable
from .primitives import cast


def equals(own: Any, value: Any) -> bool:
    """Whether an element, or a field of one, has the shape and the contents of `value`."""
    raise TypeError("equals is for compiled code only")


def _fields(kind: Any) -> list[Any] | None:
    """Return the keys of a record's fields."""
    record = getattr(kind, "record", kind)
    return list(record.fields) if isinstance(record, types.Record) else None


@overload(equals, strict=False)
def _equals(own: Any, value: Any) -> Impl:
    if names := _fields(own):
        is_tuple = isinstance(value, types.BaseTuple)
        keys = list(range(len(value))) if is_tuple else _fields(value)
        if keys != (list(range(len(names))) if is_tuple else names):
            return lambda own, value: False
        tests = (f"equals(own[{a!r}], value[{b!r}])" for a, b in zip(names, keys or ()))
        return eval(f"lambda own, value: {' and '.join(tests)}", {"equals": equals})
    if isinstance(own, NUMBERS) and isinstance(value, NUMBERS):
        # As a Python float is in NumPy, it is compared in the elements' precision.
        if isinstance(own, types.Float | types.Complex) and isinstance(value, types.Float):
            kind = own
            return lambda own, value: own == cast(kind, value)
        return lambda own, value: own == value
    if isinstance(value, types.List | types.BaseTuple):
        return lambda own, value: equals(own, np.array(value))
    if not isinstance(value, (*NUMBERS, types.Array)) and not _fields(value):
        raise CompiledDTypeError(f"`in` takes a number, a row or a record, but got {value}")
    if not isinstance(own, types.Array) or own.ndim != getattr(value, "ndim", -1):
        return lambda own, value: False

    def impl(own: Any, value: Any) -> bool:
        if own.shape != value.shape:
            return False
        for place in np.ndindex(own.shape):  # noqa: SIM110
            if own[place] != value[place]:
                return False
        return True

    return impl


@overload(operator.contains, strict=False)
def _contains(array: Any, value: Any) -> Impl | None:
    if not isinstance(array, TensorArrayType):
        return None
    if isinstance(value, types.Array) and not value.ndim:
        return lambda array, value: value[()] in array
    is_item = isinstance(value, NUMBERS) or _fields(value) or _fields(array.dtype)
    looks_inside = bool(array.tensor().ndim and is_item and not isinstance(value, types.Array))

    def impl(array: Any, value: Any) -> bool:
        for index in range(array._size):
            if not is_readable(array, index):
                continue
            if looks_inside:
                for item in array.read(index).flat:
                    if equals(item, value):
                        return True
            elif equals(array.read(index), value):
                return True
        return False

    return impl
