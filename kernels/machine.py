"""What kernels must know of the machine. In an exported library these are constants."""

from __future__ import annotations

import ctypes

from .native import Pointer, inlined, symbol


class Machine(Pointer):
    pointer_bytes: int
    is_bare: int  # With no system, each instance lives in one block, which it fills as it is made.


_own = (ctypes.c_int64 * Machine.words)(ctypes.sizeof(ctypes.c_void_p), 0)
_machine = symbol("machine", ctypes.addressof(_own))


@inlined
def pointer_bytes() -> int:
    return Machine(_machine()).pointer_bytes


@inlined
def is_bare() -> bool:
    return Machine(_machine()).is_bare != 0
