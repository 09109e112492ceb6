"""`a[t, k]`: what NumPy gives on `a.stack()`, from only the elements that the key names."""

from __future__ import annotations

import operator
from typing import Any, Protocol

import numpy as np

from ..base.dtypes import as_array
from ..base.errors import DTypeError, OutOfRangeError, ShapeError, TensorArrayError

OPERATION = "a[i, j]"
BAD_INDEX = OPERATION + ": index {} is out of range for axis {}, of size {}"
BAD_MASK = OPERATION + ": a mask has {} items for axis {}, of size {}"
BAD_PART = OPERATION + ": expected integers, slices, masks, None or `...`, but got {}"


class IndexTypeError(DTypeError, OutOfRangeError):
    """Part of a key is no index. NumPy raises an `IndexError` for that."""


class Rows(Protocol):
    """What indexing needs of an array."""

    def __len__(self) -> int: ...
    def gather(self, indices: Any) -> np.ndarray: ...
    def stack(self) -> np.ndarray: ...
    def _element(self, index: int) -> np.ndarray: ...
    def _stack_in_place(self) -> np.ndarray | None: ...


def index_stacked(array: Rows, key: tuple[Any, ...]) -> Any:
    parts = [_as_part(part) for part in key]
    try:
        place = next((k for k, part in enumerate(parts) if _takes_an_axis(part)), None)
        if place is None:
            return array.stack()[tuple(parts)]
        rows, parts[place] = _narrowed(array, parts[place])
        return rows[tuple(parts)]
    except TensorArrayError:
        raise
    except (IndexError, OverflowError) as error:
        raise OutOfRangeError(f"{OPERATION}: {error}") from None
    except ValueError as error:
        raise ShapeError(f"{OPERATION}: {error}") from None
    except TypeError as error:
        raise DTypeError(f"{OPERATION}: {error}") from None


def _as_part(part: Any) -> Any:
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if not hasattr(part, "__array__") and not isinstance(part, bool) and hasattr(part, "__index__"):
        return operator.index(part)
    places = as_array(part)
    if not places.size and not isinstance(part, np.ndarray):
        return places if places.dtype == bool else places.astype(np.intp)
    if places.dtype.kind not in "biu":
        raise IndexTypeError(BAD_PART, f"{part!r:.60}")
    return int(part) if isinstance(part, np.integer) else places


def _takes_an_axis(part: Any) -> bool:
    """None and a lone bool only add one."""
    is_flag = isinstance(part, np.ndarray) and part.dtype == bool and not part.ndim
    return part is not None and not is_flag


def _narrowed(array: Rows, first: Any) -> tuple[np.ndarray, Any]:
    """Return some elements stacked, and the index that picks from them what `first` picks.

    The index stays of its kind, since NumPy orders the result's axes by the kinds in a key.
    """
    size = len(array)
    if isinstance(first, int):
        if not -size <= first < size:
            raise OutOfRangeError(BAD_INDEX, first, 0, size)
        return array._element(first % size)[None], 0
    if (rows := array._stack_in_place()) is not None:
        return rows, first
    if first is ... or not size:
        return array.stack(), first
    if isinstance(first, slice):
        slots = np.arange(*first.indices(size))
        return _gathered(array, slots), slice(None)
    if first.dtype == bool:
        if len(first) != size:
            raise OutOfRangeError(BAD_MASK, len(first), 0, size)
        slots = np.flatnonzero(first.any(tuple(range(1, first.ndim))))
        return _gathered(array, slots), first[slots]
    for extreme in (int(first.min(initial=0)), int(first.max(initial=0))):
        if not -size <= extreme < size:
            raise OutOfRangeError(BAD_INDEX, extreme, 0, size)
    slots, places = np.unique(first.astype(np.intp).ravel() % size, return_inverse=True)
    return _gathered(array, slots), places.reshape(first.shape)


def _gathered(array: Rows, slots: np.ndarray) -> np.ndarray:
    """With no slots, the first element still gives each free dim a size."""
    return array.gather(slots) if len(slots) else array._element(0)[None][:0]
