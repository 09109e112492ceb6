"""Makes handles and ndarrays from the words that kernels return."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types

from ...kernels.faults import Shape
from ...kernels.internals import TypingError, cgutils, emit_raise, impl_ret_borrowed
from ...kernels.native import WORD, View, pointer
from ...kernels.registration import PointerType, as_word, declare, emit_ndarray, on_stack
from ..storage.failure import Failure
from ..storage.layout import Handle
from .datatype import CompiledDTypeError, emit_handle, field, words_at


def typed(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        declare(emit, result, emit)
        return emit

    return define


def named_type(reference: Any, *_args: Any) -> Any:
    return reference.instance_type


def _words(context: Any, builder: Any, sig: Any, args: Any, start: int) -> list[Any]:
    return [as_word(context, builder, *pair) for pair in zip(sig.args[start:], args[start:])]


def emit_merge(builder: Any, *branches: tuple[list[Any], Any]) -> list[Any]:
    """Return phi nodes for branches that meet here, each given as its words and last block."""
    merged = [builder.phi(WORD) for _ in branches[0][0]]
    for words, block in branches:
        for phi, word in zip(merged, words):
            phi.add_incoming(word, block)
    return merged


def emit_check(context: Any, builder: Any, status: Any, operation: str) -> None:
    with builder.if_then(builder.icmp_signed("<", status, WORD(0)), False):
        emit_raise(context, builder, Failure, operation)


@typed(lambda _: PointerType(Handle))
def fork(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(array): a copy of its handle, for a kernel to change. It is good while the array lives."""
    return sig.args[0].kernel_words(context, builder, args[0])[0]


@typed(named_type)
def outcome(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(type, handle, what must live until now): the array that a kernel has made of the handle."""
    array = emit_handle(context, builder, sig.return_type, words_at(builder, args[1]))
    with builder.if_then(
        builder.icmp_signed("==", field(builder, Handle, args[1], "owns"), WORD(0))
    ):
        context.nrt.incref(builder, sig.return_type, array)
    return array


def shape_rank(shape: Any, role: str) -> int | None:
    """Check a shape that is given as a tuple of integers and Nones, or as None."""
    if shape == types.none or isinstance(shape, types.Omitted) or shape is None:
        return None
    if not isinstance(shape, types.BaseTuple):
        raise TypingError(f"in compiled code {role} must be a tuple, so that its rank is known")
    if not all(isinstance(dim, types.Integer | types.NoneType) for dim in shape):
        raise CompiledDTypeError(f"a dim of {role} must be an integer or None, but it is {shape}")
    return len(shape)


def emit_shape(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, types.BaseTuple):
        return on_stack(builder, [WORD(-1)])
    pairs = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)))
    dims = [WORD(-1) if k == types.none else as_word(context, builder, k, x) for k, x in pairs]
    return on_stack(builder, [WORD(len(dims)), *dims])


@typed(lambda _: PointerType(Shape))
def as_shape(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return emit_shape(context, builder, sig.args[0], args[0])


def dims_at(builder: Any, shape: Any, rank: int) -> list[Any]:
    return [builder.load(pointer(builder, shape, WORD, 8 + 8 * axis)) for axis in range(rank)]


@typed(named_type)
def fresh(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(type, meminfo, shape): the ndarray on a new buffer, taking over the kernel's reference."""
    word, shape = _words(context, builder, sig, args, 1)
    meminfo, type_ = builder.inttoptr(word, cgutils.voidptr_t), sig.return_type
    data = builder.ptrtoint(context.nrt.meminfo_data(builder, meminfo), WORD)
    return emit_ndarray(context, builder, type_, meminfo, data, dims_at(builder, shape, type_.ndim))


@typed(named_type)
def known_dims(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(tuple type, shape): its dims, all -1 if its rank is not known yet."""
    is_known = builder.icmp_signed(">=", builder.load(pointer(builder, args[1])), WORD(0))
    dims = [
        builder.select(is_known, d, WORD(-1))
        for d in dims_at(builder, args[1], len(sig.return_type))
    ]
    return context.make_tuple(builder, sig.return_type, dims)


@typed(named_type)
def cast(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(type, value)"""
    value = context.cast(builder, args[1], sig.args[1], sig.return_type)
    return impl_ret_borrowed(context, builder, sig.return_type, value)


@typed(lambda _: types.int64)
def meminfo_of(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.ptrtoint(
        context.make_array(sig.args[0])(context, builder, args[0]).meminfo, WORD
    )


@typed(lambda *_: types.none)
def describe(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(ndarray, view, room): fill a View that lasts; its dims and strides go in `room`."""
    view, room = _words(context, builder, sig, args, 1)
    array, rank = context.make_array(sig.args[0])(context, builder, args[0]), sig.args[0].ndim
    sizes = [
        w
        for part in (array.shape, array.strides)
        for w in cgutils.unpack_tuple(builder, part, rank)
    ]
    for position, word in enumerate(sizes):
        builder.store(word, pointer(builder, room, WORD, 8 * position))
    fields = {
        "data": builder.ptrtoint(array.data, WORD),
        "itemsize": array.itemsize,
        "rank": WORD(rank),
        "dims": room,
        "strides": builder.add(room, WORD(8 * rank)),
    }
    for name, word in fields.items():
        builder.store(word, pointer(builder, view, WORD, 8 * View.offsets[name]))
    return context.get_dummy_value()


@typed(lambda *_: types.none)
def keep_alive(context: Any, _builder: Any, _sig: Any, _args: Any) -> Any:
    """Numba frees a value after its last use, and does not see uses of its address."""
    return context.get_dummy_value()
