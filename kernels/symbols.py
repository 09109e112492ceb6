"""Reads which symbols an object file defines, and which it needs. llvmlite lists only sections."""

from __future__ import annotations

import struct
from collections.abc import Iterator

_ELF, _MACH_O = b"\x7fELF\x02", b"\xcf\xfa\xed\xfe"  # Both for 64 bits.
_SYMBOL_TABLE = 2  # The number of an ELF section's type, and of a Mach-O load command.
_MADE_BY_LOADER = {"_GLOBAL_OFFSET_TABLE_"}


def _name(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode()


def _of_elf(data: bytes) -> Iterator[tuple[str, bool]]:
    order = "<" if data[5] == 1 else ">"
    first, size, count = struct.unpack_from(f"{order}40xQ10xHH", data)
    # Each has its type, start, size, section of names, and number of local symbols.
    header = struct.Struct(f"{order}4xI16xQQII16x")
    sections = [header.unpack_from(data, first + size * k) for k in range(count)]
    entry = struct.Struct(f"{order}I2xH16x")
    for kind, start, length, names, local in sections:
        if kind == _SYMBOL_TABLE:
            for at, section in entry.iter_unpack(data[start + local * entry.size : start + length]):
                yield _name(data, sections[names][1] + at), section != 0


def _of_mach_o(data: bytes) -> Iterator[tuple[str, bool]]:
    command, is_external, kind_bits = 32, 0x1, 0xE
    for _ in range(struct.unpack_from("<16xI", data)[0]):
        kind, size = struct.unpack_from("<II", data, command)
        if kind == _SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", data, command)
            for at, flags in struct.iter_unpack("<IB11x", data[start : start + 16 * count]):
                if flags & is_external:
                    yield _name(data, names + at).removeprefix("_"), flags & kind_bits != 0
        command += size


def needed_by(objects: list[bytes]) -> set[str]:
    """Return the symbols that some of them use and none defines, named as in LLVM's IR."""
    defined, used = set(_MADE_BY_LOADER), set[str]()
    for data in objects:
        if not data.startswith((_ELF, _MACH_O)):
            raise ValueError("it is no object file for 64 bits")
        try:
            for name, is_defined in (_of_elf if data.startswith(_ELF) else _of_mach_o)(data):
                (defined if is_defined else used).add(name)
        except (struct.error, IndexError):
            raise ValueError("the object file is cut short") from None
    return used - defined
