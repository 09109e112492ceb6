"""An array as plain data: what one handle sees, and no dead rows. This is the pickle format."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..base.dtypes import as_dims
from ..base.errors import TensorArrayError
from .elements import ONLY_EMPTY, UNDECLARED, elements_of
from .storage.layout import FIXED, UNBOUNDED

FORMAT_VERSION = 2  # Which adds "maxlen".
_RULES = ("inference", "inferred", "written", "allowed", "seen")


def snapshot(array: Any) -> dict[str, Any]:
    block, array, slots = array._block, array.identity(), array._written_slots()
    pool, shapes, data = block.elements.pool, None, None
    if block.has_rows and len(slots):
        data = array.stack() if len(slots) == len(array) else array.gather(slots)
    elif len(slots):
        parts = [array._join("pickle", slot, 0, True, None, None) for slot in slots[:, None]]
        shapes = [part.shape[1:] for part in parts]
        data = np.concatenate([part.ravel() for part in parts])
    if data is not None and block.plain is not None:
        data = data.reshape(-1).view(np.uint8)  # NumPy pickles only its own dtypes out of band.
    return {
        "format": FORMAT_VERSION,
        "dtype": array.dtype,
        "kind": pool and pool.kind,
        "size": len(array),
        "dynamic": array.dynamic_size,
        "maxlen": array.maxlen,
        "slots": None if len(slots) == len(array) else slots,
        "shapes": shapes,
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
    slots = np.arange(size) if slots is None else slots
    if state["shapes"] is None:
        return array.scatter(slots, data.reshape(len(slots), *state["seen"]))
    start = 0
    for slot, shape in zip(slots.tolist(), state["shapes"]):
        stop = start + math.prod(shape)
        array, start = array.write(slot, data[start:stop].reshape(shape)), stop
    return array
