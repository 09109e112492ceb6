"""Records that an array gives, and its ndarrays of records.

Numba's own record is a bare pointer, which neither keeps its memory alive nor can be read-only.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import (
    box,
    lower_builtin,
    lower_cast,
    models,
    overload,
    overload_attribute,
    overload_classmethod,
    overload_method,
    register_model,
)

from ...kernels.internals import (
    AbstractTemplate,
    AttributeTemplate,
    Conversion,
    RefType,
    TypingError,
    as_dtype,
    builtin_registry,
    cgutils,
    impl_ret_borrowed,
    iternext_impl,
    lower_getattr_generic,
    lower_setattr_generic,
    signature,
)
from ...kernels.native import WORD, pointer
from ...kernels.registration import declare, emit_ndarray


class RecordView(types.Type):
    def __init__(self, record: Any, mutable: bool = False) -> None:
        self.record, self.mutable = record, mutable
        super().__init__(f"{'' if mutable else 'readonly '}view of {record}")

    def can_convert_to(self, _context: Any, other: Any) -> Any:
        return Conversion.unsafe if other == self.record else None

    def unify(self, _context: Any, other: Any) -> RecordView | None:
        if getattr(other, "record", other) != self.record:
            return None
        return RecordView(self.record, self.mutable and other.mutable)

    def name_of(self, key: Any) -> str | None:
        """Return the field that a literal name or position stands for."""
        key, names = getattr(key, "literal_value", None), list(self.record.fields)
        key = names[key] if type(key) is int and -len(names) <= key < len(names) else key
        return key if key in names else None

    def member(self, name: str | None) -> Any:
        if name is None or name not in self.record.fields:
            return None
        kind = self.record.typeof(name)
        if isinstance(kind, types.NestedArray):
            aligned = not any(n % as_dtype(kind.dtype).alignment for n in self._places(name))
            return ndarray_type(kind.dtype, kind.ndim, "C", not self.mutable, aligned)
        return RecordView(kind, self.mutable) if isinstance(kind, types.Record) else kind

    def _places(self, name: str) -> tuple[int, int]:
        return self.record.offset(name), self.record.size


class Records(types.Array):
    """An ndarray like any other, but that each record taken from it is a `RecordView`."""

    def __init__(self, dtype: Any, ndim: int, layout: str, readonly: bool, aligned: bool) -> None:
        self.plain = types.Array(dtype, ndim, layout, readonly, aligned=aligned)
        super().__init__(dtype, ndim, layout, readonly, f"{self.plain} of views", aligned)

    @staticmethod
    def like(array: Any) -> Any:
        readonly = not array.mutable
        return ndarray_type(array.dtype, array.ndim, array.layout, readonly, array.aligned)

    def copy(self, *args: Any, **changes: Any) -> Any:
        return self.like(self.plain.copy(*args, **changes))

    def unify(self, context: Any, other: Any) -> Any:
        unified = self.plain.unify(context, other)
        return None if unified is None else self.like(unified)

    @property
    def item(self) -> RecordView:
        return RecordView(self.dtype, self.mutable)

    @property
    def iterator_type(self) -> Any:
        return _RecordIterator(self) if self.ndim == 1 else super().iterator_type


class _RecordIterator(types.SimpleIteratorType):
    def __init__(self, array: Records) -> None:
        self.array_type = array
        super().__init__(f"iter({array})", array.item)


def ndarray_type(
    dtype: Any, ndim: int, layout: str = "C", readonly: bool = False, aligned: bool = True
) -> Any:
    """Return the type of an ndarray that the library gives."""
    if isinstance(dtype, types.Record):
        return Records(dtype, ndim, layout, readonly, aligned)
    return types.Array(dtype, ndim, layout, readonly, aligned=aligned)


register_model(Records)(models.ArrayModel)
register_model(_RecordIterator)(models.ArrayIterator)


@register_model(RecordView)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("data", types.int64)]
        super().__init__(manager, type_, members)


def emit_element(context: Any, builder: Any, type_: Any, meminfo: Any, at: Any, dims: Any) -> Any:
    """Return a new reference to the ndarray, the record or the number at an address."""
    if isinstance(type_, types.Array):
        value = emit_ndarray(context, builder, type_, meminfo, at, dims)
    elif isinstance(type_, RecordView):
        view = context.make_helper(builder, type_)
        view.meminfo, view.data = meminfo, at
        value = view._getvalue()
    else:
        place = pointer(builder, at, context.get_data_type(type_))
        value = context.unpack_value(builder, type_, place, align=1)
    return impl_ret_borrowed(context, builder, type_, value)


@builtin_registry.register_attr
class _Fields(AttributeTemplate):
    key = RecordView

    def generic_resolve(self, type_: RecordView, name: str) -> Any:
        return type_.member(name)


@lower_getattr_generic(RecordView)
def _get_field(context: Any, builder: Any, type_: RecordView, value: Any, name: str) -> Any:
    view = context.make_helper(builder, type_, value)
    at = builder.add(view.data, WORD(type_.record.offset(name)))
    dims = [WORD(dim) for dim in getattr(type_.record.typeof(name), "shape", ())]
    return emit_element(context, builder, type_.member(name), view.meminfo, at, dims)


@lower_setattr_generic(RecordView)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    """`readonly` has refused this already where the view is read-only."""
    (view, given), value = sig.args, args[1]
    if isinstance(given, RecordView):
        given, value = given.record, _as_record(context, builder, given, given.record, value)
    store = context.get_setattr(name, signature(types.none, view.record, given))
    store(builder, [_as_record(context, builder, view, view.record, args[0]), value])


def _item_type(view: Any, key: Any = None, *_rest: Any) -> Any:
    return view.member(view.name_of(key)) if isinstance(view, RecordView) else None


def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _get_field(context, builder, sig.args[0], args[0], sig.args[0].name_of(sig.args[1]))


def _set_item_type(*args: Any) -> Any:
    return None if _item_type(*args) is None else types.none


def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    view, key, given = sig.args
    field = signature(types.none, view, types.unliteral(given))
    _set_field(context, builder, field, [args[0], args[2]], view.name_of(key))
    return context.get_dummy_value()


declare(operator.getitem, _item_type, _get_item)
declare(operator.setitem, _set_item_type, _set_item)


def _emit_item(context: Any, builder: Any, kind: Records, index_kind: Any, *args: Any) -> Any:
    plain = signature(kind.dtype, kind.plain, index_kind)
    at = builder.ptrtoint(context.get_function(operator.getitem, plain)(builder, args), WORD)
    meminfo = context.make_array(kind)(context, builder, args[0]).meminfo
    return emit_element(context, builder, kind.item, meminfo, at, [])


@builtin_registry.register_global(operator.getitem)
class _Indexing(AbstractTemplate):
    metadata = {"target": "cpu"}  # noqa: RUF012  # So it is tried before numba's own, generic one.

    def generic(self, args: tuple[Any, ...], _keywords: Any) -> Any:
        if not isinstance(args[0], Records):
            return None
        getitem = self.context.resolve_value_type(operator.getitem)
        plain = getitem.get_call_type(self.context, (args[0].plain, args[1]), {})
        is_record = plain.return_type == args[0].dtype
        return signature(args[0].item, args[0], plain.args[1]) if is_record else None

    def get_impl_key(self, _signature: Any) -> Any:
        return _Indexing


@lower_builtin(_Indexing, Records, types.Any)
def _index(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _emit_item(context, builder, *sig.args, *args)


@lower_builtin("iternext", _RecordIterator)
@iternext_impl(RefType.NEW)
def _next(context: Any, builder: Any, sig: Any, args: Any, result: Any) -> None:
    kind, iterator = sig.args[0].array_type, context.make_helper(builder, sig.args[0], args[0])
    shape = context.make_array(kind)(context, builder, iterator.array).shape
    index = builder.load(iterator.index)
    remains = builder.icmp_signed("<", index, builder.extract_value(shape, 0))
    result.set_valid(remains)
    with builder.if_then(remains, True):
        result.yield_(_emit_item(context, builder, kind, types.intp, iterator.array, index))
        builder.store(builder.add(index, WORD(1)), iterator.index)


@overload_classmethod(Records, "_allocate", strict=False)
def _allocate(cls: Any, size: Any, alignment: Any) -> Any:
    """Numba asks each subclass of its ndarray type for this, to make copies."""
    return lambda cls, size, alignment: types.Array._allocate(size, alignment)


@overload_attribute(Records, "flat", strict=False)
def _flat(array: Any) -> Any:
    if array.mutable and array.layout != "C":
        raise TypingError("these records are not contiguous: index them, or use ravel() to read")
    return lambda array: array.ravel()


@overload_method(Records, "item", strict=False)
def _only_item(array: Any) -> Any:
    def impl(array: Any) -> Any:
        if array.size != 1:
            raise ValueError("item(): can only convert an array of size 1 to a Python scalar")
        return array.ravel()[0]

    return impl


# Inlined, since no function can return an iterator.
@overload(np.ndenumerate, {"no_cfunc_wrapper": True}, strict=False, target="cpu", inline="always")
def _enumerate(array: Any) -> Any:
    if isinstance(array, Records):
        return lambda array: zip(np.ndindex(array.shape), array.ravel())
    return None


@lower_cast(Records, Records)
@lower_cast(Records, types.Array)
@lower_cast(types.Array, Records)
def _same_memory(_context: Any, _builder: Any, _source: Any, _target: Any, value: Any) -> Any:
    return value


@lower_cast(RecordView, RecordView)
def _same_view(_context: Any, _builder: Any, _source: Any, _target: Any, value: Any) -> Any:
    return value


@lower_cast(types.Record, RecordView)
def _as_view(context: Any, builder: Any, _source: Any, target: Any, value: Any) -> Any:
    view = context.make_helper(builder, target)
    view.meminfo, view.data = cgutils.voidptr_t(None), builder.ptrtoint(value, WORD)
    return view._getvalue()


@lower_cast(RecordView, types.Record)
def _as_record(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.inttoptr(builder.extract_value(value, 1), context.get_value_type(target))


@box(RecordView)
def _box(type_: RecordView, value: Any, c: Any) -> Any:
    copy = c.box(type_.record, _as_record(c.context, c.builder, type_, type_.record, value))
    c.context.nrt.decref(c.builder, type_, value)
    return copy
