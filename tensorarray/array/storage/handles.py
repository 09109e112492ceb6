"""The store as a model's machine code uses it: through handles in memory, which own a reference.

Each kernel gives 0 or a fault's ticket. Stored machine code calls them, so their arguments are part
of the folder format; the store's own layout is not.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import MAX_BYTES
from ...kernels.faults import MAX_DIMS, NO_MEMORY, Shape, define, fault, set_shape
from ...kernels.frames import Packed
from ...kernels.native import Pointer, View, Words, address, fetch_add, inline, inlined, local
from ...kernels.strided import count_of, packed_strides
from .batches import scatter as _scatter
from .cutting import cut as _cut
from .layout import (
    FIXED,
    HOLE,
    UNBOUNDED,
    Handle,
    Store,
    adopt_store,
    allocate,
    copy_handle,
    drop_reference,
)
from .layout import create as _create
from .log import element
from .reading import SHAPELESS_HOLE, UNSHARED, collect, describe_join, locate
from .rules import BAD_INDEX, INFER_NOTHING, Rules, covers, default_rules, element_shape, is_static
from .writing import erase as _erase
from .writing import insert as _insert
from .writing import resize as _resize
from .writing import write as _write

MISFIT = define("shape", "expected the shape {first}, but the value has {second}")


class Strided(Pointer):
    """Room for a `View` of a `Packed`."""

    head: View = inline(View.words)
    strides: Words = inline(MAX_DIMS)


_HANDLE_WORDS = Handle.words


@inlined
def _view(room: Strided, x: Packed) -> View:
    if not x:
        return View(0)
    view = room.head
    view.data, view.itemsize, view.rank = x.data, x.itemsize, x.shape.rank
    view.dims, view.strides = x.shape.dims, room.strides
    packed_strides(room.strides, view.rank, view.dims, x.itemsize)
    return view


@Kernel
def release_all(first: Words, count: int) -> int:
    for number in range(count):
        drop_reference(Handle(first + number * _HANDLE_WORDS))
    return 0


@Kernel
def copy(target: Handle, a: Handle) -> int:
    if not target.owns or address(target.store) != address(a.store):
        fetch_add(a.store.meminfo, 1)
        drop_reference(target)
    if address(target) != address(a):
        copy_handle(target, a)
    target.owns = 1
    return 0


@Kernel
def create(target: Handle, size: int, grows: int, shape: Shape) -> int:
    drop_reference(target)
    return _create(target, size, UNBOUNDED if grows else FIXED, INFER_NOTHING, shape)


@Kernel
def cut(target: Handle, a: Handle, x: Packed, axis: int, lengths: Packed) -> int:
    """Unstack or split, under the rules of `a` if it is given."""
    if a:
        copy(target, a)
    else:
        drop_reference(target)
        target.store = Store(0)
    return _cut(target, _view(local(Strided), x), axis, _view(local(Strided), lengths), 0, 0)


@Kernel
def write(target: Handle, a: Handle, index: int, x: Packed) -> int:
    return copy(target, a) or _write(target, index, _view(local(Strided), x))


@Kernel
def insert(target: Handle, a: Handle, index: int, x: Packed) -> int:
    return copy(target, a) or _insert(target, index, _view(local(Strided), x))


@Kernel
def scatter(target: Handle, a: Handle, indices: Packed, x: Packed) -> int:
    slots, rows = _view(local(Strided), indices), _view(local(Strided), x)
    return copy(target, a) or _scatter(target, slots, rows)


@Kernel
def erase(target: Handle, a: Handle, index: int) -> int:
    return copy(target, a) or _erase(target, index)


@Kernel
def resize(target: Handle, a: Handle, size: int) -> int:
    return copy(target, a) or _resize(target, size)


@inlined
def _is_written(a: Handle, index: int) -> bool:
    return 0 <= index < a.size and element(a, index)[0] != HOLE


@Kernel
def is_written(a: Handle, index: int, answer: Words) -> int:
    answer[0] = _is_written(a, index)
    return 0


@Kernel
def _merge(known: Shape, other: Shape) -> int:
    """Add to `known` what `other` says of the same shape."""
    if known.rank < 0:
        set_shape(known, other.rank, other.dims)
    fits = other.rank < 0 or other.rank == known.rank
    for axis in range(other.rank if fits else 0):
        fits &= min(known.dims[axis], other.dims[axis]) < 0 or known.dims[axis] == other.dims[axis]
    if not fits:
        return fault(MISFIT, 0, 0, 0, known, other)
    for axis in range(other.rank):
        known.dims[axis] = max(known.dims[axis], other.dims[axis])
    return 0


@Kernel
def _write_zeros(a: Handle, slot: int, shape: Shape, itemsize: int) -> int:
    if not is_static(shape):
        return fault(SHAPELESS_HOLE, slot, 0, 0, shape, 0)
    zero, room = local(2), local(Strided)
    zero[0] = zero[1] = 0
    view = room.head
    view.data, view.itemsize, view.rank = address(zero), itemsize, shape.rank
    view.dims, view.strides = shape.dims, room.strides
    for axis in range(shape.rank):
        room.strides[axis] = 0
    return _write(a, slot, view)


@Kernel
def settle(target: Handle, a: Handle, indices: Packed, wanted: Shape, itemsize: int) -> int:
    """Check the elements at `indices`, or all, against a shape, and fill their holes with zeros."""
    count, own = indices.shape.dims[0] if indices else a.size, element_shape(a.store.rules)
    copy(target, a)
    if count and is_static(own) and covers(wanted, own.rank, own.dims):
        return 0
    known, first, alike = local(Shape), Shape(0), True
    set_shape(known, wanted.rank, wanted.dims)
    for number in range(count):
        slot = Words(indices.data)[number] if indices else number
        if not 0 <= slot < a.size:
            return fault(BAD_INDEX, slot, a.size, 0, 0, 0)
        at, shape = element(a, slot)
        if at != HOLE:
            if not covers(wanted, shape.rank, shape.dims):
                return fault(MISFIT, 0, 0, 0, wanted, shape)
            first = first if first else shape
            alike &= covers(first, shape.rank, shape.dims)
    status = _merge(known, own) or (_merge(known, first) if alike and bool(first) else 0)
    if status or not count:
        return status or create(target, 0, 1, known)
    for number in range(count):
        slot = Words(indices.data)[number] if indices else number
        status = status or (
            0 if _is_written(target, slot) else _write_zeros(target, slot, known, itemsize)
        )
    return status


@Kernel
def fill_rows(target: Handle, a: Handle, slot: int, rows: int, wanted: Shape, itemsize: int) -> int:
    """Write zeros of `rows` rows, which are otherwise shaped as `wanted` and as `a`'s elements."""
    known, own = local(Shape), local(Shape)
    set_shape(known, wanted.rank, wanted.dims)
    set_shape(own, element_shape(a.store.rules).rank, element_shape(a.store.rules).dims)
    known.dims[0] = own.dims[0] = rows
    return _merge(known, own) or _write_zeros(target, slot, known, itemsize)


