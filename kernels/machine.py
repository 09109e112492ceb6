"""What kernels must know of the machine. In an exported library these are constants."""

from __future__ import annotations

import ctypes

from .native import Pointer, Words, inlined, symbol


class Machine(Pointer):
    pointer_bytes: int
    is_bare: int  # With no system, each instance lives in one block, which it fills as it is made.


_own = (ctypes.c_int64 * Machine.words)(ctypes.sizeof(ctypes.c_void_p), 0)
_machine = symbol("machine", ctypes.addressof(_own))
_POINTER_BYTES, _IS_BARE = Machine.offsets.values()  # LLVM folds an index, but not a field.


@inlined
def pointer_bytes() -> int:
    return Words(_machine())[_POINTER_BYTES]


@inlined
def is_bare() -> bool:
    return Words(_machine())[_IS_BARE] != 0
