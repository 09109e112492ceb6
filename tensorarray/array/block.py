"""A store as Python holds it: its owner, its dtype, and read-only views of its memory."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from ..kernels.cpython import with_words
from ..kernels.faults import Shape
from ..kernels.internals import MemInfo
from .elements import Elements
from .storage.layout import Store
from .storage.rules import Rules

_MEMINFO, _ROW, _RULES, _FILE, _ITEMSIZE = (
    Store.offsets[name] for name in ("meminfo", "row", "rules", "file", "itemsize")
)
Header: Any = ctypes.c_int64 * Store.words
_NUMBERS = {np.dtype(kind): id(kind) for kind in (int, float, complex)}
_Words: Any = with_words(
    "plain_address", "scalar_type", "number_type", "field"
)  # See `BlockObject`.
ShapeWords: Any = ctypes.c_int64 * Shape.words


def shape_at(words: Any, start: int = 0) -> Any:
    rank = words[start]
    return None if rank < 0 else tuple(words[start + 1 : start + 1 + rank])


def shape_words(dims: np.ndarray | None) -> Any:
    return ShapeWords(-1) if dims is None else ShapeWords(len(dims), *dims[:64].tolist())


class _Memory:
    """The base of a view. It keeps the block alive, and NumPy cannot make it writable."""

    def __init__(self, block: Block, data: int, count: int) -> None:
        self._block = block
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (count,),
            "data": (data, True),
        }


class Block(_Words):
    """Every handle and view refers to a block, so its reference count says who sees the store."""

    __slots__ = ("elements", "header", "numba_type", "owner", "plain")
    numba_type: Any

    def __init__(self, address: int, elements: Elements, *, shares: bool = False) -> None:
        """Take over the caller's reference to the store, or with `shares` count another."""
        self.header = Header.from_address(address)
        self.owner = MemInfo(self.header[_MEMINFO])
        if shares:
            self.owner.acquire()
        self.elements, self.numba_type = elements, None
        self.plain = dtype = elements.dtype if type(elements) is Elements else None
        if dtype is not None and not self.empty_file:
            words: Any = self  # Its base has them.
            words.plain_address, words.number_type = id(dtype), _NUMBERS.get(dtype, 0)
            words.scalar_type = id(dtype.type) if dtype.isbuiltin == 1 else 0
            words.field = elements.table.address

    @property
    def empty_file(self) -> int:
        """The address of a `File` that has yet to learn its dtype, or 0."""
        return 0 if self.header[_ITEMSIZE] else self.header[_FILE]

    def rule(self, name: str) -> Any:
        position = _RULES + Rules.offsets[name]
        is_shape = name in ("allowed", "seen")
        return shape_at(self.header, position) if is_shape else self.header[position]

    def restore_rules(self, inferred: bool, seen: tuple[int, ...] | None, written: bool) -> None:
        """Give a store that is still empty the history of another."""
        self.header[_RULES + Rules.offsets["inferred"]] = inferred
        self.header[_RULES + Rules.offsets["written"]] = written
        if seen is not None:
            start = _RULES + Rules.offsets["seen"]
            self.header[start : start + 1 + len(seen)] = [len(seen), *seen]

    @property
    def element_dims(self) -> tuple[int, ...] | None:
        return self.rule("seen" if self.rule("written") else "allowed")

    @property
    def has_rows(self) -> bool:
        """Whether elements are stored, and all have one shape."""
        return self.header[_ROW] >= 0

    def view(self, address: int, shape: tuple[int, ...]) -> np.ndarray:
        dtype = self.elements.stored
        memory = _Memory(self, address, math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, np.asarray(memory))

    def rows(self, address: int, shape: tuple[int, ...]) -> np.ndarray:
        """As `view`, but its rows lie as far apart as the store's. There is at least one."""
        first, step = self.view(address, shape[1:]), self.header[_ROW]
        memory = np.asarray(_Memory(self, address, (shape[0] - 1) * step + first.nbytes))
        return np.ndarray(shape, first.dtype, memory, strides=(step, *first.strides))
