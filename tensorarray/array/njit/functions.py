"""`stack`, `concat`, `unstack`, `split` and `get_data` in compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ...kernels.buffers import new_buffer
from ...kernels.faults import NO_MEMORY, Shape, fault
from ...kernels.internals import TypingError
from ...kernels.joining import VIEW_WORDS, check_out, join, joined_shape
from ...kernels.native import Words, local
from ...kernels.system import free, malloc
from ..functions import concat, get_data, split, stack, unstack
from ..storage.cutting import cut
from ..storage.failure import Failure
from ..storage.layout import Handle, Store
from .arguments import (
    NUMBERS,
    SEQUENCES,
    Impl,
    as_integers,
    as_stored,
    is_none,
    named,
    require_integer,
    require_integers,
    require_out,
    storing,
    tensor_type,
)
from .datatype import CompiledDTypeError, CompiledShapeError, TensorArrayType, compiled_dtype
from .methods import declared_dtype
from .primitives import cast, describe, fresh, keep_alive, meminfo_of, outcome
from .records import ndarray_type


def alike(dtype: Any, arrays: Any) -> Any:
    raise TypeError("alike is for compiled code only")


@overload(alike, strict=False)
def _alike_impl(dtype: Any, arrays: Any) -> Impl:
    """Return a sequence whose items have one numba type, an ndarray of `dtype`."""
    if isinstance(arrays, types.BaseTuple) and len(arrays):
        rank = tensor_type(arrays[0])[1]
        item = types.Array(dtype.instance_type, rank, "A", readonly=True)
        if all(isinstance(x, types.Array) and x.dtype == item.dtype for x in arrays):
            uniform = types.UniTuple(item, len(arrays))
            return lambda dtype, arrays: cast(uniform, arrays)
        if len(arrays) == 1:
            return lambda dtype, arrays: (cast(item, np.asarray(as_stored(dtype, arrays[0]))),)
        return lambda dtype, arrays: alike(dtype, arrays[:1]) + alike(dtype, arrays[1:])
    if isinstance(arrays, SEQUENCES) and isinstance(arrays.dtype, types.Array):
        return lambda dtype, arrays: arrays
    return lambda dtype, arrays: [np.asarray(x) for x in arrays]


def item_type(operation: str, arrays: Any) -> tuple[Any, int]:
    if isinstance(arrays, types.Array) and arrays.ndim:
        return arrays.dtype, arrays.ndim - 1
    if not isinstance(arrays, SEQUENCES) or arrays == types.Tuple(()):
        raise CompiledDTypeError(
            f"{operation}: expected a TensorArray, or a list or tuple of arrays, but got {arrays}"
        )
    items = list(arrays) if isinstance(arrays, types.BaseTuple) else [arrays.dtype]
    dtypes, ranks = zip(*map(tensor_type, items))
    if len(set(ranks)) > 1:
        raise CompiledShapeError(f"{operation}: the arrays must have one rank, but have {ranks}")
    return compiled_dtype(np.result_type(*dtypes)), ranks[0]


def _joining(operation: str) -> Impl:
    stacking = int(operation == "stack")

    def function(arrays: Any, axis: Any = 0, out: Any = None) -> Impl:
        if isinstance(arrays, TensorArrayType):
            if stacking:
                return named(operation, lambda arrays, axis=0, out=None: arrays.stack(axis, out))
            return named(operation, lambda arrays, axis=0, out=None: arrays.concat(axis, out))
        require_integer(axis, f"{operation}: axis")
        dtype, rank = item_type(operation, arrays)
        result = ndarray_type(dtype, max(rank + stacking, 1))
        itemsize, has_out = tensor_type(dtype)[0].itemsize, not is_none(out)
        if has_out:
            require_out(operation, out, dtype)

        def impl(arrays: Any, axis: Any = 0, out: Any = None) -> Any:
            items, shape = alike(dtype, arrays), local(Shape)
            count = len(items)
            views = Words(malloc(8 * count * (VIEW_WORDS + 2 * rank) + 8))
            if not views:
                fault(NO_MEMORY, count, 8 * VIEW_WORDS, 0, 0, 0)
                raise Failure(operation)
            room = views + count * VIEW_WORDS
            for number in range(count):
                describe(items[number], views + number * VIEW_WORDS, room + number * 2 * rank)
            status = from_front = joined_shape(shape, views, count, axis, stacking)
            if status >= 0 and has_out:
                status = check_out(out, shape, views, count)
            if status >= 0 and not has_out:
                status = new_buffer(shape, itemsize, 0)
            if status >= 0:
                joined = out if has_out else fresh(result, status, shape)
                status = join(joined, views, count, from_front, stacking)
                keep_alive(items)
                if status >= 0:
                    free(views)
                    return joined
            free(views)
            raise Failure(operation)

        return named(operation, impl)

    return function


def _casting(operation: str) -> Impl:
    def join(arrays: Any, axis: Any = 0, out: Any = None) -> Any:
        raise TypeError("join is for compiled code only")

    overload(join, strict=False)(_joining(operation))

    def function(
        arrays: Any, axis: Any = 0, out: Any = None, dtype: Any = None, casting: Any = None
    ) -> Impl:
        rule: Any = "same_kind" if is_none(casting) else getattr(casting, "literal_value", None)
        if rule not in ("no", "equiv", "safe", "same_kind", "unsafe"):
            raise TypingError(f"{operation}: casting must be written as one of NumPy's five words")
        has_out, target = not is_none(out), declared_dtype(dtype)
        if has_out and target:
            raise CompiledDTypeError(f"{operation}: give out or dtype, but not both")
        is_array = isinstance(arrays, TensorArrayType)
        source = arrays.tensor().dtype if is_array else item_type(operation, arrays)[0]
        target = getattr(out, "dtype", None) if has_out and not is_none(casting) else target
        is_cast = target not in (None, source)
        if is_cast and not np.can_cast(tensor_type(source)[0], tensor_type(target)[0], rule):
            raise CompiledDTypeError(f"{operation}: cannot cast {source} to {target} as {rule!r}")

        def impl(
            arrays: Any, axis: Any = 0, out: Any = None, dtype: Any = None, casting: Any = None
        ) -> Any:
            if not is_cast:
                return join(arrays, axis, out)
            result = join(arrays, axis, None).astype(target)
            if has_out:
                return concat((result,), 0, out)
            return result

        return named(operation, impl)

    return function


overload(stack, strict=False, prefer_literal=True)(_casting("stack"))
overload(concat, strict=False, prefer_literal=True)(_casting("concat"))


def _cut(value: Any, axis: Any, lengths: Any, borrow: Any) -> Any:
    raise TypeError("_cut is for compiled code only")


@overload(_cut, strict=False)
def _cut_impl(value: Any, axis: Any, lengths: Any, borrow: Any) -> Impl:
    operation = "unstack" if is_none(lengths) else "split"
    result = storing(operation, TensorArrayType(None, None), value, is_none(lengths)).result
    dtype = result.dtype

    def impl(value: Any, axis: Any, lengths: Any, borrow: Any) -> Any:
        whole, new = as_stored(dtype, value), local(Handle)
        new.store, new.owns = Store(0), 0
        if cut(new, whole, axis, lengths, borrow, meminfo_of(whole)):
            raise Failure(operation)
        return outcome(result, new)

    return impl


def _require_cuttable(operation: str, value: Any, axis: Any) -> None:
    storing(operation, TensorArrayType(None, None), value, 1)
    require_integer(axis, f"{operation}: axis")


@overload(unstack, strict=False)
def _unstack(value: Any, axis: Any = 0, borrow: Any = False) -> Impl:
    _require_cuttable("unstack", value, axis)
    return lambda value, axis=0, borrow=False: _cut(value, axis, None, borrow)


@overload(split, strict=False)
def _split(value: Any, lengths: Any, axis: Any = 0, borrow: Any = False) -> Impl:
    _require_cuttable("split", value, axis)
    require_integers(lengths, "split: lengths")
    return lambda value, lengths, axis=0, borrow=False: _cut(
        value, axis, as_integers(lengths), borrow
    )


@overload(get_data, strict=False)
def _get_data(value: Any) -> Impl:
    if isinstance(value, TensorArrayType):
        return lambda value: value.stack()
    if isinstance(value, (types.Array, *NUMBERS)):
        return lambda value: value
    return lambda value: np.asarray(value)
