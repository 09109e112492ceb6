"""Dicts and tuples as the elements of a structured dtype."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.dtypes import as_array, stored_as
from ..base.errors import DTypeError, ShapeError
from .storage import values


def is_record(value: Any, dtype: np.dtype | None) -> bool:
    if isinstance(value, tuple) and dtype is not None and dtype.names:
        return not all(getattr(item, "dtype", None) == dtype for item in value)
    return isinstance(value, Mapping)


def record_dtype(value: Mapping[Any, Any], batch_dims: int = 0) -> np.dtype:
    """Its fields are aligned as in C, since PyTorch takes no stride of half an item."""
    fields: list[tuple[Any, ...]] = []
    for name, item in value.items():
        if not isinstance(name, str) or not name:
            raise DTypeError(f"a record's keys must be names, but one is {name!r}")
        if isinstance(item, Mapping):
            fields.append((name, record_dtype(item, batch_dims)))
        elif (array := as_array(item)).dtype.hasobject:
            raise DTypeError(f"the field {name!r} must hold numbers, but it is {item!r:.60}")
        else:
            fields.append((name, array.dtype.newbyteorder("="), array.shape[batch_dims:]))
    return _aligned(fields)


def _aligned(fields: list[tuple[Any, ...]]) -> np.dtype:
    """A stride must be a whole number of items, which for a complex is twice its alignment."""
    dtype = np.dtype(fields, align=True)
    unit = max([dtype.alignment, *(x.itemsize for x in _leaves(dtype) if x.kind == "c")])
    if dtype.itemsize % unit == 0:
        return dtype
    formats, offsets = zip(*(dtype.fields[name] for name in dtype.names))  # type: ignore[index, union-attr]
    layout = {"names": dtype.names, "formats": formats, "offsets": offsets}
    return np.dtype(layout | {"itemsize": -(-dtype.itemsize // unit) * unit}, align=True)  # type: ignore[call-overload]


def _leaves(dtype: np.dtype) -> list[np.dtype]:
    names = dtype.base.names
    return [x for name in names for x in _leaves(dtype.base[name])] if names else [dtype.base]


def batch_size(batches: Mapping[Any, Any]) -> int:
    """Return the first dim that all the values of a dict have."""
    sizes = {}
    for name, item in batches.items():
        shape = (batch_size(item),) if isinstance(item, Mapping) else as_array(item).shape
        sizes[name] = shape[0] if shape else "a scalar"
    if len(set(sizes.values())) != 1 or "a scalar" in sizes.values():
        raise ShapeError(
            f"each value of the dict must be a batch with one row for each record, but their "
            f"lengths are {sizes}. For one record, use append."
        )
    return int(next(iter(sizes.values())))


def as_records(value: Any, dtype: np.dtype, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Return records of `dtype`, from a dict, a tuple or other records.

    Fields go by their names. Each follows an array's rules, and none broadcasts.
    """
    names = dtype.names
    if not names:
        raise DTypeError(f"elements are {dtype}, but the value is a dict. Write a tensor instead.")
    if isinstance(value, np.ndarray):
        value = {name: value[name] for name in value.dtype.names or ()}
    if isinstance(value, Mapping):
        if value.keys() != set(names):
            raise DTypeError(f"expected the fields {list(names)}, but the value has {list(value)}")
        value = [value[name] for name in names]
    elif len(value) != len(names):
        raise DTypeError(f"expected the fields {list(names)}, but the tuple has {len(value)} items")
    records = np.zeros(shape, dtype)
    for name, item in zip(names, value):
        field, wanted = dtype[name], (*shape, *dtype[name].shape)
        try:
            if is_record(item, field):
                array = as_records(item, field, shape)
            else:
                array = stored_by_name(as_array(item), field.base)
            if array.shape != wanted and (array.size or shape != (0,)):
                raise ShapeError("the shape must be {}, but it is {}", wanted, array.shape)
        except (DTypeError, ShapeError) as error:
            raise type(error)(f"field {name!r}: {error}") from None
        records[name] = array.reshape(wanted)
    return records


def stored_by_name(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As `stored_as`. NumPy would match the fields of records by their order."""
    if array.dtype.names and dtype.names and array.dtype != dtype:
        return as_records(array, dtype, array.shape)
    return stored_as(array, dtype)


def field_of(dtype: np.dtype | None, name: str) -> tuple[np.dtype, int]:
    """Return a field's dtype, with its shape, and its offset."""
    if dtype is None or name not in (dtype.names or ()):
        has = (
            f"its fields are {list(dtype.names)}" if dtype and dtype.names else "it has no records"
        )
        raise MissingFieldError(f"this array has no field {name!r}: {has}")
    return dtype.fields[name][:2]  # type: ignore[index]


class MissingFieldError(DTypeError, KeyError, ValueError):
    """A dict's error is a KeyError, and NumPy's a ValueError."""

    __str__ = Exception.__str__


class FieldTable:
    """A dtype as the kernels of `values` read it."""

    def __init__(self, dtype: np.dtype) -> None:
        self._kept: list[object] = []
        self.address = self._words(self._describe(dtype))

    def _words(self, words: list[int]) -> int:
        self._kept.append(memory := (ctypes.c_int64 * len(words))(*words))
        return ctypes.addressof(memory)

    def _describe(self, dtype: np.dtype, name: str = "", offset: int = 0) -> list[int]:
        base, names = dtype.base, dtype.base.names or ()
        if base.kind in "biufc" and base.isnative and base.type.__module__ == "numpy":
            base = np.dtype(base.name)  # The kernels compare dtypes by their addresses.
        self._kept += base, name
        kind = {"b": values.BOOL, "i": values.SIGNED, "u": values.UNSIGNED}.get(base.kind)
        kind = values.FLOAT if base in (np.float32, np.float64) else kind
        members = [self._describe(base[x], x, base.fields[x][1]) for x in names]  # type: ignore[index]
        words = {
            "kind": values.RECORD if names else (base.isbuiltin == 1 and kind) or values.OTHER,
            "dtype": id(base),
            "scalar_type": id(base.type) if base.isbuiltin == 1 and base.kind in "biufc" else 0,
            "count": len(names),
            "fields": self._words([word for member in members for word in member]),
            "key": id(name),
            "offset": offset,
            "rank": dtype.ndim,
            "dims": self._words(list(dtype.shape)),
        }
        return [words[key] for key in values.Field.offsets]
