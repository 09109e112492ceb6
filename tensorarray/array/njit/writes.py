"""A write in steps, so that `a = a.write(i, x)` counts no references and can reuse memory.

Each count is atomic, and costs as much as copying a small element. Numba cancels a pair of them
only if nothing between the two can raise. So `rewrites` splits the call, and numba drops the old
handle and the value between the steps:

    item = prepare(own, x)              converts and checks the value, if it needs that
    taken = take(a)                     gains a reference, which cancels against dropping `a`
    done = try_write(taken, i, item)    never raises, so making and dropping a view cancel too
    a = finish_write(type, done)        hands the reference to the new handle, or raises

If the reference that was taken is the only one, nothing else sees the store. Numba cannot cancel
the count of another handle or a view across `finish_write`, which may release an unknown pointer.

The kernel's own first case, the next row in order, is done without the call, below the slot `stop`.
That is 0 until a kernel has left this very handle at the end of a store with no log. A loop that
`leases` has cleared checks nothing else, below the slot `leased`. That is 0 in every other handle.
Nor does it tell the store of each row. A file's is told, so that it misses none if the loop raises,
and there `leased` is negated.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from numba import types

from ...base.errors import ShapeError
from ...kernels.internals import (
    as_dtype,
    cgutils,
    emit_overload,
    emit_raise,
    impl_ret_borrowed,
    store_atomically,
)
from ...kernels.native import BYTE, WORD, View, call, instruction, pointer
from ...kernels.registration import PointerType, as_word, emit_view, on_stack
from ...kernels.strided import copy_strided
from ..storage import writing
from ..storage.failure import Failure
from ..storage.layout import Store
from ..storage.leasing import lease, write_ahead
from ..storage.rules import Rules
from .arguments import NUMBERS, Storing, checked, require_integer, storing, tensor_type
from .datatype import (
    MEMBERS,
    MEMINFO,
    NAMES,
    CompiledDTypeError,
    ElementIteratorType,
    TensorArrayType,
    as_handle,
    as_members,
    field,
    from_members,
    members_of,
    words_at,
    words_of,
)
from .direct import direct_method
from .filing import emit_expect
from .primitives import dims_at, emit_merge, named_type, typed
from .records import RecordView

SEEN = 8 * (Store.offsets["rules"] + Rules.offsets["seen"])
_SHORT_BYTES = 65536  # A longer element may be worth several threads.
_TAKEN = types.UniTuple(types.int64, MEMBERS)
_DONE = types.UniTuple(types.int64, MEMBERS + 1)  # The last is a meminfo to release, 0 or a fault.


def plan_write(array: TensorArrayType, value: Any) -> Storing:
    if isinstance(array.dtype, types.Record) and isinstance(value, types.BaseTuple):
        _fields(array.dtype, value)
        return Storing(array.with_rank(0), array.dtype, None)
    return storing("write", array, value)


def _fields(record: Any, value: Any) -> list[tuple[str, Any, Any]]:
    """Pair each item of a tuple with its field: the name, the field's type and the item's."""
    names = as_dtype(record).names
    if len(value) != len(names) or getattr(value, "fields", names) != names:
        raise CompiledDTypeError(f"write: expected the fields {list(names)}, but got {value}")
    for name, item in zip(names, value):
        kind = record.typeof(name)
        dtype, rank = getattr(kind, "dtype", kind), getattr(kind, "ndim", 0)
        plan = plan_write(TensorArrayType(kind if rank == 0 else dtype, rank), item)
        if plan.result.dtype != plan.own:
            raise CompiledDTypeError(f"field {name!r}: {plan.problem}")
    return [(name, record.typeof(name), item) for name, item in zip(names, value)]


def is_prepared(own: Any, value: Any) -> bool:
    if isinstance(value, types.Array):
        return value.dtype == own
    return getattr(value, "record", value) == own


def prepared_type(own: Any, value: Any) -> Any:
    """Return the type in which a value is written: an ndarray, a number or a record."""
    if is_prepared(own, value):
        return value
    plan = plan_write(TensorArrayType(own, None), value)
    dtype, rank = plan.result.dtype, plan.result.rank
    if isinstance(value, types.Array):  # As `astype` gives it.
        return value.copy(dtype, layout="F" if value.layout == "F" else "C", readonly=False)
    return types.Array(dtype, rank, "C") if rank else dtype


def emit_prepare(context: Any, builder: Any, own: Any, kind: Any, value: Any) -> Any:
    if is_prepared(own, kind):
        return impl_ret_borrowed(context, builder, kind, value)
    result = prepared_type(own, kind)
    if isinstance(own, types.Record):
        room = cgutils.alloca_once(builder, context.get_data_type(own))
        cgutils.memset(builder, room, WORD(own.size), 0)
        _fill(context, builder, own, kind, value, builder.ptrtoint(room, WORD))
        return room
    if isinstance(kind, NUMBERS) and not storing("write", TensorArrayType(own, 0), kind).problem:
        return context.cast(builder, value, kind, result)
    kinds = types.literal("write"), types.NumberClass(own), kind
    values = context.get_dummy_value(), context.get_dummy_value(), value
    given, item = emit_overload(context, builder, checked, kinds, values)
    return context.cast(builder, item, given, result)


def _fill(context: Any, builder: Any, record: Any, kind: Any, value: Any, start: Any) -> None:
    for position, (name, member, item_kind) in enumerate(_fields(record, kind)):
        at = builder.add(start, WORD(record.offset(name)))
        own = member.dtype if isinstance(member, types.NestedArray) else member
        item = emit_prepare(
            context, builder, own, item_kind, builder.extract_value(value, position)
        )
        prepared = prepared_type(own, item_kind)
        data, dims, _ = _layout(context, builder, prepared, item)
        wanted = getattr(member, "shape", ())
        fits = _all(builder, [builder.icmp_signed("==", a, WORD(b)) for a, b in zip(dims, wanted)])
        with builder.if_then(builder.not_(fits), False):
            context.nrt.decref(builder, prepared, item)
            emit_raise(
                context, builder, ShapeError, f"write: field {name!r} must be {list(wanted)}"
            )
        if getattr(prepared, "layout", "C") == "C":
            _copy(builder, at, data, WORD(as_dtype(record)[name].itemsize))
        else:
            view = emit_view(context, builder, prepared, item)
            call(builder, copy_strided.emit_address(builder), [at, WORD(0), view])
        context.nrt.decref(builder, prepared, item)


def _all(builder: Any, conditions: list[Any]) -> Any:
    return functools.reduce(builder.and_, conditions, cgutils.true_bit)


def _copy(builder: Any, target: Any, source: Any, count: Any) -> None:
    target, source = (pointer(builder, address, BYTE) for address in (target, source))
    cgutils.raw_memcpy(builder, target, source, count, 1)


def _layout(context: Any, builder: Any, kind: Any, item: Any) -> tuple[Any, list[Any], list[Any]]:
    """Return a prepared value's address, dims and strides."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, item)
        dims, strides = (
            cgutils.unpack_tuple(builder, x, kind.ndim) for x in (array.shape, array.strides)
        )
        return builder.ptrtoint(array.data, WORD), dims, strides
    if isinstance(kind, RecordView):
        return builder.extract_value(item, 1), [], []
    if not isinstance(kind, types.Record):
        item = cgutils.alloca_once_value(builder, context.get_value_as_data(builder, kind, item))
    return builder.ptrtoint(item, WORD), [], []


