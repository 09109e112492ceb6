"""Copies of one run of bytes, from a single item to more than the cache holds."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from ..targets import IS_X86
from . import internals
from .native import BYTE, WORD, Words, inlined, instruction, pointer, primitive, symbol
from .system import PAGE, memcpy

# Measured by bench/test_sweep.py; see docs/performance.md.
PARALLEL_BYTES = 384 * 1024  # From here a second thread pays for waking it.
PART_BYTES = 128 * 1024  # Long beside the cost of claiming a part, short enough to balance.
_MOST_PARTS = 64  # Eight for each thread; more balance no better.
STREAM_BYTES = 16 * 1024 * 1024  # From here the result would only push the source out of cache.
# Intel's prefetcher follows one stream in each page, so reading four at once is a third faster.
_PAGES = 4
_is_intel = ctypes.c_int64(IS_X86 and not binding.get_host_cpu_name().startswith("znver"))
_interleaves = symbol("interleaves", ctypes.addressof(_is_intel))
_INLINE_BYTES = 512  # Up to here a loop of 64-byte moves beats the call to memcpy.


def _load(builder: Any, source: Any, width: int) -> Any:
    kind = ir.VectorType(BYTE, width) if width > 8 else ir.IntType(8 * width)
    return builder.load(pointer(builder, source, kind), align=1)


def fixed_move(width: int) -> Callable[[int, int], None]:
    """Return a primitive that copies `width` bytes."""

    def emit(builder: Any, target: Any, source: Any) -> None:
        value = _load(builder, source, width)
        builder.store(value, pointer(builder, target, value.type), align=1)

    return primitive("None")(emit)


_move_1, _move_2, _move_4, _move_8, _move_16, _move_32, _move_64 = map(
    fixed_move, (1, 2, 4, 8, 16, 32, 64)
)


@inlined
def move(target: int, source: int, count: int) -> None:
    """Copy bytes. A short run is two moves that may overlap, which beats calling memcpy."""
    if count > 64:
        if count > _INLINE_BYTES:
            memcpy(target, source, count)
        else:
            done = 0
            while done < count - 64:
                _move_64(target + done, source + done)
                done += 64
            _move_64(target + count - 64, source + count - 64)
    elif count >= 32:
        _move_32(target, source)
        _move_32(target + count - 32, source + count - 32)
    elif count >= 16:
        _move_16(target, source)
        _move_16(target + count - 16, source + count - 16)
    elif count >= 8:
        _move_8(target, source)
        _move_8(target + count - 8, source + count - 8)
    elif count >= 4:
        _move_4(target, source)
        _move_4(target + count - 4, source + count - 4)
    elif count >= 2:
        _move_2(target, source)
        _move_2(target + count - 2, source + count - 2)
    elif count:
        _move_1(target, source)


@primitive("None")
def _stream_lines(builder: Any, target: Any, source: Any, lines: Any) -> None:
    bypass_cache = builder.module.add_metadata([ir.IntType(32)(1)])
    with internals.cgutils.for_range(builder, lines) as loop:
        offset = builder.mul(loop.index, WORD(64))
        value = _load(builder, builder.add(source, offset), 64)
        line = pointer(builder, builder.add(target, offset), value.type)
        builder.store(value, line, align=64).set_metadata("nontemporal", bypass_cache)


@primitive("None")
def _prefetch(builder: Any, location: Any) -> None:
    """Ask for a line in the level 2 cache. Any address is harmless."""
    line, number = pointer(builder, location, BYTE), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [line.type, number, number, number])
    function = internals.cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [line, number(0), number(2), number(1)])


@primitive("None")
def finish_streaming(builder: Any) -> None:
    if IS_X86:
        instruction(builder, "llvm.x86.sse.sfence")
    else:
        builder.fence("seq_cst")


@inlined
def stream(target: int, source: int, count: int) -> None:
    """Copy at least 64 bytes around the cache. Call `finish_streaming` before anyone reads them."""
    head = -target & 63
    tail = head + ((count - head) & -64)
    memcpy(target, source, head)
    done = head
    while Words(_interleaves())[0] and tail - done >= _PAGES * PAGE:
        for start in range(done, done + PAGE, 128):
            for page in range(_PAGES):
                at = start + page * PAGE
                _prefetch(source + at + _PAGES * PAGE)
                _prefetch(source + at + _PAGES * PAGE + 64)
                _stream_lines(target + at, source + at, 2)
        done += _PAGES * PAGE
    _stream_lines(target + done, source + done, (tail - done) >> 6)
    memcpy(target + tail, source + tail, count - tail)


@inlined
def parts_for(total: int) -> int:
    """Return how many parts a copy of `total` bytes is worth cutting into."""
    return 1 if total < PARALLEL_BYTES else min(total // PART_BYTES, _MOST_PARTS)
