"""Registers with numba what `native` declares. Only this side of the kernels needs numba."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_jitable, register_model

from . import native
from .internals import (
    AbstractTemplate,
    AttributeTemplate,
    builtin_registry,
    cgutils,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    populate_array,
    signature,
)
from .native import WORD, Inline, Pointer, Words, call, local, pointer

_PLAIN_TYPES = {"int": types.int64, "None": types.none, "bool": types.boolean}


def declare(callee: Any, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let compiled code call `callee`. Unlike an overload, this compiles nothing of its own.

    `result(*types)` gives the result's type, or None to leave the call to other definitions.
    """

    class Template(AbstractTemplate):
        key = callee
        prefer_literal = True

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            returned = None if keywords else result(*args)
            return None if returned is None else signature(returned, *args)

        def get_impl_key(self, _signature: Any) -> Any:
            return Template

    builtin_registry.register_global(callee, types.Function(Template))
    lower_builtin(Template, types.VarArg(types.Any))(emit)


def as_word(context: Any, builder: Any, type_: Any, value: Any) -> Any:
    if isinstance(type_, PointerType):
        return value
    return context.cast(builder, value, type_, types.int64)


def annotated_type(annotation: str, module: str) -> Any:
    return _PLAIN_TYPES.get(annotation) or PointerType(getattr(sys.modules[module], annotation))


class PointerType(types.Type):
    def __init__(self, layout: type[Pointer]) -> None:
        self.layout = layout
        super().__init__(f"{layout.__name__}*")

    @property
    def key(self) -> Any:
        return self.layout


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        super().__init__(manager, type_, WORD)


@builtin_registry.register_attr
class _Fields(AttributeTemplate):
    key = PointerType

    def generic_resolve(self, type_: PointerType, name: str) -> Any:
        annotation = type_.layout.__annotations__.get(name)
        return annotation and annotated_type(annotation, type_.layout.__module__)


@lower_getattr_generic(PointerType)
def _get_field(context: Any, builder: Any, type_: PointerType, value: Any, name: str) -> Any:
    offset = 8 * type_.layout.offsets[name]
    if isinstance(getattr(type_.layout, name, None), Inline):
        return builder.add(value, WORD(offset))
    return builder.load(pointer(builder, value, WORD, offset))


@lower_setattr_generic(PointerType)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    field = pointer(builder, args[0], WORD, 8 * sig.args[0].layout.offsets[name])
    builder.store(as_word(context, builder, sig.args[1], args[1]), field)


def _operator(function: Any, count: int, result: Any, emit: Callable[..., Any]) -> None:
    @builtin_registry.register_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: tuple[Any, ...], _keywords: Any) -> Any:
            if len(args) == count and isinstance(args[0], PointerType):
                return signature(result or args[0], args[0], *[types.int64] * (count - 1))
            return None

    @lower_builtin(function, PointerType, *[types.int64] * (count - 1))
    def lower(context: Any, builder: Any, _sig: Any, args: Any) -> Any:
        value = emit(builder, *args)
        return context.get_dummy_value() if result == types.none else value


