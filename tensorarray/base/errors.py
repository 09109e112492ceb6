"""The errors and the warning that the library raises."""

import numpy as np


def _show(detail: object) -> object:
    if isinstance(detail, np.ndarray | tuple):
        return "[" + ", ".join("?" if d is None or d == -1 else str(d) for d in detail) + "]"
    return detail


class TensorArrayError(Exception):
    """The base of every error that this library raises."""

    def __init__(self, message: str = "", *details: object) -> None:
        # Formatting is slow to compile, so compiled code raises a template and its numbers.
        super().__init__(message.format(*map(_show, details)) if details else message)


class ShapeError(TensorArrayError, ValueError):
    """A shape is wrong, or is needed and not known."""


class DTypeError(TensorArrayError, TypeError):
    """A value cannot be stored in the dtype at hand."""


class OutOfRangeError(TensorArrayError, IndexError):
    """An index or a size is out of range."""


class ModelError(TensorArrayError, ValueError):
    """A model cannot be read, converted or called as asked."""


class FileError(OSError, TensorArrayError, ValueError):
    """A file cannot hold an array, or be read as one."""

    def __init__(self, *arguments: object) -> None:
        OSError.__init__(self, *arguments)  # A message, or an errno, a message and a path.


class DroppedWriteWarning(UserWarning):
    """An array was used as if `write` had changed it in place."""
