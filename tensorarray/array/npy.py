"""The `.npy` format, through NumPy's own reader and writer."""

from __future__ import annotations

import contextlib
import math
import os
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..base.errors import DTypeError, FileError

_LONGEST_HEADER = 2**20  # NumPy's default would refuse a record of a few hundred fields.
_VERSIONS = (1, 0), (2, 0), (3, 0)
_OTHER_FILES = {
    b"PK": "a zip archive, such as an .npz. Pass one of its arrays to unstack",
    b"\x80": "a pickle, which only pickle.load reads",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"version https://git-lfs": "a pointer of Git LFS. Fetch the file with `git lfs pull`",
}


class _HeaderWritten(Exception):
    """Stops NumPy's writer before the data. Its public writers of a header lack version 3."""

    def write(self, data: bytes) -> None:
        raise _HeaderWritten(data)


def header_for(dtype: np.dtype, shape: tuple[int, ...], length: int | None = None) -> bytes | None:
    """Return the header, padded to `length` if that is given, or None if it is longer."""
    nothing = np.broadcast_to(np.zeros((), dtype), shape)
    for version in _VERSIONS:
        try:
            npy.write_array(_HeaderWritten(), nothing, version, allow_pickle=False)
        except _HeaderWritten as written:
            header: bytes = written.args[0]
            break
        except ValueError:  # The names are too long for this version, or are not Latin-1.
            continue
    else:
        raise DTypeError(f"a .npy file cannot hold {dtype}")
    start = npy.MAGIC_LEN + (2 if version == (1, 0) else 4)
    text, length = header[start:].rstrip(), length or len(header)
    if start + len(text) >= length or length - start >= 256 ** (start - npy.MAGIC_LEN):
        return None
    count = (length - start).to_bytes(start - npy.MAGIC_LEN, "little")
    return header[: npy.MAGIC_LEN] + count + text.ljust(length - start - 1) + b"\n"


def check_storable(dtype: np.dtype, *, is_field: bool = False) -> None:
    """A header names some dtypes, such as bfloat16, only as so many bytes."""
    if dtype.names:
        for name in dtype.names:
            check_storable(dtype[name].base, is_field=True)
    elif dtype.kind in "OSUT" and not is_field:
        raise DTypeError(
            f"the elements of a file are numbers or records, whose size is fixed, but these are "
            f"{dtype}. Put a string in a field of a fixed width, as in [('name', 'U20')]."
        )
    elif dtype.hasobject or dtype.type.__module__ != "numpy":
        raise DTypeError(f"a .npy file cannot hold {dtype}. Cast the values, such as to float32.")
    with contextlib.suppress(ValueError):
        npy.dtype_to_descr(dtype)
        return
    raise DTypeError(f"a .npy file cannot hold fields that overlap or are out of order: {dtype}")


def mapped(path: str) -> np.memmap:
    """Map a file's array, or say why that cannot be done."""
    with open(path, "rb") as file:
        _check(file, path)
    array: np.memmap = npy.open_memmap(path, "r", max_header_size=_LONGEST_HEADER)
    if not array.flags.c_contiguous:
        raise FileError(
            f"{path} is in Fortran order, so its rows are scattered over the file. "
            "Save it again, as np.save(path, np.ascontiguousarray(np.load(path)))."
        )
    return array


def _check(file: BinaryIO, path: str) -> None:
    size, head = os.fstat(file.fileno()).st_size, file.read(32)
    if not npy.MAGIC_PREFIX.startswith(head[: len(npy.MAGIC_PREFIX)]):
        kind = next((x for start, x in _OTHER_FILES.items() if head.startswith(start)), None)
        raise FileError(
            f"{path} is not a .npy file: " + (f"it is {kind}." if kind else f"{head!r}")
        )
    try:
        file.seek(0)
        version = npy.read_magic(file)
        if version not in _VERSIONS:
            raise FileError(f"{path} has version {version} of the format, which NumPy cannot read")
        # Version 3 differs from 2 in the encoding of names, which do not matter here.
        read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(file, max_header_size=_LONGEST_HEADER)
    except FileError:
        raise
    except Exception as error:  # NumPy's parser raises ValueError, SyntaxError and others.
        is_short = str(error).startswith("EOF")
        cause = f"is cut off, after {size} bytes" if is_short else f"has a damaged header: {error}"
        raise FileError(f"{path} {cause}") from None
    if dtype.hasobject:
        raise FileError(
            f"{path} holds pickled Python objects, which cannot be mapped. If you trust it, "
            "write from_arrays(np.load(path, allow_pickle=True))."
        )
    if not shape or min(shape) < 0:
        raise FileError(f"{path} must hold rows, but its array has the shape {shape}")
    if (present := size - file.tell()) < (needed := math.prod(shape) * dtype.itemsize):
        raise FileError(
            f"{path} is cut off: its header promises {needed:,} bytes of data, but it has "
            f"{present:,}. Copy or write it again."
        )


def with_alignment(dtype: np.dtype) -> np.dtype:
    """A header keeps a record's offsets, but not the flag that numba tells aligned ones by."""
    if dtype.subdtype:
        return np.dtype((with_alignment(dtype.base), dtype.shape))
    if not dtype.names or dtype.fields is None or len(dtype.fields) != len(dtype.names):
        return dtype
    formats = [with_alignment(dtype[name]) for name in dtype.names]
    offsets = [dtype.fields[name][1] for name in dtype.names]
    layout = {"names": dtype.names, "formats": formats, "offsets": offsets}
    with contextlib.suppress(ValueError):
        return np.dtype(layout | {"itemsize": dtype.itemsize}, align=True)  # type: ignore[call-overload]
    return dtype
