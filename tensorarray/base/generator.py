"""The generator that a model's NumPy form draws from. As in machine code, it is one counter."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import Any

import numpy as np

_counter: ContextVar[np.ndarray | None] = ContextVar("counter", default=None)


def hashed(count: Any) -> Any:
    """SplitMix64's hash of a uint64, which may be NumPy's or an expression of machine code."""
    bits = count * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def counter_for(seed: int | None = None) -> np.ndarray:
    """Return an int64[1]. Without the hash, the next seed would give the same draws, shifted."""
    whole = int.from_bytes(os.urandom(8)) if seed is None else seed % 2**64
    return hashed(np.array([whole], np.uint64)).view(np.int64)


class drawing_from:
    """Let draws advance `counter`, an int64[1], in place, and a model's own seeding set it.

    It is a class because `contextmanager` would add a third to a small model's call.
    """

    def __init__(self, counter: np.ndarray) -> None:
        self._counter = counter

    def __enter__(self) -> None:
        self._token = _counter.set(self._counter)

    def __exit__(self, *_error: object) -> None:
        _counter.reset(self._token)


def next_generator() -> np.random.Generator:
    """Return a generator for one draw, of any number of values."""
    counter = _counter.get()
    if counter is None:
        return np.random.default_rng()
    counter += 1
    return np.random.default_rng(counter.view(np.uint64))


def reseed(seed: int) -> None:
    counter = _counter.get()
    if counter is None:  # The function in graph.py was called by itself, with no model around it.
        _counter.set(counter_for(seed))
    else:
        counter[:] = counter_for(seed)
