"""Reads a Mach-O file's load commands, and mends the dylibs that Zig links."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path

LC_SYMTAB, LC_SEGMENT_64, LC_CODE_SIGNATURE, LC_DYLD_INFO_ONLY = 0x2, 0x19, 0x1D, 0x80000022
_EDGE = re.compile(rb"([^\0]+)\0([\x80-\xff]*[\0-\x7f])")  # A label, and a node's place as LEB128.


def load_commands(data: bytes | bytearray) -> Iterator[tuple[int, int, int]]:
    """Yield the kind, the place and the length of each."""
    at = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        kind, length = struct.unpack_from("<II", data, at)
        yield kind, at, length
        at += length


def _edges(data: bytearray, node: int) -> list[re.Match[bytes]]:
    """The node of the exports' trie is not itself a symbol, so its second byte is their count."""
    edges, at = [], node + 2
    for _ in range(data[node + 1]):
        edge = _EDGE.match(data, at)
        assert edge
        edges.append(edge)
        at = edge.end()
    return edges


def _sign_again(data: bytearray, signature: int, start: int, stop: int) -> None:
    """An ad hoc signature is only a digest of each page, so renew those of the changed bytes."""
    directory = signature + struct.unpack_from(">I", data, signature + 16)[0]
    digests, limit, power = struct.unpack_from(">16xI12xI3xB", data, directory)
    for page in range(start >> power, (stop >> power) + 1):
        at = directory + digests + 32 * page
        if piece := data[page << power : min((page + 1) << power, limit)]:
            data[at : at + 32] = hashlib.sha256(piece).digest()


def hide_linkers_symbols(path: Path) -> None:
    """Stop a dylib from exporting `___dso_handle` and `__mh_dylib_header`, as Zig makes it do.

    A program that links with it must get its own, which C++ needs for its static objects. They
    are the only exports that start with two underscores, so one edge of the trie leads to both.
    """
    data = bytearray(path.read_bytes())
    commands = {kind: at for kind, at, _ in load_commands(data)}
    (trie,) = struct.unpack_from("<I", data, commands[LC_DYLD_INFO_ONLY] + 40)
    (first,) = _edges(data, trie)
    if first[1] != b"_":
        return
    node = trie + sum((byte & 127) << 7 * k for k, byte in enumerate(first[2]))
    edges = _edges(data, node)
    kept, stop = [bytes(edge[0]) for edge in edges if edge[1][:1] != b"_"], edges[-1].end()
    data[node:stop] = bytes([0, len(kept), *b"".join(kept)]).ljust(stop - node, b"\0")
    if LC_CODE_SIGNATURE in commands:
        (signature,) = struct.unpack_from("<I", data, commands[LC_CODE_SIGNATURE] + 8)
        _sign_again(data, signature, node, stop)
    path.write_bytes(data)
