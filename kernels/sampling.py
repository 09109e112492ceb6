"""Uniform random numbers, from a counter that is hashed as in SplitMix64."""

from __future__ import annotations

import ctypes
import os

import numpy as np

from .binding import Kernel
from .native import fetch_add, symbol
from .vectors import typed_pointer

_counter = ctypes.c_int64()
_counter_address = symbol("random_counter", ctypes.addressof(_counter))
_STEP, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_SHIFTS = tuple(map(np.uint64, (30, 27, 11, 40)))


def _seed() -> None:
    _counter.value = int.from_bytes(os.urandom(7), "little")


_seed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_seed)

_floats, _doubles = typed_pointer(np.dtype("f4")), typed_pointer(np.dtype("f8"))


@Kernel
def uniform(target: int, count: int, itemsize: int) -> None:
    first = fetch_add(_counter_address(), count)
    for number in range(count):
        bits = np.uint64(first + number) * _STEP
        bits = (bits ^ (bits >> _SHIFTS[0])) * _FIRST
        bits = (bits ^ (bits >> _SHIFTS[1])) * _SECOND
        if itemsize == 4:
            _floats(target)[number] = np.int32(bits >> _SHIFTS[3]) * 2.0**-24
        else:
            _doubles(target)[number] = np.int64(bits >> _SHIFTS[2]) * 2.0**-53
