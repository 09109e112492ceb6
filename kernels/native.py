"""What kernels need and numba lacks: typed pointers, C calls, stack memory and atomics.

Every value here is one 64-bit word. Nothing in this file can be called from Python.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from llvmlite import binding, ir

from . import internals

WORD = ir.IntType(64)
BYTE = ir.IntType(8)
F = TypeVar("F", bound=Callable[..., Any])


_pending: list[tuple[str, tuple[Any, ...]]] = []
_registrars: list[Any] = []  # The one of `registration`, once that has imported numba.


def register(kind: str, *details: Any) -> None:
    """Describe a helper, a layout, a primitive or a kernel to numba, now or once it is needed."""
    if _registrars:
        getattr(_registrars[0], kind)(*details)
    else:
        _pending.append((kind, details))


def start_registering(registrar: Any) -> None:
    _registrars.append(registrar)
    for kind, details in _pending:
        register(kind, *details)


def inlined(function: F) -> F:
    """Mark a helper that is compiled into each kernel that calls it."""
    register("helper", function)
    return function


def primitive(result: Any = "int") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(builder, *words)` into a function that compiled code can call.

    `result` is "int", "bool", "None" or one of numba's types.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def callee(*_args: Any) -> Any:
            raise TypeError(f"{emit.__name__} is for compiled code only")

        register("primitive", callee, result, emit)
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
        register("layout", cls)


class Words(Pointer):
    """The address of some int64s."""

    def __getitem__(self, index: int) -> int:
        raise NotImplementedError

    def __setitem__(self, index: int, value: int) -> None:
        raise NotImplementedError

    def __add__(self, count: int) -> Self:
        raise NotImplementedError


def local(layout: Any) -> Any:
    """Return stack memory for a struct, or for a constant number of words. It is not cleared."""
    raise TypeError("local is for compiled code only")


class View(Pointer):
    """How a kernel receives an ndarray."""

    data: int
    itemsize: int
    rank: int
    dims: Words
    strides: Words


def name_address(name: str, location: int) -> Callable[[Any], Any]:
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
    builder.call(internals.cgutils.get_or_insert_function(builder.module, kind, name), [])


def symbol(name: str, location: int) -> Callable[[], int]:
    """Return a function that gives compiled code this address."""
    return primitive()(name_address(name, location))


def external(name: str, location: int | None = None) -> Callable[..., int]:
    """Return a C function of words, by default Python's. Of an `int` result, only 32 bits count."""
    if location is None:
        location = ctypes.cast(getattr(ctypes.pythonapi, name, 0), ctypes.c_void_p).value
    if not location:
        raise ImportError(f"tensorarray needs the C function {name}, which this Python lacks")
    emit = name_address(name, location)
    return primitive()(lambda builder, *words: call(builder, emit(builder), words))


@primitive()
def address(_builder: Any, value: Any) -> Any:
    return value


@primitive()
def call_address(builder: Any, function: Any, *words: Any) -> Any:
    return call(builder, function, words)


@primitive()
def wrapping_add(builder: Any, first: Any, second: Any) -> Any:
    """Numba's own `+` tells LLVM that it never overflows."""
    return builder.add(first, second)


@primitive()
def load_int32(builder: Any, location: Any) -> Any:
    return builder.sext(builder.load(pointer(builder, location, ir.IntType(32))), WORD)


@primitive()
def dim_at(builder: Any, dims: Any, axis: Any) -> Any:
    """Return `dims[axis]`, in a loop over axes that LLVM is to leave as small as it is.

    It vectorises no atomic load, and unrolls no loop with a convergent call. Both are free.
    """
    kind = ir.FunctionType(ir.VoidType(), [])
    nothing = internals.cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
    builder.call(nothing, [], attrs=("convergent",))
    return builder.load_atomic(
        builder.gep(pointer(builder, dims), [axis]), "monotonic", 8, typ=WORD
    )


@primitive()
def load_pointer(builder: Any, location: Any) -> Any:
    """Read one of C's pointers, which in an exported library may be narrower than a word."""
    return builder.ptrtoint(
        builder.load(pointer(builder, location, BYTE.as_pointer()), align=4), WORD
    )


@primitive("None")
def store_pointer(builder: Any, location: Any, value: Any) -> None:
    kind = BYTE.as_pointer()
    builder.store(builder.inttoptr(value, kind), pointer(builder, location, kind), align=4)


@primitive()
def load_byte(builder: Any, location: Any) -> Any:
    return builder.zext(builder.load(pointer(builder, location, BYTE)), WORD)


@primitive("None")
def store_byte(builder: Any, location: Any, value: Any) -> None:
    builder.store(builder.trunc(value, BYTE), pointer(builder, location, BYTE))


@primitive()
def load_acquire(builder: Any, location: Any) -> Any:
    return builder.load_atomic(pointer(builder, location), "acquire", 8, typ=WORD)


@primitive("None")
def store_release(builder: Any, location: Any, value: Any) -> None:
    internals.store_atomically(builder, value, pointer(builder, location), "release")


@primitive()
def fetch_add(builder: Any, location: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", pointer(builder, location), amount, "seq_cst")


@primitive("bool")
def compare_and_swap(builder: Any, location: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(pointer(builder, location), expected, value, "seq_cst", "seq_cst")
    return builder.extract_value(outcome, 1)
