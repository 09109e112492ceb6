"""What kernels need and numba lacks: typed pointers, C calls, stack memory and atomics.

Every value here is one 64-bit word. Nothing in this file can be called from Python.
"""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, signature
from numba.core.typing.templates import builtin_registry as _typing
from numba.extending import models, register_jitable, register_model

WORD = ir.IntType(64)
BYTE = ir.IntType(8)
F = TypeVar("F", bound=Callable[..., Any])


def inlined(function: F) -> F:
    """Mark a helper that is compiled into each kernel that calls it."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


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

    _typing.register_global(callee, types.Function(Template))
    lower_builtin(Template, types.VarArg(types.Any))(emit)


def as_word(context: Any, builder: Any, type_: Any, value: Any) -> Any:
    if isinstance(type_, PointerType):
        return value
    return context.cast(builder, value, type_, types.int64)


def primitive(result: Any = types.int64) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(builder, *words)` into a function that compiled code can call."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def callee(*_args: Any) -> Any:
            raise TypeError(f"{emit.__name__} is for compiled code only")

        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            value = emit(builder, *(as_word(context, builder, *a) for a in zip(sig.args, args)))
            return context.get_dummy_value() if value is None else value

        declare(callee, lambda *_: result, lower)
        return callee

    return define


def pointer(builder: Any, address: Any, item: Any = WORD, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, WORD(offset)), item.as_pointer())


class Inline:
    """Marks a field that lies within its struct and takes this many words."""

    def __init__(self, words: int) -> None:
        self.words = words


def inline(words: int) -> Any:
    return Inline(words)


class Pointer:
    """Subclass it with annotated fields of one word each. `Class(address)` casts."""

    offsets: ClassVar[dict[str, int]]  # In words.
    words: ClassVar[int]

    def __init__(self, address: Any) -> None:
        raise TypeError("pointers are for compiled code only")

    def __init_subclass__(cls) -> None:
        cls.offsets, cls.words = {}, 0
        for name in cls.__annotations__:
            cls.offsets[name] = cls.words
            cls.words += getattr(getattr(cls, name, None), "words", 1)
        declare(cls, lambda _: PointerType(cls), _cast)


def _cast(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return as_word(context, builder, sig.args[0], args[0])


def annotated_type(annotation: str, module: str) -> Any:
    if annotation in ("int", "None"):
        return types.int64 if annotation == "int" else types.void
    return PointerType(getattr(sys.modules[module], annotation))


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


@_typing.register_attr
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


class Words(Pointer):
    """The address of some int64s."""

    def __getitem__(self, index: int) -> int:
        raise NotImplementedError

    def __setitem__(self, index: int, value: int) -> None:
        raise NotImplementedError

    def __add__(self, count: int) -> Self:
        raise NotImplementedError


def _operator(function: Any, count: int, result: Any, emit: Callable[..., Any]) -> None:
    @_typing.register_global(function)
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


def local(layout: Any) -> Any:
    """Return stack memory for a struct, or for a constant number of words. It is not cleared."""
    raise TypeError("local is for compiled code only")


def _local_type(layout: Any) -> Any:
    return PointerType(Words if isinstance(layout, types.Integer) else layout.typing_key)


def _local(_context: Any, builder: Any, sig: Any, _args: Any) -> Any:
    (layout,) = sig.args
    words = layout.literal_value if isinstance(layout, types.Integer) else layout.typing_key.words
    return builder.ptrtoint(cgutils.alloca_once(builder, ir.ArrayType(WORD, words)), WORD)


declare(local, _local_type, _local)


def export(name: str, location: int) -> Callable[[Any], Any]:
    """Name an address, so that cached code finds it in each new process. Return its emitter."""
    name = f"tensorarray.{name}"
    binding.add_symbol(name, location)

    def emit(builder: Any) -> Any:
        known = builder.module.globals.get(name)
        return builder.ptrtoint(known or ir.GlobalVariable(builder.module, BYTE, name), WORD)

    return emit


def call(builder: Any, function: Any, words: Any) -> Any:
    return builder.call(
        pointer(builder, function, ir.FunctionType(WORD, [WORD] * len(words))), words
    )


def instruction(builder: Any, name: str) -> None:
    kind = ir.FunctionType(ir.VoidType(), [])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])


def symbol(name: str, location: int) -> Callable[[], int]:
    """Return a function that gives compiled code this address."""
    return primitive()(export(name, location))


def external(name: str, location: int | None = None) -> Callable[..., int]:
    """Return a C function of words. Of a C `int` result only the low 32 bits mean anything."""
    emit = export(name, location or c_address(name))
    return primitive()(lambda builder, *words: call(builder, emit(builder), words))


_LIBC = ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None)


def c_address(name: str) -> int:
    """Return where Python or the C library has `name`, or 0 if this platform lacks it."""
    found = getattr(ctypes.pythonapi, name, None) or getattr(_LIBC, name, None)
    return ctypes.cast(found or 0, ctypes.c_void_p).value or 0


@primitive()
def address(_builder: Any, value: Any) -> Any:
    return value


@primitive()
def call_address(builder: Any, function: Any, *words: Any) -> Any:
    return call(builder, function, words)


@primitive()
def load_int32(builder: Any, location: Any) -> Any:
    return builder.sext(builder.load(pointer(builder, location, ir.IntType(32))), WORD)


@primitive()
def load_acquire(builder: Any, location: Any) -> Any:
    return builder.load_atomic(pointer(builder, location), "acquire", 8, typ=WORD)


@primitive(types.none)
def store_release(builder: Any, location: Any, value: Any) -> None:
    target = pointer(builder, location)
    store = ir.instructions.StoreAtomicInstr(builder.block, value, target, "release", 8)
    builder._insert(store)  # The builder's own method refuses opaque pointers.


@primitive()
def fetch_add(builder: Any, location: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", pointer(builder, location), amount, "seq_cst")


@primitive(types.boolean)
def compare_and_swap(builder: Any, location: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(pointer(builder, location), expected, value, "seq_cst", "seq_cst")
    return builder.extract_value(outcome, 1)


malloc = external("PyMem_RawMalloc")
calloc = external("PyMem_RawCalloc")
free = external("PyMem_RawFree")
memset = external("memset")
memcpy = external("memcpy")