def _emit_view(context: Any, builder: Any, kind: Any, item: Any) -> Any:
    if isinstance(kind, RecordView):
        kind, item = kind.record, context.cast(builder, item, kind, kind.record)
    return emit_view(context, builder, kind, item)


@typed(lambda _: PointerType(View))
def view_of_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _emit_view(context, builder, sig.args[0], args[0])


def emit_take(context: Any, builder: Any, type_: Any, array: Any) -> list[Any]:
    context.nrt.incref(builder, type_, array)
    return members_of(builder, array)


def _stop(b: Any, a: dict[str, Any]) -> Any:
    store, most = (
        a["store"],
        b.select(b.icmp_signed("<", a["limit"], WORD(0)), a["size"], a["limit"]),
    )
    end, slots = b.add(a["start"], most), field(b, Store, store, "slots")
    is_in_order = b.icmp_signed("==", a["version"], field(b, Store, store, "prefix"))
    has_rows = b.icmp_unsigned("<", field(b, Store, store, "row"), WORD(_SHORT_BYTES))
    stop = b.select(b.icmp_signed("<", end, slots), end, slots)
    return b.select(b.and_(is_in_order, has_rows), stop, WORD(0))


def _publish(b: Any, store: Any, name: str, version: Any) -> None:
    b.store(version, pointer(b, store, WORD, 8 * Store.offsets[name]))


