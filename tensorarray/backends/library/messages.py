"""Fills in an error's template where there is no Python to do it."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import Shape
from ...kernels.native import Words, address, load_byte, store_byte

MESSAGE_WORDS = 96  # Room for a template and two shapes; a longer message is cut short.
_ROOM = 8 * MESSAGE_WORDS - 32  # So that a number begun before this still fits.
_LOWEST = 1 - 2**63
_OPEN, _CLOSE, _ZERO, _MINUS, _FIRST, _SECOND = b"{}0-fs"
_LEFT, _RIGHT, _COMMA, _SPACE, _FREE = b"[], ?"


@Kernel
def _write_number(at: int, number: int) -> int:
    if number < 0:
        store_byte(at, _MINUS)
        at += 1
    unit = 1
    while unit < 10**18 and not -10 * unit < number < 10 * unit:
        unit *= 10
    rest = abs(max(number, _LOWEST))
    while unit:
        store_byte(at, _ZERO + rest // unit % 10)
        at, unit = at + 1, unit // 10
    return at


@Kernel
def _write_shape(at: int, stop: int, shape: Shape) -> int:
    store_byte(at, _LEFT)
    at, axis = at + 1, 0
    while axis < shape.rank and at < stop:
        if axis:
            store_byte(at, _COMMA)
            store_byte(at + 1, _SPACE)
            at += 2
        store_byte(at, _FREE)
        at = at + 1 if shape.dims[axis] < 0 else _write_number(at, shape.dims[axis])
        axis += 1
    store_byte(at, _RIGHT)
    return at + 1


@Kernel
def write_message(text: Words, template: int, numbers: Words, first: Shape, second: Shape) -> None:
    """The template is one for `str.format`, with numbers, and the shapes `first` and `second`."""
    at, stop, used = address(text), address(text) + _ROOM, 0
    while load_byte(template) and at < stop:
        byte, after = load_byte(template), load_byte(template + 1)
        if byte != _OPEN or after == _OPEN:
            store_byte(at, byte)
            at, template = at + 1, template + 1 + (byte in (_OPEN, _CLOSE))
            continue
        if after in (_FIRST, _SECOND):
            at = _write_shape(at, stop, first if after == _FIRST else second)
        else:
            at = _write_number(at, numbers[used if after == _CLOSE else after - _ZERO])
            used += 1
        while load_byte(template) != _CLOSE:
            template += 1
        template += 1
    store_byte(at, 0)
