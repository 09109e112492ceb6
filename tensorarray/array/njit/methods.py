"""The array's constructor, attributes and special methods in compiled code."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import overload, overload_attribute

from ...base.dtypes import as_dtype
from ...base.errors import OutOfRangeError
from ...kernels.internals import TypingError, cgutils, emit_raise, impl_ret_borrowed
from ...kernels.native import WORD, call
from ...kernels.registration import as_word, declare, on_stack
from ..storage import layout
from ..storage.layout import BAD_WINDOW, FIXED, UNBOUNDED, Handle
from ..storage.rules import INFER_NOTHING, INFER_SHAPE, element_shape
from ..tensor_array import TensorArray
from .arguments import Impl, is_none, require_integer, tensor_type
from .datatype import (
    CompiledDTypeError,
    TensorArrayType,
    compiled_dtype,
    emit_handle,
    words_at,
    words_of,
)
from .direct import direct_function, direct_method
from .primitives import emit_check, emit_shape, known_dims, shape_rank


def declared_dtype(dtype: Any) -> Any:
    if is_none(dtype):
        return None
    if isinstance(dtype, types.DTypeSpec):
        return compiled_dtype(tensor_type(dtype.dtype)[0])
    named = getattr(dtype, "literal_value", getattr(dtype, "typing_key", None))
    if not isinstance(named, str | type):
        raise CompiledDTypeError(
            f"expected a dtype such as np.float32, but got {dtype}. "
            "To give only a size, write TensorArray(size=n)."
        )
    return compiled_dtype(as_dtype(named))


@direct_function(TensorArray)
def _create(
    dtype: Any = None,
    size: Any = None,
    dynamic_size: Any = None,
    clear_after_read: Any = None,
    infer_shape: Any = None,
    element_shape: Any = None,
    name: Any = None,
    tensor_array_name: Any = None,
    colocate_with_first_write_call: Any = None,
    handle: Any = None,
    flow: Any = None,
    maxlen: Any = None,
    file: Any = None,
) -> Any:
    if not is_none(file):
        raise TypingError("compiled code opens no file: make the array in Python, and pass it in")
    for role, kind in (("size", size), ("maxlen", maxlen)):
        if not is_none(kind):
            require_integer(kind, role)
    if not is_none(handle) or not is_none(flow):
        raise TypingError("TensorArray: handle and flow must be None")
    result = TensorArrayType(declared_dtype(dtype), shape_rank(element_shape, "element_shape"))
    kinds = [dtype, size, dynamic_size, clear_after_read, infer_shape, element_shape]

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        def flag(position: int, default: bool) -> Any:
            if is_none(kinds[position]):
                return cgutils.true_bit if default else cgutils.false_bit
            return context.cast(builder, values[position], kinds[position], types.boolean)

        grows = flag(2, is_none(size) or not is_none(maxlen))
        limit = builder.select(grows, WORD(UNBOUNDED), WORD(FIXED))
        if not is_none(maxlen):
            with builder.if_then(builder.not_(grows), False):
                emit_raise(context, builder, OutOfRangeError, BAD_WINDOW)
            limit = as_word(context, builder, maxlen, values[-2])
            limit = builder.add(limit, builder.ashr(limit, WORD(63)))  # Not to be taken for FIXED.
        count = WORD(0) if is_none(size) else as_word(context, builder, size, values[1])
        inference = builder.select(flag(4, True), WORD(INFER_SHAPE), WORD(INFER_NOTHING))
        new = on_stack(builder, [WORD(0)] * Handle.words)
        words = [
            new,
            count,
            limit,
            inference,
            emit_shape(context, builder, element_shape, values[5]),
        ]
        status = call(builder, layout.create.emit_address(builder), words)
        emit_check(context, builder, status, "TensorArray")
        return emit_handle(context, builder, result, words_at(builder, new))

    return result, emit


def _emit_size(_context: Any, builder: Any, this: Any, *_rest: Any) -> Any:
    return words_of(builder, this)["size"]


declare(
    len,
    lambda array=None, *_: types.int64 if isinstance(array, TensorArrayType) else None,
    lambda context, builder, _sig, args: _emit_size(context, builder, *args),
)


@direct_method("size")
def _size(array: Any, name: Any = None) -> Any:
    return types.int64, _emit_size


@direct_method("identity")
def _identity(array: Any, name: Any = None) -> Any:
    return array, lambda context, builder, this, _: impl_ret_borrowed(context, builder, array, this)


@overload_attribute(TensorArrayType, "element_shape", strict=False)
def _element_shape(array: Any) -> Impl:
    if array.rank is None:
        return lambda array: None
    dims = types.UniTuple(types.int64, array.rank) if array.rank else types.Tuple(())
    return lambda array: known_dims(dims, element_shape(array._store.rules))


@overload_attribute(TensorArrayType, "dynamic_size", strict=False)
def _dynamic_size(array: Any) -> Impl:
    return lambda array: array._limit != FIXED


@overload_attribute(TensorArrayType, "maxlen", strict=False)
def _maxlen(array: Any) -> Impl:
    return lambda array: None if array._limit in (FIXED, UNBOUNDED) else array._limit


@overload_attribute(TensorArrayType, "dtype", strict=False)
def _dtype(array: Any) -> Impl:
    dtype = array.dtype and tensor_type(array.dtype)[0]
    return lambda array: dtype


@overload(bool, strict=False)
def _bool(array: Any) -> Impl | None:
    return (lambda array: array._size > 0) if isinstance(array, TensorArrayType) else None
