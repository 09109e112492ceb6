"""How a kernel fails: it records the facts and returns a negative ticket for them.

Text is slow to compile, so Python makes the message, and only when there is a fault.
"""

from __future__ import annotations

import ctypes
import threading
import zlib

from .binding import Kernel
from .machine import is_bare
from .native import Pointer, Words, dim_at, external, fetch_add, inline, inlined, symbol
from .system import get_local
from .systems import BLOCK, BLOCK_HEAD

MAX_DIMS = 66  # NumPy's limit, and room for one axis more.
KEPT = 128  # A ticket is good until this many later faults.
TEMPLATES: dict[int, tuple[str, str]] = {}


class Shape(Pointer):
    """A rank of -1 is unknown, and a dim of -1 is free."""

    rank: int
    dims: Words = inline(MAX_DIMS)


class Record(Pointer):
    code: int
    thread: int
    numbers: Words = inline(3)
    first: Shape = inline(Shape.words)
    second: Shape = inline(Shape.words)


_RECORD_WORDS = Record.words
RECORDS_WORDS = 1 + KEPT * _RECORD_WORDS
_memory = (ctypes.c_int64 * RECORDS_WORDS)()
_records = symbol("faults", ctypes.addressof(_memory))
_this_thread = external("PyThread_get_thread_ident")


def define(kind: str, template: str) -> int:
    """Return the code for a message with numbers {0} to {2} and shapes {first} and {second}."""
    code = zlib.crc32(template.encode())
    TEMPLATES[code] = kind, template
    return code


@inlined
def set_shape(shape: Shape, rank: int, dims: Words) -> None:
    shape.rank = rank
    for axis in range(rank):
        shape.dims[axis] = dim_at(dims, axis)


@Kernel
def fault(code: int, a: int, b: int, c: int, first: Shape, second: Shape) -> int:
    number = 0 if is_bare() else fetch_add(_records(), 1) % KEPT
    record = record_of(-1 - number)
    record.code, record.thread = code, _this_thread()
    record.numbers[0], record.numbers[1], record.numbers[2] = a, b, c
    record.first.rank = record.second.rank = -1
    if first:
        set_shape(record.first, first.rank, first.dims)
    if second:
        set_shape(record.second, second.rank, second.dims)
    return -1 - number


@inlined
def record_of(ticket: int) -> Record:
    if is_bare():
        return Record(get_local(BLOCK) + BLOCK_HEAD)
    return Record(Words(_records()) + (1 + (-1 - ticket) * _RECORD_WORDS))


def _shape_text(words: list[int]) -> str:
    if words[0] < 0:
        return "[...]"
    return "[" + ", ".join("?" if dim < 0 else str(dim) for dim in words[1 : 1 + words[0]]) + "]"


def numbers_of(ticket: int) -> list[int]:
    start = 1 + (-1 - ticket) * _RECORD_WORDS + Record.offsets["numbers"]
    return _memory[start : start + 3]


def explain(ticket: int) -> tuple[str, str]:
    """Return a fault's kind and message."""
    start = 1 + (-1 - ticket) * _RECORD_WORDS
    words = _memory[start : start + _RECORD_WORDS]
    kind, template = TEMPLATES[words[0]]
    shapes = {name: _shape_text(words[Record.offsets[name] :]) for name in ("first", "second")}
    return kind, template.format(*numbers_of(ticket), **shapes)


def last_ticket() -> int:
    """Return the ticket of this thread's last fault, or else of any thread's."""
    numbers = [(_memory[0] - 1 - age) % KEPT for age in range(KEPT)]
    threads = [_memory[1 + n * _RECORD_WORDS + Record.offsets["thread"]] for n in numbers]
    threads = [ctypes.c_ulong(word).value for word in threads]  # It has 32 bits on Windows.
    own = threading.get_ident()
    return -1 - numbers[threads.index(own) if own in threads else 0]


NO_MEMORY = define("memory", "cannot allocate {0:,} items of {1:,} bytes; use smaller sizes")
BAD_AXIS = define("axis", "axis {0} is out of range for {1} dimensions")