@Kernel
def _room_for(keeper: Handle, result: Packed) -> int:
    """Give `result` memory, which lasts as long as `keeper` holds it."""
    rules, items = local(Rules), 1.0
    default_rules(rules)
    for axis in range(result.shape.rank):
        items *= result.shape.dims[axis]
    if items > MAX_BYTES:
        return fault(NO_MEMORY, int(min(items, 2.0**62)), result.itemsize, 0, 0, 0)
    count = count_of(result.shape.rank, result.shape.dims) * result.itemsize
    store = allocate(rules, 0, 0, count, -1, 0)
    if store > 0:
        adopt_store(keeper, Store(store))
        result.data = keeper.store.data
    return min(store, 0)


@Kernel
def read(keeper: Handle, a: Handle, result: Packed, index: int, wanted: Shape) -> int:
    """Point `result` at an element. `wanted`, if given, is checked, and gives a hole its shape."""
    if 0 <= index < a.size and not _is_written(a, index):
        own, known = element_shape(a.store.rules), local(Shape)
        set_shape(known, own.rank, own.dims)
        status = (_merge(known, wanted) if wanted else 0) or create(keeper, 1, 0, known)
        if status or not is_static(known):
            return status or fault(SHAPELESS_HOLE, index, 0, 0, known, 0)
        status = _write_zeros(keeper, 0, known, result.itemsize)
        set_shape(result.shape, known.rank, known.dims)
        result.data = keeper.store.data
        return status
    at = result.data = locate(a, index, result.shape)
    if at >= 0 and bool(wanted) and not covers(wanted, result.shape.rank, result.shape.dims):
        return fault(MISFIT, 0, 0, 0, wanted, result.shape)
    return min(at, 0)


@Kernel
def join(keeper: Handle, a: Handle, result: Packed, indices: Packed, axis: int, stacks: int) -> int:
    """Point `result` at the elements, or those at `indices`, stacked or concatenated."""
    slots = _view(local(Strided), indices)
    at = result.data = describe_join(a, slots, axis, stacks, result.shape, -1)
    if at != UNSHARED:
        return min(at, 0)
    return _room_for(keeper, result) or collect(
        a, slots, axis, stacks, _view(local(Strided), result)
    )


LINKED = (
    *(copy, create, cut, write, insert, scatter, erase, resize),
    *(is_written, settle, fill_rows, read, join),
)
