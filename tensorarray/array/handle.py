"""An array's handle as a Python object: how it is made, and how kernels change a copy of it."""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import addressof
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..base.errors import DTypeError, ShapeError
from ..kernels.cpython import Entry, layout_is_known, with_words
from .block import Block, shape_words
from .elements import Elements, Nestable
from .records import as_records, batch_size, record_dtype
from .storage import layout, objects
from .storage.failure import error_for

HANDLE = object.__basicsize__  # Where in an object its `Handle` starts.
_create, _settle_if_unshared = Entry(layout.create), Entry(objects.settle_if_unshared)

if TYPE_CHECKING:

    class _Words:
        _store: int
        _version: int
        _start: int
        _size: int
        _limit: int
        _owns: int
        _marks: int

else:
    _Words = with_words(*(f"_{name}" for name in layout.Handle.offsets), "_marks")


class Handled(_Words, Nestable):
    """Laid out as `ArrayObject`. Its words stay as they are while another name holds its block."""

    __slots__ = ("_block", "_older", "_watch")
    _block: Block
    _watch: object

    def _create(self, elements: Elements, size: int, limit: int, inference: int, dims: Any) -> None:
        declared = shape_words(dims)
        status = _create.call(id(self) + HANDLE, size, limit, inference, addressof(declared))
        self._finish(status, "TensorArray", elements)

    def _held(self) -> Block:
        """Return the block, after folding its store's log into the rows if nothing else sees it."""
        if layout_is_known():
            _settle_if_unshared.call(id(self))
        return self._block

    def _copy_to(self, new: Self) -> Self:
        new._block = self._held()
        new._store, new._version, new._start = self._store, self._version, self._start
        new._size, new._limit = self._size, self._limit
        return new

    def _finish(self, status: int, operation: str, elements: Elements) -> Self:
        """Give this handle, which a kernel has just changed, the block of its store."""
        if self._owns:
            self._owns = 0
            self._block = Block(self._store, elements)
        elif status == 0 and elements is not self._block.elements:
            self._block = Block(self._store, elements, shares=True)
        if status < 0:
            raise error_for(operation, status)
        return self


def encode(operation: str, elements: Elements, value: Any) -> tuple[Elements, Any]:
    try:
        return elements.encode(value)
    except (DTypeError, ShapeError) as error:
        raise type(error)(f"{operation}: {error}") from None


def encode_batches(elements: Elements, batches: Mapping[Any, Any]) -> np.ndarray:
    """Return a dict of batches as a vector of records."""
    try:
        dtype = record_dtype(batches, 1) if elements.dtype is None else elements.dtype
        return as_records(batches, dtype, (batch_size(batches),))
    except (DTypeError, ShapeError) as error:
        raise type(error)(f"extend: {error}") from None


def bad_name(operation: str, name: Any) -> str:
    advice = (
        "pop takes no index: to drop the first element write a[1:], or give the array a maxlen."
    )
    return f"{operation}: name must be a string, but it is {name!r:.40}. " + (
        advice if operation == "pop" else "Leave it out."
    )


def check_name(operation: str, name: Any) -> None:
    if name is not None and not isinstance(name, str):
        raise DTypeError(bad_name(operation, name))