def _emit_hand_back(b: Any, store: Any, version: Any, leased: Any) -> None:
    with b.if_then(b.icmp_signed("!=", leased, WORD(0))):
        _publish(b, store, "prefix", version)
        store_atomically(
            b, version, pointer(b, store, WORD, 8 * Store.offsets["claimed"]), "release"
        )


def _steps_left(context: Any, b: Any, kind: Any, value: Any) -> Any:
    """Return how many more items an iterator has, or 0 if that is not known."""
    if isinstance(kind, types.EnumerateType | types.ZipType):
        members = context.make_helper(b, kind, value)
        if isinstance(kind, types.EnumerateType):
            return _steps_left(context, b, kind.source_type, members.iter)
        counts = [_steps_left(context, b, x, members[k]) for k, x in enumerate(kind.source_types)]
        return functools.reduce(lambda x, y: b.select(b.icmp_signed("<", x, y), x, y), counts)
    if isinstance(kind, types.RangeIteratorType):
        return as_word(
            context, b, kind.yield_type, b.load(context.make_helper(b, kind, value).count)
        )
    if isinstance(kind, types.ArrayIterator):
        members = context.make_helper(b, kind, value)
        shape = context.make_array(kind.array_type)(context, b, members.array).shape
        return b.sub(b.extract_value(shape, 0), b.load(members.index))
    if isinstance(kind, ElementIteratorType):
        members = context.make_helper(b, kind, value)
        return b.sub(words_of(b, members.array)["size"], b.load(members.position))
    return WORD(0)


class Leasing(NamedTuple):
    only_appends: bool
    iterator: tuple[Any, Any]  # Its type, which may be None's, and its value.


def emit_try(
    context: Any,
    b: Any,
    taken: list[Any],
    index: Any,
    kind: Any,
    item: Any,
    leasing: Leasing | None = None,
) -> list[Any]:
    """With no index, it appends."""
    meminfo, *members, leased, rows, stop = taken
    store, version, start, size, limit = words = list(as_handle(b, members).values())
    index = size if index is None else index
    data, dims, strides = _layout(context, b, kind, item)
    dtype = tensor_type(kind)[0]
    count = WORD(dtype.itemsize)
    conditions = []
    equal = list(zip(dims, dims_at(b, b.add(store, WORD(SEEN)), len(dims))))
    if not (leasing and leasing.only_appends):
        conditions.append(b.icmp_unsigned("<=", index, size))
        equal.append((b.add(start, index), version))
    if not leasing:
        equal += [
            (b.load(pointer(b, meminfo)), WORD(1)),
            (field(b, Store, store, "claimed"), version),
        ]
    for dim, stride in zip(dims[::-1], strides[::-1]):
        equal += [(stride, count)] * (kind.layout != "C")
        count = b.mul(count, dim)
    conditions += [b.icmp_signed("==", *pair) for pair in equal]
    fits, longer = _all(b, conditions), b.add(size, b.zext(b.icmp_signed("==", index, size), WORD))
    ways: list[tuple[Any, tuple[str, ...]]] = [(stop, ("prefix", "claimed"))]
    if leasing:
        ways = [(leased, ()), (b.neg(leased), ("prefix",))]
    done, branches = b.append_basic_block("written"), []
    for end, published in ways:
        with b.if_then(b.and_(fits, b.icmp_signed("<", version, end)), True):
            _copy(b, b.add(rows, b.mul(version, count)), data, count)
            newer = b.add(version, WORD(1))
            handle = as_members(b, dict(zip(NAMES, [store, newer, start, longer, limit])))
            for name in published:
                _publish(b, store, name, newer)
            branches.append(([meminfo, *handle, leased, rows, stop, WORD(0)], b.block))
            b.branch(done)
    emit_expect(context, b, store, dtype)
    changed, view = on_stack(b, [*words, WORD(0)]), _emit_view(context, b, kind, item)
    if leasing:
        _emit_hand_back(b, store, version, leased)
        later = _steps_left(context, b, *leasing.iterator)
        status = call(b, write_ahead.emit_address(b), [changed, index, view, later])
    else:
        status = call(b, writing.write_over.emit_address(b), [changed, index, view])
    new = words_at(b, changed)
    owner, first = (field(b, Store, new["store"], name) for name in ("meminfo", "data"))
    outcome = b.select(b.icmp_signed("!=", owner, meminfo), meminfo, status)
    end = b.select(b.icmp_signed("==", status, WORD(0)), _stop(b, new), WORD(0))
    held = call(b, lease.emit_address(b), [changed, index, end]) if leasing else WORD(0)
    branches.append(([owner, *as_members(b, new), held, first, end, outcome], b.block))
    b.branch(done)
    b.position_at_end(done)
    return emit_merge(b, *branches)


