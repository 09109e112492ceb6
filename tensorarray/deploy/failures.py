"""The exceptions that the statuses of a model's machine code stand for."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from typing import NoReturn

from ..array.storage.failure import AllocationError
from ..base.errors import ModelError, OutOfRangeError, ShapeError
from ..kernels.faults import explain
from ..kernels.frames import FIRST_FAULT, MESSAGE_NUMBERS, Frame


class ModelShapeError(ShapeError, ModelError):
    """Shapes do not fit as the model runs."""


class ModelRangeError(OutOfRangeError, ModelError):
    """An index is out of range as the model runs."""


class ModelMemoryError(AllocationError, ModelError):
    """The model needs more memory than there is."""


_ERRORS: dict[str, type[ModelError]] = {
    "shape": ModelShapeError,
    "axis": ModelShapeError,
    "range": ModelRangeError,
    "memory": ModelMemoryError,
    "model": ModelError,
}
_Numbers = ctypes.c_int64 * MESSAGE_NUMBERS
_noted: dict[int, ModelError] = {}  # By thread, from the least recent failure to the most.
_MOST_NOTED = 128  # Threads.


def _kernel_error(ticket: int) -> ModelError:
    kind, message = explain(ticket)
    return _ERRORS[kind](message)


def check(result: int) -> int:
    """Return what a kernel gave, unless that is a fault."""
    if result < 0:
        raise _kernel_error(result)
    return result


class Failures:
    """Machine code calls these while it still has the frame, which holds a message's numbers."""

    def __init__(self, faults: Sequence[tuple[str, str]]) -> None:
        self._faults = faults

    def _error(self, frame: int, status: int) -> ModelError:
        if status < 0:
            return _kernel_error(status)
        kind, template = self._faults[status - FIRST_FAULT]
        numbers = _Numbers.from_address(frame + 8 * Frame.offsets["numbers"])
        return _ERRORS[kind](template.format(*numbers[:]))

    def raise_error(self, frame: int, status: int) -> NoReturn:
        raise self._error(frame, status)

    def note_error(self, frame: int, status: int) -> None:
        """For compiled code, which raises later and without the GIL."""
        for thread in (threading.get_ident(), *list(_noted)[:-_MOST_NOTED]):
            _noted.pop(thread, None)
        _noted[threading.get_ident()] = self._error(frame, status)


def last_noted_error() -> ModelError:
    """Return this thread's, or else any thread's, since a parallel loop fails in a worker."""
    noted = dict(_noted)
    error = noted.get(threading.get_ident()) or next(reversed(noted.values()), None)
    return type(error)(*error.args) if error else ModelError("the model failed")
