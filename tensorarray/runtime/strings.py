"""Operations on strings, which are arrays of `bytes` objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.errors import ModelError, OutOfRangeError


def _substring(text: bytes, start: int, length: int) -> bytes:
    if not -len(text) <= start <= len(text):
        raise OutOfRangeError("position {} is out of range for {} bytes", start, len(text))
    return text[start:] if length < 0 else text[start:][:length]


def _number(text: bytes, kind: type) -> Any:
    try:
        return kind(text.replace(b"_", b"?"))  # Python alone allows 1_000.
    except ValueError:
        raise ModelError(f"the string {text!r} is not a number") from None


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "characters": lambda text: sum(byte & 0xC0 != 0x80 for byte in text),
    "decimal": lambda number: b"%d" % number,
    "float": lambda text: _number(text, float),
    "integer": lambda text: _number(text, int),
    "join": lambda separator, *texts: separator.join(texts),
    "length": len,
    "lower": bytes.lower,
    "strip": bytes.strip,
    "substring": _substring,
    "upper": bytes.upper,
}


def map_strings(function: str, dtype: Any, *operands: Any) -> Any:
    """Apply a function by name to each element of the operands, broadcast together."""
    arrays = [np.asarray(operand, object) for operand in operands]
    return np.asarray(np.frompyfunc(_FUNCTIONS[function], len(arrays), 1)(*arrays), dtype)[()]


def join_strings(x: np.ndarray, axis: int, separator: bytes) -> Any:
    rows = np.moveaxis(x, axis, -1)
    result = np.empty(rows.shape[:-1], object)
    for place in np.ndindex(result.shape):
        result[place] = separator.join(rows[place])
    return result[()]


def _pieces(text: bytes, separator: bytes, limit: int) -> list[bytes]:
    """Unlike Python, TensorFlow keeps what is left at the limit even if that is nothing."""
    if limit == 0:
        return [text]
    pieces = text.split(separator or None, limit)
    return [*pieces, b""] if not separator and len(pieces) == limit else pieces


def split_strings(x: np.ndarray, separator: Any, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all the pieces of a vector's strings, and how many each string gave."""
    separator = np.asarray(separator, object).item()
    rows = [_pieces(text, separator, limit) for text in x]
    pieces = np.array([piece for row in rows for piece in row], object)
    return pieces, np.array([len(row) for row in rows], np.int64)