def emit_finish(context: Any, builder: Any, type_: Any, done: list[Any]) -> Any:
    *members, outcome = done

    def release(word: Any) -> None:
        context.nrt.decref(builder, MEMINFO, builder.inttoptr(word, cgutils.voidptr_t))

    with builder.if_then(builder.icmp_signed("!=", outcome, WORD(0)), False):
        with builder.if_then(builder.icmp_signed("<", outcome, WORD(0)), False):
            release(members[0])
            emit_raise(context, builder, Failure, "write")
        release(outcome)
        instruction(builder, "llvm.sideeffect")  # Or LLVM joins this release with the value's.
    return from_members(context, builder, type_, members)


@typed(lambda own, value: prepared_type(own.instance_type, value))
def prepare(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return emit_prepare(context, builder, sig.args[0].instance_type, sig.args[1], args[1])


@typed(lambda _: _TAKEN)
def take(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(array or bound method)"""
    kind = getattr(sig.args[0], "this", sig.args[0])
    return context.make_tuple(builder, _TAKEN, emit_take(context, builder, kind, args[0]))


def _trying(*, leases: bool, only_appends: bool = False) -> Any:
    @typed(lambda *_: _DONE)
    def step(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        """(taken, index or None, item, iterator or None)"""
        is_append = sig.args[1] == types.none
        index = None if is_append else as_word(context, builder, sig.args[1], args[1])
        leasing = Leasing(only_appends, (sig.args[3], args[3])) if leases else None
        taken = cgutils.unpack_tuple(builder, args[0])
        done = emit_try(context, builder, taken, index, sig.args[2], args[2], leasing)
        return context.make_tuple(builder, _DONE, done)

    return step


try_write, try_leased_write = _trying(leases=False), _trying(leases=True)
try_leased_append = _trying(leases=True, only_appends=True)


@typed(lambda _: types.none)
def publish(context: Any, builder: Any, _sig: Any, args: Any) -> Any:
    """(array): let its store know of the rows that were written under a lease."""
    _, store, version, *_, leased, _, _ = members_of(builder, args[0])
    with builder.if_then(builder.icmp_signed(">", leased, WORD(0))):
        _publish(builder, store, "prefix", version)
    return context.get_dummy_value()


@typed(lambda holder: holder)
def hand_back(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(array or bound method): the same, with no lease."""
    kind = getattr(sig.args[0], "this", sig.args[0])
    meminfo, store, version, *rest, leased, rows, stop = members_of(builder, args[0])
    _emit_hand_back(builder, store, version, leased)
    context.nrt.incref(builder, kind, args[0])  # After the branch, so that numba can cancel it.
    members = [meminfo, store, version, *rest, WORD(0), rows, stop]
    return from_members(context, builder, kind, members)


@typed(named_type)
def finish_write(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return emit_finish(context, builder, sig.return_type, cgutils.unpack_tuple(builder, args[1]))


@typed(named_type)
def no_handle(context: Any, _builder: Any, sig: Any, _args: Any) -> Any:
    """(type): a value that holds no reference, for a variable that is not read again."""
    return context.get_constant_null(sig.return_type)


@direct_method("write")
def _write(array: Any, index: Any, value: Any, name: Any = None) -> Any:
    if index is not None:
        require_integer(index, "write: index")
    result, own, _ = plan_write(array, value)

    def emit(context: Any, builder: Any, this: Any, at: Any, given: Any, _name: Any) -> Any:
        kind, item = prepared_type(own, value), emit_prepare(context, builder, own, value, given)
        slot = None if index is None else as_word(context, builder, index, at)
        done = emit_try(
            context, builder, emit_take(context, builder, array, this), slot, kind, item
        )
        context.nrt.decref(builder, kind, item)
        return emit_finish(context, builder, result, done)

    return result, emit


@direct_method("append")
def _append(array: Any, value: Any, name: Any = None) -> Any:
    result, emit = _write(array, None, value)
    return result, lambda context, builder, this, *rest: emit(context, builder, this, None, *rest)
