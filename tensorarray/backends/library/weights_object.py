"""The object file that holds a library's weights, as the symbol `NAME.weights`.

LLVM would hold several copies of the weights, so it writes an object with a stand-in for them. Its
headers are then made to describe the real ones, which go straight to the file.
"""

from __future__ import annotations

import hashlib
import struct
from pathlib import Path

from ...base.memory import CACHE_LINE
from ...targets import Target
from .description import Description
from .linking import compiled
from .mach_o import LC_SEGMENT_64, LC_SYMTAB, load_commands

_STAND_IN = hashlib.sha512(b"weights").digest()
_ELF, _MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"


def _appended(small: bytes, size: int) -> tuple[bytes, bytes]:
    """In ELF and COFF a section's contents may be anywhere, so the weights end the file."""
    start = len(small) + -len(small) % CACHE_LINE
    old, new = (small.index(_STAND_IN), len(_STAND_IN)), (start, size)
    if small.startswith(_ELF):
        span = struct.Struct("<QQ" if small[4] == 2 else "<II")  # By the file's class.
        before, found, after = small.rpartition(span.pack(*old))
    else:  # COFF's section headers come first, and have the size ahead of the offset.
        span, new = struct.Struct("<II"), new[::-1]
        before, found, after = small.partition(span.pack(*old[::-1]))
    assert found
    return (before + span.pack(*new) + after).ljust(start, b"\0"), b""


def _inserted(small: bytes, size: int) -> tuple[bytes, bytes]:
    """In Mach-O the sections lie together, so the weights take the stand-in's place, the last."""
    start = small.index(_STAND_IN)
    head = bytearray(small[:start])

    def grow(kind: str, *places: int) -> None:
        for place in places:
            (old,) = struct.unpack_from(kind, head, place)
            struct.pack_into(kind, head, place, old + size - len(_STAND_IN))

    for command, at, length in load_commands(small):
        if command == LC_SEGMENT_64:  # `vmsize`, `filesize`, and the last section's `size`.
            grow("<Q", at + 32, at + 48, at + length - 40)
        elif command == LC_SYMTAB:
            grow("<I", at + 8, at + 16)  # `symoff` and `stroff`.
    return bytes(head), small[start + len(_STAND_IN) :]


def write_weights(path: Path, name: str, description: Description, target: Target) -> None:
    """Write it as ELF, COFF or Mach-O, whichever the target has."""
    text = "\\" + _STAND_IN.hex("\\")
    symbol = f'@{name}.weights = hidden constant [64 x i8] c"{text}", align {CACHE_LINE}'
    small, size = compiled(symbol, target), max(description.weight_bytes, len(_STAND_IN))
    head, tail = (_inserted if small.startswith(_MACH_O) else _appended)(small, size)
    description.write_weights(path, head, size, tail)
