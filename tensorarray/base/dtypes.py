"""Reads dtypes, shapes, indices and values as any framework spells them, and casts safely."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from .errors import DTypeError, OutOfRangeError, ShapeError

BOOL = np.dtype(bool)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
OBJECT = np.dtype(object)
WEIGHT_BITS = {"float16": 16, "bfloat16": 16, "int8": 8, "int4": 4}  # For each `weight_dtype`.
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_KIND_NAMES = ("bool", "integer", "float", "complex")


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and dtype.name in ("float16", "bfloat16")


def _named(name: str) -> np.dtype:
    if name == "string":
        return OBJECT
    if name.startswith(("bfloat", "float8_", "float6_", "float4_")):
        import ml_dtypes  # Slow to import, and seldom needed.

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def as_dtype(given: Any) -> np.dtype:
    """Return the NumPy dtype, in native byte order, for one of NumPy, TensorFlow or PyTorch."""
    try:
        if type(given).__module__ == "torch":
            given = str(given).removeprefix("torch.")
        given = getattr(given, "as_numpy_dtype", given)
        dtype = _named(given) if isinstance(given, str) else np.dtype(given)
    except (TypeError, ValueError, LookupError, AttributeError):
        raise DTypeError(
            f"expected a dtype such as np.float32, but got {given!r}. "
            "To give only a size, write TensorArray(size=n)."
        ) from None
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def kind_of(dtype: np.dtype) -> int | None:
    """Return a numeric dtype's place in bool < integer < float < complex."""
    if dtype.type.__module__ == "ml_dtypes":
        return 1 if "int" in dtype.name else 3 if "complex" in dtype.name else 2
    return _KINDS.get(dtype.kind)


def cast_problem(source: np.dtype, target: np.dtype) -> str | None:
    """Say why no value of `source` may be stored as `target`, if so."""
    low, high = kind_of(source), kind_of(target)
    if low is not None and high is not None:
        if low <= high:
            return None
        return (
            f"elements are {target}, but the value is {source}, and {_KIND_NAMES[low]} to "
            f"{_KIND_NAMES[high]} would lose data. Cast the value, or declare a wider dtype."
        )
    if source.kind == target.kind and np.can_cast(source, target, "safe"):
        return None
    return f"elements are {target}, but the value is {source}. Convert the value first."


UNFIT = "the integer {} does not fit the elements' dtype, {}. Declare a wider dtype."


