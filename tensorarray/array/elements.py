"""How an array's values become the plain bytes that a store holds, and back."""

from __future__ import annotations

import functools
import threading
from typing import Any

import numpy as np

from ..base.dtypes import OBJECT, as_array, has_no_dtype
from ..base.errors import DTypeError
from .records import FieldTable, as_records, is_record, record_dtype, stored_by_name

_IDS = np.dtype(np.int64)
_DEFAULT = np.dtype(np.float32)  # Of holes, while nothing says otherwise.


class Nestable:
    """The base of objects that are elements as they are, not as arrays."""

    __slots__ = ()


class Elements:
    """Fixed-size values, stored as they are. With no dtype, the first write chooses one."""

    pool: Pool | None = None

    def __init__(self, dtype: np.dtype | None, default: np.dtype = _DEFAULT) -> None:
        self.dtype = dtype
        self.stored = default if dtype is None else dtype

    def encode(self, value: Any) -> tuple[Elements, np.ndarray]:
        """Return what to store, and the elements of an array that holds it."""
        if type(value) is not np.ndarray and is_record(value, self.dtype):
            elements = elements_of(record_dtype(value)) if self.dtype is None else self
            return elements, as_records(value, elements.stored)
        array = as_array(value)
        if self.dtype is not None:
            return self, stored_by_name(array, self.dtype)
        if not array.size and has_no_dtype(value):
            return ONLY_EMPTY, array
        if array.dtype == OBJECT and array.size and all(type(x) is int for x in array.flat):
            return elements_of(_IDS).encode(array)
        return elements_of(array.dtype).encode(array)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        return stored

    @functools.cached_property
    def table(self) -> FieldTable:
        return FieldTable(self.stored)


class Pool:
    """Objects by number, shared by arrays derived from one. It only grows; 0 stands for a hole."""

    def __init__(self, kind: type, limit: int = 256) -> None:
        self.kind, self.limit, self.count = kind, limit, 1
        self.items = np.empty(16, object)
        self.items[0] = kind()
        self._lock = threading.Lock()

    def add(self, items: list[Any]) -> np.ndarray:
        with self._lock:
            start, stop = self.count, self.count + len(items)
            if stop > len(self.items):
                self.items = np.concatenate([self.items, np.empty(stop, object)])
            self.items[start:stop] = np.fromiter(items, object, len(items))
            self.count = stop
        return np.arange(start, stop, dtype=_IDS)


class Pooled(Elements):
    """Strings, bytes and nested arrays, stored as numbers in a pool. `dtype` widens to fit."""

    dtype: np.dtype

    def __init__(self, dtype: np.dtype, pool: Pool | None) -> None:
        self.dtype, self.stored, self.pool = dtype, _IDS, pool

    def encode(self, value: Any) -> tuple[Elements, np.ndarray]:
        array = as_array(value)
        if array.dtype.kind not in "OSUT" and array.size:
            raise DTypeError(f"elements are {self._name()}, but the value is {array.dtype}")
        items = array.ravel().tolist()
        pool = self.pool or (Pool(_kind_of(items[0])) if items else None)
        if pool is None:
            return self, np.zeros(array.shape, _IDS)
        if pool.kind is bytes:
            items = [item.encode() if isinstance(item, str) else item for item in items]
        for item in items:
            if not isinstance(item, pool.kind):
                name = Pooled(self.dtype, pool)._name()
                raise DTypeError(f"elements are {name}, but the value has a {type(item).__name__}")
        if self.dtype.kind in "SU" and items:
            dtype = np.promote_types(self.dtype, np.array(items).dtype)
            nul: Any = b"\0" if pool.kind is bytes else "\0"
            dtype = OBJECT if any(item.endswith(nul) for item in items) else dtype
        else:
            dtype = self.dtype
        same = pool is self.pool and dtype == self.dtype
        return self if same else Pooled(dtype, pool), pool.add(items).reshape(array.shape)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        items = (self.pool or Pool(bytes)).items
        return items[stored.ravel()].astype(self.dtype, copy=False).reshape(stored.shape)

    def _name(self) -> str:
        return "strings" if self.pool is None else f"{self.pool.kind.__name__} objects"


def _kind_of(item: Any) -> type:
    for kind in (bytes, str):
        if isinstance(item, kind):
            return kind
    if isinstance(item, Nestable):
        return type(item)
    raise DTypeError(
        "an element must hold numbers, strings, bytes or tensor arrays, "
        f"but the value has a {type(item).__name__}"
    )


UNDECLARED = Elements(None)
# After nothing but empty lists. They read as NumPy reads them, and leave the dtype open.
ONLY_EMPTY = Elements(None, np.dtype(float))
_plain: dict[np.dtype, Elements] = {}


def elements_of(dtype: np.dtype, kind: type | None = None) -> Elements:
    """Return the elements of a new array. `kind` says what an `object` dtype holds, if known."""
    if dtype in _plain:
        return _plain[dtype]
    if dtype.kind in "OSUT":
        kind = kind or {"O": None, "S": bytes}.get(dtype.kind, str)
        return Pooled(dtype, Pool(kind) if kind else None)
    if dtype.hasobject or dtype.itemsize == 0 or dtype.subdtype:
        raise DTypeError(f"elements cannot have the dtype {dtype}; use a numeric or string dtype")
    is_number = dtype.kind in "biufc" and dtype.type.__module__ == "numpy"
    # NumPy's own object for a number, since a write compares dtypes by their address first.
    native = np.dtype(dtype.name) if is_number else dtype.newbyteorder("=")
    return _plain.setdefault(
        dtype, Elements(dtype if dtype == native and not is_number else native)
    )
