"""What an exported library does as it is loaded, forked and unloaded."""

from __future__ import annotations

from typing import Any

from ...base.generator import hashed
from ...kernels.binding import Kernel
from ...kernels.native import WORD, primitive
from ...kernels.system import nanoseconds, process_id
from ...kernels.threads import forget_workers, stop_workers
from .records import Library


class _Bits:
    """A word of LLVM's IR, with the operators that `hashed` needs."""

    def __init__(self, builder: Any, word: Any) -> None:
        self._builder, self.word = builder, word

    def __mul__(self, factor: int) -> _Bits:
        return _Bits(self._builder, self._builder.mul(self.word, WORD(factor)))

    def __rshift__(self, count: int) -> _Bits:
        return _Bits(self._builder, self._builder.lshr(self.word, WORD(count)))

    def __xor__(self, other: _Bits) -> _Bits:
        return _Bits(self._builder, self._builder.xor(self.word, other.word))


@primitive()
def hash_word(builder: Any, word: Any) -> Any:
    return hashed(_Bits(builder, word)).word


@Kernel
def on_load(library: Library) -> int:
    library.process.salt = hash_word(nanoseconds() ^ process_id() << 32)
    return 0


@Kernel
def on_fork(library: Library) -> int:
    """Runs in the child."""
    library.process.forks += 1
    forget_workers()
    return on_load(library)


@Kernel
def on_unload() -> int:
    stop_workers()
    return 0
