"""The ndarrays that joins give: new ones, or a caller's `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base.dtypes import as_array
from ..base.errors import DTypeError, ShapeError
from .storage.failure import AllocationError


def allocate(make: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    try:
        return make(shape, dtype)
    except (MemoryError, ValueError):
        raise AllocationError(f"cannot allocate a result of {dtype}{list(shape)}") from None


def checked_out(operation: str, out: Any, dtype: np.dtype) -> np.ndarray:
    """Return a caller's `out` as a plain ndarray. Kernels check its shape and its overlap."""
    if not isinstance(out, np.ndarray) or out.dtype != dtype:
        actual = out.dtype if isinstance(out, np.ndarray) else f"a {type(out).__name__}"
        raise DTypeError(f"{operation}: out must be an ndarray of {dtype}, but it is {actual}")
    if not out.flags.writeable:
        raise ShapeError(f"{operation}: out must be writable, but it is read-only")
    return as_array(out)


def copy_to_out(operation: str, result: np.ndarray, out: Any) -> np.ndarray:
    """Return `result`, in `out` if there is one."""
    if out is None:
        return result
    if checked_out(operation, out, result.dtype).shape != result.shape:
        message = operation + ": out must have the result's shape {}, but it has {}"
        raise ShapeError(message, result.shape, out.shape)
    out[...] = result
    return out
