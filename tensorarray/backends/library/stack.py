"""Bounds the stack that a library for a Cortex-M uses, by reading its object files."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

_SYMBOL_TABLE, _FUNCTION = 2, 2
_OUTSIDE = 512  # For the compiler's helpers and the C library's mathematics.


def _functions(elf: bytes) -> Iterator[tuple[str, list[bytes]]]:
    """Yield each function's name and runs of instructions. Symbols mark the data between those."""
    (table,), (count,) = struct.unpack_from("<I", elf, 32), struct.unpack_from("<H", elf, 48)
    sections = [struct.unpack_from("<10I", elf, table + 40 * k) for k in range(count)]
    _, _, _, _, start, size, names, *_ = next(x for x in sections if x[1] == _SYMBOL_TABLE)
    functions, marks = [], []
    for at, value, length, info, _, section in struct.iter_unpack("<IIIBBH", elf[start:][:size]):
        at += sections[names][4]
        name = elf[at : elf.index(0, at)].decode()
        if name.startswith(("$t", "$d")):
            marks.append((sections[section][4] + value, name[1] == "t"))
        elif info & 15 == _FUNCTION and length:
            functions.append((name, sections[section][4] + (value & -2), length))
    for name, first, length in functions:
        inner = sorted(mark for mark in marks if first <= mark[0] < first + length)
        edges = [(first, True), *inner, (first + length, False)]
        yield name, [elf[a:b] for (a, is_code), (b, _) in pairwise(edges) if is_code]


def _expanded(bits: int) -> int:
    """Return the number that 12 bits of a Thumb-2 instruction stand for."""
    return bits if bits < 256 else (128 | bits & 127) << (32 - (bits >> 7))


def _pushed(code: bytes) -> Iterator[int]:
    """Yield the bytes that each instruction takes from the stack."""
    halves = iter(struct.unpack(f"<{len(code) // 2}H", code))
    for first in halves:
        second = next(halves, 0) if first >= 0xE800 else 0
        number = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 255
        if first & 0xFE00 == 0xB400:  # push
            yield 4 * (first & 0x1FF).bit_count()
        elif first & 0xFF80 == 0xB080:  # sub sp
            yield 4 * (first & 127)
        elif first == 0xE92D:  # push.w
            yield 4 * second.bit_count()
        elif first == 0xF84D and second & 0xF00 == 0xD00:  # str, with a decrement first
            yield second & 255
        elif first & 0xFFBF == 0xED2D:  # vpush
            yield 4 * (second & 255)
        elif first & 0xFBFF in (0xF1AD, 0xF2AD) and second & 0x8F00 == 0xD00:  # sub.w and subw
            yield number if first & 0x200 else _expanded(number)
        elif first == 0x46A5:  # mov sp, r4, which aligns it
            yield 64


def stack_bound(model: Iterable[bytes], kernels: bytes) -> int:
    """No function is entered twice at once, and no loop nest calls another."""
    frames = [
        (name.rpartition(".")[2], sum(sum(_pushed(run)) for run in runs))
        for elf in (*model, kernels)
        for name, runs in _functions(elf)
    ]
    nests = [size for name, size in frames if name.startswith("nest")]
    total = sum(size for _, size in frames) - sum(nests) + max(nests, default=0) + _OUTSIDE
    return total + -total % 64
