"""`x in a`, for a scalar, a row, a record or a nested array."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.dtypes import as_array
from ..base.errors import ShapeError
from .elements import Nestable
from .records import is_record


def holds(rows: np.ndarray, value: Any) -> bool:
    """Whether a scalar is anywhere in these stacked elements, or one of them equals a row."""
    if rows.dtype == object and rows.size and isinstance(rows.flat[0], Nestable):
        return any(_are_equal(nested, value) for nested in rows.flat)
    if not is_record(value, rows.dtype):
        try:
            tensor = as_array(value)
        except ShapeError:  # It is ragged, as no element is.
            return False
        if tensor.ndim:
            return bool(_matches(rows, tensor).any())
    return bool(_matches(rows.reshape(-1), value).any())


def _matches(rows: np.ndarray, value: Any) -> np.ndarray:
    """Return whether each row equals `value`, which is never broadcast."""
    names, nowhere = rows.dtype.names, np.zeros(len(rows), bool)
    if is_record(value, rows.dtype):
        fields = value if isinstance(value, Mapping) else dict(zip(names or (), value))
        if not names or len(value) != len(names) or fields.keys() != set(names):
            return nowhere
        return np.logical_and.reduce([_matches(rows[name], fields[name]) for name in names])
    tensor = as_array(value)
    if tensor.shape != rows.shape[1:] or tensor.dtype.names != names:
        return nowhere
    if names:
        return _matches(rows, {name: tensor[name] for name in names})
    # A Python number takes the rows' dtype, as in NumPy.
    equal = rows == (value if isinstance(value, int | float | complex) else tensor)
    return np.all(equal, tuple(range(1, rows.ndim)))


def _are_equal(own: Any, other: Any) -> bool:
    if not issubclass(type(own), Nestable):
        return not isinstance(other, Nestable) and bool(_matches(np.asarray(own)[None], other)[0])
    is_alike = type(other) is type(own) and len(other) == len(own)
    return own is other or (is_alike and all(map(_are_equal, own, other)))
