"""The array's commonest methods as built-in ones, since a call in Python costs more than they do.

Each handles plain ndarrays and numbers by the same kernels as the method in Python, and leaves all
else to that. They read CPython's structs, so they are used only where `layout_is_known`.
"""

from __future__ import annotations

import ctypes
import dis

from ...kernels.binding import Kernel
from ...kernels.cpython import (
    Descriptor,
    NdArray,
    decref,
    describe,
    from_integer,
    incref,
    ndarray_type,
    new_scalar,
    new_view,
    to_integer,
)
from ...kernels.faults import Shape
from ...kernels.moves import PARALLEL_BYTES
from ...kernels.native import (
    Pointer,
    View,
    Words,
    address,
    external,
    inline,
    inlined,
    load_byte,
    local,
    symbol,
)
from ...kernels.strided import count_of, packed_strides
from ...kernels.system import calloc, free, memset
from .layout import Handle, copy_handle, references
from .reading import UNSHARED, describe_join, locate
from .rules import MAX_RANK
from .settling import is_settled, settle
from .values import NUMBER, Field, int_type, store_value
from .writing import write

WRITTEN_FROM, DROPPED = 1, 2
_CACHE, _POP, _RETURN = (dis.opmap[name] for name in ("CACHE", "POP_TOP", "RETURN_VALUE"))
_PRECALL, _CALL = dis.opmap.get("PRECALL", -1), dis.opmap["CALL"]
_BYTES = bytes.__basicsize__ - 1

_running, _caller = external("PyEval_GetFrame"), external("PyFrame_GetBack")
_position, _code_of = external("PyFrame_GetLasti"), external("PyFrame_GetCode")
_bytecode, _allocate = external("PyCode_GetCode"), external("PyType_GenericAlloc")
_call = external("PyObject_Vectorcall")
_SHORT_WORDS = 128


class BlockObject(Pointer):
    references: int
    type: int
    plain: Descriptor  # Null unless the elements are stored as they are.
    scalar_type: int  # NumPy's type for such an element,
    number_type: int  # and Python's, if its objects hold the same bytes.
    field: Field


class ArrayObject(Pointer):
    references: int
    type: int
    handle: Handle = inline(Handle.words)
    marks: int
    block: BlockObject
    older: int  # The array that this was made from. If nothing else has it, it is the next result.
    watch: int


class Fallbacks(Pointer):
    """Python's functions. `finish(array, status)` follows a move or a fault.

    It also gets the old array where the result may be about to be dropped.
    """

    type: int
    append: int
    write: int
    read: int
    getitem: int
    stack: int
    finish: int
    weak_references: int  # Where in an array's object their list is.
    keeping_code: int  # The last call whose result was seen to be kept,
    keeping_position: int  # by its place in that code.


fallbacks = (ctypes.c_int64 * Fallbacks.words)()
_fallbacks = symbol("fallbacks", ctypes.addressof(fallbacks))


@inlined
def _next_instruction(code: int, position: int) -> int:
    text = _bytecode(code)
    if not text:
        return _CACHE
    start = text + _BYTES
    at, stop = start + position, start + Words(text)[2]
    skipped = _CALL if at < stop and load_byte(at) == _PRECALL else _CACHE
    at += 2
    while at < stop and load_byte(at) in (_CACHE, skipped):
        at += 2
    found = load_byte(at) if at < stop else _CACHE
    decref(text)
    return found


@Kernel
def _may_be_dropped(skipped: int) -> int:
    """Whether the running statement discards what its call returns, perhaps after a return."""
    frame, own = _running(), Fallbacks(_fallbacks())
    incref(frame)
    while frame:
        code, position = _code_of(frame), _position(frame) & 0xFFFFFFFF
        instruction = _RETURN if skipped > 0 else _next_instruction(code, position)
        if instruction != _RETURN and instruction != _POP:
            own.keeping_position, own.keeping_code, code = position, code, own.keeping_code
        decref(code)
        older = _caller(frame) if instruction == _RETURN else 0
        decref(frame)
        if instruction == _POP:
            return 1
        frame, skipped = older, skipped - 1
    return 0


@inlined
def _is_kept_as_before() -> bool:
    frame, own = _running(), Fallbacks(_fallbacks())
    if not frame or _position(frame) & 0xFFFFFFFF != own.keeping_position:
        return False
    code = _code_of(frame)
    decref(code)
    return code == own.keeping_code


@Kernel
def settle_if_unshared(array: ArrayObject) -> int:
    """Every handle and view in Python refers to a block, and all else to the store itself."""
    a = array.handle
    if not is_settled(a):
        older, array.older = array.older, 0
        decref(older)
        if array.block.references == 1 and references(a.store) == 1:
            settle(a)
    return 0


@Kernel
def after_writing(array: ArrayObject, skipped: int) -> int:
    array.marks |= WRITTEN_FROM
    return _may_be_dropped(skipped)


