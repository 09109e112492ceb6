"""Puts a new or an existing file behind an empty array."""

from __future__ import annotations

import ctypes
import os
from typing import TypeAlias

import numpy as np

from ..base.errors import DTypeError, OutOfRangeError
from ..kernels.cpython import Entry
from ..kernels.internals import MemInfo, new_meminfo
from . import npy
from .elements import UNDECLARED, Elements, elements_of
from .files import UNKNOWN, Reader, Writer
from .handle import HANDLE, Handled
from .storage import filing
from .storage.layout import UNBOUNDED

FilePath: TypeAlias = "str | os.PathLike[str]"
_attach = Entry(filing.attach)


def as_path(path: FilePath, role: str) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise DTypeError(f"{role} must be a path, but it is a {type(path).__name__}")
    return os.fsdecode(path)


def attach(array: Handled, owner: Reader, elements: Elements, rows: np.ndarray | None) -> None:
    lender = new_meminfo(0, owner)
    _loan = MemInfo(lender)  # Released on return; the store counts its own.
    status = _attach.call(id(array) + HANDLE, ctypes.addressof(owner.words), lender, rows)
    array._finish(status, "from_file", elements)


def create_file(array: Handled, path: FilePath) -> None:
    if array._size or array._limit != UNBOUNDED:
        raise OutOfRangeError(
            "TensorArray: an array in a file starts empty and only grows. "
            "Leave out size, dynamic_size and maxlen."
        )
    elements, dims = array._block.elements, array._block.element_dims
    if elements.dtype is not None:
        npy.check_storable(elements.dtype)
    writer = Writer(as_path(path, "TensorArray: file"), is_new=True)
    if elements.dtype is not None:
        writer.declare(elements.dtype, () if dims is None or -1 in dims else dims)
    attach(array, writer, elements, None)


def map_file(array: Handled, path: str) -> np.ndarray | None:
    """Return the file's rows instead, if an array cannot hold them as they are."""
    reader = Reader(path, mapped := npy.mapped(path))
    rows = np.asarray(mapped)
    elements = elements_of(npy.with_alignment(rows.dtype))
    is_aligned = rows.ctypes.data % rows.dtype.alignment == 0
    if type(elements) is not Elements or elements.dtype != rows.dtype or not is_aligned:
        reader.check_fits(rows.nbytes)
        return rows
    attach(array, reader, elements, rows)
    return None


def resume_file(array: Handled, path: str) -> None:
    writer = Writer(path, is_new=False)
    try:
        assert writer.rows is not None
        rows = np.asarray(writer.rows)
        npy.check_storable(rows.dtype)
        # New rows take the file's byte order, so such an array keeps it.
        elements = elements_of(npy.with_alignment(rows.dtype))
        elements = elements if elements.dtype == rows.dtype else Elements(rows.dtype)
        if rows.shape == (0,):  # As `[]` does, it says nothing of an element's shape.
            attach(array, writer, UNDECLARED if rows.dtype == UNKNOWN else elements, None)
        else:
            attach(array, writer, elements, rows)
    except BaseException:
        writer.close()
        raise
