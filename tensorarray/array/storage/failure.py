"""Turns a kernel's fault into the library's error."""

from __future__ import annotations

import copy

import numpy as np

from ...base.errors import FileError, OutOfRangeError, ShapeError, TensorArrayError
from ...kernels.faults import KEPT, explain, last_ticket


class AllocationError(OutOfRangeError, MemoryError):
    """The sizes need more memory than there is."""


class AxisError(ShapeError, OutOfRangeError, np.exceptions.AxisError):
    """An axis is out of range."""


_CLASSES = {
    "shape": ShapeError,
    "range": OutOfRangeError,
    "axis": AxisError,
    "memory": AllocationError,
    "file": FileError,
    "file shape": ShapeError,
}
RAISED_ERRORS: list[BaseException] = [FileError()] * KEPT  # By ticket, what a file has raised.


def error_for(operation: str, ticket: int) -> BaseException:
    kind, message = explain(ticket)
    if kind == "raised":
        # Numba asks twice, so it stays. Its copy has no traceback, which would keep the file open.
        RAISED_ERRORS[-1 - ticket] = error = copy.copy(RAISED_ERRORS[-1 - ticket])
        return copy.copy(error)
    return _CLASSES[kind](f"{operation}: {message}")


class _StandsForAll(type):
    def __subclasscheck__(cls, other: type) -> bool:
        # Otherwise Python would see an error of the wrong class, and construct it again.
        return issubclass(other, BaseException)


class Failure(TensorArrayError, metaclass=_StandsForAll):
    """What compiled code raises, having to name one class. Python receives the right error."""

    def __new__(cls, operation: str) -> BaseException:  # type: ignore[misc]
        return error_for(operation, last_ticket())
