"""An array as plain data: what one handle sees, and no dead rows. This is the pickle format."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..base.dtypes import as_dims
from ..base.errors import TensorArrayError
from ..kernels.cpython import Entry
from ..kernels.internals import MemInfo, new_meminfo
from .elements import ONLY_EMPTY, UNDECLARED, elements_of
from .handle import encode
from .storage import cutting
from .storage.layout import FIXED, UNBOUNDED

FORMAT_VERSION = 3  # Version 2 adds "maxlen", and version 3 "axis" and "lengths".
_cut = Entry(cutting.cut)
_RULES = ("inference", "inferred", "written", "allowed", "seen")


def snapshot(array: Any) -> dict[str, Any]:
    block, array, slots = array._block, array.identity(), array._written_slots()
    pool, shapes, data, axis, lengths = block.elements.pool, None, None, None, None
    free = [place for place, dim in enumerate(block.element_dims or ()) if dim < 0]
    if block.has_rows and len(slots):
        data = array.stack() if len(slots) == len(array) else array.gather(slots)
    elif len(slots) and len(free) == 1:
        (axis,), written = free, array
        if len(slots) < len(array):
            written = array[: len(slots)] if _lead(slots) else array[slots]
        data = written.concat(axis)
        dims = [x.shape[axis] for x in written] if axis else written.lengths()
        lengths = np.asarray(dims, np.int64).tobytes()
    elif len(slots):
        parts = list(map(array._element, slots.tolist()))
        shapes = [part.shape for part in parts]
        data = np.concatenate(parts, axis=None, dtype=parts[0].dtype)
    if data is not None and block.plain is not None:
        # NumPy pickles only its own dtypes out of band.
        data = data.ravel().view(np.uint8)
        data.flags.writeable = False  # Then it arrives as bytes, which an array can borrow.
    return {
        "format": FORMAT_VERSION,
        "dtype": array.dtype,
        "kind": pool and pool.kind,
        "size": len(array),
        "dynamic": array.dynamic_size,
        "maxlen": array.maxlen,
        "slots": None if len(slots) == len(array) else slots,
        "shapes": shapes,
        "axis": axis,
        "lengths": lengths,
        "data": data,
    } | {name: block.rule(name) for name in _RULES}


def restore(array: Any, state: dict[str, Any]) -> Any:
    """Return the array that `state` describes, starting from an uninitialised one."""
    if state["format"] > FORMAT_VERSION:
        raise TensorArrayError(
            f"this pickle has format version {state['format']}, but this release reads up to "
            f"version {FORMAT_VERSION}. Upgrade tensorarray."
        )
    dtype, size, slots, data = (state[key] for key in ("dtype", "size", "slots", "data"))
    if dtype is None and state["written"]:
        array = restore(array, state | {"dtype": ONLY_EMPTY.stored})
        return array._finish(0, "pickle", ONLY_EMPTY)
    elements = UNDECLARED if dtype is None else elements_of(dtype, state["kind"])
    limit = UNBOUNDED if state["dynamic"] else FIXED
    limit = limit if state.get("maxlen") is None else state["maxlen"]
    array._create(elements, size, limit, state["inference"], as_dims(state["allowed"]))
    array._block.restore_rules(state["inferred"], state["seen"], state["written"])
    if data is None:
        return array
    if elements.pool:
        elements.pool.limit += 2 * data.size + size
    elif elements.dtype != object:
        data = data.view(dtype)
    if state.get("lengths") is not None:
        return _from_pieces(array, data, state)
    slots = np.arange(size) if slots is None else slots
    if state["shapes"] is None:
        return array.scatter(slots, data.reshape(len(slots), *state["seen"]))
    start = 0
    for slot, shape in zip(slots.tolist(), state["shapes"]):
        stop = start + math.prod(shape)
        array, start = array.write(slot, data[start:stop].reshape(shape)), stop
    return array


def _from_pieces(holes: Any, data: np.ndarray, state: dict[str, Any]) -> Any:
    """Fill an array of holes with the elements that lie in `data`, joined along their free axis."""
    lengths, slots = np.frombuffer(state["lengths"], np.int64).copy(), state["slots"]
    dims = state["seen"]  # NumPy works out the free dim, unless there are no items.
    whole = data.reshape(dims if data.size else [lengths.sum() if x < 0 else x for x in dims])
    elements, stored = encode("pickle", holes._block.elements, whole)
    borrow = stored.flags.aligned and _is_private(stored)
    lender = new_meminfo(0, stored) if borrow else 0
    _loan = MemInfo(lender) if borrow else None  # Released on return; the store counts its own.
    array = holes._apply("pickle", _cut, elements, stored, state["axis"], lengths, borrow, lender)
    if slots is not None and _lead(slots):
        return array.resize(len(holes))
    if slots is not None:
        picks = np.full(len(holes), len(slots))  # Each hole is a copy of one at the end.
        picks[slots] = np.arange(len(slots))
        array = array.resize(len(slots) + 1)[picks]
        array._limit = holes._limit
    return array


def _lead(slots: np.ndarray) -> bool:
    """Whether these slots, which are in order, come before any hole."""
    return slots[-1] == len(slots) - 1


def _is_private(data: np.ndarray) -> bool:
    """Whether nothing can change it. A buffer that came out of band is still the caller's."""
    while isinstance(data.base, np.ndarray):
        data = data.base
    return data.base is None or type(data.base) is bytes
