"""The few functions through which kernels reach a system, and each system's module of them.

The module for a system has its name, and two functions that return LLVM's IR:

`functions(target)` defines each of `FUNCTIONS` as `@tensorarray.system.NAME`, with correctly typed
calls to the system's C library. Every argument and result is an i64, whatever the pointer width.

`hooks(constructor, destructor, target)` has the system call an exported library's
`void @on_load()`, `@on_fork()` and `@on_unload()`. It defines the two symbols, which keep those
calls from being dropped, and is parsed as one text with `functions`.

A system that runs Python also has `address_space()`, which defines those of `ADDRESS_SPACE`.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import Protocol, cast

from ...base.errors import ModelError
from ...targets import Target

PREFIX = "tensorarray.system."
# Each function's parameters. Where no result is described, it is 0.
FUNCTIONS = {
    "malloc": "count",  # Gives 0 if there is no memory, or if the count does not fit a size_t.
    "calloc": "count itemsize",
    "free": "start",
    "prefer_huge_pages": "start count",  # A hint. The start is that of a page.
    "release_pages": "start count",  # Whole pages, which stay usable and may lose their contents.
    "nanoseconds": "",  # Of a clock that never goes back.
    "process_id": "",
    "cores": "",  # How many this thread may use. With 1, nothing below but the locals is called.
    "yield_core": "",
    "start_thread": "handle task",  # Runs `task[0](task[1])`, sets `handle[0]`, gives 1 or else 0.
    "join_thread": "handle",
    "init_condition": "condition mutex",  # Each has LOCK_WORDS, and is never destroyed.
    "lock": "mutex",
    "unlock": "mutex",
    "wait": "condition mutex",
    "wake_all": "condition",
    "get_local": "number",  # One of the LOCALS words that each thread has. They start as 0.
    "set_local": "number value",  # The value fits a pointer.
}
ADDRESS_SPACE = {
    "reserve_pages": "count",  # Gives addresses that take no memory, or 0 where they are scarce.
    "commit_pages": "start count",  # Makes reserved pages usable, and gives 1 or else 0.
    "free_pages": "start count",  # All that one call reserved.
}
HUGE_PAGE = 2**21
LOCK_WORDS = 16
LOCALS = 2
BLOCK = LOCALS  # With no system, the only local: the block of the instance that is being called.
BLOCK_HEAD = (
    16  # Its first bytes, with which `malloc` hands out the rest. A fault's record follows.
)


class SystemModule(Protocol):
    def functions(self, target: Target) -> str: ...

    def hooks(self, constructor: str, destructor: str, target: Target) -> str: ...


class HostModule(SystemModule, Protocol):
    def address_space(self) -> str: ...


def module_for(target: Target) -> SystemModule:
    system = target.system
    name = f"{__name__}.{system.name if system.option == 'none' else system.option}"
    if importlib.util.find_spec(name) is None:
        raise ModelError(f"tensorarray has no system calls for {system.name!r}")
    return cast(SystemModule, importlib.import_module(name))


def define(name: str, body: str = "", result: int | str = 0) -> str:
    """Return the IR of one of those functions, whose body may use its parameters by their names."""
    names = (FUNCTIONS | ADDRESS_SPACE)[name].split()
    parameters = ", ".join(f"i64 %{parameter}" for parameter in names)
    return f"define i64 @{PREFIX}{name}({parameters}) nounwind {{\n{body}\nret i64 {result}\n}}\n"
