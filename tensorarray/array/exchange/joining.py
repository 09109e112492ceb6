"""Joins tensors by DLPack's C exchange API, with no Python call to describe each of them."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from ...kernels.binding import Kernel
from ...kernels.cpython import (
    TUPLE_ITEMS,
    Descriptor,
    NdArray,
    Sequence,
    acquire_gil,
    builtin,
    decref,
    describe,
    incref,
    layout_is_known,
    new_array,
    none,
    release_gil,
    to_integer,
)
from ...kernels.faults import MAX_DIMS, Shape
from ...kernels.joining import VIEW_WORDS, join, joined_shape, view_at
from ...kernels.moves import PARALLEL_BYTES
from ...kernels.native import (
    Pointer,
    View,
    Words,
    address,
    call_address,
    external,
    inline,
    inlined,
    load_int32,
    local,
)
from ...kernels.strided import count_of, packed_strides
from ...kernels.system import free, malloc

_CPU, _MAJOR_VERSION = 1, 1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # DLPack's, for NumPy's kinds.
_clear_error = external("PyErr_Clear")


class Marks(NamedTuple):
    """Where a word lies that must be the same for all tensors: at `object[pointer][place]`."""

    pointer: int
    place: int


class Tensor(Pointer):
    """A `DLTensor`. Its strides count items."""

    data: int
    device: Words = inline(1)  # Two C ints: its kind and its number.
    form: Words = inline(1)  # Two more: the rank and the dtype.
    dims: Words
    strides: Words
    offset: int


class _Exchange(ctypes.Structure):
    """The start of a `DLPackExchangeAPI`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("unused", ctypes.c_void_p * 4),
        ("dltensor_from_py_object_no_sync", ctypes.c_void_p),
    )


@inlined
def _describe(view: View, room: Words, tensor: Tensor, itemsize: int) -> bool:
    """The dims are copied, since the tensor lends them only until Python next runs."""
    rank = load_int32(tensor.form)
    view.data, view.itemsize, view.rank = tensor.data + tensor.offset, itemsize, rank
    view.dims, view.strides = room, room + rank
    for axis in range(rank):
        view.dims[axis] = tensor.dims[axis]
        view.strides[axis] = tensor.strides[axis] * itemsize if tensor.strides else 0
    if not tensor.strides:
        packed_strides(view.strides, rank, view.dims, itemsize)
    return tensor.data != 0 or count_of(rank, view.dims) == 0


@inlined
def _joined(views: Words, count: int, axis: int, stacking: int, dtype: Descriptor) -> int:
    shape, target = local(Shape), local(View)
    axis = joined_shape(shape, views, count, axis, stacking)
    out = NdArray(new_array(dtype, shape) if axis >= 0 else 0)
    if not out:
        return 0
    describe(target, out)
    is_long = count_of(target.rank, target.dims) * target.itemsize >= PARALLEL_BYTES
    state = release_gil() if is_long else 0
    status = join(target, views, count, axis, stacking)
    if state:
        acquire_gil(state)
    if status:
        decref(out)
    return 0 if status else address(out)


@Kernel
def _join(_bound: int, arguments: Words, _count: int) -> int:
    """(tuple, axis, stacking, dtype, form, exporter, *marks) -> the result, or None.

    All must be of the first one's class, have its marks and that `form`, and lie on the CPU.
    """
    count, items = Sequence(arguments[0]).length, Words(arguments[0] + TUPLE_ITEMS)
    dtype, form = Descriptor(arguments[3]), to_integer(arguments[4])
    exporter, rank, tensor = to_integer(arguments[5]), form & 0xFFFFFFFF, local(Tensor)
    views = Words(malloc(8 * count * (VIEW_WORDS + 2 * rank)))
    pointer, place, number = to_integer(arguments[6]), to_integer(arguments[7]), 0
    while views and number < count and Sequence(items[number]).type == Sequence(items[0]).type:
        if call_address(exporter, items[number], tensor) & 0xFFFFFFFF:
            break
        if Words(Words(items[number])[pointer])[place] != Words(Words(items[0])[pointer])[place]:
            break
        if tensor.form[0] != form or load_int32(tensor.device) != _CPU:
            break
        room = views + (count * VIEW_WORDS + 2 * rank * number)
        if not _describe(view_at(views, number), room, tensor, dtype.itemsize):
            break
        number += 1
    result = 0
    if number == count:
        result = _joined(views, count, to_integer(arguments[1]), to_integer(arguments[2]), dtype)
    free(views)
    if not result:
        _clear_error()
        incref(none())
    return result or none()


@functools.cache
def _exporter(kind: type) -> int | None:
    """Return the address of the C function that describes a tensor of this class."""
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if type(capsule).__name__ != "PyCapsule" or not layout_is_known():
        return None
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    location = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dlpack_exchange_api"
    )
    table = _Exchange.from_address(location)
    return table.dltensor_from_py_object_no_sync if table.version[0] == _MAJOR_VERSION else None


@functools.cache
def _as_builtin() -> Any:
    return builtin(_join)


def join_tensors(
    tensors: tuple[Any, ...], axis: int, stacking: bool, dtype: np.dtype, marks: Marks
) -> np.ndarray | None:
    """Return the join of some tensors of this dtype, or None if it cannot be made in this way."""
    kind: type = type(tensors[0])
    exporter, rank = _exporter(kind), tensors[0].ndim
    if not exporter or dtype.kind not in _CODES or dtype.isbuiltin != 1 or rank >= MAX_DIMS - 1:
        return None
    lanes = 1
    form = rank | (_CODES[dtype.kind] | 8 * dtype.itemsize << 8 | lanes << 16) << 32
    return _as_builtin()(tensors, axis, int(stacking), dtype, form, exporter, *marks)
