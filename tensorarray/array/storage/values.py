"""Turns Python's numbers, lists, tuples and dicts into an element's bytes, without NumPy's search.

It takes only what surely fits. Everything else, and so every error, is left to `Elements.encode`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from ...kernels.binding import Kernel
from ...kernels.cpython import (
    TUPLE_ITEMS,
    Descriptor,
    NdArray,
    Sequence,
    describe,
    ndarray_type,
    to_integer,
)
from ...kernels.moves import PARALLEL_BYTES, move
from ...kernels.native import (
    WORD,
    Pointer,
    View,
    Words,
    address,
    external,
    inlined,
    load_byte,
    load_int32,
    local,
    pointer,
    primitive,
    symbol,
)
from ...kernels.pieces import pack
from ...kernels.strided import count_of, is_packed

OTHER, BOOL, SIGNED, UNSIGNED, FLOAT, RECORD = range(6)
NUMBER = 16  # Where in a float or a NumPy scalar its bytes start.

int_type, _bool_type, _float_type, _dict_type, _list_type, _tuple_type = (
    symbol(kind.__name__, id(kind)) for kind in (int, bool, float, dict, list, tuple)
)
_bool8_type, _int32_type, _int64_type, _float32_type, _float64_type = (
    symbol(f"numpy.{kind.__name__}", id(kind))
    for kind in (np.bool_, np.int32, np.int64, np.float32, np.float64)
)
_true, _float64 = symbol("True", id(True)), symbol("dtype.float64", id(np.dtype(np.float64)))
_dict_item = external("PyDict_GetItem")
_SINGLE, _DOUBLE = ir.FloatType(), ir.DoubleType()


class Field(Pointer):
    """A dtype, or one field of it."""

    kind: int
    dtype: Descriptor
    scalar_type: int  # NumPy's type, if its objects hold the same bytes.
    count: int  # A record's fields,
    fields: int  # which lie one after another.
    key: int  # A field's name, as an object,
    offset: int
    rank: int
    dims: Words


_FIELD_BYTES = 8 * Field.words


@primitive()
def _widened(builder: Any, location: Any) -> Any:
    """Floats are passed as the bits of a float64."""
    single = builder.load(pointer(builder, location, _SINGLE), align=1)
    return builder.bitcast(builder.fpext(single, _DOUBLE), WORD)


@primitive()
def _as_float(builder: Any, integer: Any) -> Any:
    return builder.bitcast(builder.sitofp(integer, _DOUBLE), WORD)


@primitive("bool")
def _store_single(builder: Any, target: Any, bits: Any) -> Any:
    """Return whether a finite number has stayed so."""
    double = builder.bitcast(bits, _DOUBLE)
    single = builder.fptrunc(double, _SINGLE)
    builder.store(single, pointer(builder, target, _SINGLE), align=1)
    is_finite = builder.fcmp_ordered("==", builder.fsub(single, single), _SINGLE(0))
    was_not = builder.fcmp_unordered("!=", builder.fsub(double, double), _DOUBLE(0))
    return builder.or_(is_finite, was_not)


@inlined
def _read_number(value: NdArray) -> tuple[int, int]:
    kind, at = value.type, address(value) + NUMBER
    if kind == _float_type() or kind == _float64_type():
        return FLOAT, Words(at)[0]
    if kind == int_type():
        return SIGNED, to_integer(value)
    if kind == _bool_type():
        return BOOL, int(address(value) == _true())
    if kind == _float32_type():
        return FLOAT, _widened(at)
    if kind == _int64_type():
        return SIGNED, Words(at)[0]
    if kind == _int32_type():
        return SIGNED, load_int32(at)
    return (BOOL, load_byte(at)) if kind == _bool8_type() else (OTHER, 0)


@inlined
def _store_number(target: int, field: Field, value: NdArray) -> bool:
    size, word = field.dtype.itemsize, local(1)
    if value.type == field.scalar_type:
        move(target, address(value) + NUMBER, size)
        return True
    kind, number = _read_number(value)
    if kind == OTHER or not kind <= field.kind <= FLOAT:
        return False
    if kind != FLOAT:
        # A float takes the integers that it holds exactly. `to_integer` stops at 2**62.
        bits = (24 if size == 4 else 53) if field.kind == FLOAT else 8 * size
        top = 1 << min(bits - (field.kind == SIGNED), 61)
        if not (0 if field.kind == UNSIGNED else -top) <= number < top:
            return False
        number = _as_float(number) if field.kind == FLOAT else number
    if field.kind == FLOAT and size == 4:
        return _store_single(target, number)
    word[0] = number
    move(target, address(word), size)
    return True


@inlined
def _store_ndarray(target: int, field: Field, rank: int, dims: Words, value: NdArray) -> bool:
    view, count = local(View), count_of(rank, dims)
    describe(view, value)
    fits = view.rank == rank and count * view.itemsize < PARALLEL_BYTES
    for axis in range(rank if fits else 0):
        fits &= view.dims[axis] == dims[axis]
    if fits and address(value.dtype) == address(field.dtype):
        pack(target, view)
        return True
    fits &= address(value.dtype) == _float64() and field.kind == FLOAT and is_packed(view)
    for position in range(count if fits and field.dtype.itemsize == 4 else 0):
        fits &= _store_single(target + 4 * position, Words(view.data)[position])
    return fits and field.dtype.itemsize == 4


@inlined
def _items(value: NdArray) -> Words:
    if value.type == _tuple_type():
        return Words(address(value) + TUPLE_ITEMS)
    return Sequence(value).items if value.type == _list_type() else Words(0)


@Kernel
def store_value(target: int, field: Field, rank: int, dims: Words, value: NdArray) -> int:
    """Write a value of this shape, and return whether it could. A record's gaps are not written."""
    if value.type == ndarray_type():
        return _store_ndarray(target, field, rank, dims, value)
    items, is_dict = _items(value), value.type == _dict_type()
    length = Sequence(value).length if bool(items) or is_dict else -1  # A dict has it there too.
    if rank:
        step = count_of(rank - 1, dims + 1) * field.dtype.itemsize
        fits = bool(items) and length == dims[0] > 0 and field.kind != RECORD
        for position in range(length if fits else 0):
            at, item = target + position * step, NdArray(items[position])
            if not store_value(at, field, rank - 1, dims + 1, item):
                return False
        return fits
    if field.kind != RECORD:
        return _store_number(target, field, value)
    if not (is_dict or value.type == _tuple_type()) or length != field.count:
        return False
    for position in range(length):
        own = Field(field.fields + position * _FIELD_BYTES)
        item = NdArray(_dict_item(value, own.key) if is_dict else items[position])
        if not item or not store_value(target + own.offset, own, own.rank, own.dims, item):
            return False
    return True