@Kernel
def _fall_back(function: int, array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    given, words = min(count + (Words(names)[2] if names else 0), 15), local(16)
    words[0] = address(array)
    for position in range(given):
        words[position + 1] = arguments[position]
    is_whole = given < 15  # No method takes so many, and Python will say so.
    return _call(function, words, count + 1 if is_whole else 16, names if is_whole else 0)


@inlined
def _as_view(view: View, number: Words, block: BlockObject, value: NdArray) -> bool:
    if value.type == ndarray_type():
        describe(view, value)
        is_short = count_of(view.rank, view.dims) * view.itemsize < PARALLEL_BYTES
        return address(value.dtype) == address(block.plain) and is_short
    view.data, view.rank = address(value) + NUMBER, 0
    if value.type == block.number_type and value.type == int_type():
        view.data, number[0], view.itemsize = address(number), to_integer(value), 8
        return abs(number[0]) < 2**62
    view.itemsize = block.plain.itemsize if block.plain else 0
    return value.type in (block.scalar_type, block.number_type)


@inlined
def _is_unwatched(array: ArrayObject) -> bool:
    own = Fallbacks(_fallbacks())
    has_weak_references = Words(address(array) + own.weak_references)[0] != 0
    return array.type == own.type and not array.watch and not has_weak_references


@inlined
def _successor(array: ArrayObject) -> ArrayObject:
    """Return an object with the same block. In `a = a.append(x)`, two take turns."""
    new, array.older = ArrayObject(array.older), 0
    if bool(new) and new.references == 1 and _is_unwatched(new) and not new.older:
        new.marks = 0
        return new
    decref(new)
    new = ArrayObject(_allocate(Fallbacks(_fallbacks()).type, 0))
    if new:
        new.block = array.block
        incref(new.block)
    return new


@inlined
def _put(array: ArrayObject, index: int, value: View) -> int:
    own = Fallbacks(_fallbacks())
    if not is_settled(array.handle):
        settle_if_unshared(array)
    new = _successor(array)
    if not new:
        return 0
    copy_handle(new.handle, array.handle)
    status, may_be_dropped = write(new.handle, index, value), 0
    if not status:
        array.marks |= WRITTEN_FROM
        may_be_dropped = 0 if _is_kept_as_before() else _may_be_dropped(0)
    if not (status or may_be_dropped or new.handle.owns):
        if _is_unwatched(array):
            new.older = address(array)
            array.references += 1
        return address(new)
    words = local(3)
    words[0], words[1], words[2] = address(new), from_integer(status), address(array)
    result = _call(own.finish, words, 2 + may_be_dropped, 0) if words[1] else 0
    decref(new)
    decref(words[1])
    return result


@Kernel
def _put_converted(array: ArrayObject, index: int, given: NdArray) -> int:
    """As `_put`, for a value that must first become bytes. Give -1 to leave it to Python."""
    store, field, value = array.handle.store, array.block.field, local(View)
    if not field or store.row < 0:
        return -1
    shape, short = store.rules.seen, local(_SHORT_WORDS)
    value.itemsize, value.rank, value.dims = store.itemsize, shape.rank, shape.dims
    count = count_of(shape.rank, shape.dims) * store.itemsize
    if count >= PARALLEL_BYTES or store.itemsize != field.dtype.itemsize:
        return -1
    value.strides = local(MAX_RANK)
    packed_strides(value.strides, shape.rank, shape.dims, store.itemsize)
    is_short = count <= 8 * _SHORT_WORDS
    value.data = address(short) if is_short else calloc(count, 1)
    memset(value.data, 0, count * is_short)
    fits = value.data != 0 and store_value(value.data, field, shape.rank, shape.dims, given) != 0
    result = _put(array, index, value) if fits else -1
    if not is_short:
        free(value.data)
    return result


@inlined
def _put_any(array: ArrayObject, index: int, given: NdArray) -> int:
    value = local(View)
    if _as_view(value, local(1), array.block, given):
        return _put(array, index, value)
    return _put_converted(array, index, given)


@Kernel
def append(array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    if count == 1 and not names:
        result = _put_any(array, array.handle.size, NdArray(arguments[0]))
        if result != -1:
            return result
    return _fall_back(Fallbacks(_fallbacks()).append, array, arguments, count, names)


@Kernel
def write_method(array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    if count == 2 and not names and NdArray(arguments[0]).type == int_type():
        result = _put_any(array, to_integer(arguments[0]), NdArray(arguments[1]))
        if result != -1:
            return result
    return _fall_back(Fallbacks(_fallbacks()).write, array, arguments, count, names)


@Kernel
def _get(array: ArrayObject, arguments: Words, count: int, names: int, wraps: int) -> int:
    a, block, own = array.handle, array.block, Fallbacks(_fallbacks())
    is_plain = block.scalar_type and not array.marks & DROPPED
    if count == 1 and not names and is_plain and NdArray(arguments[0]).type == int_type():
        index, shape = to_integer(arguments[0]), local(Shape)
        index += a.size * (wraps and index < 0)
        at = locate(a, index, shape) if 0 <= index < a.size else UNSHARED
        if 0 <= at != UNSHARED:
            if shape.rank:
                return new_view(block.plain, shape, at, address(block))
            return new_scalar(at, block.plain, 0)
    return _fall_back(own.getitem if wraps else own.read, array, arguments, count, names)


@Kernel
def read(array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    return _get(array, arguments, count, names, 0)


@Kernel
def getitem(array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    return _get(array, arguments, count, names, 1)


@Kernel
def stack(array: ArrayObject, arguments: Words, count: int, names: int) -> int:
    if not count and not names and not array.marks & DROPPED and array.block.plain:
        settle_if_unshared(array)
        shape = local(Shape)
        at = describe_join(array.handle, 0, 0, 1, shape, -1)
        if 0 <= at != UNSHARED:
            return new_view(array.block.plain, shape, at, address(array.block))
    return _fall_back(Fallbacks(_fallbacks()).stack, array, arguments, count, names)
