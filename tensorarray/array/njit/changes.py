"""The other methods that give a new array, in compiled code. Each calls Python's kernel.

Errors are raised in the method's own frame, where numba releases its references first.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method

from ...base.errors import OutOfRangeError, ShapeError
from ..functions import unstack
from ..storage import batches, cutting, writing
from ..storage.failure import Failure
from ..tensor_array import NO_STEP, NOTHING_TO_POP, PLAIN_INDEX
from .arguments import (
    NUMBERS,
    Impl,
    as_integers,
    checked,
    is_none,
    require_integer,
    require_integers,
    require_name,
    storing,
    tensor_type,
)
from .datatype import TensorArrayType
from .filing import expect
from .indexing import is_tensor_key
from .primitives import fork, outcome
from .writes import plan_write, prepare, view_of_item


@overload_method(TensorArrayType, "insert")
def _insert(array: Any, index: Any, value: Any, name: Any = None) -> Impl:
    require_integer(index, "insert: index")
    require_name("insert", name)
    kind, own, _ = plan_write(array, value)

    def impl(array: Any, index: Any, value: Any, name: Any = None) -> Any:
        item, new = prepare(own, value), fork(array)
        expect(array, kind)
        status = writing.insert(new, index, view_of_item(item))
        result = outcome(kind, new, array, item)
        if status:
            raise Failure("insert")
        return result

    return impl


@overload_method(TensorArrayType, "scatter")
def _scatter(array: Any, indices: Any, value: Any, name: Any = None) -> Impl:
    require_integers(indices, "scatter: indices")
    require_name("scatter", name)
    kind, own, _ = storing("scatter", array, value, 1)

    def impl(array: Any, indices: Any, value: Any, name: Any = None) -> Any:
        rows, new = checked("scatter", own, value), fork(array)
        status = batches.scatter(new, as_integers(indices), rows)
        result = outcome(kind, new, array)
        if status:
            raise Failure("scatter")
        return result

    return impl


@overload_method(TensorArrayType, "extend", strict=False)
def _extend(array: Any, values: Any, name: Any = None) -> Impl:
    require_name("extend", name)
    if isinstance(values, types.Array):
        own = storing("extend", array, values, 1).own
        return lambda array, values, name=None: array.extend(
            unstack(checked("extend", own, values), borrow=True)
        )
    if isinstance(values, TensorArrayType) and (array.dtype or values.dtype) == values.dtype:
        kind = TensorArrayType(values.dtype, array.with_rank(values.rank).rank)
        itemsize = tensor_type(values.dtype)[0].itemsize if values.dtype else 0

        def at_once(array: Any, values: Any, name: Any = None) -> Any:
            new = fork(array)
            expect(array, kind)
            status = batches.extend(new, values, itemsize)
            result = outcome(kind, new, array)
            if status:
                raise Failure("extend")
            return result

        return at_once

    def one_by_one(array: Any, values: Any, name: Any = None) -> Any:
        result = array
        for value in values:
            result = result.append(value)
        return result

    return one_by_one


def _refill(array: Any, value: Any, lengths: Any) -> Any:
    raise TypeError("_refill is for compiled code only")


@overload(_refill, strict=False)
def _refill_impl(array: Any, value: Any, lengths: Any) -> Impl:
    operation = "unstack" if is_none(lengths) else "split"
    if operation == "split" and tensor_type(value)[1] == 0:
        storing(operation, array, value, 1)
    kind, own, _ = storing(operation, array, value, is_none(lengths))

    def impl(array: Any, value: Any, lengths: Any) -> Any:
        whole, new = checked(operation, own, value), fork(array)
        status = cutting.cut(new, whole, 0, lengths, 0, 0)
        result = outcome(kind, new, array)
        if status:
            raise Failure(operation)
        return result

    return impl


@overload_method(TensorArrayType, "unstack", strict=False)
def _unstack(array: Any, value: Any, name: Any = None) -> Impl:
    require_name("unstack", name)
    storing("unstack", array, value, 1)
    return lambda array, value, name=None: _refill(array, value, None)


@overload_method(TensorArrayType, "split", strict=False)
def _split(array: Any, value: Any, lengths: Any, name: Any = None) -> Impl:
    require_name("split", name)
    require_integers(lengths, "split: lengths")
    return lambda array, value, lengths, name=None: _refill(array, value, as_integers(lengths))


@overload_method(TensorArrayType, "erase")
def _erase(array: Any, index: Any, name: Any = None) -> Impl:
    require_integer(index, "erase: index")
    require_name("erase", name)
    kind = array

    def impl(array: Any, index: Any, name: Any = None) -> Any:
        new = fork(array)
        status = writing.erase(new, index)
        result = outcome(kind, new, array)
        if status:
            raise Failure("erase")
        return result

    return impl


@overload_method(TensorArrayType, "resize")
def _resize(array: Any, size: Any, name: Any = None) -> Impl:
    require_integer(size, "resize: size")
    require_name("resize", name)
    kind = array

    def impl(array: Any, size: Any, name: Any = None) -> Any:
        new = fork(array)
        status = writing.resize(new, size)
        result = outcome(kind, new, array)
        if status:
            raise Failure("resize")
        return result

    return impl


@overload_method(TensorArrayType, "pop")
def _pop(array: Any, name: Any = None) -> Impl:
    require_name("pop", name)
    is_tensor = array.rank > 0

    def impl(array: Any, name: Any = None) -> Any:
        if array._size == 0:
            raise OutOfRangeError(NOTHING_TO_POP)
        if is_tensor:  # A view would keep the slot from reuse.
            last = array.read(array._size - 1).copy()
        else:
            last = array.read(array._size - 1)
        return array.resize(array._size - 1), last

    return impl


@overload(operator.getitem, strict=False)
def _getitem(array: Any, key: Any) -> Impl | None:
    if not isinstance(array, TensorArrayType) or isinstance(key, types.Integer):
        return None
    if is_tensor_key(key) or isinstance(key, types.StringLiteral | types.UnicodeType):
        return None
    kind = array

    def sliced(array: Any, key: Any) -> Any:
        if key.step == 0:
            raise ShapeError(NO_STEP)
        first, stop, step = key.indices(array._size)
        new = fork(array)
        status = batches.slice_(new, first, len(range(first, stop, step)), step)
        result = outcome(kind, new, array)
        if status:
            raise Failure("a[i:j]")
        return result

    if isinstance(key, types.SliceType):
        return sliced
    if isinstance(key, NUMBERS):
        require_integer(key, PLAIN_INDEX)
    is_mask = getattr(key, "dtype", None) == types.boolean and getattr(key, "ndim", 1) == 1
    if not is_mask:
        require_integers(key, "a[indices]: indices")

    def selected(array: Any, key: Any) -> Any:
        new = fork(array)
        if is_mask:
            status = batches.select(new, np.ascontiguousarray(np.asarray(key)))
        else:
            status = batches.select(new, as_integers(key))
        result = outcome(kind, new, array)
        if status:
            raise Failure("a[indices]")
        return result

    return selected
