"""`a[t, k]` in compiled code.

Numba checks no bounds, takes no list or mask of several dims, and orders the axes of some results
unlike NumPy. So each type of key gets a function, written here, that leaves numba the plain cases.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from ...base.errors import OutOfRangeError, ShapeError
from ..indexing import BAD_INDEX, BAD_MASK, BAD_PART, OPERATION
from ..storage.log import is_in_order
from ..tensor_array import NO_STEP
from .arguments import Impl, tensor_type
from .datatype import CompiledDTypeError, CompiledShapeError, TensorArrayType
from .primitives import fork

UNLIKE_INDICES = OPERATION + ": indices of the shapes {} and {} cannot be broadcast together"


class Part(NamedTuple):
    """What indexes one axis, or for "new" adds one. `text` is its source."""

    kind: str  # "integer", "slice", "indices" or "new".
    text: str


@register_jitable
def checked_index(index: int, axis: int, size: int) -> int:
    if index >= size or index < -size:
        raise OutOfRangeError(BAD_INDEX, index, axis, size)
    return index


@register_jitable
def checked_indices(indices: Any, axis: int, size: int) -> Any:
    for index in indices.flat:
        checked_index(index, axis, size)
    return indices.astype(np.int64)


@register_jitable
def checked_slice(part: Any) -> Any:
    if part.step == 0:
        raise ShapeError(NO_STEP)
    return part


@register_jitable
def check_mask(length: int, axis: int, size: int) -> None:
    if length != size:
        raise OutOfRangeError(BAD_MASK, length, axis, size)


@register_jitable
def check_broadcast(first: Any, second: Any) -> None:
    for back in range(1, 1 + min(len(first), len(second))):
        if first[-back] != second[-back] and first[-back] != 1 and second[-back] != 1:
            raise OutOfRangeError(UNLIKE_INDICES, first, second)


@register_jitable
def picked(array: Any, indices: Any) -> Any:
    """Return some elements stacked, and where those at `indices` are among them."""
    if array._store.row >= 0 and is_in_order(fork(array)):
        return array.stack(), indices
    return array[indices.ravel()].stack(), np.arange(indices.size).reshape(indices.shape)


def _described(kind: Any) -> tuple[str, int]:
    """Return what a part of a key is, and how many axes it takes."""
    if isinstance(kind, types.NoneType | types.EllipsisType):
        return "new" if isinstance(kind, types.NoneType) else "rest", 0
    if isinstance(kind, types.Integer | types.SliceType):
        return "integer" if isinstance(kind, types.Integer) else "slice", 1
    if isinstance(kind, types.Array | types.List | types.BaseTuple):
        dtype, rank = tensor_type(kind)
        if rank and dtype.kind in "biu":
            return ("mask", rank) if dtype.kind == "b" else ("indices", 1)
    raise CompiledDTypeError(BAD_PART.format(kind))


def _dim(axis: int) -> str:
    return f"rows.shape[{axis}]" if axis else "len(array)"


def _parts(items: list[tuple[Any, str]], rank: int, lines: list[str]) -> Iterator[Part]:
    """Yield a part for each axis, and add to `lines` what checks it."""
    described = [_described(kind) for kind, _ in items]
    spare = rank - sum(count for _, count in described)
    if spare < 0 or [name for name, _ in described].count("rest") > 1:
        raise CompiledShapeError(
            f"{OPERATION}: the array has {rank} dimensions, so a key may index that many, "
            "and may hold one `...`"
        )
    axis = 0
    for (name, count), (_, text) in zip(described, items):
        own, place = f"k{axis}", f"{axis}, {_dim(axis)}"
        if name == "rest":
            count = spare
            yield from [Part("slice", ":")] * spare
        elif name == "new":
            yield Part(name, "None")
        elif name == "mask":
            lines.append(f"mask{axis} = np.asarray({text}); found{axis} = np.nonzero(mask{axis})")
            for k in range(count):
                lines.append(f"check_mask(mask{axis}.shape[{k}], {axis + k}, {_dim(axis + k)})")
                yield Part("indices", f"found{axis}[{k}]")
        else:
            check = {
                "integer": f"checked_index({text}, {place})",
                "slice": f"checked_slice({text})",
                "indices": f"checked_indices(np.asarray({text}), {place})",
            }
            lines.append(f"{own} = {check[name]}")
            yield Part(name, own)
        axis += count
    yield from [Part("slice", ":")] * (rank - axis)


def _source(key: Any, rank: int) -> list[str]:
    is_tuple = isinstance(key, types.BaseTuple)
    items = [(kind, f"key[{k}]") for k, kind in enumerate(key)] if is_tuple else [(key, "key")]
    names, checks = [_described(kind)[0] for kind, _ in items], list[str]()
    parts = list(_parts(items, rank, checks))
    first = next(k for k, part in enumerate(parts) if part.kind != "new")

    kind, text = parts[first]
    if text == ":":
        return ["rows = array.stack()", *checks, *_taking(parts, names)]
    one = f"array[{text}][None]" if rank > 1 else f"array[{text}:][:1].stack()"
    rows, among_them = {
        "integer": (f"rows = {one}", "0"),
        "slice": (f"rows = array[{text}].stack()", ":"),
        "indices": (f"rows, places = picked(array, {text})", "places"),
    }[kind]
    parts[first] = Part(kind, among_them)
    # The other parts are checked against the rows that the first one picks.
    checks.insert(2 if text.startswith("found") else 1, rows)
    return [*checks, *_taking(parts, names)]


def _taking(parts: list[Part], names: list[str]) -> list[str]:
    """Return the lines that take these parts from `rows`. `names` are the key's own kinds."""

    def key(texts: Any) -> str:
        return f"[{', '.join(texts)}]"

    arrays = [part.text for part in parts if part.kind == "indices"]
    basic = key(":" if part.kind == "indices" else part.text for part in parts)
    if not arrays:
        return [f"return rows{basic}"]
    lines = [f"check_broadcast({a}.shape, {b}.shape)" for a, b in combinations(arrays, 2)]
    kept = [part for part in parts if part.kind != "integer"]
    axes = [axis for axis, part in enumerate(kept) if part.kind == "indices"]
    advanced = [k for k, name in enumerate(names) if name in ("integer", "indices", "mask")]
    if advanced[-1] - advanced[0] < len(advanced):  # They are neighbours, and keep their place.
        return [*lines, f"return rows{basic}{key([':'] * axes[0] + arrays)}"]
    # Parted by anything, their axes lead the result.
    order = (*axes, *(axis for axis in range(len(kept)) if axis not in axes))
    return [*lines, f"return rows{basic}.transpose({order}){key(arrays)}"]


def is_tensor_key(key: Any) -> bool:
    """Whether `a[key]` gives an ndarray as NumPy does."""
    is_mask = isinstance(key, types.Array) and key.dtype == types.boolean and key.ndim > 1
    return is_mask or isinstance(key, types.BaseTuple | types.NoneType | types.EllipsisType)


@overload(operator.getitem, strict=False)
def _getitem(array: Any, key: Any) -> Impl | None:
    if not isinstance(array, TensorArrayType) or not is_tensor_key(key):
        return None
    lines = _source(key, array.tensor(1).ndim)
    names = globals().copy()
    exec("\n    ".join(["def impl(array, key):", *lines]), names)
    return names["impl"]
