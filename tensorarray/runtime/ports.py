"""Checks what goes into a model, and detaches what comes out."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..array import TensorArray
from ..dtypes import as_array, converted
from ..errors import DTypeError, ModelError, ShapeError
from ..shape import format_shape
from .program import Port


class InputShapeError(ShapeError, ModelError):
    """An input has the wrong shape."""


class InputDTypeError(DTypeError, ModelError):
    """An input has the wrong dtype."""


def unknown_name(
    kind: str, name: object, known: Iterable[str], others: Iterable[str] = ()
) -> ModelError:
    """Return the error for a wrong name, with the real ones and the nearest among all."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, 3, 0.5)
    nearest = nearest or difflib.get_close_matches(str(name), list(others), 3)
    guess = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    shown = ", ".join(map(repr, names[:20])) + (
        f" and {len(names) - 20} more" if names[20:] else ""
    )
    return ModelError(f"the model has no {kind} {name!r}.{guess} It has: {shown or 'none'}.")


def own_name(name: str, known: Sequence[str]) -> str:
    """Return `name` as the model spells it, since `x` and `x:0` are one tensor."""
    spellings = (name, f"{name}:0", str(name).removesuffix(":0"))
    return next((spelling for spelling in spellings if spelling in known), name)


def accept(port: Port, value: Any) -> Any:
    """Return `value` as the input that `port` describes."""
    if port.kind == "tensor":
        return _tensor(port, value)
    if not isinstance(value, TensorArray | Sequence | np.ndarray):
        raise InputDTypeError(
            f"input {port.name!r} must be a TensorArray or a list, but got {type(value).__name__}"
        )
    array = TensorArray(port.numpy_dtype, infer_shape=False, element_shape=port.shape)
    for element in value:
        array = array.append(_tensor(port, element))
    return array


def _tensor(port: Port, value: Any) -> Any:
    dtype, shape = port.numpy_dtype, port.shape
    if type(value) is not np.ndarray or value.dtype != dtype or dtype.hasobject:
        try:
            value = _strings(value) if dtype.hasobject else converted(as_array(value), dtype)
        except (DTypeError, ShapeError) as error:
            raise InputDTypeError(f"input {port.name!r} must be {port.dtype}: {error}") from None
    if shape not in (None, value.shape) and not _fits(value.shape, shape or ()):
        raise InputShapeError(
            f"input {port.name!r} must have the shape {format_shape(shape)}, "
            f"but it has {format_shape(value.shape)}"
        )
    return value if value.ndim or dtype.hasobject else value[()]


def _fits(actual: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(actual) == len(shape) and all(d in (None, n) for d, n in zip(shape, actual))


def _strings(value: Any) -> np.ndarray:
    data = np.array(value.numpy() if hasattr(value, "numpy") else value, object)
    for item in data.flat:
        if not isinstance(item, str | bytes):
            raise DTypeError(f"got {type(item).__name__}")
    items = [item.encode() if isinstance(item, str) else bytes(item) for item in data.flat]
    return np.array(items, object).reshape(data.shape)


def release(port: Port, value: Any, held: set[int]) -> Any:
    """Return an output that shares memory with nothing. `held` has the ids of arrays in use."""
    if port.kind == "array":
        return value._detached()
    fresh = type(value) is np.ndarray and value.base is None and id(value) not in held
    held.add(id(value))
    if fresh and value.flags.writeable:
        return value
    return np.array(value, port.numpy_dtype, order="C")
