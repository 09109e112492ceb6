"""The methods that give an element or an ndarray, in compiled code."""

from __future__ import annotations

import operator
from typing import Any

from numba import types

from ...base.errors import ShapeError
from ...kernels.faults import Shape
from ...kernels.internals import cgutils, emit_overload, emit_raise, impl_ret_borrowed
from ...kernels.native import WORD, View, call, pointer
from ...kernels.registration import as_word, declare, emit_call, emit_ndarray, emit_view, on_stack
from ..storage import reading
from ..storage.layout import Store
from ..storage.reading import COPY_ADVICE, MUST_SHARE
from .arguments import (
    as_integers,
    is_none,
    literal_flag,
    require_integer,
    require_integers,
    require_out,
    tensor_type,
)
from .datatype import TensorArrayType, field, members_of, words_of
from .direct import direct_method
from .primitives import dims_at, emit_check, emit_merge
from .records import emit_element
from .writes import SEEN


def _room(builder: Any, words: int) -> Any:
    return builder.ptrtoint(cgutils.alloca_once(builder, WORD, max(words, 1)), WORD)


def emit_read(context: Any, builder: Any, type_: Any, array: Any, index: Any) -> Any:
    """The reference is counted after the two branches meet, so that numba can cancel it."""
    b, a = builder, words_of(builder, array)
    store, slot = a["store"], b.add(a["start"], index)
    row = field(b, Store, store, "row")
    is_row = b.and_(b.icmp_unsigned("<", index, a["size"]), b.icmp_signed(">=", row, WORD(0)))
    is_in_order = b.and_(
        b.icmp_signed("<", slot, a["version"]),
        b.icmp_signed("<=", a["version"], field(b, Store, store, "prefix")),
    )
    with b.if_else(b.and_(is_row, is_in_order), True) as (in_place, otherwise):
        with in_place:
            at = b.add(members_of(b, array)[-2], b.mul(slot, row))
            fast = [at, *dims_at(b, b.add(store, WORD(SEEN)), type_.rank)], b.block
        with otherwise:
            shape, itemsize = _room(b, Shape.words), WORD(tensor_type(type_.dtype)[0].itemsize)
            kinds = [type_, *[types.int64] * 3]
            at = emit_call(reading.read, context, b, kinds, [array, index, shape, itemsize])
            emit_check(context, b, at, "read")
            slow = [at, *dims_at(b, shape, type_.rank)], b.block
    merged = emit_merge(b, fast, slow)
    return emit_element(context, b, type_.element, b.extract_value(array, 0), merged[0], merged[1:])


@direct_method("read")
def _read(array: Any, index: Any, name: Any = None) -> Any:
    require_integer(index, "read: index")

    def emit(context: Any, builder: Any, this: Any, at: Any, _name: Any) -> Any:
        return emit_read(context, builder, array, this, as_word(context, builder, index, at))

    return array.element, emit


def _item_type(array: Any, index: Any = None, *_rest: Any) -> Any:
    is_read = isinstance(array, TensorArrayType) and isinstance(index, types.Integer)
    return array.element if is_read else None


def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    index, size = (
        as_word(context, builder, sig.args[1], args[1]),
        words_of(builder, args[0])["size"],
    )
    if sig.args[1].signed:
        from_end = builder.add(index, size)
        index = builder.select(builder.icmp_unsigned("<", from_end, size), from_end, index)
    return emit_read(context, builder, sig.args[0], args[0], index)


declare(operator.getitem, _item_type, _get_item)


def _emit_join(
    context: Any, builder: Any, array: Any, this: Any, result: Any, *words: Any
) -> tuple[Any, Any]:
    """Return the status, and what makes the ndarray if that is 0. `words` are `joined`'s."""
    rank, itemsize = result.ndim, WORD(tensor_type(result.dtype)[0].itemsize)
    shape, owner = _room(builder, 1 + 2 * rank), _room(builder, 1)
    dims = builder.add(shape, WORD(8))
    view = on_stack(
        builder, [WORD(0), itemsize, WORD(rank), dims, builder.add(dims, WORD(8 * rank))]
    )
    handle = array.kernel_words(context, builder, this)
    status = call(builder, reading.joined.emit_address(builder), [*handle, *words, view, owner])

    def make() -> Any:
        new = builder.load(pointer(builder, owner))
        is_shared = builder.icmp_signed("==", new, WORD(0))
        with builder.if_then(is_shared):
            context.nrt.incref(builder, array, this)
        old = builder.extract_value(this, 0)
        meminfo = builder.select(is_shared, old, builder.inttoptr(new, old.type))
        data = field(builder, View, view, "data")
        return emit_ndarray(context, builder, result, meminfo, data, dims_at(builder, shape, rank))

    return status, make


@direct_method("gather")
def _gather(array: Any, indices: Any, name: Any = None) -> Any:
    require_integers(indices, "gather: indices")
    result = array.tensor(1, readonly=False)

    def emit(context: Any, builder: Any, this: Any, given: Any, _name: Any) -> Any:
        kind, slots = emit_overload(context, builder, as_integers, [indices], [given])
        words = emit_view(context, builder, kind, slots), WORD(0), WORD(1), WORD(0)
        status, make = _emit_join(context, builder, array, this, result, *words)
        context.nrt.decref(builder, kind, slots)
        emit_check(context, builder, status, "gather")
        return make()

    return result, emit


def _joining(operation: str) -> Any:
    stacking = int(operation != "concat")

    def method(
        array: Any, axis: Any = None, out: Any = None, copy: Any = None, name: Any = None
    ) -> Any:
        if not is_none(axis):
            require_integer(axis, f"{operation}: axis")
        copying = literal_flag(copy, "copy")
        sharing = MUST_SHARE if copying is False else int(not copying)
        result = array.tensor(stacking or array.rank == 0, readonly=not copying)
        if not is_none(out):
            require_out(operation, out, array.dtype)

        def emit(context: Any, builder: Any, this: Any, *given: Any) -> Any:
            along = WORD(0) if is_none(axis) else as_word(context, builder, axis, given[0])
            words = WORD(0), along, WORD(stacking)
            if is_none(out):
                status, make = _emit_join(
                    context, builder, array, this, result, *words, WORD(sharing)
                )
                emit_check(context, builder, status, operation)
                return make()
            with builder.if_then(cgutils.true_bit if copying is False else cgutils.false_bit):
                emit_raise(context, builder, ShapeError, f"{operation}: {COPY_ADVICE}")
            kinds = [array, *[types.int64] * 3, out]
            status = emit_call(reading.collect, context, builder, kinds, [this, *words, given[1]])
            emit_check(context, builder, status, operation)
            return impl_ret_borrowed(context, builder, out, given[1])

        return result if is_none(out) else out, emit

    return method


for _name in ("stack", "concat"):
    direct_method(_name)(_joining(_name))


@direct_method("get_data")
def _get_data(array: Any) -> Any:
    return _joining("get_data")(array)
