"""Kernels: C functions of words, shared by all callers.

Compiled code reaches a kernel through a slot that holds its address. So a user's `@njit` function
does not compile the kernels again. One that was not built with the package is compiled by numba on
its first call.
"""

from __future__ import annotations

import contextlib
import ctypes
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import internals, prebuilt
from .native import WORD, call, name_address, pointer, primitive, register
from .resolving import RESOLVE

MAX_ARGUMENTS = 8  # The most that Python passes to a kernel.
FAMILIES: dict[str, list[Family]] = defaultdict(list)  # By their module.


_by_slot: dict[int, tuple[Family, int]] = {}


class Family:
    """Kernels that differ in a compile-time constant. `make(variant)` returns one's function."""

    def __init__(self, make: Callable[[int], Callable[..., Any]], count: int, name: str) -> None:
        self._make, self.count, self.name = make, count, name
        self._compiled: list[Any] = []  # Keeps the machine code alive.
        self._slots = (ctypes.c_int64 * count)()
        first = ctypes.addressof(self._slots)
        _by_slot.update((first + 8 * variant, (self, variant)) for variant in range(count))
        self._first_slot = name_address(name, first)
        self.address = primitive()(self.emit_address)  # `address(variant=0)`, in compiled code.
        FAMILIES[name.rpartition(".")[0]].append(self)

    def function(self, variant: int) -> Callable[..., Any]:
        function = self._make(variant)
        if self.count > 1:
            function.__qualname__ = f"{self.name.rpartition('.')[2]}_{variant}"
        return function

    def resolve(self, variant: int = 0) -> int:
        if not self._slots[variant]:
            _bind_prebuilt()
        if not self._slots[variant]:
            with _signals_held(), internals.compiling():
                if not self._slots[variant]:
                    self._compiled.append(compile_function(self.function(variant)))
                    self._slots[variant] = self._compiled[-1].address
        return self._slots[variant]

    def bind(self, loaded: prebuilt.Loaded) -> None:
        if loaded not in self._compiled:
            self._compiled.append(loaded)
            for variant in range(self.count):
                self._slots[variant] = loaded.address(prebuilt.symbol_for(self.name, variant))

    def emit_address(self, builder: Any, variant: Any = None) -> Any:
        slot = self._first_slot(builder)
        if variant is not None:
            slot = builder.add(slot, builder.mul(variant, WORD(8)))
        target = internals.cgutils.alloca_once_value(builder, builder.load(pointer(builder, slot)))
        with builder.if_then(builder.icmp_signed("==", builder.load(target), WORD(0)), False):
            builder.store(call(builder, _resolver(builder), [slot]), target)
        return builder.load(target)


def _bind_prebuilt() -> None:
    """Fill every slot that can be, so that no kernel calls back into Python for another."""
    for module, families in list(FAMILIES.items()):
        if loaded := prebuilt.load(module):
            for family in families:
                family.bind(loaded)


def compile_function(function: Callable[..., Any], *, caches: bool = True) -> Any:
    with internals.compiling():
        from .registration import annotated_type

        texts = function.__annotations__.values()
        *arguments, result = (annotated_type(text, function.__module__) for text in texts)
        options = {"nopython": True, "error_model": "numpy", "_nrt": False}
        compiled = internals.CFunc(function, (tuple(arguments), result), {}, options)
        if caches:
            digest = prebuilt.source_digest(Path(function.__code__.co_filename).parent)
            internals.use_cache(compiled, function, digest)
        compiled.compile()
    return compiled


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Run the signals' handlers after the block. An error in the midst of numba would spoil it."""
    is_main, caught = threading.current_thread() is threading.main_thread(), list[int]()

    def deliver() -> None:
        for number in dict.fromkeys(caught):
            signal.raise_signal(number)

    with contextlib.ExitStack() as stack:
        stack.callback(deliver)
        for number in signal.valid_signals() if is_main else ():
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: caught.append(number))
        yield


def _fill_slot(slot: int) -> None:
    family, variant = _by_slot[slot]
    family.resolve(variant)


name_address("fill_slot", id(_fill_slot))
name_address("interrupt", id(KeyboardInterrupt))
_resolving = prebuilt.load_text("resolve", RESOLVE)
_resolver = name_address("resolve", _resolving.address("resolve"))


def family(count: int) -> Callable[[Callable[[int], Callable[..., Any]]], Family]:
    return lambda make: Family(make, count, f"{make.__module__}.{make.__name__}")


class Kernel(Family):
    """Call it from compiled code with integers, pointers and arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(lambda _: function, 1, f"{function.__module__}.{function.__name__}")
        self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        register("kernel", self, function)

    def __call__(self, *_args: Any) -> Any:
        raise TypeError("Python calls a kernel through `cpython.Entry`")