def _item(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(pointer(builder, address), [index])


_operator(operator.getitem, 2, types.int64, lambda b, p, i: b.load(_item(b, p, i)))
_operator(operator.setitem, 3, types.none, lambda b, p, i, x: b.store(x, _item(b, p, i)))
_operator(operator.add, 2, None, lambda b, p, i: b.ptrtoint(_item(b, p, i), WORD))
_operator(bool, 1, types.boolean, lambda b, p: b.icmp_signed("!=", p, WORD(0)))
_operator(operator.not_, 1, types.boolean, lambda b, p: b.icmp_signed("==", p, WORD(0)))


def _local_type(layout: Any) -> Any:
    return PointerType(Words if isinstance(layout, types.Integer) else layout.typing_key)


def _local(_context: Any, builder: Any, sig: Any, _args: Any) -> Any:
    (layout,) = sig.args
    words = layout.literal_value if isinstance(layout, types.Integer) else layout.typing_key.words
    return builder.ptrtoint(cgutils.alloca_once(builder, ir.ArrayType(WORD, words)), WORD)


declare(local, _local_type, _local)


def _words(context: Any, builder: Any, type_: Any, value: Any) -> list[Any]:
    if hasattr(type_, "kernel_words"):  # A type from a higher layer says how it is passed.
        return type_.kernel_words(context, builder, value)
    if isinstance(type_, types.Array):
        return [emit_view(context, builder, type_, value)]
    return [WORD(0) if type_ == types.none else as_word(context, builder, type_, value)]


def on_stack(builder: Any, words: Any) -> Any:
    memory = cgutils.alloca_once(builder, ir.ArrayType(WORD, max(len(words), 1)))
    for position, word in enumerate(words):
        builder.store(word, cgutils.gep_inbounds(builder, memory, 0, position))
    return builder.ptrtoint(memory, WORD)


def emit_ndarray(context: Any, builder: Any, type_: Any, meminfo: Any, data: Any, dims: Any) -> Any:
    """Return a packed ndarray, without counting a reference."""
    array = context.make_array(type_)(context, builder)
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(type_.dtype)))
    strides = [itemsize] * type_.ndim
    for axis in reversed(range(type_.ndim - 1)):
        strides[axis] = builder.mul(strides[axis + 1], dims[axis + 1])
    data = builder.inttoptr(data, array.data.type)
    populate_array(array, data, dims, strides, itemsize, meminfo)
    return array._getvalue()


def emit_view(context: Any, builder: Any, type_: Any, value: Any) -> Any:
    """Describe an array or a number on the stack. It is good while the array lives."""
    if isinstance(type_, types.Record):
        return on_stack(builder, [builder.ptrtoint(value, WORD), WORD(type_.size), *[WORD(0)] * 3])
    if not isinstance(type_, types.Array):
        model = context.data_model_manager[type_]
        data = cgutils.alloca_once_value(builder, model.as_data(builder, value))
        itemsize = WORD(context.get_abi_sizeof(model.get_data_type()))
        return on_stack(builder, [builder.ptrtoint(data, WORD), itemsize, *[WORD(0)] * 3])
    array = context.make_array(type_)(context, builder, value)
    dims, strides = (
        on_stack(builder, cgutils.unpack_tuple(builder, part, type_.ndim))
        for part in (array.shape, array.strides)
    )
    data = builder.ptrtoint(array.data, WORD)
    return on_stack(builder, [data, array.itemsize, WORD(type_.ndim), dims, strides])


class _Registrar:
    def helper(self, function: Callable[..., Any]) -> None:
        register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)

    def layout(self, layout: type[Pointer]) -> None:
        declare(
            layout,
            lambda _: PointerType(layout),
            lambda context, builder, sig, args: as_word(context, builder, sig.args[0], args[0]),
        )

    def primitive(self, callee: Any, result: Any, emit: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            value = emit(builder, *(as_word(context, builder, *a) for a in zip(sig.args, args)))
            return context.get_dummy_value() if value is None else value

        declare(callee, lambda *_: _PLAIN_TYPES.get(result, result), lower)

    def kernel(self, kernel: Any, function: Callable[..., Any]) -> None:
        result = annotated_type(function.__annotations__["return"], function.__module__)

        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            value = emit_call(kernel, context, builder, sig.args, args)
            return context.get_dummy_value() if result == types.none else value

        declare(kernel, lambda *_: result, lower)


def emit_call(kernel: Any, context: Any, builder: Any, kinds: Any, args: Any) -> Any:
    words = [word for pair in zip(kinds, args) for word in _words(context, builder, *pair)]
    return call(builder, kernel.emit_address(builder), words)


native.start_registering(_Registrar())
