"""The parts of WebAssembly's binary format that are written without LLVM."""

from __future__ import annotations

from pathlib import Path

from ....base.errors import ModelError
from ..description import Description

_MOST_WEIGHT_BYTES = 2**30 - 2**24  # Engines refuse a module above 1 GiB. The rest is for code.
_START = b"\0asm\1\0\0\0"
_CUSTOM, _IMPORTS, _DATA = 0, 2, 11
_SEGMENTS, _SYMBOLS = 5, 8  # Parts of the section "linking", whose version is 2.
_DATA_SYMBOL, _HIDDEN, _ALIGNMENT_BITS = 1, 4, 6


def _number(value: int) -> bytes:
    """Unsigned LEB128."""
    return bytes([value]) if value < 128 else bytes([128 | value & 127]) + _number(value >> 7)


def _sized(contents: bytes) -> bytes:
    return _number(len(contents)) + contents


def _section(kind: int, contents: bytes) -> bytes:
    return bytes([kind]) + _sized(contents)


def custom_section(name: str, contents: bytes = b"") -> bytes:
    return _section(_CUSTOM, _sized(name.encode()) + contents)


def write_weights(path: Path, name: str, description: Description) -> None:
    """Write an object file that defines `NAME.weights`, with no copy of them in memory."""
    size, symbol = description.weight_bytes, f"{name}.weights".encode()
    if size > _MOST_WEIGHT_BYTES:
        raise ModelError(
            f"a WebAssembly module holds at most {_MOST_WEIGHT_BYTES:,} bytes of weights, but the "
            f"model has {size:,}. Use a smaller model, or another target."
        )
    memory = b"\1" + _sized(b"env") + _sized(b"__linear_memory") + b"\2\0\0"
    segment = b"\1\0\x41\0\x0b" + _number(size)  # There is one, at `i32.const 0`.
    head = _START + _section(_IMPORTS, memory)
    head += bytes([_DATA]) + _number(len(segment) + size) + segment
    symbols = bytes([1, _DATA_SYMBOL, _HIDDEN]) + _sized(symbol) + b"\0\0" + _number(size)
    segments = b"\1" + _sized(b".rodata." + symbol) + bytes([_ALIGNMENT_BITS, 0])
    linking = b"\2" + _section(_SYMBOLS, symbols) + _section(_SEGMENTS, segments)
    description.write_weights(path, head, size, custom_section("linking", linking))
