"""Joins a Python list of arrays by reading each array's header, with no Python call per element."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from .binding import Kernel
from .cpython import (
    C_CONTIGUOUS,
    TUPLE_ITEMS,
    WRITEABLE,
    Descriptor,
    NdArray,
    Sequence,
    acquire_gil,
    builtin,
    decref,
    describe,
    equivalent,
    from_integer,
    incref,
    layout_is_known,
    ndarray_type,
    new_array,
    none,
    release_gil,
    to_integer,
)
from .faults import Shape
from .joining import VIEW_WORDS, check_out, join, joined_shape, start_join, view_at
from .moves import PARALLEL_BYTES, move
from .native import (
    Pointer,
    View,
    Words,
    address,
    call_address,
    external,
    inlined,
    load_int32,
    local,
    symbol,
)
from .strided import count_of
from .system import free, malloc
from .threads import run_parts

_SMALL_BYTES = 1024  # Up to here the cost of an element is its header, not its data.
_PARALLEL_COUNT = 2048  # From here reading the headers alone pays for waking a thread.
_STACK_VIEWS = 16  # These lie on the stack, which saves a short join a malloc.
_STACK_WORDS = _STACK_VIEWS * VIEW_WORDS
_OBJECT, _VOID, _FIRST_MODERN_TYPE = 17, 20, 2056  # NumPy's type numbers.
_BIG_ENDIAN = ord(">")


_as_tuple = external("PySequence_Tuple")
_list_type, _tuple_type, _int_type = (symbol(t.__name__, id(t)) for t in (list, tuple, int))


class UniformJoin(Pointer):
    """A guess that every element is packed and like the first, checked as they are copied."""

    arrays: Sequence
    count: int
    element: Shape
    result: NdArray
    chunk: int
    is_mixed: int


@inlined
def _items(arrays: Sequence) -> Words:
    return arrays.items if arrays.type == _list_type() else Words(address(arrays) + TUPLE_ITEMS)


@inlined
def _is_plain(dtype: Descriptor) -> bool:
    """Whether NumPy's own join would keep this dtype and copy only its bytes."""
    number, order = dtype.codes[0] >> 32, (dtype.codes[0] >> 16) & 0xFF
    special = (number == _OBJECT) | (number == _VOID) | (number < 0)
    return not special and number < _FIRST_MODERN_TYPE and order != _BIG_ENDIAN


@Kernel
def _copy_uniform(job: UniformJoin, part: int, parts: int) -> None:
    # Starting the pool runs Python, so the list is read again here; from now on it cannot change.
    if job.arrays.length != job.count:
        job.is_mixed = 1
        return
    items, dtype, target = _items(job.arrays), address(job.result.dtype), job.result.data
    rank, dims, chunk = job.element.rank, job.element.dims, job.chunk
    for number in range(job.count * part // parts, job.count * (part + 1) // parts):
        array = NdArray(items[number])
        same = (
            array.type == ndarray_type()
            and address(array.dtype) == dtype
            and load_int32(array.rank) == rank
            and load_int32(array.flags) & C_CONTIGUOUS != 0
        )
        axis = 0
        while same and axis < rank:
            same = array.dims[axis] == dims[axis]
            axis += 1
        if not same:
            job.is_mixed = 1
            return
        move(target + number * chunk, array.data, chunk)


_copy_uniform_task = _copy_uniform.address


@Kernel
def _join_any(arrays: Sequence, axis: int, stacking: int, out: NdArray) -> int:
    """Return a new reference, a fault, 0 for a Python error, or 1 if NumPy must join them."""
    items, count = _items(arrays), arrays.length
    few = local(_STACK_WORDS)
    views = few if count <= _STACK_VIEWS else Words(malloc(8 * VIEW_WORDS * count))
    first = NdArray(items[0]) if count else NdArray(none())
    status = 0 if views and first.type == ndarray_type() and _is_plain(first.dtype) else 1
    number = 0
    while status == 0 and number < count + (address(out) != none()):
        array = NdArray(items[number]) if number < count else out
        if array.type != ndarray_type() or not (
            address(array.dtype) == address(first.dtype)
            or equivalent(array.dtype, first.dtype) & 0xFF
        ):
            status = 1
        elif number < count:
            describe(view_at(views, number), array)
        number += 1
    shape, target = local(Shape), local(View)
    if status == 0:
        axis = joined_shape(shape, views, count, axis, stacking)
        status = min(axis, 0)
    if status == 0 and address(out) != none():
        describe(target, out)
        status = check_out(target, shape, views, count)
    if status == 0:
        if address(out) == none():
            out = NdArray(new_array(first.dtype, shape))
        else:
            incref(out)
        if out:
            describe(target, out)
            is_long = count_of(target.rank, target.dims) * target.itemsize >= PARALLEL_BYTES
            state = release_gil() if is_long else 0
            status = join(target, views, count, axis, stacking)
            if state:
                acquire_gil(state)
            if status:
                decref(out)
        status = status or address(out)
    if address(views) != address(few):
        free(views)
    return status


@Kernel
def _join_list(_bound: int, arguments: Words, _count: int) -> int:
    """(arrays, axis, out, stacking) -> the result, a fault's ticket, or None if NumPy must join."""
    task = (
        _copy_uniform_task()
    )  # First, since compiling it would let other threads change the list.
    arrays, out = Sequence(arguments[0]), NdArray(arguments[2])
    is_sequence = arrays.type == _list_type() or arrays.type == _tuple_type()
    is_writable = out.type == ndarray_type() and load_int32(out.flags) & WRITEABLE != 0
    is_plain = is_sequence and (is_writable or address(out) == none())
    if not is_plain or Sequence(arguments[1]).type != _int_type():
        incref(none())
        return none()
    axis, stacking = to_integer(arguments[1]), to_integer(arguments[3])
    first = NdArray(_items(arrays)[0] if arrays.length else none())
    if axis == 0 and address(out) == none() and first.type == ndarray_type():
        rank = load_int32(first.rank)
        chunk = count_of(rank, first.dims) * first.dtype.itemsize
        if chunk <= _SMALL_BYTES and rank + stacking and _is_plain(first.dtype):
            job, shape = local(UniformJoin), local(Shape)
            job.arrays, job.count, job.chunk, job.is_mixed = arrays, arrays.length, chunk, 0
            job.element = local(Shape)
            job.element.rank = rank
            move(address(job.element.dims), address(first.dims), 8 * rank)
            start_join(shape, rank, first.dims, 0, stacking)
            shape.dims[0] = job.count * (1 if stacking else first.dims[0])
            job.result = NdArray(new_array(first.dtype, shape))
            if not job.result:
                return 0
            if job.count < _PARALLEL_COUNT and job.count * chunk < PARALLEL_BYTES:
                call_address(task, job, 0, 1)
            else:
                run_parts(task, job, 8)
            if not job.is_mixed:
                return address(job.result)
            decref(job.result)
    snapshot = _as_tuple(arrays)  # Owns the elements while other threads run.
    if not snapshot:
        return 0
    result = _join_any(snapshot, axis, stacking, out)
    decref(snapshot)
    if result == 1:
        incref(none())
        return none()
    return from_integer(result) if result < 0 else result


def _bind(*arguments: Any) -> Any:
    join_list.call = builtin(_join_list) if layout_is_known() else lambda *_: None
    return join_list.call(*arguments)


join_list = SimpleNamespace(call=_bind)