def _limits(dtype: np.dtype) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype)
    import ml_dtypes

    return ml_dtypes.iinfo(dtype)


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `array` as `dtype`, unless that is a lower kind or an integer does not fit."""
    if array.dtype == dtype or (array.size == 0 and array.dtype == float):  # `[]` has no dtype.
        return array.astype(dtype, copy=False)
    is_huge = array.dtype == OBJECT and all(type(item) is int for item in array.flat)
    if problem := cast_problem(np.dtype(np.int64) if is_huge else array.dtype, dtype):
        raise DTypeError(problem)
    if kind_of(dtype) == 1 and array.size and not np.can_cast(array.dtype, dtype, "safe"):
        limits = _limits(dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise DTypeError(UNFIT, extreme, dtype)
    try:
        return (array.astype(float) if is_huge and kind_of(dtype) != 1 else array).astype(dtype)
    except OverflowError:
        raise DTypeError(UNFIT, max(array.flat, key=abs), dtype) from None


OVERFLOW = "the number {} overflows the elements' dtype, {}. Declare a wider dtype."


def stored_as(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As `converted`, but a finite number must also stay finite."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        result = converted(array, dtype)
    if kind_of(dtype) in (2, 3) and not np.isfinite(result).all():
        lost = ~np.isfinite(result) & (array.dtype == OBJECT or np.isfinite(array))
        if lost.any():
            raise DTypeError(OVERFLOW, array[lost].flat[0], dtype)
    return result


def _from_torch(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if str(tensor.dtype) != "torch.bfloat16":
        return np.asarray(tensor.numpy())
    return tensor.float().numpy().astype(_named("bfloat16"))


def _starts_with_int(value: Any) -> bool:
    while type(value) in (list, tuple) and value:
        value = value[0]
    return type(value) is int


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | range):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def has_no_dtype(value: Any) -> bool:
    """Whether `value` is an empty list, tuple or range, or holds nothing but those."""
    return not any(True for _ in _leaves(value))


def as_array(value: Any) -> np.ndarray:
    """Return a plain ndarray, without a copy where the value's own memory will do."""
    if type(value) is np.ndarray:
        return value
    if getattr(value, "mask", None) is not None and isinstance(value, np.ndarray):
        if np.any(value.mask):  # type: ignore[attr-defined]
            raise DTypeError("a masked array would lose its mask; pass value.filled(...) instead")
    try:
        if hasattr(value, "resolve_conj"):
            return _from_torch(value)
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        array = np.asarray(value)
    except ShapeError:
        raise
    except ValueError as error:
        raise ShapeError(
            f"expected a value with one shape, but got a ragged one: {error}"
        ) from None
    except (TypeError, RuntimeError, NotImplementedError, BufferError) as error:
        kind = type(value).__name__
        raise DTypeError(f"expected an array on the CPU, but got a {kind}: {error}") from None
    if not array.size and isinstance(value, list | tuple):  # An `[]` inside must not count.
        dtypes = [as_array(leaf).dtype for leaf in _leaves(value)]
        return array.astype(np.result_type(*dtypes)) if dtypes and array.dtype == float else array
    if array.dtype.kind in "SU" and not isinstance(value, np.ndarray):
        # NumPy would drop trailing NULs, and spell out the numbers in a mixed list.
        exact = np.array(value, object)
        return array if exact.tolist() == array.tolist() else exact
    if _starts_with_int(value) and array.dtype == float and array.max() >= 2**63:
        exact = np.array(value, object)  # NumPy rounds a mix of int64 and uint64.
        return exact if all(type(item) is int for item in exact.flat) else array
    return array


def as_integer(value: Any, role: str) -> int:
    """Accept any integer scalar, and as TensorFlow does a tensor of one integer."""
    try:
        return operator.index(value)
    except TypeError:
        if getattr(value, "shape", None) == (1,) and as_array(value).dtype.kind in "iu":
            return int(as_array(value)[0])
    shown = f"{type(value).__name__} {value!r}"
    raise DTypeError(f"{role} must be an integer, but got {shown:.80}")


def as_integers(values: Any, role: str) -> np.ndarray:
    """Return a packed int64 vector."""
    if type(values) is list:
        try:  # Several times as fast as NumPy, which first looks for a dtype and a shape.
            if not values or type(values[0]) is not bool:
                return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
        except (struct.error, TypeError):
            pass
    array = as_array(values)
    if array.dtype == OBJECT and array.size and all(type(item) is int for item in array.flat):
        raise OutOfRangeError(f"{role} must fit int64, but one is {max(array.flat, key=abs)}")
    if array.dtype.kind not in "iu" and array.size:
        raise DTypeError(f"{role} must be integers, but they are {array.dtype}")
    if array.ndim != 1:
        raise ShapeError(role + " must be a vector, but their shape is {}", array.shape)
    return np.ascontiguousarray(array, np.int64)


def as_dims(shape: Any) -> np.ndarray | None:
    """Return a declared shape with -1 for each free dim, or None for an unknown rank."""
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    dims = shape.as_list() if hasattr(shape, "as_list") else shape
    try:
        dims = list(dims)
    except TypeError:
        dim = as_integer(dims, "element_shape, if it is not a sequence,")
        return None if dim == -1 else as_integers([dim], "dims")
    sizes = [-1 if dim is None else as_integer(dim, "a dim of element_shape") for dim in dims]
    return as_integers(sizes, "dims")
